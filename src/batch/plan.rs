//! Which trials a run has to do, decided and stored before the first one starts.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::pool;
use super::resume::{self, ReplacedAttempts};
use super::run_folder::{RunFolder, unusable};
use super::suite::{Suite, SuiteEntry};
use crate::meter::Budget;
use crate::model::Cassette;
use crate::problem::Problem;
use crate::record::{
    self, ExperimentPlan, Failure, PlannedTask, RunInfo, SCHEMA_VERSION, SandboxInfo, Usage, folder,
};
use crate::report;
use crate::settings::RunSettings;
use crate::trial::{ModelChoice, RunOptions, SharedTask};

/// What a run is asked to do with its suite.
pub struct BatchOptions {
    pub model: ModelChoice,
    pub settings: RunSettings,
    pub settings_hash: String,
    pub repeat: u32,
    pub jobs: usize,
    pub fail_fast: bool,
    /// In dollars, for the run and all its resumes together.
    pub budget: Option<f64>,
    /// It is left out of every workspace.
    pub cache_folder: Option<PathBuf>,
}

/// The trials of a run: those still to do, and those whose stored result is reused.
pub struct RunPlan {
    pub(super) suite: Suite,
    pub(super) folder: RunFolder,
    pub(super) options: BatchOptions,
    /// Trials whose stored result is reused: the entry's index, and the trial's number.
    pub(super) reused: HashSet<(usize, u32)>,
    /// What the run had used before it was resumed.
    pub spent: Usage,
}

impl RunPlan {
    /// Compares the suite with what `folder` holds, and writes `run.json`.
    pub fn new(
        suite: Suite,
        mut folder: RunFolder,
        options: BatchOptions,
        sandbox: SandboxInfo,
    ) -> Result<Self, Problem> {
        if ExperimentPlan::is_in(&folder.path) {
            let message = "holds an experiment; add its --against or --variants to go on with it";
            return Err(Problem::new(&folder.path, message));
        }
        let previous = folder.previous.take();
        if previous.as_ref().is_some_and(|previous| previous.shard != suite.shard) {
            let message = "holds a run with another --shard; give each shard its own --out";
            return Err(Problem::new(&folder.path, message));
        }
        let mut plan =
            Self { suite, folder, options, reused: HashSet::new(), spent: Usage::default() };
        let mut info = plan.describe(sandbox);
        let path = plan.folder.path.clone();
        let unwritable = |error| unusable(&path, &error);
        // With `run.json` gone, results may still be there, and must not be taken for this run's.
        if path.join(folder::TRIALS).exists() {
            report::remove_all(&path).map_err(unwritable)?;
            let planned = previous.as_ref().map_or(&[][..], |previous| &previous.tasks);
            plan.reuse_or_archive_attempts(&info, planned).map_err(unwritable)?;
            let kept = (plan.reused.iter())
                .map(|&(index, number)| folder::trial(&path, &info.tasks[index].id, number));
            info.earlier_usage = resume::earlier_usage(&path, &kept.collect());
            plan.spent += info.earlier_usage;
        }
        if let Some(previous) = previous {
            info.started_at = previous.started_at;
        }
        folder::write_json(&path.join(folder::RUN), &info).map_err(unwritable)?;
        Ok(plan)
    }

    /// The run's id and what is left of its budget. Its folder is hidden from every sandbox.
    pub(crate) fn run_options(&self) -> RunOptions {
        let spent = self.spent.cost_usd.unwrap_or_default();
        RunOptions {
            run_id: self.folder.run_id.clone(),
            settings_hash: self.options.settings_hash.clone(),
            hidden: vec![self.folder.private.clone()],
            budget: self.options.budget.map(|cap| Budget::new(cap, spent)),
            project_configs: Some(Mutex::default()),
            ..RunOptions::default()
        }
    }

