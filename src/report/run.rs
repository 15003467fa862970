//! Loads a run from its folder.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::graders::GraderTotals;
use super::stats::{self, Score};
use crate::problem::Problem;
use crate::record::{
    ExperimentPlan, FailureKind, ModelSource, PlannedTask, RunInfo, StopReason, TrialResult, Usage,
    Verdict, billed, folder, wire_name,
};
use crate::text;

const MAX_TRIALS: u64 = 1_000_000;
const REASON_WIDTH: usize = 240;

/// A stored run, loaded with only a few figures for each trial.
pub struct Run {
    pub folder: PathBuf,
    /// The content of `run.json`. Its `tasks` list is empty: see [`Self::tasks`].
    pub(super) info: RunInfo,
    pub(super) tasks: Vec<Task>,
    /// The sandbox tiers that the trials used. Shards on different hosts may use different tiers.
    pub(super) tiers: BTreeSet<String>,
    pub(super) graders: GraderTotals,
    pub(super) judge_usage: Usage,
}

/// One task of a stored run, with its trials.
pub(super) struct Task {
    pub id: String,
    pub path: String,
    /// The task's `taskHash`, or an empty string if no trial recorded one.
    pub hash: String,
    pub tags: Vec<String>,
    pub trials: Vec<Trial>,
    pub graders: GraderTotals,
}

/// The figures that reports keep in memory for one trial.
#[derive(Default)]
pub(super) struct Trial {
    pub number: u32,
    pub verdict: Verdict,
    /// 0 for an ERROR, which no figure counts.
    pub score: f64,
    pub completion: Completion,
    /// Why it did not pass, as one line that is escaped for logs.
    pub reason: Box<str>,
    pub stop_reason: StopReason,
    pub error_kind: Option<FailureKind>,
    /// Its error stopped the whole run.
    pub fatal: bool,
    pub replayed: bool,
    pub denied: bool,
    pub tampered: bool,
    pub drifted: bool,
    /// It differs from its golden file.
    pub mismatched: bool,
    pub turns: u32,
    pub duration_ms: u64,
    pub usage: Usage,
}

/// Whether a planned trial left a usable result. A trial that did not counts as an ERROR.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Completion {
    #[default]
    Finished,
    NeverStarted,
    NoResult,
}

impl Run {
    /// Reads `run.json` and each trial's result. A missing or damaged result counts as an ERROR.
    pub fn load(folder: &Path) -> Result<Self, Problem> {
        let mut info = read_run_info(folder)?;
        let planned = std::mem::take(&mut info.tasks);
        let tasks = Vec::with_capacity(planned.len());
        let mut run = Self {
            folder: folder.to_owned(),
            info,
            tasks,
            tiers: BTreeSet::new(),
            graders: GraderTotals::default(),
            judge_usage: Usage::default(),
        };
        planned.into_iter().for_each(|task| run.add(task));
        Ok(run)
    }

    fn add(&mut self, PlannedTask { id, path, trials: planned, .. }: PlannedTask) {
        let trials = Vec::with_capacity(planned as usize);
        let mut task = Task {
            id,
            path,
            hash: String::new(),
            tags: Vec::new(),
            trials,
            graders: GraderTotals::default(),
        };
        for number in 1..=planned {
            match self.result(&task, number) {
                Ok(result) => {
                    let mismatch = self.trial_folder(&task, number).join(folder::MISMATCH);
                    task.trials.push(Trial::finished(&result, mismatch.exists()));
                    self.judge_usage += result.judge_usage;
                    if result.verdict != Verdict::Error {
                        self.graders.add(&result.grades);
                        task.graders.add(&result.grades);
                    }
                    if !result.task_hash.is_empty() {
                        task.hash = result.task_hash;
                        task.tags = result.tags;
                    }
                    if !result.sandbox.tier.is_empty() {
                        self.tiers.insert(result.sandbox.tier);
                    }
                }
                Err(problem) => task.trials.push(Trial::without_result(number, &problem)),
            }
        }
        self.tasks.push(task);
    }

