//! The events that run hooks, and the agent that they come from.

use tokio_util::sync::CancellationToken;

use crate::config::HookEvent;
use crate::message::ToolOutput;
use crate::policy::{Call, Mode};

/// The agent or subagent for which hooks are run.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub mode: Mode,
    /// The id and type of a subagent.
    pub subagent: Option<(&'a str, &'a str)>,
    pub cancel: &'a CancellationToken,
}

/// An event that runs hooks, with the details that they are given.
pub enum HookTrigger<'a> {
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

impl<'a> HookTrigger<'a> {
    /// Returns the event, and the text that a hook's matcher is tested against.
    pub(super) fn event_and_subject(&self, caller: Caller<'a>) -> (HookEvent, &'a str) {
        let agent_type = caller.subagent.map(|(_, name)| name);
        match *self {
            Self::SessionStart { source } => (HookEvent::SessionStart, source),
            Self::UserPromptSubmit { .. } => (HookEvent::UserPromptSubmit, ""),
            Self::PreToolUse { call, .. } => (HookEvent::PreToolUse, call.tool),
            Self::AfterTool { call, output, .. } if output.is_error => {
                (HookEvent::PostToolUseFailure, call.tool)
            }
            Self::AfterTool { call, .. } => (HookEvent::PostToolUse, call.tool),
            Self::Stop { .. } => {
                agent_type.map_or((HookEvent::Stop, ""), |name| (HookEvent::SubagentStop, name))
            }
            Self::SubagentStart => (HookEvent::SubagentStart, agent_type.unwrap_or_default()),
            Self::PreCompact { manual: true } => (HookEvent::PreCompact, "manual"),
            Self::PreCompact { manual: false } => (HookEvent::PreCompact, "auto"),
            Self::SessionEnd => (HookEvent::SessionEnd, "other"),
        }
    }

    pub(super) fn call(&self) -> Option<&Call<'a>> {
        match self {
            Self::PreToolUse { call, .. } | Self::AfterTool { call, .. } => Some(call),
            _ => None,
        }
    }
}
