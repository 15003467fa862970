//! Which trials a run has to do, settled and stored before the first one starts.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use super::resume::{self, ReplacedAttempts};
use super::{RunFolder, Suite, SuiteEntry, pool};
use crate::meter::Budget;
use crate::problem::Problem;
use crate::record::{self, Failure, PlannedTask, RunInfo, SCHEMA_VERSION, Usage, folder};
use crate::report;
use crate::trial::{Context, ModelChoice, Prepared};

/// What a run is asked to do with its suite.
pub struct Options {
    pub turns: ModelChoice,
    pub repeat: u32,
    pub jobs: usize,
    pub fail_fast: bool,
    /// In dollars, for all sittings of the run together.
    pub budget: Option<f64>,
    /// See [`RunInfo::flags`].
    pub flags: Vec<String>,
}

pub struct RunPlan {
    pub(super) suite: Suite,
    pub(super) folder: RunFolder,
    pub(super) options: Options,
    /// Trials whose stored result stands: the entry's index, and the trial's number.
    pub(super) reused: HashSet<(usize, u32)>,
    /// By earlier sittings.
    pub spent: Usage,
}

impl RunPlan {
    /// Writes `run.json`, and tells `context` of the run's id, folder and budget.
    pub fn new(
        suite: Suite,
        mut folder: RunFolder,
        options: Options,
        context: &mut Context,
    ) -> Result<Self, Problem> {
        let previous = folder.previous.take();
        if previous.as_ref().is_some_and(|previous| previous.shard != suite.shard) {
            let message = "holds a run with another --shard; give each shard its own --out";
            return Err(Problem::new(&folder.path, message));
        }
        context.run_id.clone_from(&folder.run_id);
        context.hidden.push(folder.private.clone());
        let mut plan =
            Self { suite, folder, options, reused: HashSet::new(), spent: Usage::default() };
        let mut info = plan.describe(context);
        let path = plan.folder.path.clone();
        let unwritable =
            |error: io::Error| Problem::new(&path, format!("cannot hold the run: {error}"));
        // With `run.json` gone, results may still be there, and must not pass for this run's.
        if path.join(folder::TRIALS).exists() {
            report::remove_all(&path).map_err(unwritable)?;
            let planned = previous.as_ref().map_or(&[][..], |previous| &previous.tasks);
            plan.sort_out_attempts(&info, planned).map_err(unwritable)?;
            let kept = (plan.reused.iter())
                .map(|&(index, number)| folder::trial(&path, &info.tasks[index].id, number));
            info.earlier_usage = resume::earlier_usage(&path, &kept.collect());
            plan.spent += info.earlier_usage;
        }
        if let Some(previous) = previous {
            info.started_at = previous.started_at;
        }
        folder::write_json(&path.join(folder::RUN), &info).map_err(unwritable)?;
        let spent = plan.spent.cost_usd.unwrap_or_default();
        context.budget = plan.options.budget.map(|cap| Budget::new(cap, spent));
        Ok(plan)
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
        match (&self.options.turns, &entry.problem) {
            (ModelChoice::Live(_), None) => self.options.repeat,
            _ => 1,
        }
    }

    pub(super) fn prepare(&self, entry: &SuiteEntry) -> Result<Prepared, Failure> {
        let mut task = self.suite.load(entry)?;
        task.source.leave_out.push(self.folder.private.clone());
        Ok(Prepared::new(task))
    }

    fn describe(&self, context: &Context) -> RunInfo {
        let replays_own = matches!(self.options.turns, ModelChoice::Replay);
        let planned = |entry: &SuiteEntry| PlannedTask {
            id: entry.location.id.clone(),
            path: entry.location.path.display().to_string(),
            trials: self.trials_of(entry),
            invalid: entry.problem.is_some(),
            cassette_hash: (entry.cassette.as_deref().filter(|_| replays_own))
                .and_then(|path| super::file_digest(path).ok()),
        };
        RunInfo {
            schema_version: SCHEMA_VERSION,
            run_id: context.run_id.clone(),
            nano_version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: record::timestamp(),
            model: self.options.turns.info(),
            sandbox: context.host.info(),
            settings_hash: context.settings_hash.clone(),
            suite_hash: self.suite.hash.clone(),
            shard: self.suite.shard,
            flags: self.options.flags.iter().map(|flag| context.secrets.masked(flag)).collect(),
            earlier_usage: Usage::default(),
            tasks: self.suite.entries.iter().map(planned).collect(),
        }
    }

    /// Keeps each stored verdict that this run would have to give again, and shelves the rest.
    fn sort_out_attempts(&mut self, info: &RunInfo, previous: &[PlannedTask]) -> io::Result<()> {
        let previous: HashMap<_, _> = previous.iter().map(|task| (&task.id, task)).collect();
        let replaced = ReplacedAttempts::next(&self.folder.path);
        for (index, (entry, planned)) in self.suite.entries.iter().zip(&info.tasks).enumerate() {
            let cassette = previous.get(&planned.id).and_then(|task| task.cassette_hash.as_ref());
            let mut digest = None;
            for number in 1..=planned.trials {
                let trial = folder::trial(&self.folder.path, &planned.id, number);
                let standing = resume::verdict_in(&trial, &info.settings_hash).filter(|result| {
                    let compute = || pool::contain(|| self.prepare(entry)?.digest()).flatten().ok();
                    cassette == planned.cassette_hash.as_ref()
                        && digest.get_or_insert_with(compute).as_ref() == Some(&result.task_hash)
                });
                if let Some(result) = standing {
                    self.spent += result.usage;
                    self.reused.insert((index, number));
                } else {
                    replaced.move_in(&trial, &planned.id, number)?;
                }
            }
        }
        Ok(())
    }
}