    pub(super) fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.tasks.iter().flat_map(|task| &task.trials)
    }

    pub(super) fn trial_folder(&self, task: &Task, number: u32) -> PathBuf {
        folder::trial(&self.folder, &task.id, number)
    }

    /// Reads a trial's whole result.
    pub(super) fn result(&self, task: &Task, number: u32) -> Result<TrialResult, Problem> {
        read_result(&self.folder, &self.info, &task.id, number)
    }

    /// Names the sandbox tier, or all of them if shards differ, as in `landlock + namespaces`.
    pub(super) fn tier(&self) -> String {
        if self.tiers.is_empty() {
            return self.info.sandbox.tier.clone();
        }
        Vec::from_iter(self.tiers.iter().map(String::as_str)).join(" + ")
    }

    /// Whether any trial passed or failed.
    pub fn has_verdicts(&self) -> bool {
        self.trials().any(Trial::is_judged)
    }

    /// Returns all that was billed, including the judge and the attempts that `--resume` replaced.
    pub(super) fn usage(&self) -> Usage {
        let mut total = total_usage(self.trials());
        total += self.judge_usage;
        total += self.info.earlier_usage;
        total
    }

    /// The mean of the tasks' mean scores, if any trial passed or failed.
    pub(super) fn mean_score(&self) -> Option<f64> {
        stats::mean(self.tasks.iter().filter_map(Task::mean_score))
    }

    pub(super) fn has_replays(&self) -> bool {
        self.trials().any(|trial| trial.replayed)
    }
}

/// Reads the result of a planned trial, and checks that it belongs to the run.
pub(crate) fn read_result(
    run: &Path,
    info: &RunInfo,
    task_id: &str,
    number: u32,
) -> Result<TrialResult, Problem> {
    let path = folder::trial(run, task_id, number).join(folder::RESULT);
    let result: TrialResult = folder::read_json(&path)?;
    if (result.task.as_str(), result.trial) != (task_id, number) {
        return Err(Problem::new(path, "is the result of another trial"));
    }
    if result.settings_hash != info.settings_hash {
        return Err(Problem::new(path, "is left from a run with another model or settings"));
    }
    if result.verdict == Verdict::Ungraded {
        return Err(Problem::new(path, "has no verdict"));
    }
    let mut scores = result.grades.iter().filter_map(|grade| grade.score).chain(result.score);
    if scores.any(|score| !(0.0..=1.0).contains(&score)) {
        return Err(Problem::new(path, "has a score that is not from 0 to 1"));
    }
    Ok(result)
}

/// Reads and validates `run.json`. The file is untrusted, and its task ids are used as paths.
pub(crate) fn read_run_info(run: &Path) -> Result<RunInfo, Problem> {
    let path = run.join(folder::RUN);
    if !path.exists() {
        return Err(Problem::new(run, explain_missing_run(run)));
    }
    let info: RunInfo = folder::read_json(&path)?;
    let mut seen = HashSet::new();
    for PlannedTask { id, trials, .. } in &info.tasks {
        let stays_inside =
            Path::new(id).components().all(|part| matches!(part, Component::Normal(_)));
        let mistake = match () {
            () if id.is_empty() || !stays_inside => "is not a path below the project root",
            () if !seen.insert(Path::new(id)) => "is listed twice",
            () if *trials == 0 => "has no trials",
            () => continue,
        };
        let message = format!("is not a record as nano writes it: the task {id:?} {mistake}");
        return Err(Problem::new(path, message));
    }
    if info.tasks.iter().map(|task| u64::from(task.trials)).sum::<u64>() > MAX_TRIALS {
        let message = format!("plans more than the {MAX_TRIALS} trials that a report can hold");
        return Err(Problem::new(path, message));
    }
    Ok(info)
}

fn explain_missing_run(folder: &Path) -> String {
    let advice = "name the folder that `nano run` wrote, which holds run.json";
    if let Ok(ExperimentPlan { variants, .. }) = ExperimentPlan::read(folder) {
        let first = folder.join(&variants[0]);
        return format!("holds an experiment; name one of its runs, such as {}", first.display());
    }
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        Err(error) => return format!("cannot be read as a run's folder: {error}; {advice}"),
    };
    let inside = entries.flatten().map(|entry| entry.path());
    match inside.filter(|path| path.join(folder::RUN).exists()).max() {
        Some(run) => format!("is not a run's folder, but holds some, such as {}", run.display()),
        None => format!("is not a run's folder; {advice}"),
    }
}

impl Task {
    pub fn count(&self, verdict: Verdict) -> u32 {
        self.trials.iter().map(|trial| u32::from(trial.verdict == verdict)).sum()
    }

