//! The format of `events.jsonl`, which records what happens in a trial as it happens.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grade::Grade;
use super::lease::Lease;
use super::result::{AgentInfo, Drift, Failure, ModelInfo, SandboxInfo, StopReason, Verdict};
use super::transcript::{CallRecord, Compaction, Finish, Usage};
use crate::secrets::Secrets;

/// One line of `events.jsonl`: an event, with its time and the trial that it belongs to.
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

/// Something that happened during a trial.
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
        /// The step's output comes from the cache, and the command does not run.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cached: bool,
    },
    /// An external agent is about to run.
    AgentStarted {
        agent: AgentInfo,
    },
    /// The provider billed these tokens, whether or not the reply could be used.
    Billed {
        usage: Usage,
    },
    /// A model request failed, and will be sent again after a wait.
    Retry {
        attempt: u32,
        wait_ms: u64,
        cause: String,
    },
    /// The history was replaced by a summary.
    Compacted(Compaction),
    /// The model got a further message, from a Stop hook or the user.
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
    /// The turns just before, one level deeper, belong to a call that has already finished. The
    /// subagents of an external agent can outlive the calls that start them.
    Delegated {
        call_id: String,
    },
    /// A replayed call had a different outcome than the cassette recorded.
    Drifted(Drift),
    Warning {
        message: String,
    },
    AgentStopped {
        stop_reason: StopReason,
    },
    /// As `Billed`, for a request to the judge.
    JudgeBilled {
        usage: Usage,
    },
    Graded(Grade),
    TrialFinished {
        verdict: Verdict,
        error: Option<Failure>,
    },
}

impl Event {
    pub(super) fn mask(&mut self, secrets: &Secrets) {
        match self {
            Self::TrialStarted { prompt: text, .. }
            | Self::SetupStarted { command: text, .. }
            | Self::Retry { cause: text, .. }
            | Self::Compacted(Compaction { summary: text, .. })
            | Self::Told { text }
            | Self::Delegated { call_id: text }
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
            Self::AgentStarted { agent } => {
                agent.version.iter_mut().for_each(|it| secrets.mask(it))
            }
            Self::Graded(Grade { name, reason, .. }) => {
                [name, reason].into_iter().for_each(|text| secrets.mask(text));
            }
            Self::Billed { .. }
            | Self::JudgeBilled { .. }
            | Self::AgentStopped { .. }
            | Self::TrialFinished { .. } => {}
        }
    }
}

/// A receiver of a trial's events, such as the console. The library itself prints nothing.
pub trait Observer {
    fn event(&self, line: &EventLine);

    /// Receives a piece of a reply that is still streaming. It is neither masked nor recorded.
    fn text(&self, _depth: usize, _piece: &str) {}

    /// The trial's lease on its folder, if this observer may abandon the trial.
    fn lease(&self) -> Option<&Lease> {
        None
    }

    /// The trial is still at work, although it has no event to record.
    fn heartbeat(&self) {}
}

impl Observer for () {
    fn event(&self, _: &EventLine) {}
}
