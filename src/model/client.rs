//! Sends requests to a live model, retries them, and reports their cost.

mod relay;

use std::error::Error;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

pub(crate) use self::relay::{RelayError, RelayRequest};
use super::advice::advice;
use super::endpoint::Endpoint;
use super::error::{AttemptError, ErrorKind, Subject};
use super::identity::HashedLimits;
use super::options::{Options, Provider};
use super::protocol::{CallCollector, EncodedMessages, Protocol, ReplyState, RequestSettings};
use super::retry::{Pause, Retries};
use super::{
    Catalog, Expected, ModelError, Progress, Reply, Request, estimate_tokens, http, receive,
};
use crate::message::AssistantTurn;
use crate::record::{Failure, FailureKind, Finish, ModelInfo, ModelSource, Usage};
use crate::{clock, text};

const DEFAULT_RETRY_TIME: Duration = Duration::from_mins(5);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// If the API rejects this many trials before it has answered any, it will reject them all.
const MAX_UNEXPLAINED_REJECTIONS: u64 = 3;
const CUT_REPLY: &str =
    "a reply was cut off before its usage came, so only an estimate of its input is billed";
const NO_USAGE: &str =
    "the server reports no usage, so tokens and cost are estimates, at four bytes a token";

/// The client for a live model. All trials of a run share one, so that a 429 slows them together.
pub struct Client {
    settings: RequestSettings,
    endpoint: Endpoint,
    catalog: Catalog,
    window: Option<u64>,
    hashed: HashedLimits,
    /// The window that an overflow error named, or 0.
    reported_window: AtomicU64,
    retry_time: Duration,
    idle_timeout: Duration,
    pause: Pause,
    /// Whether any request has reached the server.
    reached: AtomicBool,
    /// Whether any request has had a reply.
    answered: AtomicBool,
    /// Whether any reply has come with its usage.
    reports_usage: AtomicBool,
    unexplained_rejections: AtomicU64,
    http: OnceLock<Result<reqwest::Client, AttemptError>>,
}

impl Client {
    /// Builds a client from the options and the vendors' environment variables, without connecting.
    /// If there is neither a key nor a custom URL, the error suggests a key or `--replay`.
    pub fn new(options: &Options) -> Result<Arc<Self>, Failure> {
        Self::with_protocol(options, options.model().0.into())
    }

    fn with_protocol(options: &Options, protocol: Protocol) -> Result<Arc<Self>, Failure> {
        let unusable =
            |message| Failure { fatal: true, ..Failure::new(FailureKind::Model, message) };
        let catalog = Catalog::new(options).map_err(|problem| unusable(problem.to_string()))?;
        let (_, id) = options.model();
        Ok(Arc::new(Self {
            settings: RequestSettings::new(options, &catalog).map_err(unusable)?,
            endpoint: Endpoint::new(options, protocol).map_err(unusable)?,
            window: options.context_window.or(catalog.capabilities(id).window),
            hashed: HashedLimits::new(options, catalog.stated(id)),
            catalog,
            reported_window: AtomicU64::new(0),
            retry_time: options.retry_time.unwrap_or(DEFAULT_RETRY_TIME),
            idle_timeout: options.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
            pause: Pause::default(),
            reached: AtomicBool::new(false),
            answered: AtomicBool::new(false),
            reports_usage: AtomicBool::new(false),
            unexplained_rejections: AtomicU64::new(0),
            http: OnceLock::new(),
        }))
    }

    /// The id is the shortest `--model` that names this model.
    pub fn info(&self) -> ModelInfo {
        let (protocol, model) = self.model();
        let implied = protocol == Provider::implied_by(model).into() && !model.contains('/');
        let id = if implied { model.to_owned() } else { format!("{protocol}/{model}") };
        ModelInfo { id, source: ModelSource::Live }
    }

    /// Describes everything that changes how the model answers, for `--resume`. It contains no
    /// secret.
    pub fn identity(&self) -> String {
        let RequestSettings { effort, thinking, .. } = &self.settings;
        let HashedLimits { max_output, window } = self.hashed;
        // A server on this machine often gets a new port each time that it starts.
        let host = self.endpoint.url.host_str();
        let id = self.info().id;
        let path = self.endpoint.url.path();
        serde_json::json!([id, host, path, effort, thinking, max_output, window]).to_string()
    }

    pub(super) fn has_price(&self) -> bool {
        self.catalog.price(&self.settings.model).is_some()
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        let reported = Some(self.reported_window.load(Relaxed)).filter(|window| *window > 0);
        self.window.into_iter().chain(reported).min()
    }

