//! The keys of Harbor's `task.toml` that the import reads.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::problem::Problem;
use crate::text;

/// The most bytes of `task.toml`, and of each other file that is read as text.
pub const SIZE_LIMIT: u64 = 1 << 20;
const MAX_SECONDS: f64 = 365.0 * 24.0 * 3600.0;

/// Keys that are not imported, and whose loss changes no verdict.
#[rustfmt::skip]
const HARMLESS_KEYS: [&str; 10] = [
    "version", "schema_version", "source", "artifacts", "multi_step_reward_strategy",
    "cpus", "storage_mb", "storage", "gpu_types", "allowed_hosts",
];

type OtherKeys = BTreeMap<String, IgnoredAny>;
pub type Variables = BTreeMap<String, Scalar>;

/// A `task.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub task: Package,
    pub metadata: BTreeMap<String, Value>,
    pub agent: Agent,
    pub verifier: Verifier,
    pub solution: Solution,
    pub environment: Environment,
    pub steps: Vec<IgnoredAny>,
    #[serde(flatten)]
    other: OtherKeys,
}

/// The `[task]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Package {
    /// `org/name`.
    pub name: Option<String>,
    pub keywords: Vec<String>,
}

/// The `[agent]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub timeout_sec: Option<Seconds>,
    pub user: Option<Scalar>,
    pub network_mode: Option<NetworkMode>,
    #[serde(flatten)]
    other: OtherKeys,
}

/// The `[verifier]` table, which says how the tests run.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Verifier {
    pub timeout_sec: Option<Seconds>,
    pub env: Variables,
    pub user: Option<Scalar>,
    pub network_mode: Option<NetworkMode>,
    environment_mode: Option<VerifierMode>,
    pub environment: Option<Environment>,
    #[serde(flatten)]
    other: OtherKeys,
}

/// The `[solution]` table.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Solution {
    pub env: Variables,
    #[serde(flatten)]
    other: OtherKeys,
}

/// The `[environment]` table, which describes a container.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub build_timeout_sec: Option<Seconds>,
    pub docker_image: Option<String>,
    pub os: Option<String>,
    memory_mb: Option<Number>,
    memory: Option<Megabytes>,
    gpus: Option<Number>,
    tpu: Option<IgnoredAny>,
    pub env: Variables,
    pub workdir: Option<String>,
    pub skills_dir: Option<String>,
    pub mcp_servers: Vec<McpServer>,
    network_mode: Option<NetworkMode>,
    allow_internet: Option<bool>,
    #[serde(flatten)]
    other: OtherKeys,
}

/// One entry of `environment.mcp_servers`.
#[derive(Deserialize)]
pub struct McpServer {
    pub name: String,
    pub transport: Option<String>,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
}

/// What a container may reach.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkMode {
    Public,
    NoNetwork,
    Allowlist,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum VerifierMode {
    Shared,
    Separate,
}

impl Config {
    pub fn parse(source: &str, file: &Path) -> Result<Self, Problem> {
        toml::from_str(source).map_err(|error| {
            let before = error.span().and_then(|span| source.get(..span.start));
            let line = before.map(|before| before.matches('\n').count() + 1);
            let written = line.and_then(|line| source.lines().nth(line - 1)).unwrap_or_default();
            let message = format!("{} in `{}`", error.message(), text::one_line(written, 80));
            Problem::new(file, message).at_line(line)
        })
    }

    /// The keys that the import does not know, and that may matter.
    pub fn unused_keys(&self) -> Vec<String> {
        let tables = [
            ("", &self.other),
            ("agent.", &self.agent.other),
            ("verifier.", &self.verifier.other),
            ("solution.", &self.solution.other),
            ("environment.", &self.environment.other),
        ];
        let keys = tables.into_iter().flat_map(|(table, other)| {
            let keys = other.keys().filter(|key| !HARMLESS_KEYS.contains(&key.as_str()));
            keys.map(move |key| format!("{table}{key}"))
        });
        keys.collect()
    }
}

impl Verifier {
    /// Whether Harbor runs the tests in a container of their own.
    pub fn is_separate(&self) -> bool {
        self.environment.is_some() || self.environment_mode == Some(VerifierMode::Separate)
    }
}

impl Environment {
    pub fn network(&self) -> NetworkMode {
        self.network_mode.unwrap_or(match self.allow_internet {
            Some(false) => NetworkMode::NoNetwork,
            _ => NetworkMode::Public,
        })
    }

    pub fn needs_accelerator(&self) -> bool {
        self.gpus.is_some_and(|count| count.0 > 0.0) || self.tpu.is_some()
    }

    pub fn memory_limit(&self) -> Option<String> {
        let megabytes = self.memory_mb.map(|it| it.0).or(self.memory.map(|it| it.0))?;
        (megabytes > 0.0).then(|| format!("{}MiB", megabytes.ceil()))
    }
}

/// The text itself, or the default of `${NAME:-default}`. `None` if only the host has a value.
pub fn stated_value(written: &str) -> Option<&str> {
    match written.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        None => Some(written),
        Some("TEST_DIR") => Some("/tests"),
        Some(template) => template.split_once(":-").map(|it| it.1).filter(|it| !it.is_empty()),
    }
}

/// Text, which may be written as a number or a boolean.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Scalar(pub String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) if !text.contains('\0') => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text or a number"),
        }
    }
}

/// A number that is not negative. Harbor also takes one in quotes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Scalar")]
struct Number(f64);

impl TryFrom<Scalar> for Number {
    type Error = &'static str;

    fn try_from(text: Scalar) -> Result<Self, Self::Error> {
        let number = text.0.trim().parse().ok().filter(|it| (0.0..1e12).contains(it));
        number.map(Self).ok_or("expected a number from 0 to 1e12")
    }
}

/// A time limit.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Number")]
pub struct Seconds(u64);

impl TryFrom<Number> for Seconds {
    type Error = &'static str;

    fn try_from(Number(seconds): Number) -> Result<Self, Self::Error> {
        let seconds = (seconds > 0.0).then(|| seconds.min(MAX_SECONDS).ceil() as u64);
        seconds.map(Self).ok_or("expected a time above zero")
    }
}

impl Seconds {
    /// As a manifest writes it.
    pub fn written(self) -> String {
        humantime::format_duration(Duration::from_secs(self.0)).to_string()
    }
}

/// A size as older tasks write it, such as `2G`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Megabytes(f64);

impl TryFrom<String> for Megabytes {
    type Error = &'static str;

    fn try_from(size: String) -> Result<Self, Self::Error> {
        let size = size.trim().to_uppercase();
        let units = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)];
        let megabytes = units.into_iter().find_map(|(unit, factor)| {
            let number = Number::try_from(Scalar(size.strip_suffix(unit)?.to_owned()));
            Some(number.ok()?.0 * factor)
        });
        megabytes.map(Self).ok_or("expected a size that ends in G, M or K")
    }
}
