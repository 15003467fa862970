//! Reads what a compose file says about the agent's container.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::config::{Scalar, Variables, stated_value};
use super::folder::TaskFolder;
use crate::problem::Problem;
use crate::yaml;

pub const FILE: &str = "environment/docker-compose.yaml";
const MAIN: &str = "main";

/// `$$`, `$NAME` or `${NAME}`. The last group is the default of `${NAME:-x}` or `${NAME-x}`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\$|(\w+)|\{(\w+)(?::?-([^$}]+)\}|[^}]*\}))").expect("a fixed pattern")
});

/// A task's `docker-compose.yaml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Compose {
    services: BTreeMap<String, Option<Service>>,
}

/// One container of a compose file.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Service {
    image: Option<String>,
    pub working_dir: Option<String>,
    environment: Value,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

impl Compose {
    /// Empty if the task has no compose file.
    pub fn read(folder: &TaskFolder) -> Result<Self, Problem> {
        if !folder.has(FILE) {
            return Ok(Self::default());
        }
        let compose: Option<Self> = yaml::parse(&folder.read(FILE)?, &folder.path.join(FILE))?;
        Ok(compose.unwrap_or_default())
    }

    /// The services that Harbor starts beside the agent's.
    pub fn sidecars(&self) -> Vec<&String> {
        self.services.keys().filter(|name| *name != MAIN).collect()
    }

    pub fn into_main(mut self) -> Service {
        self.services.remove(MAIN).flatten().unwrap_or_default()
    }
}

impl Service {
    /// An image to pull. Beside `build`, or with a variable, `image` only names what is built.
    pub fn image(&self) -> Option<&str> {
        let is_built = self.other.contains_key("build");
        self.image.as_deref().filter(|image| !is_built && !image.contains('$'))
    }

    /// A variable with no known value comes from the host, which `task.toml` writes as `${NAME}`.
    pub fn variables(&self) -> Variables {
        let listed = self.environment.as_array().into_iter().flatten().filter_map(Value::as_str);
        let listed = listed.map(|item| match item.split_once('=') {
            Some((name, value)) => (name, Some(Scalar(value.to_owned()))),
            None => (item, None),
        });
        let mapped = self.environment.as_object().into_iter().flatten();
        let mapped = mapped.map(|(name, value)| (&**name, Scalar::try_from(value.clone()).ok()));
        let variable = |(name, value): (&str, Option<Scalar>)| {
            let value = value.and_then(|Scalar(written)| interpolate(&written));
            (name.to_owned(), Scalar(value.unwrap_or_else(|| format!("${{{name}}}"))))
        };
        listed.chain(mapped).map(variable).collect()
    }

    /// The keys that the import does not know, and that may matter.
    pub fn unused_keys(&self) -> impl Iterator<Item = String> {
        (self.other.iter())
            .filter(|(key, value)| !is_harmless(key, value))
            .map(|(key, _)| format!("services.{MAIN}.{key}"))
    }
}

/// Replaces variables as Compose does. `None` if one has a value only on the host.
fn interpolate(written: &str) -> Option<String> {
    let mut is_known = true;
    let value = VARIABLE.replace_all(written, |found: &regex::Captures<'_>| {
        let Some(name) = found.get(1).or(found.get(2)) else { return "$".to_owned() };
        let reference = format!("${{{}}}", name.as_str());
        let value = stated_value(&reference).or(found.get(3).map(|default| default.as_str()));
        is_known &= value.is_some();
        value.unwrap_or_default().to_owned()
    });
    is_known.then(|| value.into_owned())
}

/// Whether a key only repeats what Harbor sets by itself, or can be lost with no change of verdict.
fn is_harmless(key: &str, value: &Value) -> bool {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let is_own_folder = |it: &Value| matches!(it.as_str(), Some("." | "./" | "${CONTEXT_DIR}"));
    match (key, value) {
        ("container_name" | "deploy" | "expose" | "stdin_open" | "tty", _) => true,
        ("build", Value::Object(keys)) => keys.iter().all(|(key, value)| match key.as_str() {
            "context" => is_own_folder(value),
            "dockerfile" => value == "Dockerfile",
            _ => false,
        }),
        ("build", context) => is_own_folder(context),
        ("command", _) => {
            let line = Vec::from_iter(items.iter().filter_map(Value::as_str)).join(" ");
            let line = line.trim_start_matches("sh -c ").trim_matches(['"', '\'']);
            matches!(line, "sleep infinity" | "tail -f /dev/null")
        }
        // Older tasks spell out Harbor's own mounts and network, through its variables.
        _ => (items.iter().map(Value::as_str))
            .all(|text| text.is_some_and(|it| it.starts_with("${") && it.ends_with('}'))),
    }
}
