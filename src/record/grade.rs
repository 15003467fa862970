//! What a trial's result stores of its graders.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The score that one grader gave a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grade {
    pub name: String,
    pub kind: GraderKind,
    /// From 0 to 1. Null if the grader gave none, as a judge does after the oracle has failed.
    pub score: Option<f64>,
    pub weight: f64,
    pub reason: String,
}

impl Grade {
    /// Whether the grader gave a score, and less than the full one.
    pub fn falls_short(&self) -> bool {
        self.score.is_some_and(|score| score < 1.0)
    }
}

/// The manifest key that says what a grader checks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum GraderKind {
    Run,
    Match,
    File,
    Tool,
    Judge,
}

/// The facts with which `nano grade` decides how a stored trial can be graded again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GradingBasis {
    /// A digest of what the agent started from: the workspace, the setup and the prompts.
    pub start_hash: String,
    /// The task's `taskHash` without its graders.
    pub oracle_hash: String,
    /// Null if there is no oracle, or it gave no verdict.
    pub oracle_passed: Option<bool>,
    /// A digest of `changes.patch`. Null if the patch leaves out a change or masks a secret.
    pub patch_hash: Option<String>,
    /// The first of the agent's files that git ignores. No patch holds those.
    pub ignored_files: Vec<String>,
}
