//! Command hooks, run in the sandbox.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::config::HookSet;
use crate::message::ToolOutput;
use crate::policy::{Call, Mode};
use crate::record::{Failure, Journal};
use crate::sandbox::Sandbox;
use crate::workspace::{Guard, Workspace};

/// Warnings go straight to the journal.
pub struct Hooks<'a> {
    pub set: &'a HookSet,
    pub sandbox: &'a Sandbox,
    pub workspace: &'a Workspace,
    /// Puts `.claude/` back before a hook runs, where the sandbox cannot keep it read-only.
    pub guard: Option<&'a Guard>,
    pub journal: &'a Journal<'a>,
    pub session_id: &'a str,
}

/// Who the event is about.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub mode: Mode,
    /// The id and type of a subagent.
    pub subagent: Option<(&'a str, &'a str)>,
    pub cancel: &'a CancellationToken,
}

pub enum Occasion<'a> {
    /// `source` is `startup`, `resume`, `clear` or `compact`.
    SessionStart {
        source: &'a str,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    PreToolUse {
        id: &'a str,
        call: Call<'a>,
    },
    /// PostToolUse, or PostToolUseFailure if the output is an error.
    AfterTool {
        id: &'a str,
        call: Call<'a>,
        output: &'a ToolOutput,
        duration_ms: u64,
    },
    /// Stop, or SubagentStop in a subagent.
    Stop {
        active: bool,
        last_message: &'a str,
    },
    SubagentStart,
    PreCompact {
        manual: bool,
    },
    SessionEnd,
}

/// What all the hooks of one occasion said together.
#[derive(Debug, Default)]
pub struct Response {
    /// `continue: false`, with its reason: the run ends.
    pub halt: Option<String>,
    /// Exit 2, `deny` or `block`, on an event where that has an effect: what the model is told.
    pub block: Option<String>,
    pub allow: bool,
    pub ask: Option<String>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    pub context: Vec<String>,
}

impl Hooks<'_> {
    /// Costs nothing when no hook matches. `Err` only if the sandbox is lost.
    pub async fn fire(
        &self,
        occasion: Occasion<'_>,
        caller: Caller<'_>,
    ) -> Result<Response, Failure> {
        todo!()
    }
    /// The file of `export` lines that SessionStart hooks may write and Bash calls load, if any.
    pub fn env_file(&self) -> Option<String> {
        todo!()
    }
}
