//! The worker pool, with jobs that panic and hang, which no input can make a trial do.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use nano_run::batch::pool::{self, Heartbeat, Job};
use tokio_util::sync::CancellationToken;

type Work = Box<dyn FnOnce(&Heartbeat) -> &'static str + Send>;

#[test]
fn a_job_that_panics_or_hangs_is_one_failure_and_the_rest_go_on() {
    let (_release, never) = mpsc::channel::<()>();
    let works: [(Duration, Work); 3] = [
        (Duration::MAX, Box::new(|_| std::panic::resume_unwind(Box::new("out of bounds")))),
        (Duration::from_millis(1), Box::new(move |_| never.recv().map_or("late", |()| "sent"))),
        (Duration::MAX, Box::new(|_| "fine")),
    ];
    let jobs = works.map(|(patience, work)| Job { key: (), serial: false, patience, work });
    let mut outcomes = Vec::new();
    pool::run(jobs, 1, &CancellationToken::new(), |(), outcome| {
        outcomes.push(outcome.map_err(|failure| failure.message));
        ControlFlow::Continue(())
    });
    let [Err(panicked), Err(hung), Ok("fine")] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert!(panicked.contains("out of bounds") && hung.contains("hung"), "{outcomes:?}");
}
