//! `events.jsonl`: what happens in a trial, as it happens.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::result::{Drift, Failure, ModelInfo, SandboxInfo, StopReason, Verdict};
use super::transcript::{CallRecord, Compaction, Finish, Usage};
use crate::secrets::Secrets;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventLine {
    pub schema_version: u32,
    pub at: String,
    pub task: String,
    pub trial: u32,
    /// 0 in the main loop, 1 in its subagents, and so on.
    pub depth: usize,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    TrialStarted {
        run_id: String,
        prompt: String,
        model: ModelInfo,
        sandbox: SandboxInfo,
    },
    SetupStarted {
        command: String,
    },
    /// Tokens that the provider bills, whatever becomes of the reply.
    Billed {
        usage: Usage,
    },
    Retry {
        attempt: u32,
        wait_ms: u64,
        cause: String,
    },
    Compacted(Compaction),
    /// The model was given more to do, by a Stop hook or a person.
    Told {
        text: String,
    },
    Replied {
        text: String,
        finish: Finish,
        usage: Usage,
        duration_ms: u64,
    },
    /// A call passed hooks and policy, and runs now.
    CallStarted {
        id: String,
        tool: String,
        input: Value,
    },
    CallFinished(CallRecord),
    Drifted(Drift),
    Warning {
        message: String,
    },
    AgentStopped {
        stop_reason: StopReason,
    },
    TrialFinished {
        verdict: Verdict,
        error: Option<Failure>,
    },
}

impl Event {
    pub(super) fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::TrialStarted { prompt: text, .. }
            | Self::SetupStarted { command: text }
            | Self::Retry { cause: text, .. }
            | Self::Compacted(Compaction { summary: text, .. })
            | Self::Told { text }
            | Self::Replied { text, .. }
            | Self::Warning { message: text }
            | Self::TrialFinished { error: Some(Failure { message: text, .. }), .. }
            | Self::Drifted(Drift { tool: text, .. }) => secrets.mask(text),
            Self::CallStarted { id, tool, input } => {
                [id, tool].into_iter().for_each(|text| secrets.mask(text));
                secrets.mask_json(input);
            }
            Self::CallFinished(call) => {
                let texts = [&mut call.id, &mut call.tool, &mut call.observation].into_iter();
                texts
                    .chain(&mut call.reason)
                    .chain(&mut call.malformed)
                    .for_each(|text| secrets.mask(text));
                secrets.mask_json(&mut call.input);
                call.rewritten_input.iter_mut().for_each(|input| secrets.mask_json(input));
            }
            Self::Billed { .. } | Self::AgentStopped { .. } | Self::TrialFinished { .. } => {}
        }
    }
}

/// Whoever watches a trial: the library prints nothing itself.
pub trait Observer {
    fn event(&self, line: &EventLine);

    /// A piece of a reply that is still arriving. It is neither masked nor recorded.
    fn text(&self, _depth: usize, _piece: &str) {}
}

impl Observer for () {
    fn event(&self, _: &EventLine) {}
}
