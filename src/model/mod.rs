//! Providers, retries, prices and cassettes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::message::{AssistantTurn, Message, ToolSpec};
use crate::problem::Problem;
use crate::record::{Failure, Finish, ModelInfo, Outcome, TrialResult, Usage};

/// The flags that choose a model.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "model-options")]
pub struct Options {}

/// A live model. One a run, shared by all trials, so that a 429 slows them together.
pub struct Client {}

impl Client {
    /// Reads keys and URLs from the vendors' variables. With no key and no URL of the user's own,
    /// `Err` names both ways on: a key, or `--replay`. Connects to nothing, and is cheap.
    pub fn new(options: &Options) -> Result<Arc<Self>, Failure> {
        todo!()
    }
    pub fn info(&self) -> ModelInfo {
        todo!()
    }
    /// All that changes how the model answers, with no secret in it: for `--resume`.
    pub fn identity(&self) -> String {
        todo!()
    }
}

/// True when no model is named and none of the vendors' variables is set, not even empty.
pub fn nothing_configured(options: &Options) -> bool {
    todo!()
}

/// The values of every vendor's key variables, for masking.
pub fn keys() -> Vec<String> {
    todo!()
}

/// Each vendor's key and URL variables, and whether it is set.
pub fn variables() -> Vec<(&'static str, bool)> {
    todo!()
}

/// Where one agent's turns come from.
pub enum Model {
    Live(Arc<Client>),
    Replay(Replay),
}

/// A place in a cassette.
pub struct Replay {}

impl Model {
    pub fn replay(cassette: Arc<Cassette>) -> Self {
        todo!()
    }
    pub fn info(&self) -> ModelInfo {
        todo!()
    }
    /// Retries inside. Dropping the future abandons the request.
    pub async fn reply(
        &self,
        request: Request<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        todo!()
    }
    /// The model for the subagent that this call of the last reply starts.
    pub fn for_subagent(&self, call_id: &str) -> Model {
        todo!()
    }
    /// How a cassette says that this call of the last reply ended, if it says so and `outcome` differs.
    pub fn drift(&self, call_id: &str, outcome: Outcome) -> Option<Outcome> {
        todo!()
    }
    /// Whether to compact before the next turn, given the history's size. A replay compacts where
    /// its recording did.
    pub fn wants_compaction(&self, tokens: u64) -> bool {
        todo!()
    }
    /// Always true of a replay, which is free.
    pub fn has_price(&self) -> bool {
        todo!()
    }
    pub fn context_window(&self) -> Option<u64> {
        todo!()
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Adjacent user messages, and one after results, are the provider's to join.
    pub messages: &'a [Message],
    /// The last message asks for a summary: no turn of the agent.
    pub summary: bool,
}

pub enum Progress<'a> {
    Text(&'a str),
    /// Priced, and given once for each attempt that reported any, before its reply is parsed.
    Billed(Usage),
    Retry {
        attempt: u32,
        wait: Duration,
        cause: &'a str,
    },
    /// About to wait for a retry or for the other workers' 429: time that no limit counts.
    Waiting(Duration),
}

pub struct Reply {
    /// Call ids are present and unique.
    pub turn: AssistantTurn,
    pub finish: Finish,
    /// Of the attempt that gave this reply; already reported as `Billed`.
    pub usage: Usage,
}

#[derive(Debug)]
pub enum ModelError {
    /// The request does not fit the context window.
    Overflow,
    Failed(Failure),
}

/// Digests of what a model was shown at the start.
#[derive(Clone, Debug, PartialEq)]
pub struct Fingerprint {}

impl Fingerprint {
    pub fn new(prompt: &str, instructions: &str, tools: &[ToolSpec]) -> Self {
        todo!()
    }
}

pub struct Cassette {}

impl Cassette {
    pub fn load(path: &Path) -> Result<Self, Problem> {
        todo!()
    }
    /// What a trial's model said. It is `recorded` if the model was live or `replayed` was recorded.
    pub fn of_trial(
        result: &TrialResult,
        shown: Option<Fingerprint>,
        replayed: Option<&Cassette>,
    ) -> Self {
        todo!()
    }
    pub fn render(&self) -> std::io::Result<String> {
        todo!()
    }
    /// A warning if the prompt, instructions or tools have changed since the recording.
    pub fn staleness(&self, shown: &Fingerprint) -> Option<String> {
        todo!()
    }
}
