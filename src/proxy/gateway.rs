//! Answers each request of an agent, from the API or from a cassette, within the trial's limits.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;

use super::listener::{Incoming, REQUEST_LIMIT, Responder};
use super::paths::{HandleMap, PathMap, map_turn};
use super::playback::Playback;
use super::recheck::FirstRequest;
use super::recording::{opening_digest, recording};
use super::remote::remote_feature;
use super::reply::GivenReply;
use super::request::{ModelRequest, parse_json};
use super::route::{self, ModelRoute, Route};
use super::sender::{AgentProcesses, Sender};
use super::threads::{Thread, Threads};
use super::transcript::{CallReview, Transcript};
use crate::agent_spec::AgentSpec;
use crate::meter::{Meter, ModelCall, Stop};
use crate::model::respond::{self, Answer, Delivery};
use crate::model::{
    Cassette, Client, Progress, Recording, RelayError, Reply, ScriptedTurn, SidePurpose,
    SideThread, estimate_tokens,
};
use crate::record::{
    Compaction, Failure, FailureKind, Finish, Journal, StopReason, Usage, millis, wire_name,
};
use crate::sandbox::Sandbox;
use crate::text;

/// After this many failed requests with no reply between them, the trial stops.
const MAX_FAILURES_IN_A_ROW: u32 = 12;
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

