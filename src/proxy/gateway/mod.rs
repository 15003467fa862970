//! Answers each request of an agent, from the API or from a cassette, within the trial's limits.

mod exchange;

use std::cell::{Cell, OnceCell, RefCell};

use axum::http::{HeaderMap, StatusCode};

use self::exchange::Exchange;
use super::listener::{Incoming, REQUEST_LIMIT};
use super::paths::{HandleMap, PathMap};
use super::playback::Playback;
use super::recheck::FirstRequest;
use super::recording::{opening_digest, recording};
use super::remote::remote_feature;
use super::request::ModelRequest;
use super::route::Route;
use super::sender::{AgentProcesses, Sender};
use super::threads::Threads;
use super::transcript::{CallReview, Transcript};
use crate::agent_spec::AgentSpec;
use crate::meter::{Meter, Stop};
use crate::model::{Cassette, Client, Recording, SidePurpose, SideThread};
use crate::record::{Finish, Journal, StopReason, wire_name};
use crate::sandbox::Sandbox;
use crate::text;

/// Side calls are not turns, so they have this limit of their own.
const MAX_SIDE_CALLS: usize = 1000;
/// An agent may ask another model for a title or a route before its main loop starts.
const MAX_OPENING_SIDE_CALLS: usize = 2;
const MAX_WARNINGS: u32 = 8;

/// Where the replies come from.
#[derive(Clone, Copy)]
pub(crate) enum ReplySource<'a> {
    Live(&'a Client),
    Cassette(&'a Cassette),
}

/// The inputs from which a [`Gateway`] is made.
#[derive(Clone, Copy)]
pub(crate) struct GatewayConfig<'a> {
    pub source: ReplySource<'a>,
    pub spec: &'a AgentSpec,
    /// The bare id of the model that the agent was told to use.
    pub model: &'a str,
    /// Whether the provider may use the internet for the agent.
    pub network: bool,
    pub sandbox: &'a Sandbox,
    pub meter: &'a Meter<'a>,
    pub journal: &'a Journal<'a>,
    pub paths: &'a PathMap<'a>,
    pub review: Option<&'a dyn CallReview>,
}

/// The model API as one external agent sees it. It answers any number of requests at once.
pub(crate) struct Gateway<'a> {
    config: GatewayConfig<'a>,
    backend: Backend<'a>,
    transcript: RefCell<Transcript<'a>>,
    side_threads: RefCell<Vec<SideThread>>,
    has_offered_tools: Cell<bool>,
    accepted: Cell<usize>,
    processes: AgentProcesses,
    /// The request for the first turn, once its reply has begun. From then on, commands can run.
    first_request: OnceCell<FirstRequest>,
    failures_in_a_row: Cell<u32>,
    /// How many requests have failed since the last reply, of those that a command may have sent.
    unconfirmed_failures: Cell<u32>,
    /// The last failure of a side call. It counts only if the agent never got to its main loop.
    side_failure: RefCell<Option<Stop>>,
    warnings: Cell<u32>,
}

