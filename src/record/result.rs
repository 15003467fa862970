//! The format of `result.json`, the complete record of one trial.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grade::{Grade, GradingBasis};
use super::transcript::{CallOutcome, Turn, Usage};

/// The result of one trial of one task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrialResult {
    pub schema_version: u32,
    pub run_id: String,
    pub started_at: String,
    pub duration_ms: u64,
    /// The task's id: its path from the project root.
    pub task: String,
    /// A digest of the task's content.
    pub task_hash: String,
    /// A digest of the model and the settings, which `--resume` compares.
    pub settings_hash: String,
    /// Counted from 1.
    pub trial: u32,
    pub tags: Vec<String>,
    pub prompt: String,
    pub verdict: Verdict,
    /// Why a FAIL failed, in one line.
    pub reason: Option<String>,
    /// From 0 to 1: the weighted mean of `grades`, or 0 if the oracle failed. With no graders a
    /// PASS has 1. Null unless the trial passed or failed.
    #[serde(default)]
    pub score: Option<f64>,
    #[serde(default)]
    pub grades: Vec<Grade>,
    pub stop_reason: StopReason,
    /// Each call of the main loop that ran, in order.
    pub trajectory: Vec<TrajectoryStep>,
    /// The text of the reported files; null for one that is missing.
    pub files: BTreeMap<String, Option<String>>,
    /// Null when the oracle did not run, or timed out.
    pub oracle_exit: Option<i32>,
    pub oracle: OracleRecord,
    /// The control run that the verdict was checked against. Null if it needed none.
    #[serde(default)]
    pub control: Option<ControlRecord>,
    pub denied: Vec<Denial>,
    /// Protected paths that were put back before the oracle.
    pub tampered: Vec<String>,
    /// Caches and build output whose changes were undone before the oracle. This is not tampering.
    #[serde(default)]
    pub discarded: Vec<Discarded>,
    pub drift: Vec<Drift>,
    pub warnings: Vec<String>,
    /// Reported files that are binary or too large.
    pub files_omitted: Vec<String>,
    pub final_message: String,
    /// Replies of the model in the main loop.
    pub turns: u32,
    pub transcript: Vec<Turn>,
    /// The total usage, including subagents, summaries and failed requests.
    pub usage: Usage,
    /// What the judge used. `usage` does not include it.
    #[serde(default)]
    pub judge_usage: Usage,
    #[serde(default)]
    pub agent: AgentInfo,
    pub model: ModelInfo,
    pub sandbox: SandboxInfo,
    /// Absent if the task has no image, or if that could not be prepared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageRecord>,
    /// Where this trial's files are.
    pub folder: String,
    /// Where the workspace was kept, with `--keep`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// For `nano grade`. Absent if the trial has no task or no patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<GradingBasis>,
    pub error: Option<Failure>,
}

impl TrialResult {
    /// Whether the trial is a FAIL by its score, and not by its oracle.
    pub(crate) fn failed_by_graders(&self) -> bool {
        let oracle_passed = self.basis.as_ref().and_then(|basis| basis.oracle_passed);
        self.verdict == Verdict::Fail && !self.grades.is_empty() && oracle_passed != Some(false)
    }

    /// The warning which says that `changes.patch` leaves out a change, if there is one.
    pub(crate) fn patch_gap(&self) -> Option<&str> {
        let starts = ["changes.patch leaves out ", "changes.patch and its list stop "];
        let mut warnings = self.warnings.iter().map(String::as_str);
        warnings.find(|warning| starts.iter().any(|start| warning.starts_with(start)))
    }
}

/// Whether a trial or a run passed, failed, or could not be judged because of an error.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    #[default]
    Error,
    /// `null`: `exec` or `chat` with no oracle.
    #[serde(untagged)]
    Ungraded,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Error => "ERROR",
            Self::Ungraded => "DONE",
        })
    }
}

/// Why the agent stopped working.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    MaxTurns,
    MaxCost,
    TokenLimit,
    Timeout,
    MaxTokens,
    Refusal,
    ContextFull,
    Stalled,
    Hook,
    /// An external agent exited with a status other than 0.
    AgentExit,
    Interrupted,
    #[default]
    Error,
}

impl StopReason {
    /// Whether the agent reached a limit. A replay takes such a stop from its cassette, and has to
    /// reach any other by itself.
    pub(crate) fn is_limit(self) -> bool {
        matches!(
            self,
            Self::MaxTurns | Self::MaxCost | Self::TokenLimit | Self::Timeout | Self::ContextFull
        )
    }
}

/// A tool call that ran in the main loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Step")]
pub struct TrajectoryStep {
    pub tool: String,
    pub input: Value,
}