    /// Stores that the run ends after this many repeats, which makes it a complete run.
    pub(super) fn cut_to(&self, repeats: u32) -> Result<(), Problem> {
        let path = self.folder();
        let mut info = report::read_run_info(path)?;
        let mut kept = HashSet::new();
        for task in &mut info.tasks {
            task.trials = task.trials.min(repeats);
            kept.extend((1..=task.trials).map(|number| folder::trial(path, &task.id, number)));
        }
        info.earlier_usage = resume::earlier_usage(path, &kept);
        folder::write_json(&path.join(folder::RUN), &info).map_err(|error| unusable(path, &error))
    }

    pub(crate) fn tasks(&self) -> usize {
        self.suite.entries.len()
    }

    pub fn trials(&self) -> usize {
        self.suite.entries.iter().map(|entry| self.trials_of(entry) as usize).sum()
    }

    /// How many of the trials are finished already.
    pub fn reused(&self) -> usize {
        self.reused.len()
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    /// Frees all but the lock, to make room for the reports.
    pub fn into_folder(self) -> RunFolder {
        self.folder
    }

    /// A replay would give the same result each time, as would a task that cannot be loaded.
    pub(super) fn trials_of(&self, entry: &SuiteEntry) -> u32 {
        match (&self.options.model, &entry.problem) {
            (ModelChoice::Live(_), None) => self.options.repeat,
            _ => 1,
        }
    }

    pub(super) fn load(&self, entry: &SuiteEntry) -> Result<SharedTask, Failure> {
        let mut task = self.suite.load(entry)?;
        task.source.leave_out.push(self.folder.private.clone());
        task.source.leave_out.extend(self.options.cache_folder.clone());
        Ok(SharedTask::new(task))
    }

    fn describe(&self, sandbox: SandboxInfo) -> RunInfo {
        let replays_own = matches!(self.options.model, ModelChoice::Replay);
        let planned = |entry: &SuiteEntry| PlannedTask {
            id: entry.location.id.clone(),
            path: entry.location.path.display().to_string(),
            trials: self.trials_of(entry),
            invalid: entry.problem.is_some(),
            cassette_hash: (entry.cassette.as_deref().filter(|_| replays_own))
                .and_then(Cassette::digest),
        };
        RunInfo {
            schema_version: SCHEMA_VERSION,
            run_id: self.folder.run_id.clone(),
            nano_version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: record::timestamp(),
            agent: self.options.settings.agent.external().map(|agent| agent.spec.name.clone()),
            model: self.options.model.info(),
            sandbox,
            settings_hash: self.options.settings_hash.clone(),
            suite_hash: self.suite.hash.clone(),
            shard: self.suite.shard,
            flags: self.options.settings.flags(),
            config: self.options.settings.config.as_ref().map(|config| config.info()),
            earlier_usage: Usage::default(),
            regraded_from: None,
            tasks: self.suite.entries.iter().map(planned).collect(),
        }
    }

    /// Keeps each stored verdict that this run would have to give again, and archives the rest.
    fn reuse_or_archive_attempts(
        &mut self,
        info: &RunInfo,
        previous: &[PlannedTask],
    ) -> io::Result<()> {
        let previous: HashMap<_, _> = previous.iter().map(|task| (&task.id, task)).collect();
        let replaced = ReplacedAttempts::next(&self.folder.path);
        for (index, (entry, planned)) in self.suite.entries.iter().zip(&info.tasks).enumerate() {
            let cassette = previous.get(&planned.id).and_then(|task| task.cassette_hash.as_ref());
            let mut digest = None;
            for number in 1..=planned.trials {
                let trial = folder::trial(&self.folder.path, &planned.id, number);
                let reusable = resume::verdict_in(&trial, &info.settings_hash).filter(|result| {
                    let compute = || pool::contain(|| self.load(entry)?.digest()).flatten().ok();
                    cassette == planned.cassette_hash.as_ref()
                        && digest.get_or_insert_with(compute).as_ref() == Some(&result.task_hash)
                });
                if let Some(result) = reusable {
                    self.spent += result.usage;
                    self.spent += result.judge_usage;
                    self.reused.insert((index, number));
                } else {
                    replaced.move_in(&trial, &planned.id, number)?;
                }
            }
        }
        Ok(())
    }
}