enum Backend<'a> {
    Live(&'a Client),
    Replay(Playback<'a>),
}

/// Why a request is not answered.
enum Refusal {
    /// The request is at fault, and the agent may go on.
    BadRequest(StatusCode, String),
    /// The agent's work is over.
    Stop(Stop),
}

impl<T: Into<Stop>> From<T> for Refusal {
    fn from(stop: T) -> Self {
        Self::Stop(stop.into())
    }
}

fn bad_request(message: impl Into<String>) -> Refusal {
    Refusal::BadRequest(StatusCode::BAD_REQUEST, message.into())
}

/// What a request is to the conversation.
#[derive(Clone)]
enum RequestKind {
    Turn {
        thread: usize,
    },
    /// It has a thread only if it asks for that thread's summary. `opening` is a digest of its text.
    Side {
        thread: Option<usize>,
        purpose: SidePurpose,
        opening: String,
    },
}

impl<'a> Gateway<'a> {
    pub fn new(config: GatewayConfig<'a>) -> Self {
        let GatewayConfig { spec, paths, journal, review, .. } = config;
        let threads = Threads::default();
        let handles = HandleMap::default();
        Self {
            config,
            backend: match config.source {
                ReplySource::Live(client) => Backend::Live(client),
                ReplySource::Cassette(cassette) => {
                    Backend::Replay(Playback::new(cassette, journal))
                }
            },
            transcript: RefCell::new(Transcript { threads, handles, spec, paths, journal, review }),
            side_threads: RefCell::default(),
            has_offered_tools: Cell::new(false),
            accepted: Cell::new(0),
            processes: AgentProcesses::default(),
            first_request: OnceCell::new(),
            failures_in_a_row: Cell::new(0),
            unconfirmed_failures: Cell::new(0),
            side_failure: RefCell::default(),
            warnings: Cell::new(0),
        }
    }

    /// Answers one request. `Err` means that the agent must be stopped.
    pub async fn answer(&self, incoming: Incoming) -> Result<(), Stop> {
        let responder = &incoming.responder;
        match self.serve(&incoming).await {
            Ok(()) => Ok(()),
            Err(Refusal::BadRequest(status, why)) => {
                self.warn(format!(
                    "nano refused a request of the agent: {}",
                    text::one_line(&why, 300)
                ));
                responder.refuse(status, &why);
                Ok(())
            }
            Err(Refusal::Stop(stop)) => {
                let why = format!("nano stops the agent: {}", wire_name(stop.reason));
                responder.refuse(StatusCode::BAD_REQUEST, &why);
                Err(stop)
            }
        }
    }

    async fn serve(&self, incoming: &Incoming) -> Result<(), Refusal> {
        let Incoming { route, headers, body, responder, peer } = incoming;
        let not_found = |what| Refusal::BadRequest(StatusCode::NOT_FOUND, what);
        let (route, only_counts) = match route {
            Route::Model(route) => (route, false),
            Route::CountTokens(route) => (route, true),
            Route::Hook => return Err(not_found("the agent's file has no `hooks`".into())),
            Route::Unknown(path) => return Err(not_found(format!("{path} is not served"))),
        };
        if let Backend::Live(client) = &self.backend
            && let (provider, _) = client.model()
            && !provider.has_vendor_of(route.protocol)
        {
            let used = route.protocol;
            return Err(not_found(format!(
                "it is for {used}, and the provider of --model is {provider}"
            )));
        }
        let body = body.clone().ok_or_else(|| {
            let why =
                format!("it is larger than {}, or was cut off", text::size(REQUEST_LIMIT as u64));
            Refusal::BadRequest(StatusCode::PAYLOAD_TOO_LARGE, why)
        })?;
        if only_counts {
            return self.count_tokens(route, headers, body, responder).await;
        }
        let commands_can_run = self.first_request.get().is_some();
        let sender = self.processes.sender(peer, self.config.sandbox, commands_can_run).await;
        let request = ModelRequest::parse(route, &body).map_err(bad_request)?;
        self.check_features(&request.body, &request.model)?;
        self.accepted.update(|accepted| accepted + 1);
        let kind = self.admit(&request, headers, sender)?;
        let ModelRequest { model, delivery, body: parsed, .. } = request;
        drop(parsed);
        self.exchange(&Exchange { route, headers, body, responder, model, delivery, kind, sender })
            .await
    }

    fn check_features(&self, request: &serde_json::Value, model: &str) -> Result<(), Refusal> {
        if request["background"] == true {
            return Err(bad_request("a response in the background cannot be metered"));
        }
        match remote_feature(request, model).filter(|_| !self.config.network) {
            None => Ok(()),
            Some(feature) => Err(bad_request(format!(
                "{feature} would reach the internet through the provider, and the task has no network"
            ))),
        }
    }

    /// Finds a request's thread, records the results that it carries, and counts its turn.
    fn admit(
        &self,
        request: &ModelRequest,
        headers: &HeaderMap,
        sender: Sender,
    ) -> Result<RequestKind, Stop> {
        let GatewayConfig { spec, paths, meter, .. } = self.config;
        let texts = request.new_texts();
        let tools = request.tool_names();
        // No hook sees the calls of a command's own conversation, so it must not enter a thread.
        let bypasses_hooks = sender == Sender::Command && self.config.review.is_some();
        let is_summary = spec.summary_request.as_ref().is_some_and(|pattern| {
            let in_headers = headers.values().filter_map(|value| value.to_str().ok());
            self.accepted.get() > 1
                && !bypasses_hooks
                && in_headers.chain(texts.iter().copied()).any(|text| pattern.0.is_match(text))
        });
        // Some agents never offer tools. For the others, a request without any is not a turn.
        let is_opening_side_call = self.accepted.get() <= MAX_OPENING_SIDE_CALLS
            && !request.model.starts_with(self.config.model);
        let is_side_call = bypasses_hooks
            || (tools.is_empty() && (self.has_offered_tools.get() || is_opening_side_call));
        let side = |thread, purpose| RequestKind::Side {
            thread,
            purpose,
            opening: opening_digest(paths, &texts.join("\n")),
        };
        if (is_summary || is_side_call) && self.side_threads.borrow().len() >= MAX_SIDE_CALLS {
            return Err(StopReason::MaxTurns.into());
        }
        if is_side_call && !is_summary {
            return Ok(side(None, SidePurpose::Other));
        }

        let transcript = &mut *self.transcript.borrow_mut();
        let index = match &spec.thread_header {
            Some(name) => {
                let header = headers.get(name.as_str()).and_then(|value| value.to_str().ok());
                transcript.threads.by_header(header, request)
            }
            None => transcript.threads.by_history(request),
        };
        if let Backend::Replay(playback) = &self.backend {
            if self.accepted.get() == 1 && !tools.is_empty() {
                playback.check_tools(&tools, &spec.name)?;
            }
            let threads = &transcript.threads;
            playback.assign(threads, index, || opening_digest(paths, &threads.all[index].task));
        }
        if is_summary {
            transcript.close_turn(index, Some(request))?;
            return Ok(side(Some(index), SidePurpose::Summary));
        }
        self.has_offered_tools.update(|has| has || !tools.is_empty());
        transcript.add_request(index, request)?;
        // A request that follows a failed one is another attempt at the same turn.
        if transcript.threads.all[index].failure.is_none() {
            meter.start_turn()?;
        }
        Ok(RequestKind::Turn { thread: index })
    }

    fn warn(&self, message: String) {
        let before = self.config.journal.peek().warnings.len();
        if self.warnings.get() < MAX_WARNINGS {
            self.config.journal.warn(message);
        }
        let is_new = self.config.journal.peek().warnings.len() > before;
        self.warnings.update(|count| count + u32::from(is_new));
    }

    /// Whether the agent has sent a request that a model could answer.
    pub fn was_used(&self) -> bool {
        self.accepted.get() > 0
    }

    /// Completes the journal once the agent has ended. Also returns the reason to stop that its
    /// last requests give, for an agent that `has_exited` by itself.
    pub fn finish(self, has_exited: bool) -> (Recording, Option<Stop>) {
        let GatewayConfig { paths, journal, .. } = self.config;
        let mut transcript = self.transcript.into_inner();
        let reviewed = transcript.finish();
        let side_threads = self.side_threads.into_inner();
        let recording = recording(&transcript.threads, side_threads, paths, journal.secrets());
        transcript.show_unlinked_subagents();
        if let (Backend::Replay(playback), true) = (&self.backend, has_exited) {
            playback.warn_of_unplayed_turns();
        }
        let threads = &transcript.threads.all;
        let of_main_loop =
            threads.first().map_or(self.side_failure.into_inner(), |it| it.failure.clone());
        // A subagent that the API failed is no fault of the agent either.
        let subagents = threads.iter().filter(|thread| thread.parent.is_some());
        let of_subagent =
            subagents.filter_map(|it| it.failure.clone()).find(|stop| stop.failure.is_some());
        let of_last_reply = match transcript.last_finish() {
            Some(Finish::MaxTokens) => Some(StopReason::MaxTokens.into()),
            Some(Finish::ContextFull) => Some(StopReason::ContextFull.into()),
            Some(Finish::Refusal) => Some(StopReason::Refusal.into()),
            _ => None,
        };
        (recording, reviewed.err().or(of_main_loop).or(of_subagent).or(of_last_reply))
    }
}
