//! The types of the values in a manifest, each of which accepts the usual ways to write it.
//!
//! Every error is raised inside a visitor, so that the parser adds the key and the line.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::limits::{parse_count, parse_dollars, parse_duration, parse_size};
use super::lints;
use crate::text;

/// Reads a scalar as it was written, so that `3.10` and `0123abc` keep their digits.
struct AsWritten<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for AsWritten<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

macro_rules! scalars {
    ($($(#[$doc:meta])* $name:ident($inner:ty): $expecting:literal, $parse:expr, $schema:tt;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(pub $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
                node.deserialize_str(AsWritten($expecting, $parse)).map(Self)
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

scalars! {
    /// Any scalar, kept as the text that was written.
    Text(String): "text", parse_text, {"type": ["string", "number", "boolean", "null"]};
    /// A boolean, which may also be written as `yes`, `no`, `on` or `off`.
    Flag(bool): "true or false", parse_flag,
        {"enum": [true, false, "yes", "no", "on", "off", "true", "false"]};
    /// A duration above zero.
    TimeLimit(Duration): "a duration", parse_duration,
        {"type": ["string", "number"], "exclusiveMinimum": 0, "pattern": "^[0-9]"};
    /// A whole number above zero.
    Count(u64): "a number", parse_count,
        {"type": ["integer", "string"], "minimum": 1, "pattern": "^[0-9]"};
    /// An amount of dollars above zero.
    Dollars(f64): "an amount of dollars", parse_dollars,
        {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": "^[$0-9]"};
    /// A size in bytes.
    Size(u64): "a size", parse_size, {"type": ["string", "integer"], "pattern": "^[0-9]"};
    /// An exit status from 1 to 255.
    ExitStatus(i32): "an exit status", parse_status, {"type": "integer", "minimum": 1, "maximum": 255};
    /// A whole number that may be zero.
    Number(u32): "a number", parse_number, {"type": "integer", "minimum": 0};
    /// A grader's weight.
    Weight(f64): "a number", parse_weight, {"type": "number", "minimum": 0, "maximum": 1_000_000};
    /// A score from 0 to 1, which may also be written as a percentage.
    Score(f64): "a score", parse_score,
        {"type": ["number", "string"], "minimum": 0, "maximum": 1, "pattern": "^[.0-9]"};
    /// A regular expression for the output of an oracle.
    Regex(regex::Regex): "text: a regular expression", output_regex, {"type": "string"};
}

fn parse_text(text: &str) -> Result<String, String> {
    if text.contains('\0') {
        return Err("holds a NUL character; remove it".to_owned());
    }
    Ok(text.to_owned())
}

fn parse_flag(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err(format!("write `true` or `false`, not `{}`", text::one_line(text, 40))),
    }
}

fn parse_status(text: &str) -> Result<i32, String> {
    match text.trim().parse() {
        Ok(status @ 1..=255) => Ok(status),
        _ => Err(format!("write an exit status from 1 to 255, not `{}`", text::one_line(text, 40))),
    }
}

fn parse_number(text: &str) -> Result<u32, String> {
    let number = text.trim().parse().ok();
    number.ok_or_else(|| format!("write a whole number, not `{}`", text::one_line(text, 40)))
}

fn parse_weight(text: &str) -> Result<f64, String> {
    let weight = text.trim().parse().ok().filter(|weight| (0.0..=1e6).contains(weight));
    weight.ok_or_else(|| {
        format!("write a number from 0 to 1000000, not `{}`", text::one_line(text, 40))
    })
}

/// Parses a share from 0 to 1, written as `0.8` or as `80%`.
pub(crate) fn parse_score(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let score = number.trim().parse().map(|number: f64| number / whole).ok();
    score.filter(|score| (0.0..=1.0).contains(score)).ok_or_else(|| {
        format!("write a score from 0 to 1, such as 0.8 or 80%, not `{}`", text::one_line(text, 40))
    })
}

/// An oracle's `output`, in which `^` and `$` match at each line.
pub fn output_regex(text: &str) -> Result<regex::Regex, String> {
    // `|` ends its text with a newline that nobody means to match.
    let pattern = text.strip_suffix('\n').unwrap_or(text);
    regex::RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a regular expression ({cause}); put `\\` before a literal `(`, `[` or `*`")
    })
}

/// A list, which may be written without brackets if it has one item.
#[derive(Clone, Debug)]
pub struct List<T = Text>(pub Vec<T>);

impl List {
    /// The items that are not blank, each with its position.
    pub fn items(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.iter().map(|item| item.0.trim()).enumerate().filter(|(_, item)| !item.is_empty())
    }

    pub fn strings(&self) -> Vec<String> {
        self.items().map(|(_, item)| item.to_owned()).collect()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
        node.deserialize_any(Items(PhantomData)).map(Self)
    }
}

struct Items<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list such as `[a, b]`")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        if let Some(fault) = lints::malformed_list_error(text) {
            return Err(E::custom(fault));
        }
        T::deserialize(StrDeserializer::new(text)).map(|item| vec![item])
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect()
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({"anyOf": [{"type": "array", "items": item}, {"type": ["string", "integer"]}]})
    }
}

/// A value that is written either as one string or as a full map.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub enum Shorthand<T> {
    Text(String),
    Full(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shorthand<T> {
    fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
        node.deserialize_any(TextOrMap(PhantomData))
    }
}

struct TextOrMap<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrMap<T> {
    type Value = Shorthand<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a map")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Shorthand<T>, E> {
        parse_text(text).map(Shorthand::Text).map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Shorthand<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Shorthand<T>, E> {
        Err(E::custom(boolean_for_text(value)))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Shorthand<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(Shorthand::Full)
    }
}

fn boolean_for_text(value: bool) -> String {
    format!(
        "YAML reads `{value}` as a boolean, and this key is not a switch; \
         write \"{value}\" in quotes for the command of that name"
    )
}

/// A shell command.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(transparent, inline)]
pub struct Command(pub String);

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(node: D) -> Result<Self, D::Error> {
        struct Line;
        impl Visitor<'_> for Line {
            type Value = String;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text: a command")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<String, E> {
                parse_text(text).map_err(E::custom)
            }

            fn visit_bool<E: Error>(self, value: bool) -> Result<String, E> {
                Err(E::custom(boolean_for_text(value)))
            }
        }
        node.deserialize_any(Line).map(Self)
    }
}