    pub fn judged_trials(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| trial.is_judged())
    }

    pub fn is_flaky(&self) -> bool {
        self.count(Verdict::Pass) > 0 && self.count(Verdict::Fail) > 0
    }

    /// Scores the task's independent samples, if it has any. An ERROR is not a sample. All replays
    /// together are one sample, which passes if each of them passed.
    pub fn score(&self) -> Option<Score> {
        let passed = |trial: &Trial| trial.verdict == Verdict::Pass;
        let live = self.judged_trials().filter(|trial| !trial.replayed).map(passed);
        let replay =
            self.judged_trials().filter(|trial| trial.replayed).map(passed).reduce(|a, b| a && b);
        let (passes, samples) = live
            .chain(replay)
            .fold((0, 0), |(passes, samples), pass| (passes + u32::from(pass), samples + 1));
        Score::new(passes, samples)
    }

    /// The score of each independent sample. The one sample of all replays has their lowest score.
    pub fn sample_scores(&self) -> Vec<f64> {
        let live = self.judged_trials().filter(|trial| !trial.replayed).map(|trial| trial.score);
        let replays = self.judged_trials().filter(|trial| trial.replayed).map(|trial| trial.score);
        live.chain(replays.reduce(f64::min)).collect()
    }

    pub fn mean_score(&self) -> Option<f64> {
        stats::mean(self.sample_scores())
    }

    pub fn usage(&self) -> Usage {
        total_usage(&self.trials)
    }
}

pub(super) fn total_usage<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Usage {
    let mut total = Usage::default();
    trials.into_iter().for_each(|trial| total += trial.usage);
    total
}

impl Trial {
    fn finished(result: &TrialResult, mismatched: bool) -> Self {
        let reason = match (result.verdict, &result.error, &result.reason) {
            (Verdict::Pass, ..) if mismatched => {
                format!("it passed, but did not match --expect; its {} says how", folder::MISMATCH)
            }
            (Verdict::Pass, ..) => String::new(),
            (_, Some(error), _) if error.kind == FailureKind::Interrupted => error.to_string(),
            (_, Some(error), _) => format!("{}: {error}", wire_name(error.kind)),
            (_, None, reason) => {
                let reason = reason.as_deref().unwrap_or("it did not pass");
                match result.stop_reason {
                    StopReason::EndTurn => reason.to_owned(),
                    stop => format!("stopped by {}, and {reason}", wire_name(stop)),
                }
            }
        };
        Self {
            number: result.trial,
            verdict: result.verdict,
            // Without graders the verdict decides, also in results that store no score.
            score: match result.score {
                Some(score) if !result.grades.is_empty() => score,
                _ => f64::from(result.verdict == Verdict::Pass),
            },
            completion: Completion::Finished,
            reason: text::one_line(&reason, REASON_WIDTH).into(),
            stop_reason: result.stop_reason,
            error_kind: result.error.as_ref().map(|error| error.kind),
            fatal: result.error.as_ref().is_some_and(|error| error.fatal),
            replayed: result.model.source == ModelSource::Replay,
            denied: !result.denied.is_empty(),
            tampered: !result.tampered.is_empty(),
            drifted: !result.drift.is_empty(),
            mismatched,
            turns: result.turns,
            duration_ms: result.duration_ms,
            usage: result.usage,
        }
    }

    /// Describes a trial whose `result.json` could not be used because of `problem`.
    fn without_result(number: u32, problem: &Problem) -> Self {
        let folder = problem.file.parent().unwrap_or(&problem.file);
        let (completion, reason) = if problem.file.exists() {
            (Completion::NoResult, format!("{} {}", folder::RESULT, problem.message))
        } else if folder.exists() {
            (Completion::NoResult, "no result: nano was killed, or could not write it".to_owned())
        } else {
            (Completion::NeverStarted, "never started".to_owned())
        };
        let reason = text::one_line(&reason, REASON_WIDTH).into();
        Self { number, completion, reason, usage: billed(folder), ..Self::default() }
    }

    /// Whether it passed or failed. No figure but the usage counts the others.
    pub fn is_judged(&self) -> bool {
        self.verdict != Verdict::Error
    }

    /// Returns the verdict that counts for the run: a PASS that differs from its golden file is a
    /// FAIL.
    pub fn effective_verdict(&self) -> Verdict {
        if self.mismatched { self.verdict.max(Verdict::Fail) } else { self.verdict }
    }

    /// The kind of an ERROR, or the stop reason of another verdict.
    pub fn cause(&self) -> String {
        match (self.completion, self.error_kind) {
            (Completion::NeverStarted, _) => "never_started".to_owned(),
            (Completion::NoResult, _) => "no_result".to_owned(),
            (Completion::Finished, Some(kind)) => wire_name(kind),
            (Completion::Finished, None) => wire_name(self.stop_reason),
        }
    }
}
