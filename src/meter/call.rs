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
    capped: SetOnce<Stop>,
    deadline: DeferredDeadline<'a>,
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
        let deadline = meter.defer_deadline();
        Ok(Self { meter, journal, depth, capped: SetOnce::new(), deadline, _reservation })
    }

    pub fn note(&self, progress: Progress<'_>) {
        let Self { meter, journal, depth, .. } = *self;
        match progress {
            Progress::Text("") => self.deadline.check(),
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
            Progress::Waiting(wait) => meter.extend_deadline(wait),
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
