//! Reads what a compose file says about the agent's container.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::config::{Scalar, Variables};
use super::folder::TaskFolder;
use crate::problem::Problem;
use crate::yaml;

pub const FILE: &str = "environment/docker-compose.yaml";
const MAIN: &str = "main";

/// Keys that Harbor sets by itself, or whose loss changes no verdict.
const HARMLESS_KEYS: [&str; 7] =
    ["build", "command", "container_name", "deploy", "expose", "stdin_open", "tty"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Compose {
    services: BTreeMap<String, Option<Service>>,
}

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

    /// A variable with no value comes from the host, which `task.toml` writes as `${NAME}`.
    pub fn variables(&self) -> Variables {
        let listed = self.environment.as_array().into_iter().flatten().filter_map(Value::as_str);
        let listed = listed.map(|item| match item.split_once('=') {
            Some((name, value)) => (name, Some(Scalar(value.to_owned()))),
            None => (item, None),
        });
        let mapped = self.environment.as_object().into_iter().flatten();
        let mapped = mapped.map(|(name, value)| (&**name, Scalar::try_from(value.clone()).ok()));
        let variable = |(name, value): (&str, Option<Scalar>)| {
            (name.to_owned(), value.unwrap_or_else(|| Scalar(format!("${{{name}}}"))))
        };
        listed.chain(mapped).map(variable).collect()
    }

    /// The keys that the import does not know, and that may matter.
    pub fn unused_keys(&self) -> impl Iterator<Item = String> {
        // Older tasks spell out Harbor's own mounts and network, through its variables.
        let is_variable = |value: &Value| value.as_str().is_some_and(|it| it.starts_with("${"));
        let is_harbors = move |value: &Value| {
            value.as_array().map_or_else(|| is_variable(value), |all| all.iter().all(is_variable))
        };
        (self.other.iter())
            .filter(move |(key, value)| !HARMLESS_KEYS.contains(&&***key) && !is_harbors(value))
            .map(|(key, _)| format!("services.{MAIN}.{key}"))
    }
}
