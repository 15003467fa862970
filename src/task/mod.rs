//! The manifest, validated once.

mod bounds;
mod digest;
mod discover;
mod limits;
mod load;
mod manifest;
mod sheet;
mod slips;
mod values;

use std::path::PathBuf;
use std::time::Duration;

pub use self::bounds::{pattern_for_path, relative};
pub use self::discover::{Location, discover};
pub use self::limits::{Limits, StatedLimits, parse_dollars, parse_duration};
pub(crate) use self::slips::misnamed;
pub use self::values::output_regex;
use crate::config::Settings;
use crate::workspace::{Layer, Patterns, Source};

/// For setup and for the oracle, unless the manifest states another.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Task {
    pub location: Location,
    pub prompt: String,
    pub system: Option<String>,
    pub tags: Vec<String>,
    /// Its `leave_out` holds the manifests and every file with answers, symlinks resolved.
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
    /// What `settings` was made from, in a form that is stable enough for the digest.
    stated_settings: Vec<serde_json::Value>,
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
    /// An oracle that judges by exit status alone.
    pub fn command(run: &str) -> Self {
        Self {
            run: run.to_owned(),
            timeout: DEFAULT_TIMEOUT,
            output: None,
            junit: None,
            must_pass: Vec::new(),
            error_exit: Vec::new(),
        }
    }
}

/// The JSON Schema of a manifest.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(manifest::Manifest)
}
