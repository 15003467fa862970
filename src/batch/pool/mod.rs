//! Runs jobs in parallel, each on its own thread, and continues when one panics or hangs.

mod deprecated;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

#[doc(hidden)]
pub use self::deprecated::*;
use crate::clock;
use crate::record::{Failure, FailureKind, Lease};

const STACK_SIZE: usize = 8 << 20;
/// How often the pool looks for jobs that have hung.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a job may take to stop after an interrupt. Slurm and Kubernetes kill after 30 s.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(15);

/// A unit of work that returns a `T`. Its key stays on the calling thread, and is passed back with
/// the result.
pub struct Job<K, T> {
    pub key: K,
    /// Whether the job must run alone.
    pub serial: bool,
    /// The job is abandoned as hung after this long without a [`Heartbeat`].
    pub patience: Duration,
    pub work: Box<dyn FnOnce(&Heartbeat) -> T + Send>,
}

/// A handle with which a job reports that it is still making progress.
#[derive(Clone)]
pub struct Heartbeat {
    last_beat: Arc<Mutex<Duration>>,
    lease: Arc<Lease>,
}

impl Heartbeat {
    pub fn beat(&self) {
        *self.last_beat.lock().unwrap_or_else(PoisonError::into_inner) = clock::now();
    }

    /// The lease that the job loses when the pool abandons it.
    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    fn since_last_beat(&self) -> Duration {
        clock::since(*self.last_beat.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Starts `jobs` in order, at most `width` at once. Each is taken from the iterator only when there
/// is room for it.
///
/// `finished` is called on this thread, once for each job that was started; `Err` is a panic or a
/// hang. After `Break` or `interrupt`, no more jobs are started and the running ones are awaited.
pub fn run<K, T: Send + 'static>(
    jobs: impl IntoIterator<Item = Job<K, T>>,
    width: usize,
    interrupt: &CancellationToken,
    finished: impl FnMut(K, Result<T, Failure>) -> ControlFlow<()>,
) {
    let (sender, outcomes) = mpsc::channel();
    let mut pool = Pool {
        running: BTreeMap::new(),
        sender,
        outcomes,
        finished,
        interrupt,
        interrupted_at: None,
        next_watch: Instant::now() + WATCH_INTERVAL,
        stopped: false,
    };
    for (id, job) in jobs.into_iter().enumerate() {
        if job.serial {
            pool.wait_until_fewer_than(1);
        }
        if pool.stopped || interrupt.is_cancelled() {
            break;
        }
        let room = if job.serial { 1 } else { width.max(1) };
        pool.start(id, job);
        pool.wait_until_fewer_than(room);
    }
    pool.wait_until_fewer_than(1);
}

/// Turns a panic into a failure, so that it affects only one result.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        internal(format_args!("nano panicked: {cause}"))
    })
}

fn internal(what: std::fmt::Arguments<'_>) -> Failure {
    Failure::new(FailureKind::Internal, format_args!("{what}. This is a bug; please report it"))
}

struct RunningJob<K> {
    key: K,
    hang_timeout: Duration,
    heartbeat: Heartbeat,
}

struct Pool<'a, K, T, F> {
    running: BTreeMap<usize, RunningJob<K>>,
    sender: Sender<(usize, Result<T, Failure>)>,
    outcomes: Receiver<(usize, Result<T, Failure>)>,
    finished: F,
    interrupt: &'a CancellationToken,
    interrupted_at: Option<Instant>,
    next_watch: Instant,
    stopped: bool,
}

impl<K, T: Send + 'static, F: FnMut(K, Result<T, Failure>) -> ControlFlow<()>> Pool<'_, K, T, F> {
    fn start(&mut self, id: usize, Job { key, patience, work, .. }: Job<K, T>) {
        let heartbeat =
            Heartbeat { last_beat: Arc::new(Mutex::new(clock::now())), lease: Arc::default() };
        self.running
            .insert(id, RunningJob { key, hang_timeout: patience, heartbeat: heartbeat.clone() });
        let sender = self.sender.clone();
        // Never joined: a thread cannot be killed, so one that hangs is left behind.
        let spawned = thread::Builder::new()
            .name("trial".to_owned())
            .stack_size(STACK_SIZE)
            .spawn(move || drop(sender.send((id, contain(|| work(&heartbeat))))));
        if let Err(error) = spawned {
            let message = format!("cannot start a thread: {error}; lower --jobs");
            self.finish(id, Err(Failure::new(FailureKind::Io, message)));
        }
    }

    /// Waits until fewer than `limit` jobs are running. It also handles every result that is ready,
    /// so that a request to stop is seen before the next job starts.
    fn wait_until_fewer_than(&mut self, limit: usize) {
        loop {
            let outcome = self.outcomes.try_recv().ok();
            if outcome.is_none() {
                self.abandon_hung_jobs();
                if self.running.len() < limit {
                    return;
                }
            }
            if let Some((id, outcome)) =
                outcome.or_else(|| self.outcomes.recv_timeout(WATCH_INTERVAL).ok())
            {
                self.finish(id, outcome);
            }
        }
    }

    fn finish(&mut self, id: usize, outcome: Result<T, Failure>) {
        if let Some(job) = self.running.remove(&id) {
            self.stopped |= (self.finished)(job.key, outcome).is_break();
        }
    }

    fn abandon_hung_jobs(&mut self) {
        let now = Instant::now();
        if now < self.next_watch {
            return;
        }
        self.next_watch = now + WATCH_INTERVAL;
        let overdue = self.interrupt.is_cancelled()
            && now - *self.interrupted_at.get_or_insert(now) > SHUTDOWN_GRACE;
        let cause = |job: &RunningJob<K>| {
            if overdue {
                let message = "interrupted, and given up when it did not stop in time";
                return Some(Failure::new(FailureKind::Interrupted, message));
            }
            let timeout = humantime::format_duration(job.hang_timeout);
            (job.heartbeat.since_last_beat() > job.hang_timeout)
                .then(|| internal(format_args!("hung for {timeout}, beyond all its limits")))
        };
        // A job that holds its lease is writing its own result, and may finish that.
        let abandon = |job: &RunningJob<K>| cause(job).filter(|_| job.heartbeat.lease.try_revoke());
        let hung: Vec<_> =
            self.running.iter().filter_map(|(id, job)| Some((*id, abandon(job)?))).collect();
        for (id, failure) in hung {
            self.finish(id, Err(failure));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Work = Box<dyn FnOnce(&Heartbeat) + Send>;

    #[test]
    fn an_abandoned_job_loses_its_lease_and_one_that_holds_it_is_not_abandoned() {
        let (release, released) = mpsc::channel::<()>();
        let (report, may_write) = mpsc::channel();
        let hanging = move |heartbeat: &Heartbeat| {
            let _ = released.recv();
            report.send(heartbeat.lease().hold().is_some()).unwrap();
        };
        let writing = |heartbeat: &Heartbeat| {
            let _held = heartbeat.lease().hold();
            thread::sleep(WATCH_INTERVAL * 3);
            heartbeat.beat();
        };
        let works: [Work; 2] = [Box::new(hanging), Box::new(writing)];
        let jobs = works.map(|work| Job { key: (), serial: false, patience: WATCH_INTERVAL, work });
        let mut finished = Vec::new();
        run(jobs, 1, &CancellationToken::new(), |(), outcome| {
            finished.push(outcome.is_ok());
            ControlFlow::Continue(())
        });
        drop(release);
        assert_eq!(finished, [false, true]);
        assert_eq!(may_write.recv(), Ok(false));
    }
}
