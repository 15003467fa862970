//! The manifest, validated once.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::Settings;
use crate::problem::Problem;
use crate::record::Failure;
use crate::workspace::{Layer, Patterns, Source};

/// A task folder that was found and not yet read.
#[derive(Clone, Debug)]
pub struct Location {
    /// Relative, with `/`, and never with `..`: safe to join to a folder.
    pub id: String,
    /// As a command run from here would name it.
    pub path: PathBuf,
    /// Absolute and resolved, as is `root`.
    pub folder: PathBuf,
    pub root: PathBuf,
}

/// Finds the tasks at or below `paths`, sorted by id. None found, or two with one id, is an error.
pub fn discover(paths: &[PathBuf], root: Option<&Path>) -> Result<Vec<Location>, Problem> {
    todo!()
}

#[derive(Clone, Debug)]
pub struct Task {
    pub location: Location,
    pub prompt: String,
    pub system: Option<String>,
    pub tags: Vec<String>,
    pub source: Source,
    pub requires: Vec<String>,
    pub setup: Option<Setup>,
    pub network: bool,
    pub unix_sockets: bool,
    pub serial: bool,
    pub test: Option<String>,
    /// The manifest's `permissions`, `hooks` and `env` over the task's `settings.json`; and all warnings.
    pub settings: Settings,
    pub oracle: Oracle,
    pub protect: Patterns,
    pub writable: Option<Patterns>,
    pub report: Option<Vec<String>>,
    pub replay_without_key: bool,
    pub limits: StatedLimits,
    pub hidden: Option<Layer>,
    pub solution: Option<Layer>,
    pub cassette: Option<PathBuf>,
}

impl Task {
    /// `allow_read` is `--allow-read`: where else the task's paths may lead.
    pub fn load(location: &Location, allow_read: &[PathBuf]) -> Result<Self, Problem> {
        todo!()
    }
    /// A digest of all that decides a verdict: manifests, prompt, settings, workspace, hidden files.
    pub fn digest(&self) -> Result<String, Failure> {
        todo!()
    }
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub run: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Oracle {
    pub run: String,
    pub timeout: Duration,
    pub output: Option<regex::Regex>,
    /// A path or a glob.
    pub junit: Option<String>,
    pub must_pass: Vec<String>,
    pub error_exit: Vec<i32>,
}

impl Oracle {
    pub fn command(run: &str) -> Self {
        todo!()
    }
}

/// Limits as a manifest or the command line states them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StatedLimits {
    pub turns: Option<u32>,
    pub time: Option<Duration>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    pub command: Option<Duration>,
    pub memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub turns: u32,
    pub time: Duration,
    pub tokens: u64,
    pub cost: f64,
    /// Somebody asked for the cost cap, so an unknown price is an ERROR.
    pub cost_is_stated: bool,
    pub command: Duration,
    pub memory: u64,
}

impl StatedLimits {
    /// `caps`, from the command line, replace the defaults and cap what is stated here.
    pub fn resolve(&self, caps: &StatedLimits) -> Limits {
        todo!()
    }
}

/// `90`, `90s` or `1m 30s`. Never zero, and never so long that adding it to a clock overflows.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    todo!()
}

/// A positive, finite amount, with or without `$`.
pub fn parse_dollars(text: &str) -> Result<f64, String> {
    todo!()
}
