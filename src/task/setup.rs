//! A manifest's `setup`: one step or a list, each of which may be cached.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{
    BoolDeserializer, MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer,
};
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::values::{Command, List, Shorthand, Text, TimeLimit};
use crate::workspace::Patterns;

/// One command of a task's setup.
#[derive(Clone, Debug)]
pub struct SetupStep {
    pub run: String,
    pub timeout: Duration,
    /// The task's files that a cached step sees. `None` if the step is not cached.
    pub cache: Option<Patterns>,
}

/// A command that prepares the workspace before the agent starts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Setup")]
pub struct StatedStep {
    /// The command.
    pub run: Option<Command>,
    /// Default: 10m.
    pub timeout: Option<TimeLimit>,
    /// Caches the step's output. The step then sees only these files, and the output of the steps
    /// before it. `true` lists the whole workspace.
    pub cache: Option<CachedFiles>,
}

/// The value of `setup`.
pub enum StatedSetup {
    One(StatedStep),
    List(Vec<StatedStep>),
}

/// The patterns of a step's `cache`, or `None` for `false`.
pub struct CachedFiles(pub Option<List>);

impl From<Shorthand<StatedStep>> for StatedStep {
    fn from(short: Shorthand<Self>) -> Self {
        match short {
            Shorthand::Text(run) => Self { run: Some(Command(run)), ..Self::default() },
            Shorthand::Full(step) => step,
        }
    }
}

impl<'de> Deserialize<'de> for StatedSetup {
    fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
        node.deserialize_any(SetupVisitor)
    }
}

struct SetupVisitor;

fn one_step<'de, D: Deserializer<'de>>(node: D) -> Result<StatedSetup, D::Error> {
    Shorthand::deserialize(node).map(|step| StatedSetup::One(step.into()))
}

impl<'de> Visitor<'de> for SetupVisitor {
    type Value = StatedSetup;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a map or a list of them")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<StatedSetup, E> {
        one_step(StrDeserializer::new(text))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<StatedSetup, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<StatedSetup, E> {
        one_step(BoolDeserializer::new(value))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<StatedSetup, A::Error> {
        one_step(MapAccessDeserializer::new(entries))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<StatedSetup, A::Error> {
        let steps = Vec::<Shorthand<StatedStep>>::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(StatedSetup::List(steps.into_iter().map(StatedStep::from).collect()))
    }
}

impl JsonSchema for StatedSetup {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        "SetupSteps".into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let step = generator.subschema_for::<Shorthand<StatedStep>>();
        json_schema!({"anyOf": [step, {"type": "array", "items": step}]})
    }
}

impl<'de> Deserialize<'de> for CachedFiles {
    fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
        node.deserialize_any(CacheVisitor).map(Self)
    }
}

struct CacheVisitor;

impl<'de> Visitor<'de> for CacheVisitor {
    type Value = Option<List>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, or a list of files such as `[package.json, package-lock.json]`")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Option<List>, E> {
        Ok(value.then(|| List(vec![Text("*".to_owned())])))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Option<List>, E> {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => self.visit_bool(true),
            "false" | "no" | "off" => self.visit_bool(false),
            _ => List::deserialize(StrDeserializer::new(text)).map(Some),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Option<List>, A::Error> {
        List::deserialize(SeqAccessDeserializer::new(items)).map(Some)
    }
}

impl JsonSchema for CachedFiles {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        "CachedFiles".into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<List>()]})
    }
}
