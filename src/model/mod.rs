//! Provides an agent's turns, from a live model in one of three protocols or from a cassette.

mod advice;
mod cassette;
mod catalog;
mod client;
mod endpoint;
mod error;
mod http;
mod identity;
mod judge_options;
mod options;
mod price;
mod price_file;
mod protocol;
mod receive;
mod recording;
mod replay;
pub(crate) mod respond;
mod retry;
mod tap;
mod timeout;

use std::sync::Arc;
use std::time::Duration;

pub use cassette::{Cassette, Fingerprint, ScriptedCall, ScriptedTurn};
pub(crate) use cassette::{JudgeVerdict, Recording, SideThread};
pub(crate) use catalog::Catalog;
pub use client::Client;
pub(crate) use client::{RelayError, RelayRequest};
pub(crate) use endpoint::agent_variables;
pub use endpoint::{keys, nothing_configured, variables};
pub use http::http_client;
pub(crate) use judge_options::JudgeOptions;
pub use options::{Options, Provider, parse_wait};
pub(crate) use options::{URL_PLACEHOLDER, serialize_duration};
pub(crate) use protocol::{EncodedMessages, Protocol};
pub use recording::ReportedTokens;
pub(crate) use recording::SidePurpose;
pub use replay::{Position, Replay};
pub(crate) use tap::BodySender;

use crate::message::{AssistantTurn, Message, ToolSpec};
use crate::record::{CallOutcome, Failure, Finish, ModelInfo, StopReason, Usage};

/// For the targets of `ci/fuzz`.
#[cfg(fuzzing)]
pub(crate) mod internals {
    pub(crate) use super::Catalog;
    pub use super::protocol::{CallCollector, ReplyState, RequestSettings};
    pub use super::receive::read_response;
}

/// The source of one agent's turns: a live model or a cassette.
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

    /// Gets the next reply, with retries. Dropping the future abandons the request.
    pub async fn reply(
        &self,
        request: Request<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        self.reply_expecting(request, &EncodedMessages::default(), Expected::default(), progress)
            .await
    }

    /// Like [`Self::reply`], but it is the API's fault if a live model does not do as `expected`.
    pub(crate) async fn reply_expecting(
        &self,
        request: Request<'_>,
        encoded: &EncodedMessages,
        expected: Expected,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        match self {
            Self::Live(client) => client.reply(request, encoded, expected, progress).await,
            Self::Replay(replay) if request.summary => replay.summary(),
            Self::Replay(replay) => {
                replay.next_turn().inspect(|reply| progress(Progress::Text(&reply.turn.text)))
            }
        }
    }

    /// Whether this is a cassette that has played its last turn.
    pub(crate) fn is_exhausted(&self) -> bool {
        matches!(self, Self::Replay(replay) if replay.is_exhausted())
    }

    /// The model for the subagent that this call of the last reply starts.
    pub fn for_subagent(&self, call_id: &str) -> Model {
        match self {
            Self::Live(client) => Self::Live(Arc::clone(client)),
            Self::Replay(replay) => Self::Replay(replay.for_subagent(call_id)),
        }
    }

    /// Returns the outcome that the cassette recorded for this call, if it differs from `outcome`.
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

    /// Whether the cost of a request is known. A replay is free, so its cost always is.
    pub fn has_price(&self) -> bool {
        match self {
            Self::Live(client) => client.has_price(),
            Self::Replay(_) => true,
        }
    }

    /// The context window in tokens, from the flag, the catalog or an overflow error of the server.
    pub fn context_window(&self) -> Option<u64> {
        match self {
            Self::Live(client) => client.context_window(),
            Self::Replay(_) => None,
        }
    }
}

/// One request to a model: the system prompt, the tools and the conversation so far.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// The conversation. Each protocol joins adjacent user messages and results as its API needs.
    pub messages: &'a [Message],
    /// Whether the last message asks for a summary, which does not count as a turn of the agent.
    pub summary: bool,
}

/// What the caller expects of the API for one request. Anything else is the fault of the API.
#[derive(Clone, Copy, Default)]
pub(crate) struct Expected {
    /// The request must fit, because the agent did not cause its size. An overflow is a failure.
    pub fits: bool,
    /// The reply must have text or a call. An empty one is discarded.
    pub content: bool,
}

/// An event that is reported while a request is in progress.
pub enum Progress<'a> {
    /// A piece of the text of the reply. An empty one says that some part of the reply arrived.
    Text(&'a str),
    /// The priced usage of one attempt. It is reported once for each attempt that has any, before
    /// the reply is parsed.
    Billed(Usage),
    /// An attempt failed, and the next one starts after `wait`.
    Retry {
        attempt: u32,
        wait: Duration,
        cause: &'a str,
    },
    /// Time that does not count against any limit: a failed attempt and the wait that follows it,
    /// or a reply that has to be asked for again.
    Waiting(Duration),
    /// The server has sent nothing but keep-alives for this long.
    Silent(Duration),
    Warning(&'a str),
}

/// A model's complete reply to one request.
pub struct Reply {
    /// The text and the tool calls. Every call has a unique id.
    pub turn: AssistantTurn,
    pub finish: Finish,
    /// The usage of the attempt that gave this reply. It was already reported as `Billed`.
    pub usage: Usage,
}

/// The reason why a request got no reply.
#[derive(Debug)]
pub enum ModelError {
    /// The request does not fit the context window.
    Overflow,
    /// The trial that a cassette recorded reached this limit here.
    Stopped(StopReason),
    Failed(Failure),
}

/// Estimates the tokens in text of this size, for when the server gives no count.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
