//! Gets the reply to a request that the gateway has admitted, and keeps count of the failures.

use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;

use super::{Backend, Gateway, Refusal, RequestKind, bad_request};
use crate::meter::{ModelCall, Stop};
use crate::model::respond::{self, Answer, Delivery};
use crate::model::{
    Client, Progress, RelayError, Reply, ScriptedTurn, SideThread, estimate_tokens,
};
use crate::proxy::listener::Responder;
use crate::proxy::paths::map_turn;
use crate::proxy::playback::Playback;
use crate::proxy::recheck::FirstRequest;
use crate::proxy::reply::GivenReply;
use crate::proxy::request::{ModelRequest, parse_json};
use crate::proxy::route::{self, ModelRoute};
use crate::proxy::sender::Sender;
use crate::proxy::threads::Thread;
use crate::record::{Compaction, Failure, FailureKind, StopReason, Usage, millis, wire_name};

/// After this many failed requests with no reply between them, the trial stops.
const MAX_FAILURES_IN_A_ROW: u32 = 12;

/// A request to a model, from when it is understood until it is answered.
pub(super) struct Exchange<'a> {
    pub route: &'a ModelRoute,
    pub headers: &'a HeaderMap,
    pub body: Bytes,
    pub responder: &'a Responder,
    pub model: String,
    pub delivery: Delivery,
    pub kind: RequestKind,
    pub sender: Sender,
}

impl Gateway<'_> {
    pub(super) async fn exchange(&self, exchange: &Exchange<'_>) -> Result<(), Refusal> {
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

    pub(super) async fn count_tokens(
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
}
