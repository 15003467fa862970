//! Decides when a failed request is retried, and pauses all trials together after a 429.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::error::{AttemptError, ErrorKind};
use crate::clock;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(8);
/// Each broken attempt may be billed, and some servers answer a client's mistake with 500.
const MAX_BROKEN_ATTEMPTS: u32 = 5;
/// With one more connection time-out on top, a dead address fails within 15 s.
const RECONNECT_TIME: Duration = Duration::from_secs(8);

/// The retry state of one request.
pub struct Retries {
    allowed: Duration,
    /// A time of [`clock::now`].
    pub first_failure: Option<Duration>,
    unreachable_since: Option<Duration>,
    broken: u32,
    pub failures: u32,
}

impl Retries {
    pub fn new(allowed: Duration) -> Self {
        Self { allowed, first_failure: None, unreachable_since: None, broken: 0, failures: 0 }
    }

    /// Returns how long to wait before the next attempt, or `None` to give up. `began` is when the
    /// failed attempt started, by [`clock::now`].
    pub fn wait_after(&mut self, error: &AttemptError, began: Duration) -> Option<Duration> {
        let backoff = (FIRST_WAIT * (1 << self.failures.min(8))).min(MAX_WAIT);
        let wait = error.retry_after.unwrap_or(backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        self.failures += 1;
        let unreachable_since = self.unreachable_since.take().unwrap_or(began);
        let worthwhile = match (error.kind, error.should_retry) {
            (ErrorKind::Quota | ErrorKind::Overflow { .. }, _) | (_, Some(false)) => false,
            (ErrorKind::RateLimited | ErrorKind::Overloaded, _) => true,
            (ErrorKind::Unreachable, _) => {
                self.unreachable_since = Some(unreachable_since);
                clock::since(unreachable_since) + wait <= RECONNECT_TIME
            }
            (ErrorKind::Broken, _) | (_, Some(true)) => {
                self.broken += 1;
                self.broken < MAX_BROKEN_ATTEMPTS
            }
            _ => false,
        };
        self.first_failure.get_or_insert_with(|| clock::now().saturating_sub(error.kept_alive));
        (worthwhile && self.has_time_for(wait)).then_some(wait)
    }

    /// Whether another attempt may start after this wait.
    pub fn has_time_for(&self, wait: Duration) -> bool {
        self.first_failure.is_none_or(|first| clock::since(first) + wait <= self.allowed)
    }
}

/// A shared deadline before which no trial sends a request.
#[derive(Default)]
pub struct Pause(Mutex<Option<Instant>>);

impl Pause {
    pub fn extend(&self, wait: Duration) {
        let mut until = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *until = (*until).max(Some(Instant::now() + wait));
    }

    /// Returns the time left plus some jitter, so that the trials do not all resume at once.
    pub fn remaining(&self) -> Option<Duration> {
        let until = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        let left = until.checked_duration_since(Instant::now())?;
        Some(left + left.min(MAX_WAIT).mul_f64(fastrand::f64() / 4.0))
    }
}
