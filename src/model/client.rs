//! A live model: attempts, retries and the bill.

use std::error::Error;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::catalog::{self, Price};
use super::endpoint::Endpoint;
use super::fault::{Fault, Kind};
use super::options::{Options, Provider};
use super::protocol::{Calls, Reception, Settings};
use super::retry::{Pause, Retries};
use super::{ModelError, Progress, Reply, Request, estimate_tokens, http, receive};
use crate::message::AssistantTurn;
use crate::record::{Failure, FailureKind, Finish, ModelInfo, ModelSource, Usage};
use crate::text;

const DEFAULT_RETRY_TIME: Duration = Duration::from_mins(5);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const NO_USAGE: &str =
    "the server reports no usage, so tokens and cost are estimates, at four bytes a token";

/// A live model. One a run, shared by all trials, so that a 429 slows them together.
pub struct Client {
    settings: Settings,
    endpoint: Endpoint,
    price: Option<Price>,
    window: Option<u64>,
    /// The window that an overflow error named, or 0.
    reported_window: AtomicU64,
    retry_time: Duration,
    idle_timeout: Duration,
    pause: Pause,
    /// Some request has got as far as the server.
    reached: AtomicBool,
    http: OnceLock<Result<reqwest::Client, Fault>>,
}

impl Client {
    /// Reads keys and URLs from the vendors' variables. With no key and no URL of the user's own,
    /// `Err` names both ways on: a key, or `--replay`. Connects to nothing, and is cheap.
    pub fn new(options: &Options) -> Result<Arc<Self>, Failure> {
        let unusable =
            |message| Failure { fatal: true, ..Failure::new(FailureKind::Model, message) };
        let listing = catalog::find(options.model().1);
        Ok(Arc::new(Self {
            settings: Settings::new(options, listing.is_some()).map_err(unusable)?,
            endpoint: Endpoint::new(options).map_err(unusable)?,
            price: options.price.or(listing.as_ref().map(|listing| listing.price)),
            window: options.context_window.or(listing.map(|listing| listing.window)),
            reported_window: AtomicU64::new(0),
            retry_time: options.retry_time.unwrap_or(DEFAULT_RETRY_TIME),
            idle_timeout: options.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
            pause: Pause::default(),
            reached: AtomicBool::new(false),
            http: OnceLock::new(),
        }))
    }

    /// The id is the shortest `--model` that names this model.
    pub fn info(&self) -> ModelInfo {
        let Settings { provider, model, .. } = &self.settings;
        let implied = *provider == Provider::implied_by(model) && !model.contains('/');
        let id = if implied { model.clone() } else { format!("{provider}/{model}") };
        ModelInfo { id, source: ModelSource::Live }
    }

    /// All that changes how the model answers, with no secret in it: for `--resume`.
    pub fn identity(&self) -> String {
        let Settings { effort, thinking, max_output, .. } = &self.settings;
        // A server on this machine often gets a new port each time that it starts.
        let host = self.endpoint.url.host_str();
        let (id, path) = (self.info().id, self.endpoint.url.path());
        serde_json::json!([id, host, path, effort, thinking, max_output, self.window]).to_string()
    }

    pub(super) fn has_price(&self) -> bool {
        self.price.is_some()
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        let reported = Some(self.reported_window.load(Relaxed)).filter(|window| *window > 0);
        self.window.into_iter().chain(reported).min()
    }