/// A tool call that was blocked, with the reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    pub tool: String,
    pub input: Value,
    pub reason: String,
}

/// The undone changes in one cache, or in one kind of build output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Discarded {
    /// A folder, or a pattern such as `**/*.o`. `**` stands for all that did not fit in the list.
    pub path: String,
    /// How many files were put back or removed.
    pub files: u64,
    /// The first of those files.
    pub first: String,
}

/// A replayed tool call whose outcome differs from the one in its cassette.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The turn of the main loop, from 1.
    pub turn: u32,
    pub tool: String,
    pub recorded: CallOutcome,
    pub replayed: CallOutcome,
}

/// The output and test results of the oracle, the command that grades a trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OracleRecord {
    pub timed_out: bool,
    pub output_tail: String,
    /// The tests of the oracle's JUnit files, or else those of its test runners.
    pub tests: Vec<TestRecord>,
}

/// A control run: the oracle on a workspace that no agent touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlRecord {
    pub source: ControlSource,
    pub verdict: Verdict,
    /// Why it did not pass, in one line.
    pub reason: Option<String>,
}

/// The files of a control run: the task's reference solution, or else its starting state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ControlSource {
    Solution,
    Untouched,
}

/// One test from the oracle's JUnit files or test runners.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestRecord {
    pub name: String,
    pub status: TestStatus,
}

/// How one test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TestStatus {
    Passed,
    Failed,
    Error,
    Skipped,
    /// It is marked as expected to fail, and it did: pytest's xfail, or Node's todo.
    Xfailed,
}

impl TestStatus {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

/// The agent that a trial put under test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentInfo {
    pub name: String,
    /// Null if it is unknown.
    #[serde(default)]
    pub version: Option<String>,
}

impl AgentInfo {
    /// The name of the built-in agent.
    pub const BUILT_IN: &str = "nano";

    pub fn is_external(&self) -> bool {
        self.name != Self::BUILT_IN
    }
}

/// Results that name no agent are from the built-in one.
impl Default for AgentInfo {
    fn default() -> Self {
        Self { name: Self::BUILT_IN.to_owned(), version: None }
    }
}

/// The model that a trial used, and whether it was live or replayed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ModelInfo {
    pub id: String,
    pub source: ModelSource,
}

/// Whether the replies came from a live model or from a cassette.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ModelSource {
    #[default]
    Live,
    Replay,
}

/// The sandbox that a trial ran in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxInfo {
    /// `namespaces`, `landlock` or `none`.
    pub tier: String,
    /// What this tier does not stop on this kernel.
    pub gaps: Vec<String>,
}

/// The container image that a trial ran in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImageRecord {
    /// As the manifest names it.
    pub name: String,
    pub digest: String,
    pub grading: Grading,
}

/// What an oracle sees of the work that an agent did in an image.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Grading {
    /// Only the workspace, in a fresh copy of the image
    #[default]
    Clean,
    /// The agent's whole file system and its servers, which makes a PASS easier to forge
    System,
}

/// An error that makes a trial an ERROR: something other than the agent went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// Every other trial would end the same way, as after a refused key, so the run stops.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fatal: bool,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Failure {
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), fatal: false }
    }

    /// Describes a failed file operation. `action` is a verb, such as `create`.
    pub fn io(action: &str, path: &std::path::Path, error: &std::io::Error) -> Self {
        Self::new(FailureKind::Io, format!("cannot {action} {}: {error}", path.display()))
    }

    pub fn interrupted() -> Self {
        Self::new(FailureKind::Interrupted, "interrupted")
    }

    pub fn stop_reason(&self) -> StopReason {
        match self.kind {
            FailureKind::Interrupted => StopReason::Interrupted,
            _ => StopReason::Error,
        }
    }
}

/// The part of a trial in which an error happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The manifest, the configuration or a program that the task needs.
    Task,
    Sandbox,
    /// The task's image could not be pulled, loaded or built.
    Image,
    Setup,
    Mcp,
    /// An external agent could not start, or could not be held to the task's rules.
    Agent,
    Model,
    Cassette,
    Oracle,
    /// The reference solution fails on this host too.
    Control,
    /// The model that judges gave no verdict.
    Judge,
    /// `nano grade` cannot rebuild the stored trial.
    Regrade,
    Budget,
    Interrupted,
    /// The host's disk or limits.
    Io,
    /// A fault in nano.
    Internal,
}

/// The name that a field-less enum of the records has in JSON, such as `end_turn`.
pub fn wire_name(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(Value::String(name)) => name,
        _ => String::new(),
    }
}
