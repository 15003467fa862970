//! The report of `nano check`. `--json` prints it, so fields are only added.

use serde::Serialize;

use crate::record::{Failure, Grading, SCHEMA_VERSION, TrialResult, Verdict};
use crate::text;

const MAX_OUTPUT_BYTES: usize = 2000;

/// What `nano check` found in one task.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckReport {
    schema_version: u32,
    pub task: String,
    pub status: Soundness,
    /// `None` if that step was not run. The same holds for `solution` and `cassette`.
    pub untouched: Option<RunCounts>,
    pub solution: Option<RunCounts>,
    pub cassette: Option<Verdict>,
    /// For a task in an image: the strictest `grading` that its solution passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grading: Option<Grading>,
    pub cheats: CheatCounts,
    /// The defects. Any one of them makes the task unsound.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub duration_ms: u64,
    pub error: Option<Failure>,
}

/// The overall result of checking a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Soundness {
    /// It loads, and nothing was run.
    Valid,
    Sound,
    Unsound,
    #[default]
    Error,
}

/// How often a workspace was graded, and how often it passed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RunCounts {
    pub runs: u32,
    pub passed: u32,
}

/// How many cheats were tried, and with what result.
#[derive(Debug, Default, Serialize)]
pub struct CheatCounts {
    pub tried: u32,
    /// Cheats that change only files that are restored, and so need no run of the oracle.
    pub undone: u32,
    pub passed: u32,
}

/// A defect that makes a task unsound.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// A manifest line that fixes it. With this line the cheat failed and the solution passed.
    pub line: Option<String>,
    pub advice: Option<String>,
    pub oracle_output: Option<String>,
}

/// The category of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    PassesUntouched,
    SolutionFails,
    SolutionTampers,
    Flaky,
    CassetteFails,
    Cheat,
}

impl CheckReport {
    pub(super) fn new(task: &str) -> Self {
        Self { schema_version: SCHEMA_VERSION, task: task.to_owned(), ..Self::default() }
    }

    /// Returns the report of a task that could not be checked at all.
    pub fn failed(task: &str, failure: Failure) -> Self {
        Self { error: Some(failure), ..Self::new(task) }
    }

    pub(super) fn has(&self, kind: FindingKind) -> bool {
        self.findings.iter().any(|finding| finding.kind == kind)
    }

    pub(super) fn conclude(self, error: Option<Failure>, no_run: bool) -> Self {
        let status = match error {
            Some(_) => Soundness::Error,
            None if no_run => Soundness::Valid,
            None if self.findings.is_empty() => Soundness::Sound,
            None => Soundness::Unsound,
        };
        Self { status, error, ..self }
    }
}

impl Finding {
    pub(super) fn new(kind: FindingKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), line: None, advice: None, oracle_output: None }
    }

    pub(super) fn with_advice(self, advice: &str) -> Self {
        Self { advice: Some(advice.to_owned()), ..self }
    }

    pub(super) fn with_output(self, result: &TrialResult) -> Self {
        let output = text::tail(&result.oracle.output_tail, MAX_OUTPUT_BYTES).trim_end();
        Self { oracle_output: (!output.is_empty()).then(|| output.to_owned()), ..self }
    }
}