    pub(super) async fn reply(
        &self,
        request: Request<'_>,
        encoded: &EncodedMessages,
        expected: Expected,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let mut body = self.body(request, encoded)?;
        let mut retries = Retries::new(self.retry_time);
        loop {
            self.wait_out_pause(progress).await;
            let began = clock::now();
            let attempt = self.attempt(request, body.clone(), progress).await;
            self.note_attempt(&attempt);
            let error = match attempt {
                Ok(mut reply) => {
                    if expected.content && reply.finish == Finish::Complete && reply.turn.is_empty()
                    {
                        reply.finish = Finish::Discarded;
                    }
                    if matches!(reply.finish, Finish::Discarded | Finish::Paused) {
                        progress(Progress::Waiting(clock::since(began)));
                    }
                    return Ok(reply);
                }
                Err(error) => error,
            };
            if let ErrorKind::Overflow { window } = error.kind {
                window.inspect(|window| self.reported_window.store(*window, Relaxed));
                if !expected.fits {
                    return Err(ModelError::Overflow);
                }
            }
            if error.kind == ErrorKind::NoReasoning {
                self.settings.may_reason.store(false, Relaxed);
                let refused = std::mem::replace(&mut body, self.body(request, encoded)?);
                if body != refused {
                    progress(Progress::Waiting(clock::since(began)));
                    continue;
                }
            }
            let Some(wait) = retries.wait_after(&error, began) else {
                return Err(ModelError::Failed(self.failure(&error, retries.failures)));
            };
            self.announce_retry(&error, retries.failures, began, wait, progress);
            tokio::time::sleep(wait).await;
        }
    }

    fn body(&self, request: Request<'_>, encoded: &EncodedMessages) -> Result<Bytes, ModelError> {
        let internal = |error| ModelError::Failed(Failure::new(FailureKind::Internal, error));
        self.settings.body(request, encoded).map(Bytes::from).map_err(internal)
    }

    /// Remembers how far an attempt got, for [`Self::stops_the_run`].
    fn note_attempt(&self, attempt: &Result<Reply, AttemptError>) {
        let is_unreachable = attempt.as_ref().is_err_and(|it| it.kind == ErrorKind::Unreachable);
        self.reached.fetch_or(!is_unreachable, Relaxed);
        self.answered.fetch_or(attempt.is_ok(), Relaxed);
    }

