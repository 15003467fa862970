//! Grading all the trials of a stored run again, into a new run's folder.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pool::{self, Job};
use super::run_folder::{RunFolder, unusable};
use super::schedule::{HeartbeatObserver, SharedObserver, hang_timeout};
use super::suite::load_task;
use crate::problem::Problem;
use crate::record::{self, Failure, FailureKind, PlannedTask, RunInfo, TrialResult, Usage, folder};
use crate::settings::RunSettings;
use crate::task::{self, Task};
use crate::trial::{self, Regrade, RunContext, RunOptions, SharedTask, StoredTrial};
use crate::{digest, report};

/// A stored run, as its `run.json` describes it.
pub(crate) struct StoredRun {
    folder: PathBuf,
    /// `folder`, resolved.
    private: PathBuf,
    pub info: RunInfo,
}

/// How a stored run is graded again.
pub(crate) struct RegradeOptions {
    pub jobs: usize,
    pub reruns_oracle: bool,
}

impl StoredRun {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let info = report::read_run_info(path)?;
        let private = path.canonicalize().map_err(|error| Problem::new(path, error.to_string()))?;
        Ok(Self { folder: path.to_owned(), private, info })
    }

    pub fn trials(&self) -> usize {
        self.info.tasks.iter().map(|task| task.trials as usize).sum()
    }

    /// Whether creating the folder `path` would write into this run's folder.
    pub fn holds(&self, path: &Path) -> bool {
        // Each missing folder on the way is created too, even one that a `..` leaves again.
        let written = path.ancestors().filter(|part| *part == path || !part.exists());
        written.flat_map(folder::resolve).any(|part| part.starts_with(&self.private))
    }

    /// Loads a task as it is now: from where the run found it, or else by its id below `--root`.
    pub fn load(planned: &PlannedTask, settings: &RunSettings) -> Result<Task, Failure> {
        let root = settings.root.as_deref();
        let path = root.map_or_else(|| PathBuf::from(&planned.path), |root| root.join(&planned.id));
        let found = task::discover(std::slice::from_ref(&path), root).map_err(|problem| {
            let advice = "run `nano grade` where `nano run` ran, or name the project with --root";
            Failure::new(FailureKind::Task, format!("{problem}; {advice}"))
        })?;
        let mut location =
            (found.into_iter().find(|location| location.path == path)).ok_or_else(|| {
                Failure::new(FailureKind::Task, format!("{} is no task", path.display()))
            })?;
        location.id.clone_from(&planned.id);
        load_task(&location, &settings.allow_read)
    }

    /// Writes the new run's `run.json`, and gives the options for its trials.
    pub fn begin(&self, out: &RunFolder, settings: &RunSettings) -> Result<RunOptions, Problem> {
        let mut info = self.info.clone();
        if let Some(judge) = settings.judge.as_ref().and_then(|judge| judge.identity()) {
            info.settings_hash = digest::digest([info.settings_hash, judge.to_string()]);
        }
        info.regraded_from = Some(std::mem::replace(&mut info.run_id, out.run_id.clone()));
        info.nano_version = env!("CARGO_PKG_VERSION").to_owned();
        info.started_at = record::timestamp();
        info.earlier_usage = Usage::default();
        folder::write_json(&out.path.join(folder::RUN), &info)
            .map_err(|error| unusable(&out.path, &error))?;
        Ok(RunOptions {
            run_id: info.run_id,
            settings_hash: info.settings_hash,
            hidden: vec![self.private.clone(), out.private.clone()],
            ..RunOptions::default()
        })
    }

    /// Grades each trial, and hands its result to `finished` on this thread. Gives the failure that
    /// stopped the run, if one did.
    pub fn regrade(
        &self,
        out: &RunFolder,
        options: &RegradeOptions,
        context: &Arc<RunContext>,
        observer: &SharedObserver,
        mut finished: impl FnMut(&TrialResult),
    ) -> Option<Failure> {
        let jobs = self.info.tasks.iter().flat_map(|planned| {
            let task = Self::load(planned, &context.settings).map(|mut task| {
                task.source.leave_out.extend(context.options.hidden.iter().cloned());
                Arc::new(SharedTask::new(task))
            });
            (1..=planned.trials).map(move |number| {
                let patience = hang_timeout(task.as_ref().ok().map(|task| &task.task), context);
                let serial = task.as_ref().is_ok_and(|task| task.task.serial);
                let trial = self.trial(planned, number, out, options);
                let task = task.clone();
                let context = Arc::clone(context);
                let observer = Arc::clone(observer);
                Job {
                    key: (planned, number),
                    serial,
                    patience,
                    work: Box::new(move |heartbeat| {
                        let observer = HeartbeatObserver { heartbeat, observer: &*observer };
                        trial.grade(&context, task.as_deref().map_err(Failure::clone), &observer)
                    }),
                }
            })
        });
        let mut fatal = None;
        pool::run(jobs, options.jobs, &context.interrupt, |(planned, number), outcome| {
            let result = outcome.unwrap_or_else(|failure| {
                self.trial(planned, number, out, options).grade(context, Err(failure), &**observer)
            });
            finished(&result);
            if let Some(failure) = result.error.filter(|failure| failure.fatal) {
                context.interrupt.cancel();
                fatal = Some(failure);
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        fatal
    }

    fn trial(
        &self,
        planned: &PlannedTask,
        number: u32,
        out: &RunFolder,
        options: &RegradeOptions,
    ) -> PendingTrial {
        PendingTrial {
            run: self.folder.clone(),
            settings_hash: self.info.settings_hash.clone(),
            id: planned.id.clone(),
            number,
            folder: folder::trial(&out.path, &planned.id, number),
            reruns_oracle: options.reruns_oracle,
        }
    }
}

/// One stored trial that is still to be graded, in a form that can move to another thread.
struct PendingTrial {
    run: PathBuf,
    settings_hash: String,
    id: String,
    number: u32,
    folder: PathBuf,
    reruns_oracle: bool,
}

impl PendingTrial {
    fn grade(
        &self,
        context: &RunContext,
        task: Result<&SharedTask, Failure>,
        observer: &dyn record::Observer,
    ) -> TrialResult {
        let Self { run, settings_hash, id, number, folder, reruns_oracle } = self;
        let stored = StoredTrial::open(run, id, *number, settings_hash);
        let job =
            Regrade { id, number: *number, task, stored, folder, reruns_oracle: *reruns_oracle };
        trial::regrade(context, job, observer)
    }
}
