//! What the hooks of one event decided, and how that affects the built-in or an external agent.

use serde_json::Value;

use crate::policy::Decision;
use crate::record::{Journal, StopReason};

/// After this many blocks in a row, Stop hooks are ignored, so that the agent always ends.
const MAX_STOP_BLOCKS: u32 = 8;

/// The combined response of all the hooks that ran for one event.
#[derive(Debug, Default)]
pub struct HookResponse {
    /// The reason given with `continue: false`, which ends the run.
    pub halt: Option<String>,
    /// The message for the model if a hook blocked, with exit status 2, `deny` or `block`.
    pub block: Option<String>,
    /// Whether a hook approved the tool call.
    pub allow: bool,
    /// The reason, if a hook wants the tool call to go to the approver.
    pub ask: Option<String>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    /// Additional text for the model.
    pub context: Vec<String>,
}

impl HookResponse {
    /// Fails, with a warning, if a hook ended the run.
    pub fn check_halt(&self, journal: &Journal<'_>) -> Result<(), StopReason> {
        let Some(reason) = &self.halt else { return Ok(()) };
        journal.warn(format!("the run was ended by {reason}"));
        Err(StopReason::Hook)
    }

    /// The text to send with a prompt. Fails, with a warning, if a hook rejected the prompt.
    pub fn into_prompt_context(self, journal: &Journal<'_>) -> Result<Vec<String>, StopReason> {
        let Some(reason) = self.block else { return Ok(self.context) };
        journal.warn(format!("the prompt was rejected by {reason}"));
        Err(StopReason::Hook)
    }

    /// The message for the model if Stop hooks want the agent to continue. `blocks` is how many
    /// times they have done so already.
    pub fn into_stop_feedback(self, blocks: u32, journal: &Journal<'_>) -> Option<String> {
        let feedback = Vec::from_iter(self.block.into_iter().chain(self.context));
        if feedback.is_empty() {
            return None;
        }
        if blocks >= MAX_STOP_BLOCKS {
            journal.warn(format!(
                "a Stop hook blocked {MAX_STOP_BLOCKS} times in a row, and was overruled"
            ));
            return None;
        }
        Some(feedback.join("\n"))
    }

    /// The policy's decision on a call, except that a hook's `ask` overrides an allow.
    pub fn apply_ask(&self, decision: Decision) -> Decision {
        match (decision, &self.ask) {
            (Decision::Allow, Some(reason)) => Decision::Ask(reason.clone()),
            (decision, _) => decision,
        }
    }
}
