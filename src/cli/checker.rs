//! Checks tasks in parallel, for `nano check` and `nano import commit --verify`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use super::console;
use super::exit::{CommandResult, Exit};
use super::flags::{CacheFlags, SandboxFlags};
use super::runtime::{self, Runtime};
use crate::batch;
use crate::batch::pool::{self, Heartbeat, Job};
use crate::check::{self, CheckOptions, CheckReport};
use crate::graders::Judge;
use crate::record::Failure;
use crate::task::Task;
use crate::text::one_line;
use crate::trial::{RunContext, RunOptions};

type Checked = Result<CheckReport, Failure>;

/// The sandbox, the cache and the workers with which tasks are checked.
pub struct Checker {
    context: Arc<RunContext>,
    cache_folder: Option<PathBuf>,
    width: usize,
}

impl Checker {
    /// `width` tasks are checked at once. From now on, signals are caught.
    pub fn start(
        sandbox: &SandboxFlags,
        cache: &CacheFlags,
        judge: Option<Judge>,
        width: usize,
    ) -> CommandResult<Self> {
        let runtime = Runtime::start(width)?;
        let settings = sandbox.settings();
        let host = runtime.detect_host(&settings)?;
        let options =
            cache.apply(RunOptions { checks_tasks: true, judge, ..RunOptions::default() });
        let context = Arc::new(runtime.context(host, settings, options));
        runtime.catch_signals()?;
        Ok(Self { context, cache_folder: cache.private_folder(), width })
    }

    /// The check of one task. `show_progress` gets a line as each of its steps starts.
    pub fn job<K>(
        &self,
        key: K,
        mut task: Result<Task, Failure>,
        options: CheckOptions,
        show_progress: fn(&str),
    ) -> Job<K, Checked> {
        if let Ok(task) = &mut task {
            task.source.leave_out.extend(self.cache_folder.clone());
        }
        let context = Arc::clone(&self.context);
        Job {
            key,
            serial: task.as_ref().is_ok_and(|task| task.serial),
            patience: batch::hang_timeout(task.as_ref().ok(), &context),
            work: Box::new(move |heartbeat: &Heartbeat| {
                let task = task?;
                let id = task.location.id.clone();
                let progress = |step: &str| {
                    heartbeat.beat();
                    show_progress(&one_line(&format!("{id}: {step}"), 300));
                };
                Ok(check::check(&context, task, options, &progress))
            }),
        }
    }

    /// `finished` is called on this thread, and may print.
    pub fn run<K>(
        &self,
        jobs: impl IntoIterator<Item = Job<K, Checked>>,
        mut finished: impl FnMut(K, Checked) -> ControlFlow<()>,
    ) {
        pool::run(jobs, self.width, &self.context.interrupt, |key, outcome| {
            if console::has_status_line() {
                console::erase_status_line();
            }
            finished(key, outcome.flatten())
        });
    }

    pub fn is_interrupted(&self) -> bool {
        self.context.interrupt.is_cancelled()
    }

    /// Prunes the cache. Returns the status for the signal that was received, if any, or `exit`.
    pub fn finish(self, exit: Exit) -> Exit {
        self.context.options.cache.keep_within_limit();
        runtime::final_exit(exit)
    }
}
