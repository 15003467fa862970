//! A clock that stands still while the process is suspended. Time limits use it.
//!
//! A frozen cgroup or a paused machine sends no signal. So a suspension is recognised by its effect:
//! a thread wakes much later than it asked to, and was not waiting for a processor meanwhile.
//! If the kernel keeps no statistics on that, a long wait for a processor counts too. The clock
//! still advances by a tick each time, so every limit is reached in the end.

use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// How often the clock's thread wakes.
const TICK: Duration = Duration::from_millis(200);
/// A shorter delay is not treated as a suspension.
const MIN_SUSPENSION: Duration = Duration::from_millis(300);

static LAST_TICK: LazyLock<Mutex<Option<Tick>>> = LazyLock::new(start_ticking);
static TICKED: Condvar = Condvar::new();
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A moment, and for how long the process had been suspended until then.
struct Tick {
    at: Instant,
    suspended: Duration,
}

/// The error of [`timeout`].
#[derive(Debug)]
pub struct TimedOut;

/// Returns how long this process has been stopped or frozen, since the clock was first used.
pub fn suspended_time() -> Duration {
    read().suspended
}

/// Returns how long this process has run since the clock was first used, without its suspensions.
pub fn now() -> Duration {
    let start = *START;
    let Tick { at, suspended } = read();
    (at - start).saturating_sub(suspended)
}

/// Returns the present time, with all the suspensions before it.
fn read() -> Tick {
    let mut last = LAST_TICK.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        let at = Instant::now();
        match &*last {
            None => return Tick { at, suspended: Duration::ZERO },
            Some(tick) if at - tick.at < TICK + MIN_SUSPENSION => return Tick { at, ..*tick },
            // After a suspension every thread wakes at once, and the clock's own has not run yet.
            Some(_) => last = TICKED.wait(last).unwrap_or_else(PoisonError::into_inner),
        }
    }
}

/// Returns how long this process has run since `earlier`, which is a time of [`now`].
pub fn since(earlier: Duration) -> Duration {
    now().saturating_sub(earlier)
}

/// Waits until [`now`] reaches `deadline`.
pub async fn sleep_until(deadline: Duration) {
    while let Some(left) = deadline.checked_sub(now()) {
        tokio::time::sleep(left).await;
    }
}

/// As `tokio::time::timeout`, but a suspension does not count.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    let deadline = now().saturating_add(limit);
    tokio::select! {
        biased;
        outcome = work => Ok(outcome),
        () = sleep_until(deadline) => Err(TimedOut),
    }
}

/// If the host allows no more threads, the state is `None` and the clock is an ordinary one.
fn start_ticking() -> Mutex<Option<Tick>> {
    let mut detector = SuspensionDetector::start();
    let first = Tick { at: Instant::now(), suspended: Duration::ZERO };
    let spawned =
        thread::Builder::new().name("clock".into()).stack_size(128 << 10).spawn(move || {
            let mut suspended = Duration::ZERO;
            loop {
                thread::sleep(TICK);
                suspended += detector.check(TICK);
                let tick = Tick { at: detector.checked_at, suspended };
                *LAST_TICK.lock().unwrap_or_else(PoisonError::into_inner) = Some(tick);
                TICKED.notify_all();
            }
        });
    Mutex::new(spawned.is_ok().then_some(first))
}

/// Finds the suspensions of one new thread or process, which calls [`Self::check`] whenever it
/// wakes.
pub struct SuspensionDetector {
    checked_at: Instant,
    sampled_at: Instant,
    /// The value of [`runnable_time`] at `sampled_at`.
    runnable: Duration,
}

impl SuspensionDetector {
    pub fn start() -> Self {
        let now = Instant::now();
        Self { checked_at: now, sampled_at: now, runnable: Duration::ZERO }
    }

    /// Returns how long the thread was suspended since the last call. It asked to sleep for at most
    /// `slept` in that time.
    pub fn check(&mut self, slept: Duration) -> Duration {
        self.check_at(Instant::now(), slept, runnable_time)
    }

    fn check_at(
        &mut self,
        now: Instant,
        slept: Duration,
        runnable_time: impl FnOnce() -> Option<Duration>,
    ) -> Duration {
        let late = (now - std::mem::replace(&mut self.checked_at, now)).saturating_sub(slept);
        if now - self.sampled_at < TICK {
            return Duration::ZERO;
        }
        let runnable = runnable_time().unwrap_or(self.runnable);
        let unexplained = late.saturating_sub(runnable.saturating_sub(self.runnable));
        self.runnable = runnable;
        self.sampled_at = now;
        if unexplained < MIN_SUSPENSION { Duration::ZERO } else { unexplained }
    }
}

/// Returns how long this thread has used a processor or waited for one, if the kernel says.
fn runnable_time() -> Option<Duration> {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    let nanoseconds = statistics.split(' ').take(2).map(|field| field.parse::<u64>().ok());
    nanoseconds.sum::<Option<u64>>().map(Duration::from_nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_delay_that_the_scheduler_does_not_explain_is_a_suspension() {
        let ms = Duration::from_millis;
        let mut detector = SuspensionDetector::start();
        for (gap, runnable_so_far, suspended) in [
            (200, Some(0), 0),
            (450, Some(0), 0),
            (5200, Some(0), 5000),
            (5200, Some(4900), 0),
            (5200, Some(5900), 4000),
            (1200, None, 1000),
        ] {
            let now = detector.checked_at + ms(gap);
            assert_eq!(detector.check_at(now, TICK, || runnable_so_far.map(ms)), ms(suspended));
        }
    }
}
