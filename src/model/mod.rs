//! Where an agent's turns come from: a live model in one of three protocols, or a cassette.

mod cassette;
mod catalog;
mod client;
mod endpoint;
mod fault;
mod http;
mod options;
mod protocol;
mod receive;
mod replay;
mod retry;

use std::sync::Arc;
use std::time::Duration;

pub use cassette::{Cassette, Fingerprint, ScriptedCall, ScriptedTurn};
pub use client::Client;
pub use endpoint::{keys, nothing_configured, variables};
pub use http::http_client;
pub use options::{Options, Provider, parse_wait};
pub use replay::{Position, Replay};

use crate::message::{AssistantTurn, Message, ToolSpec};
use crate::record::{CallOutcome, Failure, Finish, ModelInfo, StopReason, Usage};

/// For the targets of `ci/fuzz`.
#[cfg(fuzzing)]
pub(crate) mod internals {
    pub use super::protocol::{Calls, Reception, Settings};
    pub use super::receive::read_response;
}

/// Where one agent's turns come from.
pub enum Model {
    Live(Arc<Client>),
    Replay(Replay),
}

impl Model {
    pub fn replay(cassette: Arc<Cassette>) -> Self {
        Self::Replay(Replay::new(cassette))
    }

    pub fn info(&self) -> ModelInfo {
        match self {
            Self::Live(client) => client.info(),
            Self::Replay(replay) => replay.info(),
        }
    }

    /// Retries inside. Dropping the future abandons the request.
    pub async fn reply(
        &self,
        request: Request<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        match self {
            Self::Live(client) => client.reply(request, progress).await,
            Self::Replay(replay) if request.summary => replay.summary(),
            Self::Replay(replay) => {
                replay.next_turn().inspect(|reply| progress(Progress::Text(&reply.turn.text)))
            }
        }
    }

    /// The model for the subagent that this call of the last reply starts.
    pub fn for_subagent(&self, call_id: &str) -> Model {
        match self {
            Self::Live(client) => Self::Live(Arc::clone(client)),
            Self::Replay(replay) => Self::Replay(replay.for_subagent(call_id)),
        }
    }

    /// How a cassette says that this call of the last reply ended, if it says so and `outcome` differs.
    pub fn drift(&self, call_id: &str, outcome: CallOutcome) -> Option<CallOutcome> {
        match self {
            Self::Live(_) => None,
            Self::Replay(replay) => replay.drift(call_id, outcome),
        }
    }

    /// The limit that stopped a recorded trial before it got to this call of the last reply.
    pub fn stop_before(&self, call_id: &str) -> Option<StopReason> {
        match self {
            Self::Live(_) => None,
            Self::Replay(replay) => replay.stop_before(call_id),
        }
    }

    /// Whether to compact before the next turn, given the history's size. A replay compacts where
    /// its recording did.
    pub fn wants_compaction(&self, tokens: u64) -> bool {
        match self {
            // The last fifth is room for the next results, and for the summary itself.
            Self::Live(client) => client.context_window().is_some_and(|all| tokens > all / 5 * 4),
            Self::Replay(replay) => replay.wants_compaction(),
        }
    }

    /// Always true of a replay, which is free.
    pub fn has_price(&self) -> bool {
        match self {
            Self::Live(client) => client.has_price(),
            Self::Replay(_) => true,
        }
    }

    /// As stated, as listed, or as the server named it in an overflow error.
    pub fn context_window(&self) -> Option<u64> {
        match self {
            Self::Live(client) => client.context_window(),
            Self::Replay(_) => None,
        }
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
    /// Time that no limit counts: what a failed attempt lost, and the wait that is about to begin.
    Waiting(Duration),
    /// The server has gone quiet. Within this time it goes on, or the attempt counts as failed.
    Silent(Duration),
    Warning(&'a str),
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
    /// The trial that a cassette recorded reached this limit here.
    Stopped(StopReason),
    Failed(Failure),
}

/// A rough count for text of this size, where no tokenizer has given a true one.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
