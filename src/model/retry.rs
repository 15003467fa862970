//! The one retry policy, and the pause that all trials share after a 429.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::fault::{Fault, Kind};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// Each broken attempt may be billed, and some servers answer a client's mistake with 500.
const MOST_BROKEN_ATTEMPTS: u32 = 5;
/// With one more connection time-out on top, a dead address fails within 15 s.
const RECONNECT_TIME: Duration = Duration::from_secs(8);

/// The failures of one request.
pub struct Retries {
    allowed: Duration,
    first_failure: Option<Instant>,
    unreachable_since: Option<Instant>,
    broken: u32,
    pub failures: u32,
}

impl Retries {
    pub fn new(allowed: Duration) -> Self {
        Self { allowed, first_failure: None, unreachable_since: None, broken: 0, failures: 0 }
    }

    /// How long to wait after this fault of the attempt that began at `began`; `None` to give up.
    pub fn wait_after(&mut self, fault: &Fault, began: Instant) -> Option<Duration> {
        let backoff = (FIRST_WAIT * (1 << self.failures.min(8))).min(LONGEST_WAIT);
        let wait = fault.retry_after.unwrap_or(backoff.mul_f64(1.0 - fastrand::f64() / 4.0));
        self.failures += 1;
        let unreachable_since = self.unreachable_since.take().unwrap_or(began);
        let worthwhile = match (fault.kind, fault.should_retry) {
            (Kind::Quota | Kind::Overflow { .. }, _) | (_, Some(false)) => false,
            (Kind::RateLimited | Kind::Overloaded, _) => true,
            (Kind::Unreachable, _) => {
                self.unreachable_since = Some(unreachable_since);
                unreachable_since.elapsed() + wait <= RECONNECT_TIME
            }
            (Kind::Broken, _) | (_, Some(true)) => {
                self.broken += 1;
                self.broken < MOST_BROKEN_ATTEMPTS
            }
            _ => false,
        };
        let spent = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        (worthwhile && spent + wait <= self.allowed).then_some(wait)
    }
}

/// A time before which no trial sends a request.
#[derive(Default)]
pub struct Pause(Mutex<Option<Instant>>);

impl Pause {
    pub fn extend(&self, wait: Duration) {
        let mut until = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *until = (*until).max(Some(Instant::now() + wait));
    }

    /// A little more than is left, so that the trials do not all come back at once.
    pub fn remaining(&self) -> Option<Duration> {
        let until = (*self.0.lock().unwrap_or_else(PoisonError::into_inner))?;
        let left = until.checked_duration_since(Instant::now())?;
        Some(left + left.min(LONGEST_WAIT).mul_f64(fastrand::f64() / 4.0))
    }
}
