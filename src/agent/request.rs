//! One request to the model, made within the limits of the meter.

use std::time::Duration;

use tokio::sync::SetOnce;

use super::state::Agent;
use crate::meter::{Meter, Stop};
use crate::model::{Expected, ModelError, Progress, Reply, Request};
use crate::record::{Event, Failure, FailureKind, Finish, millis};

/// After this many discarded replies in a row, the trial is an API error.
const MAX_DISCARDED_REPLIES: u32 = 5;
/// The same for paused replies, of which a working API gives a few in a row.
const MAX_PAUSED_REPLIES: u32 = 10;

/// Counts the replies in a row after which the model had to be asked again. They are the API's
/// doing, so they must not end a trial as if the agent had reached a limit.
#[derive(Default)]
pub(super) struct UnusableReplies(u32);

impl UnusableReplies {
    /// Notes how a reply ended, and returns whether to ask again. Fails if that was needed too
    /// often, or if a cap forbids it.
    pub fn must_ask_again(&mut self, finish: Finish, meter: &Meter<'_>) -> Result<bool, Failure> {
        let (limit, fault) = match finish {
            Finish::Discarded => (MAX_DISCARDED_REPLIES, "empty, garbled or marked as invalid"),
            Finish::Paused => (MAX_PAUSED_REPLIES, "paused and not finished"),
            _ => {
                self.0 = 0;
                return Ok(false);
            }
        };
        self.0 += 1;
        if self.0 >= limit {
            let message = format!(
                "the API gave {} replies in a row that could not be used; the last was {fault}. \
                 Check the server, or run again later",
                self.0
            );
            return Err(Failure::new(FailureKind::Model, message));
        }
        meter.check_retry(&format!("the reply was {fault}")).map(|()| true)
    }
}

/// A guard that keeps the time limit from ending the work, except when it is checked or dropped.
struct DeferredDeadline<'a>(&'a Meter<'a>);

impl<'a> DeferredDeadline<'a> {
    /// Longer than the timeouts and retries of any request.
    const DELAY: Duration = Duration::from_hours(24 * 30);

    fn new(meter: &'a Meter<'a>) -> Self {
        meter.extend_deadline(Self::DELAY);
        Self(meter)
    }

    fn check(&self) {
        self.0.shorten_deadline(Self::DELAY);
        self.0.extend_deadline(Self::DELAY);
    }
}

impl Drop for DeferredDeadline<'_> {
    fn drop(&mut self) {
        self.0.shorten_deadline(Self::DELAY);
    }
}

impl Agent<'_> {
    pub(super) fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            tools: &self.tools,
            messages: self.history.messages(),
            summary: false,
        }
    }

    /// Calls the model; no other function does. Returns `None` if the request does not fit the
    /// context window.
    ///
    /// A slow model counts against the time limit, but a request that hangs does not, and only what
    /// the server does next shows which it was. So the limit is checked whenever a part of the
    /// reply arrives, and never in between. If the attempt fails instead, its time is given back.
    pub(super) async fn ask(
        &self,
        request: Request<'_>,
        expected: Expected,
        meter: &Meter<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let _reservation = meter.reserve_call().await?;
        let capped = SetOnce::new();
        let deadline = DeferredDeadline::new(meter);
        let progress = |progress: Progress<'_>| match progress {
            Progress::Text("") => deadline.check(),
            Progress::Text(_) if request.summary => {}
            Progress::Text(piece) => self.env.journal().stream(self.depth(), piece),
            Progress::Billed(usage) => {
                meter.charge(usage);
                self.emit(Event::Billed { usage });
            }
            Progress::Retry { attempt, wait, cause } => {
                self.emit(Event::Retry { attempt, wait_ms: millis(wait), cause: cause.to_owned() });
                if let Err(failure) = meter.check_retry(cause) {
                    let _ = capped.set(Stop::from(failure));
                }
            }
            Progress::Waiting(wait) => meter.extend_deadline(wait),
            // This shows the observers that the trial is alive.
            Progress::Silent(_) => self.env.journal().stream(self.depth(), ""),
            Progress::Warning(message) => self.env.journal().warn(message),
        };
        let reply = tokio::select! {
            biased;
            stop = meter.cancelled() => return Err(stop),
            stop = capped.wait() => return Err(stop.clone()),
            reply = self.model.reply_expecting(request, expected, &progress) => reply,
        };
        drop(deadline);
        if !matches!(reply, Err(ModelError::Failed(_))) {
            meter.check_clock()?;
        }
        match reply {
            Ok(reply) => Ok(Some(reply)),
            Err(ModelError::Overflow) => Ok(None),
            Err(ModelError::Stopped(reason)) => Err(reason.into()),
            Err(ModelError::Failed(failure)) => Err(failure.into()),
        }
    }
}