    async fn wait_out_pause(&self, progress: &dyn Fn(Progress<'_>)) {
        if let Some(wait) = self.pause.remaining() {
            progress(Progress::Waiting(wait));
            tokio::time::sleep(wait).await;
        }
    }

    /// Tells the trial of a failed attempt, and after a 429 makes every other trial wait too.
    fn announce_retry(
        &self,
        error: &AttemptError,
        attempt: u32,
        began: Duration,
        wait: Duration,
        progress: &dyn Fn(Progress<'_>),
    ) {
        if error.kind == ErrorKind::RateLimited {
            self.pause.extend(wait);
        }
        progress(Progress::Waiting(clock::since(began) + wait));
        progress(Progress::Retry { attempt, wait, cause: &self.cause(error) });
    }

    async fn attempt(
        &self,
        request: Request<'_>,
        body: Bytes,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, AttemptError> {
        let sent = body.len();
        let Endpoint { url, headers, .. } = &self.endpoint;
        let post = self.http()?.post(url.clone()).headers(headers.clone()).body(body);
        let mut assembler = self.settings.assembler();
        let model = &self.settings.model;
        let mut guard =
            UsageGuard { state: ReplyState::new(progress), client: self, model, in_flight: None };
        let received =
            receive::exchange(post, self.idle_timeout, &mut *assembler, &mut guard.state).await;
        let billed = guard.bill();
        if let Err(error) = received {
            if error.kind != ErrorKind::Refused {
                return Err(error);
            }
            let turn = AssistantTurn { text: self.cause(&error), ..AssistantTurn::default() };
            return Ok(Reply { turn, finish: Finish::Refusal, usage: billed.unwrap_or_default() });
        }
        if guard.state.garbled {
            // A paid reply goes back to the loop, which checks the budget before it asks again.
            let usage =
                billed.ok_or_else(|| AttemptError::broken("the reply cannot be understood"))?;
            return Ok(Reply { turn: AssistantTurn::default(), finish: Finish::Discarded, usage });
        }
        let (turn, finish) = assembler.finish(CallCollector::after(request.messages));
        let usually_billed = self.reports_usage.fetch_or(billed.is_some(), Relaxed);
        if usually_billed && billed.is_none() && finish == Finish::Complete && turn.is_empty() {
            // No model read the prompt: a gateway made this reply up.
            return Err(AttemptError::broken("the reply has no content and no usage"));
        }
        let usage = billed.or_else(|| guard.bill_estimate(sent, &turn));
        Ok(Reply { turn, finish, usage: usage.unwrap_or_default() })
    }

    fn http(&self) -> Result<&reqwest::Client, AttemptError> {
        let build = || {
            http::http_client(self.endpoint.url.as_str()).build().map_err(|error| {
                let cause = error.source().unwrap_or(&error);
                AttemptError::new(ErrorKind::Certificate, format!("cannot set up TLS: {cause}"))
            })
        };
        self.http.get_or_init(build).as_ref().map_err(AttemptError::clone)
    }

    /// The cause of an error as one line. It is masked first, because shortening could cut a key in
    /// half and leave that half unmasked.
    fn cause(&self, error: &AttemptError) -> String {
        text::one_line(&self.endpoint.secrets.masked(&error.cause), 500)
    }

    fn failure(&self, error: &AttemptError, attempts: u32) -> Failure {
        let endpoint = &self.endpoint;
        let attempts =
            if attempts > 1 { format!(" after {attempts} attempts") } else { String::new() };
        let cause = self.cause(error);
        let cause = cause.trim_end_matches('.');
        let advice = advice(error, endpoint, &self.settings);
        let message = format!("{endpoint} failed{attempts}: {cause}. {advice}");
        let failure = Failure::new(FailureKind::Model, endpoint.secrets.masked(message));
        Failure { fatal: self.stops_the_run(error.kind), ..failure }
    }

    /// Whether every other trial would fail in the same way.
    fn stops_the_run(&self, kind: ErrorKind) -> bool {
        match kind {
            ErrorKind::Unauthorized
            | ErrorKind::Quota
            | ErrorKind::NotFound
            | ErrorKind::NeedsResponses
            | ErrorKind::Redirected
            | ErrorKind::Certificate => true,
            ErrorKind::Unreachable => !self.reached.load(Relaxed),
            ErrorKind::Rejected(_) if self.answered.load(Relaxed) => false,
            ErrorKind::Rejected(Subject::Setting) => true,
            ErrorKind::Rejected(Subject::Unknown) => {
                self.unexplained_rejections.fetch_add(1, Relaxed) + 1 >= MAX_UNEXPLAINED_REJECTIONS
            }
            _ => false,
        }
    }
}

/// Reports the usage of an attempt however it ends: in a reply, in an error, or by being dropped at
/// the time limit.
struct UsageGuard<'a> {
    state: ReplyState<'a>,
    client: &'a Client,
    /// The model that the request names.
    model: &'a str,
    /// The size of a relayed request, until its response has ended.
    in_flight: Option<usize>,
}

impl UsageGuard<'_> {
    fn bill(&mut self) -> Option<Usage> {
        let is_billable = |usage: &Usage| usage.total_tokens() > 0 || usage.cost_usd > Some(0.0);
        let mut usage = self.state.usage.take().filter(is_billable)?;
        let Client { catalog, settings, .. } = self.client;
        // An external agent may also ask for a model that has no known price.
        usage.cost_usd = catalog.cost(self.model, &usage).or_else(|| {
            let cost = catalog.cost(&settings.model, &usage)?;
            (self.state.progress)(Progress::Warning(&format!(
                "the price of {} is unknown, so it is billed as {}; state it with --prices",
                text::one_line(self.model, 100),
                settings.model
            )));
            Some(cost)
        });
        (self.state.progress)(Progress::Billed(usage));
        Some(usage)
    }

    /// Bills a reply that came with no usage. `sent` is the size of its request.
    fn bill_estimate(&mut self, sent: usize, turn: &AssistantTurn) -> Option<Usage> {
        (self.state.progress)(Progress::Warning(NO_USAGE));
        let calls = turn.calls.iter().map(|call| call.input.to_string().len());
        self.state.usage = Some(Usage {
            input_tokens: estimate_tokens(sent),
            output_tokens: estimate_tokens(turn.text.len() + calls.sum::<usize>()),
            cost_usd: None,
            ..Usage::default()
        });
        self.bill()
    }
}

impl Drop for UsageGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() || self.bill().is_some() {
            return;
        }
        // The agent left during a reply, and in some protocols the usage comes only at its end.
        if let Some(sent) = self.in_flight
            && self.state.tap.is_some_and(|tap| tap.has_started())
        {
            (self.state.progress)(Progress::Warning(CUT_REPLY));
            let input_tokens = estimate_tokens(sent);
            self.state.usage = Some(Usage { input_tokens, cost_usd: None, ..Usage::default() });
            self.bill();
        }
    }
}