/// A request to a model, from when it is understood until it is answered.
struct Exchange<'a> {
    route: &'a ModelRoute,
    headers: &'a HeaderMap,
    body: Bytes,
    responder: &'a Responder,
    model: String,
    delivery: Delivery,
    kind: RequestKind,
    sender: Sender,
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
        let is_unjudged = sender == Sender::Command && self.config.review.is_some();
        let is_summary = spec.summary_request.as_ref().is_some_and(|pattern| {
            let in_headers = headers.values().filter_map(|value| value.to_str().ok());
            self.accepted.get() > 1
                && !is_unjudged
                && in_headers.chain(texts.iter().copied()).any(|text| pattern.0.is_match(text))
        });
        // Some agents never offer tools. For the others, a request without any is not a turn.
        let may_open = self.accepted.get() <= MAX_OPENING_SIDE_CALLS
            && !request.model.starts_with(self.config.model);
        let is_aside =
            is_unjudged || (tools.is_empty() && (self.has_offered_tools.get() || may_open));
        let side = |thread, purpose| RequestKind::Side {
            thread,
            purpose,
            opening: opening_digest(paths, &texts.join("\n")),
        };
        if (is_summary || is_aside) && self.side_threads.borrow().len() >= MAX_SIDE_CALLS {
            return Err(StopReason::MaxTurns.into());
        }
        if is_aside && !is_summary {
            return Ok(side(None, SidePurpose::Other));
        }

        let transcript = &mut *self.transcript.borrow_mut();
        let index = match &spec.thread_header {
            Some(name) => {
                let mark = headers.get(name.as_str()).and_then(|value| value.to_str().ok());
                transcript.threads.by_mark(mark, request)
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

    async fn exchange(&self, exchange: &Exchange<'_>) -> Result<(), Refusal> {
        let started = Instant::now();
        let asked = self.transcript.borrow_mut().threads.tick();
        let reply = match &self.backend {
            Backend::Replay(playback) => self.play(playback, exchange, asked).await?,
            Backend::Live(client) => match self.relay(client, exchange).await? {
                Ok(reply) => reply.into(),
                Err(error) => return Ok(self.note_failure(exchange, error)?),
            },
        };
        self.failures_in_a_row.set(0);
        self.unconfirmed_failures.set(0);
        let transcript = &mut *self.transcript.borrow_mut();
        let (thread, purpose, opening) = match exchange.kind.clone() {
            RequestKind::Side { thread, purpose, opening } => (thread, purpose, opening),
            RequestKind::Turn { thread } => {
                // It is parsed again, so that this delays no reply and holds no memory during one.
                if let Ok(request) = ModelRequest::parse(exchange.route, &exchange.body) {
                    transcript.record_shown(thread, &request);
                }
                return Ok(transcript.add_reply(
                    thread,
                    reply,
                    asked,
                    millis(started.elapsed()),
                )?);
            }
        };
        if let Some(index) = thread {
            transcript.threads.all[index].compaction = Some(Compaction {
                summary: self.config.paths.for_records(&reply.turn.text),
                tokens_before: reply.turn.tokens.map_or(0, |tokens| tokens.input),
                usage: reply.usage,
            });
        }
        self.side_threads.borrow_mut().push(SideThread {
            purpose,
            opening,
            turns: vec![reply.turn],
        });
        Ok(())
    }

    /// The outer `Err` is a limit that forbids the request, or that was reached during it.
    async fn relay(
        &self,
        client: &Client,
        exchange: &Exchange<'_>,
    ) -> Result<Result<Reply, RelayError>, Stop> {
        let Exchange { route, headers, body, responder, model, .. } = exchange;
        let request = route.request(headers, body.clone(), model);
        let first_failure = |thread: &mut Thread| thread.failure.as_ref().and(thread.first_failure);
        request.first_failure.set(self.with_thread(exchange, first_failure).flatten());
        let start = |status: StatusCode, headers: &HeaderMap| {
            if status.is_success() {
                self.note_reply_start(exchange);
            }
            responder.stream(status, route::headers_for_agent(headers))
        };
        let mut call = ModelCall::start(self.config.meter, self.config.journal, 0).await?;
        if exchange.sender == Sender::Command {
            call.count_all_time();
        }
        let progress = |progress: Progress<'_>| call.note(progress);
        let relayed = call.within_limits(client.relay(&request, &start, &progress)).await;
        self.with_thread(exchange, |thread| thread.first_failure = request.first_failure.get());
        match relayed {
            // Replies that overlap, and that are not streamed, would defer the limit for ever.
            Ok(Ok(_)) => call.check_deadline(),
            // A cap forbids the retry. Whether that is an ERROR depends on who sent the request.
            Err(Stop { failure: Some(failure), .. }) if failure.kind == FailureKind::Model => {
                return Ok(Err(RelayError::Final(failure)));
            }
            _ => {}
        }
        relayed
    }

    /// Applies `change` to the thread of a request, unless it has none or a command sent it.
    fn with_thread<T>(
        &self,
        exchange: &Exchange<'_>,
        change: impl FnOnce(&mut Thread) -> T,
    ) -> Option<T> {
        match exchange.kind {
            _ if exchange.sender == Sender::Command => None,
            RequestKind::Turn { thread } | RequestKind::Side { thread: Some(thread), .. } => {
                Some(change(&mut self.transcript.borrow_mut().threads.all[thread]))
            }
            RequestKind::Side { .. } => None,
        }
    }

    fn note_reply_start(&self, exchange: &Exchange<'_>) {
        if let RequestKind::Turn { .. } = exchange.kind {
            self.first_request.get_or_init(|| FirstRequest {
                route: exchange.route.clone(),
                headers: exchange.headers.clone(),
                body: exchange.body.clone(),
                model: exchange.model.clone(),
            });
        }
    }

    /// Remembers a failure until the thread's next reply shows that the agent got past it.
    fn note_failure(&self, exchange: &Exchange<'_>, error: RelayError) -> Result<(), Stop> {
        let stop: Stop = match error {
            RelayError::Unread => {
                // It was billed, so the next request is a new turn and no second attempt.
                if let RequestKind::Turn { thread } = exchange.kind {
                    self.transcript.borrow_mut().threads.all[thread].failure = None;
                }
                return Ok(());
            }
            RelayError::Final(failure) if exchange.sender != Sender::Agent => {
                exchange.responder.refuse(StatusCode::BAD_GATEWAY, &failure.message);
                return self.note_unconfirmed(exchange, &failure, true);
            }
            RelayError::Passed(failure) if exchange.sender != Sender::Agent => {
                return self.note_unconfirmed(exchange, &failure, false);
            }
            RelayError::Final(failure) => return Err(failure.into()),
            RelayError::Declined(reason) => reason.into(),
            RelayError::Passed(failure) => failure.into(),
        };
        self.failures_in_a_row.update(|failures| failures + 1);
        if self.failures_in_a_row.get() >= MAX_FAILURES_IN_A_ROW {
            return Err(stop);
        }
        if self.with_thread(exchange, |thread| thread.failure = Some(stop.clone())).is_some() {
            return Ok(());
        }
        match &stop.failure {
            Some(failure) => {
                self.warn(format!("a side call failed: {failure}"));
                self.side_failure.replace(Some(stop));
            }
            None => self.warn(format!("a side call failed: {}", wire_name(stop.reason))),
        }
        Ok(())
    }

    /// A command can provoke a failure, so this one is no ERROR until [`Self::recheck`] confirms it.
    fn note_unconfirmed(
        &self,
        exchange: &Exchange<'_>,
        failure: &Failure,
        is_final: bool,
    ) -> Result<(), Stop> {
        self.warn(format!("a request failed that a command may have sent: {failure}"));
        self.unconfirmed_failures.update(|failures| failures + 1);
        let stop = Stop::from(StopReason::AgentExit);
        if self.unconfirmed_failures.get() >= MAX_FAILURES_IN_A_ROW
            || (is_final && exchange.sender == Sender::Unknown)
        {
            return Err(stop);
        }
        self.with_thread(exchange, |thread| thread.failure = thread.failure.take().or(Some(stop)));
        Ok(())
    }

    /// If the last request failed, and a command may have sent it, tries the API with one that is
    /// known to be good. Call it when the agent has ended. Returns the ERROR if that fails too.
    pub async fn recheck(&self) -> Option<Stop> {
        let Backend::Live(client) = self.backend else { return None };
        let first = self.first_request.get().filter(|_| self.unconfirmed_failures.get() > 0)?;
        first.resend(client, self.config.meter, self.config.journal).await
    }

    async fn play(
        &self,
        playback: &Playback<'_>,
        exchange: &Exchange<'_>,
        number: usize,
    ) -> Result<GivenReply, Refusal> {
        let mut turn: ScriptedTurn = match &exchange.kind {
            RequestKind::Turn { thread } => playback.next_turn(*thread).await?,
            RequestKind::Side { purpose, opening, .. } => playback
                .side_turn(*purpose, opening)
                .ok_or_else(|| bad_request("the cassette has no reply for this side call"))?,
        };
        map_turn(&mut turn, &|text| self.config.paths.for_agent(text));
        let handles = &self.transcript.borrow().handles;
        turn.calls
            .iter_mut()
            .flat_map(|call| call.input.values_mut())
            .for_each(|it| handles.apply(it));
        let answer = Answer {
            model: &exchange.model,
            id: number.to_string(),
            turn: &turn,
            request_bytes: exchange.body.len(),
        };
        let (content_type, body) =
            respond::render(exchange.route.protocol, &answer, exchange.delivery);
        self.note_reply_start(exchange);
        exchange.responder.send(content_type, body);
        let call_ids = answer.calls().map(|(id, _)| id).collect();
        Ok(GivenReply { turn, call_ids, usage: Usage::default() })
    }

    async fn count_tokens(
        &self,
        route: &ModelRoute,
        headers: &HeaderMap,
        body: Bytes,
        responder: &Responder,
    ) -> Result<(), Refusal> {
        self.check_features(&parse_json(&body).map_err(bad_request)?, "")?;
        let estimate = estimate_tokens(body.len());
        let counted = match &self.backend {
            Backend::Live(client) => client.count_tokens(&route.request(headers, body, "")).await,
            Backend::Replay(_) => None,
        };
        let estimated =
            || json!({"input_tokens": estimate, "totalTokens": estimate}).to_string().into();
        responder.send_json(counted.unwrap_or_else(estimated));
        Ok(())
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
