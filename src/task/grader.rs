//! The graders of a task, as validated values.

use regex::Regex;
use serde_json::{Value, json};

use super::Oracle;
use crate::record::GraderKind;

/// One named check of a trial, which gives a score from 0 to 1.
#[derive(Clone, Debug)]
pub struct Grader {
    pub name: String,
    /// Its share of the trial's score. A grader with weight 0 only informs.
    pub weight: f64,
    pub check: Check,
}

/// What a grader checks.
#[derive(Clone, Debug)]
pub enum Check {
    Run(RunCheck),
    Match(MatchCheck),
    File(FileCheck),
    Tool(ToolCheck),
    Judge(JudgeCheck),
}

/// A command that runs as an oracle does.
#[derive(Clone, Debug)]
pub struct RunCheck {
    pub oracle: Oracle,
    /// Whether the score is the share of its tests that pass.
    pub partial: bool,
}

/// A regular expression that a text must match, or must not.
#[derive(Clone, Debug)]
pub struct MatchCheck {
    pub pattern: Regex,
    pub text: MatchedText,
    pub absent: bool,
}

/// The text that a `match` grader searches.
#[derive(Clone, Debug, PartialEq)]
pub enum MatchedText {
    Reply,
    Diff,
    /// A path or a glob in the workspace.
    File(String),
}

/// A path or a glob that must exist in the workspace, or must not.
#[derive(Clone, Debug)]
pub struct FileCheck {
    pub pattern: String,
    pub absent: bool,
}

/// Bounds on how often the agent made a kind of call.
#[derive(Clone, Debug)]
pub struct ToolCheck {
    pub calls: CallPattern,
    pub min: u32,
    pub max: Option<u32>,
    /// Only calls before the first of these count.
    pub before: Option<CallPattern>,
    /// Only calls after the last of these count.
    pub after: Option<CallPattern>,
}

/// A description of tool calls, by the tool's name and its input.
#[derive(Clone, Debug)]
pub struct CallPattern {
    /// The name as it was written.
    pub tool: String,
    /// `tool` as a regular expression for a whole name, in any letter case.
    pub names: Regex,
    pub input: Option<Regex>,
}

/// A statement about the agent's work, which a model accepts or rejects.
#[derive(Clone, Debug)]
pub struct JudgeCheck {
    pub criterion: String,
    pub reference: Option<String>,
    /// An odd number.
    pub votes: u32,
}

impl Grader {
    pub(crate) fn kind(&self) -> GraderKind {
        match self.check {
            Check::Run(_) => GraderKind::Run,
            Check::Match(_) => GraderKind::Match,
            Check::File(_) => GraderKind::File,
            Check::Tool(_) => GraderKind::Tool,
            Check::Judge(_) => GraderKind::Judge,
        }
    }

    /// The command, if this is a `run` grader.
    pub(crate) fn command(&self) -> Option<&Oracle> {
        match &self.check {
            Check::Run(run) => Some(&run.oracle),
            _ => None,
        }
    }

    /// Its values for the task's digest. `of_oracle` gives those of a command.
    pub(super) fn digest_values(&self, of_oracle: fn(&Oracle) -> Value) -> Value {
        let calls =
            |calls: &CallPattern| json!([calls.tool, calls.input.as_ref().map(Regex::as_str)]);
        let values = match &self.check {
            Check::Run(RunCheck { oracle, partial }) => json!([of_oracle(oracle), partial]),
            Check::Match(MatchCheck { pattern, text, absent }) => {
                let text = match text {
                    MatchedText::Reply => json!("reply"),
                    MatchedText::Diff => json!("diff"),
                    MatchedText::File(path) => json!([path]),
                };
                json!([pattern.as_str(), text, absent])
            }
            Check::File(FileCheck { pattern, absent }) => json!([pattern, absent]),
            Check::Tool(ToolCheck { calls: counted, min, max, before, after }) => {
                json!([
                    calls(counted),
                    min,
                    max,
                    before.as_ref().map(calls),
                    after.as_ref().map(calls)
                ])
            }
            Check::Judge(JudgeCheck { criterion, reference, votes }) => {
                json!([criterion, reference, votes])
            }
        };
        json!([self.name, self.weight, self.kind(), values])
    }
}
