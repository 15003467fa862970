//! Sends an external agent's request to the API unchanged, with the real key, and reads the reply
//! while it is passed on.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderMap;

use super::{Client, UsageGuard};
use crate::clock;
use crate::model::error::{AttemptError, ErrorKind};
use crate::model::protocol::{CallCollector, Protocol, ReplyState};
use crate::model::retry::Retries;
use crate::model::tap::{StartResponse, Tap};
use crate::model::{Options, Progress, Reply, receive};
use crate::record::{Failure, StopReason, wire_name};

const GARBLED: &str = "a part of a reply could not be read, so the transcript may lack it";

/// A request as an external agent sent it, without what must not reach the API.
pub(crate) struct RelayRequest<'a> {
    pub protocol: Protocol,
    /// What follows the vendor's base URL.
    pub path: &'a str,
    pub query: Vec<(&'static str, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The model that the request names, whose price applies.
    pub model: &'a str,
    /// When an attempt first failed. The agent's own retries share `--retry-time` through this.
    pub first_failure: Cell<Option<Duration>>,
}

/// The reason why a relayed request gave the agent no reply.
pub(crate) enum RelayError {
    /// The agent was told that the request does not fit the context window, or that the vendor's
    /// policy forbids it. That is no fault of the API.
    Declined(StopReason),
    /// The agent was given the error, and may get past it with another request.
    Passed(Failure),
    /// No other request would do better.
    Final(Failure),
    /// The agent closed its connection first. The reply was still billed.
    Unread,
}

impl Client {
    /// Like [`Client::new`], but for an external agent, which can also use `gemini/ID`.
    pub(crate) fn for_proxy(options: &Options) -> Result<Arc<Self>, Failure> {
        match Protocol::of_model(options.model_name()) {
            // No request is built from these options, so any provider can stand in.
            (Protocol::Gemini, id) => Self::with_protocol(
                &options.with_model(format!("openai-chat/{id}")),
                Protocol::Gemini,
            ),
            _ => Self::new(options),
        }
    }

    /// The protocol and the bare id of the run's model.
    pub(crate) fn model(&self) -> (Protocol, &str) {
        (self.endpoint.protocol, &self.settings.model)
    }

    /// The value of `--effort`, if it was given.
    pub(crate) fn effort(&self) -> Option<String> {
        self.settings.effort.map(wire_name)
    }

    /// Sends a request, and retries it for as long as the agent has seen nothing of a response.
    pub(crate) async fn relay(
        &self,
        request: &RelayRequest<'_>,
        start: StartResponse<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, RelayError> {
        let mut retries = Retries::new(self.retry_time);
        retries.first_failure = request.first_failure.get();
        loop {
            self.wait_out_pause(progress).await;
            let began = clock::now();
            let tap = Tap::new(start, &self.endpoint.secrets);
            let attempt = self.relay_once(request, &tap, progress).await;
            self.note_attempt(&attempt);
            let error = match attempt {
                Ok(_) if tap.is_unread() => return Err(RelayError::Unread),
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if let Some(wait) = retries.wait_after(&error, began) {
                self.announce_retry(&error, retries.failures, began, wait, progress);
                // Once the agent has seen a part of the response, it retries by itself.
                if !tap.has_started() {
                    tokio::time::sleep(wait).await;
                    continue;
                }
            }
            request.first_failure.set(retries.first_failure);
            let is_retried_by_agent = tap.has_started()
                && error.kind != ErrorKind::Quota
                && retries.has_time_for(Duration::ZERO);
            let is_own_model = request.model == self.settings.model;
            let failure = self.failure(&error, retries.failures);
            let outcome = match error.kind {
                ErrorKind::Overflow { .. } => RelayError::Declined(StopReason::ContextFull),
                ErrorKind::Refused => RelayError::Declined(StopReason::Refusal),
                ErrorKind::Unauthorized | ErrorKind::NotFound | ErrorKind::Rejected(_)
                    if !is_own_model =>
                {
                    // The key may be good for some models only.
                    RelayError::Passed(Failure { fatal: false, ..failure })
                }
                // Claude Code drops the features that a server rejects, and asks again.
                ErrorKind::NotFound | ErrorKind::Rejected(_) => RelayError::Passed(failure),
                _ if is_retried_by_agent => RelayError::Passed(failure),
                _ => return Err(RelayError::Final(failure)),
            };
            tap.pass_failure(&self.endpoint.secrets);
            return Err(outcome);
        }
    }

    async fn relay_once(
        &self,
        request: &RelayRequest<'_>,
        tap: &Tap<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, AttemptError> {
        let mut assembler = request.protocol.assembler();
        let mut state = ReplyState::new(progress);
        state.tap = Some(tap);
        let in_flight = Some(request.body.len());
        let mut guard = UsageGuard { state, client: self, model: request.model, in_flight };
        let received = receive::exchange(
            self.post(request)?,
            self.idle_timeout,
            &mut *assembler,
            &mut guard.state,
        )
        .await;
        guard.in_flight = None;
        received?;
        if guard.state.garbled {
            progress(Progress::Warning(GARBLED));
        }
        let (turn, finish) = assembler.finish(CallCollector::after(&[]));
        let usage = guard.bill().or_else(|| guard.bill_estimate(request.body.len(), &turn));
        Ok(Reply { turn, finish, usage: usage.unwrap_or_default() })
    }

    /// Asks the API to count a request's tokens, which is free. `None` if it does not.
    pub(crate) async fn count_tokens(&self, request: &RelayRequest<'_>) -> Option<Bytes> {
        let response = self.post(request).ok()?.timeout(self.idle_timeout).send().await.ok()?;
        let body = response.status().is_success().then_some(response)?.bytes().await.ok()?;
        Some(self.endpoint.secrets.masked_bytes(&body).into_owned().into())
    }

    fn post(&self, request: &RelayRequest<'_>) -> Result<reqwest::RequestBuilder, AttemptError> {
        let mut url = self.endpoint.url.clone();
        let base = url.path().strip_suffix(self.endpoint.protocol.path()).unwrap_or_default();
        url.set_path(&format!("{base}{}", request.path));
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        let mut headers = request.headers.clone();
        for (name, value) in &self.endpoint.headers {
            match name.as_str() {
                "anthropic-version" if headers.contains_key(name) => {}
                "anthropic-beta" => drop(headers.append(name, value.clone())),
                _ => drop(headers.insert(name, value.clone())),
            }
        }
        Ok(self.http()?.post(url).headers(headers).body(request.body.clone()))
    }
}