    pub(super) async fn reply(
        &self,
        request: Request<'_>,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let body = Bytes::from(
            self.settings
                .body(request)
                .map_err(|error| ModelError::Failed(Failure::new(FailureKind::Internal, error)))?,
        );
        let mut retries = Retries::new(self.retry_time);
        loop {
            if let Some(wait) = self.pause.remaining() {
                progress(Progress::Waiting(wait));
                tokio::time::sleep(wait).await;
            }
            let began = Instant::now();
            let attempt = self.attempt(request, body.clone(), progress).await;
            if !attempt.as_ref().is_err_and(|fault| fault.kind == Kind::Unreachable) {
                self.reached.store(true, Relaxed);
            }
            let fault = match attempt {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if let Kind::Overflow { window } = fault.kind {
                window.inspect(|window| self.reported_window.store(*window, Relaxed));
                return Err(ModelError::Overflow);
            }
            let Some(wait) = retries.wait_after(&fault, began) else {
                return Err(ModelError::Failed(self.failure(&fault, retries.failures)));
            };
            if fault.kind == Kind::RateLimited {
                self.pause.extend(wait);
            }
            progress(Progress::Waiting(began.elapsed() + wait));
            progress(Progress::Retry {
                attempt: retries.failures,
                wait,
                cause: &self.cause(&fault),
            });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        request: Request<'_>,
        body: Bytes,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Reply, Fault> {
        let sent = body.len();
        let Endpoint { url, headers, .. } = &self.endpoint;
        let post = self.http()?.post(url.clone()).headers(headers.clone()).body(body);
        let mut assembler = self.settings.assembler();
        let mut meter = Meter { reception: Reception::new(progress), price: self.price };
        receive::exchange(post, self.idle_timeout, &mut *assembler, &mut meter.reception).await?;
        let (garbled, billed) = (meter.reception.garbled, meter.bill());
        if garbled {
            // A paid reply goes back to the loop, which checks the budget before it asks again.
            let usage = billed.ok_or_else(|| Fault::broken("the reply cannot be understood"))?;
            return Ok(Reply { turn: AssistantTurn::default(), finish: Finish::Discarded, usage });
        }
        let (turn, finish) = assembler.finish(Calls::after(request.messages));
        let usage = billed.or_else(|| {
            progress(Progress::Warning(NO_USAGE));
            let calls = turn.calls.iter().map(|call| call.input.to_string().len());
            meter.reception.usage = Some(Usage {
                input_tokens: estimate_tokens(sent),
                output_tokens: estimate_tokens(turn.text.len() + calls.sum::<usize>()),
                ..Usage::default()
            });
            meter.bill()
        });
        Ok(Reply { turn, finish, usage: usage.unwrap_or_default() })
    }

    fn http(&self) -> Result<&reqwest::Client, Fault> {
        let build = || {
            http::http_client(self.endpoint.url.as_str()).build().map_err(|error| {
                let cause = error.source().unwrap_or(&error);
                Fault::new(Kind::Certificate, format!("cannot set up TLS: {cause}"))
            })
        };
        self.http.get_or_init(build).as_ref().map_err(Fault::clone)
    }

    /// Masked before it is cut, or half a key would be left.
    fn cause(&self, fault: &Fault) -> String {
        text::one_line(&self.endpoint.secrets.masked(&fault.cause), 500)
    }

    fn failure(&self, fault: &Fault, attempts: u32) -> Failure {
        let Endpoint { url_source, key_source, .. } = self.endpoint;
        let model = &self.settings.model;
        let (fatal, advice) = match fault.kind {
            Kind::Key => (true, format!("The key was refused: check {key_source}")),
            Kind::Quota => (true, "The account's quota is spent: add credit or raise it".into()),
            Kind::NotFound => {
                (true, format!("Check the model `{model}`, and {url_source}{}", self.path_hint()))
            }
            Kind::NeedsResponses => (true, format!("Pass --model openai/{model}")),
            Kind::Redirected => {
                (true, format!("nano follows no redirect: set {url_source} to the final URL"))
            }
            Kind::Certificate => (
                true,
                "For a private authority, name its certificates in SSL_CERT_FILE or SSL_CERT_DIR"
                    .into(),
            ),
            Kind::Unreachable => {
                let proxy = http::proxies().next();
                let proxy =
                    proxy.map(|(name, _)| format!(", {name} and NO_PROXY")).unwrap_or_default();
                (
                    !self.reached.load(Relaxed),
                    format!("Check that the server is up, and {url_source}{proxy}"),
                )
            }
            Kind::RateLimited | Kind::Overloaded => {
                let asked = fault.retry_after.filter(|wait| wait.as_secs() > 0);
                let asked =
                    asked.map(|wait| format!("It asks for a wait of {} s. ", wait.as_secs()));
                (
                    false,
                    format!(
                        "{}Lower --jobs, raise --retry-time, or run again later",
                        asked.unwrap_or_default()
                    ),
                )
            }
            Kind::Broken => (false, "Check the server, or run again later".into()),
            Kind::Rejected | Kind::Overflow { .. } => (
                false,
                format!("Check that `{model}` takes tools, and the model flags that were given"),
            ),
        };
        let attempts =
            if attempts > 1 { format!(" after {attempts} attempts") } else { String::new() };
        let (endpoint, cause) = (&self.endpoint, self.cause(fault));
        let message =
            format!("{endpoint} failed{attempts}: {}. {advice}", cause.trim_end_matches('.'));
        Failure { fatal, ..Failure::new(FailureKind::Model, endpoint.secrets.masked(message)) }
    }

    fn path_hint(&self) -> &'static str {
        let bare = self.endpoint.url.path() == self.settings.provider.path();
        if bare && self.settings.provider != Provider::Anthropic {
            ", which usually ends in /v1"
        } else {
            ""
        }
    }
}

/// Bills an attempt however it ends: in a reply, in a fault, or abandoned at the time limit.
struct Meter<'a> {
    reception: Reception<'a>,
    price: Option<Price>,
}

impl Meter<'_> {
    fn bill(&mut self) -> Option<Usage> {
        let mut usage = self.reception.usage.take().filter(|usage| usage.total_tokens() > 0)?;
        usage.cost_usd = self.price.map(|price| price.of(&usage));
        (self.reception.progress)(Progress::Billed(usage));
        Some(usage)
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.bill();
        }
    }
}
