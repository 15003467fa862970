//! One model call, as the meter and the journal see it.

use tokio::sync::SetOnce;

use super::{DeferredDeadline, Meter, Reservation, Stop};
use crate::model::Progress;
use crate::record::{Event, Journal, millis};

/// A model call in flight. It is billed, and the waits that are not the agent's fault stay off the
/// clock.
///
/// A slow model counts against the time limit, but a request that hangs does not, and only what the
/// server does next shows which it was. So the limit is checked whenever a part of the reply
/// arrives, and never in between. If the attempt fails instead, its time is given back.
pub struct ModelCall<'a> {
    meter: &'a Meter<'a>,
    journal: &'a Journal<'a>,
    depth: usize,
    /// Set when a cap forbids the next attempt.
    capped: SetOnce<Stop>,
    /// `None` if all of this call's time counts.
    deadline: Option<DeferredDeadline<'a>>,
    _reservation: Option<Reservation<'a>>,
}

impl<'a> ModelCall<'a> {
    /// Checks the caps, and waits for room in the budget.
    pub async fn start(
        meter: &'a Meter<'a>,
        journal: &'a Journal<'a>,
        depth: usize,
    ) -> Result<Self, Stop> {
        let _reservation = meter.reserve_call().await?;
        let deadline = Some(meter.defer_deadline());
        Ok(Self { meter, journal, depth, capped: SetOnce::new(), deadline, _reservation })
    }

    /// Makes all of this call's time count, as for any other work of a command.
    pub(crate) fn count_all_time(&mut self) {
        self.deadline = None;
    }

    /// Ends the work if its time has run out. Call it when a reply has arrived.
    pub(crate) fn check_deadline(&self) {
        self.deadline.iter().for_each(DeferredDeadline::check);
    }

    /// Applies an event of the request to the meter and the journal.
    pub fn note(&self, progress: Progress<'_>) {
        let Self { meter, journal, depth, .. } = *self;
        match progress {
            Progress::Text("") => self.check_deadline(),
            Progress::Text(_) => {}
            Progress::Billed(usage) => {
                meter.charge(usage);
                journal.emit(depth, Event::Billed { usage });
            }
            Progress::Retry { attempt, wait, cause } => {
                let retry =
                    Event::Retry { attempt, wait_ms: millis(wait), cause: cause.to_owned() };
                journal.emit(depth, retry);
                if let Err(failure) = meter.check_retry(cause) {
                    let _ = self.capped.set(failure.into());
                }
            }
            Progress::Waiting(wait) if self.deadline.is_some() => meter.extend_deadline(wait),
            Progress::Waiting(_) => {}
            // This shows the observers that the trial is alive.
            Progress::Silent(_) => journal.stream(depth, ""),
            Progress::Warning(message) => journal.warn(message),
        }
    }

    /// Waits for the reply, unless time runs out or a cap forbids the next attempt.
    pub async fn within_limits<T>(&self, reply: impl Future<Output = T>) -> Result<T, Stop> {
        let ended = tokio::select! {
            biased;
            stop = self.meter.cancelled() => return Err(stop),
            stop = self.capped.wait() => return Err(stop.clone()),
            ended = reply => ended,
        };
        self.capped.get().cloned().map_or(Ok(ended), Err)
    }
}
