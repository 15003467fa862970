//! Finds task folders, and loads their manifests into validated [`Task`] values.

mod allowed_paths;
mod digest;
mod discover;
mod grader;
mod grader_keys;
mod image;
mod limits;
mod lints;
mod load;
mod manifest;
mod manifest_file;
mod reserved_files;
mod setup;
mod values;

use std::path::PathBuf;
use std::time::Duration;

pub use self::allowed_paths::{pattern_for_path, relative};
pub(crate) use self::digest::TaskDigests;
pub(crate) use self::discover::NOT_SEARCHED;
pub use self::discover::{Location, discover};
pub(crate) use self::grader::{
    CallPattern, Check, FileCheck, Grader, JudgeCheck, MatchCheck, MatchedText, RunCheck, ToolCheck,
};
pub(crate) use self::grader_keys::MAX_GRADERS;
pub(crate) use self::image::{TaskImage, workdir};
pub(crate) use self::limits::parse_size;
pub use self::limits::{Limits, StatedLimits, parse_dollars, parse_duration};
pub(crate) use self::lints::misnamed;
pub use self::setup::SetupStep;
pub use self::values::output_regex;
pub(crate) use self::values::parse_score;
use crate::config::Settings;
use crate::workspace::{Layer, Patterns, Source};

/// The time limit of setup and of the oracle, unless the manifest sets another.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// A validated task: what the agent is asked, the files it starts with, and how it is judged.
#[derive(Clone, Debug)]
pub struct Task {
    pub location: Location,
    pub prompt: String,
    pub system: Option<String>,
    pub tags: Vec<String>,
    /// Where the workspace is copied from. Its `leave_out` lists the manifests and every file that
    /// contains answers, with symlinks resolved.
    pub source: Source,
    pub(crate) image: Option<TaskImage>,
    pub requires: Vec<String>,
    /// All of `setup_steps` as one command, with the sum of their time limits.
    pub setup: Option<Setup>,
    pub setup_steps: Vec<SetupStep>,
    pub network: bool,
    pub unix_sockets: bool,
    pub serial: bool,
    pub test: Option<String>,
    /// The task's `settings.json`, overridden by the manifest's `permissions`, `hooks` and `env`.
    /// It also carries all warnings from loading the task.
    pub settings: Settings,
    /// Its `run` is empty if the task has only graders.
    pub oracle: Oracle,
    pub graders: Vec<Grader>,
    /// The least score of a PASS.
    pub pass_score: f64,
    pub protect: Patterns,
    pub writable: Option<Patterns>,
    pub report: Option<Vec<String>>,
    pub replay_without_key: bool,
    pub limits: StatedLimits,
    /// Files that are added to the workspace only for the oracle.
    pub hidden: Option<Layer>,
    /// The reference solution.
    pub solution: Option<Layer>,
    /// A command that completes the reference solution, after its files are in place.
    pub solve: Option<String>,
    pub cassette: Option<PathBuf>,
    /// What `settings` was made from, in a form that is stable enough for the digest.
    stated_settings: Vec<serde_json::Value>,
}

impl Task {
    /// `None` if the task has only graders.
    pub(crate) fn stated_oracle(&self) -> Option<&Oracle> {
        Some(&self.oracle).filter(|oracle| !oracle.run.is_empty())
    }

    /// The oracle, and the command of each `run` grader.
    pub(crate) fn commands(&self) -> impl Iterator<Item = &Oracle> {
        self.stated_oracle().into_iter().chain(self.graders.iter().filter_map(Grader::command))
    }

    pub(crate) fn has_solution(&self) -> bool {
        self.solution.is_some() || self.solve.is_some()
    }

    pub(crate) fn has_judge(&self) -> bool {
        self.graders.iter().any(|grader| matches!(grader.check, Check::Judge(_)))
    }
}

/// The command that prepares the workspace before the agent starts.
#[derive(Clone, Debug)]
pub struct Setup {
    pub run: String,
    pub timeout: Duration,
}

/// The command that decides the verdict, with the conditions that its results must meet.
#[derive(Clone, Debug)]
pub struct Oracle {
    pub run: String,
    pub timeout: Duration,
    pub output: Option<regex::Regex>,
    /// The path or glob of the JUnit XML that the command writes.
    pub junit: Option<String>,
    pub must_pass: Vec<String>,
    /// Exit statuses which mean that the oracle itself is broken.
    pub error_exit: Vec<i32>,
    /// Whether nano may run it again, and on a control workspace, to check a verdict.
    pub control: bool,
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
            control: true,
        }
    }
}

/// The JSON Schema of a manifest.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(manifest::Manifest)
}
