//! Running a plan: the order of trials, and when to stop.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::loaded_tasks::LoadedTasks;
use super::plan::RunPlan;
use super::pool::{self, Heartbeat, Job};
use super::suite::SuiteEntry;
use crate::record::{EventLine, Failure, Journal, Lease, Observer, TrialResult, Verdict, folder};
use crate::task::Task;
use crate::trial::{self, RunContext, SharedTask, TrialSlot};

/// For what no limit counts and no event marks: copying, and waiting out a rate limit.
const UNCOUNTED_TIME: Duration = Duration::from_secs(15 * 60);

/// An observer that sees the events of all trials, each on its trial's thread.
pub type SharedObserver = Arc<dyn Observer + Send + Sync>;

/// A trial that has its result.
pub struct FinishedTrial<'a> {
    pub entry: &'a SuiteEntry,
    pub result: &'a TrialResult,
    /// It ran before the run was resumed.
    pub reused: bool,
}

/// Why a run stopped before its last trial, without a signal.
pub enum EarlyStop {
    FailFast,
    /// Every other trial would have ended in this failure too.
    Fatal(Failure),
}

/// The entry's index, and the trial's number.
pub(super) type TrialKey = (usize, u32);

/// Runs the plan's trials, and hands each result to `finished` on this thread. `Break` from there
/// counts as a failure of that trial, for `--fail-fast`.
pub fn run(
    plan: &RunPlan,
    context: &Arc<RunContext>,
    observer: &SharedObserver,
    mut finished: impl FnMut(FinishedTrial<'_>) -> ControlFlow<()>,
) -> Option<EarlyStop> {
    let entries = &plan.suite.entries;
    for key in order(plan).filter(|key| plan.reused.contains(key)) {
        if let Some(result) = stored_result(plan, key) {
            let _ =
                finished(FinishedTrial { entry: &entries[key.0], result: &result, reused: true });
        }
    }
    let mut tasks = LoadedTasks::default();
    let jobs = order(plan).filter(|key| !plan.reused.contains(key)).map(|key| {
        let (index, number) = key;
        let mut later = (number..=plan.trials_of(&entries[index])).skip(1);
        let needed_again = later.any(|later| !plan.reused.contains(&(index, later)));
        job(plan, context, observer, key, tasks.get(plan, index, needed_again))
    });
    let mut stop = None;
    pool::run(jobs, plan.options.jobs, &context.interrupt, |key, outcome| {
        let result = outcome
            .unwrap_or_else(|failure| abandoned_result(plan, context, observer, key, failure));
        if let Some(failure) = result.error.as_ref().filter(|failure| failure.fatal) {
            context.interrupt.cancel();
            stop = Some(EarlyStop::Fatal(failure.clone()));
        }
        let rejected =
            finished(FinishedTrial { entry: &entries[key.0], result: &result, reused: false });
        if plan.options.fail_fast && (rejected.is_break() || result.verdict != Verdict::Pass) {
            stop.get_or_insert(EarlyStop::FailFast);
        }
        if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    stop
}

/// Repeat 1 of every task first, so that a run cut short still covers the suite.
fn order(plan: &RunPlan) -> impl Iterator<Item = TrialKey> {
    let entries = &plan.suite.entries;
    let round = round_order(plan);
    let rounds = entries.iter().map(|entry| plan.trials_of(entry)).max().unwrap_or(0);
    (1..=rounds)
        .flat_map(move |number| round.clone().into_iter().map(move |index| (index, number)))
        .filter(|&(index, number)| number <= plan.trials_of(&entries[index]))
}

/// The entries of one round. Broken tasks lead, to be seen at once, and serial ones go last, to
/// drain the pool only once.
pub(super) fn round_order(plan: &RunPlan) -> Vec<usize> {
    let entries = &plan.suite.entries;
    let mut round: Vec<usize> = (0..entries.len()).collect();
    round.sort_by_key(|&index| (entries[index].problem.is_none(), entries[index].serial));
    round
}

/// A reused result. One that has vanished since the plan was made shows in the report as missing.
pub(super) fn stored_result(plan: &RunPlan, key: TrialKey) -> Option<TrialResult> {
    folder::read_json(&trial_folder(plan, key).join(folder::RESULT)).ok()
}

fn trial_folder(plan: &RunPlan, (index, number): TrialKey) -> PathBuf {
    folder::trial(plan.folder(), &plan.suite.entries[index].location.id, number)
}

/// The result of a trial whose thread panicked or hung, with all that its events had recorded.
pub(super) fn abandoned_result(
    plan: &RunPlan,
    context: &RunContext,
    observer: &SharedObserver,
    key: TrialKey,
    failure: Failure,
) -> TrialResult {
    let folder = trial_folder(plan, key);
    let events = folder.join(folder::EVENTS);
    let recorded = Journal::read(&events).ok().zip(fs::read(&events).ok());
    let slot = TrialSlot { number: key.1, folder: &folder, model: &plan.options.model };
    let location = &plan.suite.entries[key.0].location;
    let ended = trial::fail(context, location, slot, &**observer, failure);
    let Some((so_far, mut log)) = recorded else { return ended };
    let TrialResult { started_at, prompt, trajectory, denied, turns, transcript, usage, .. } =
        so_far;
    let mut result =
        TrialResult { started_at, prompt, trajectory, denied, turns, transcript, usage, ..ended };
    result.judge_usage = so_far.judge_usage;
    let closing = fs::read_to_string(&events).unwrap_or_default();
    log.extend(closing.split_inclusive('\n').next_back().unwrap_or_default().bytes());
    // If these fail, what stays is the same ERROR with less detail.
    let _ = folder::write(&events, &log);
    let _ = folder::write_json(&folder.join(folder::RESULT), &result);
    result
}

/// Makes one trial a job for the pool.
pub(super) fn job(
    plan: &RunPlan,
    context: &Arc<RunContext>,
    observer: &SharedObserver,
    key @ (index, number): TrialKey,
    task: Result<Arc<SharedTask>, Failure>,
) -> Job<TrialKey, TrialResult> {
    let entry = &plan.suite.entries[index];
    let context = Arc::clone(context);
    let observer = Arc::clone(observer);
    let folder = trial_folder(plan, key);
    let model = plan.options.model.clone();
    let location = entry.location.clone();
    Job {
        key,
        serial: entry.serial,
        patience: hang_timeout(task.as_ref().ok().map(|task| &task.task), &context),
        work: Box::new(move |heartbeat| {
            let slot = TrialSlot { number, folder: &folder, model: &model };
            let observer = HeartbeatObserver { heartbeat, observer: &*observer };
            match task.and_then(|task| within_budget(&context).map(|()| task)) {
                Ok(task) => trial::run(&context, &task, slot, &observer),
                Err(failure) => trial::fail(&context, &location, slot, &observer, failure),
            }
        }),
    }
}

fn within_budget(context: &RunContext) -> Result<(), Failure> {
    match &context.options.budget {
        Some(budget) if budget.is_spent() => Err(budget.failure()),
        _ => Ok(()),
    }
}

/// How long a job may go without a heartbeat. `task` is `None` if it could not be loaded.
pub(crate) fn hang_timeout(task: Option<&Task>, context: &RunContext) -> Duration {
    let limits = task.map(|task| max_trial_time(task, context));
    limits.unwrap_or_default().saturating_add(UNCOUNTED_TIME)
}

/// The longest that a trial of this task may take by its own limits.
pub fn max_trial_time(task: &Task, context: &RunContext) -> Duration {
    const PULL_TIME: Duration = Duration::from_hours(1);
    let limits = context.settings.limits(&task.limits);
    let setup = task.setup.as_ref().map(|setup| setup.timeout).unwrap_or_default();
    [limits.time, limits.command]
        .into_iter()
        .chain(task.image.iter().flat_map(|image| [image.build_timeout, PULL_TIME]))
        .chain(task.commands().map(|command| command.timeout))
        .fold(setup, Duration::saturating_add)
}

/// An observer that tells the pool of each event, so that the trial does not count as hung.
pub(super) struct HeartbeatObserver<'a> {
    pub heartbeat: &'a Heartbeat,
    pub observer: &'a dyn Observer,
}

impl Observer for HeartbeatObserver<'_> {
    fn event(&self, line: &EventLine) {
        if !self.heartbeat.lease().is_revoked() {
            self.observer.event(line);
        }
        self.heartbeat.beat();
    }

    fn heartbeat(&self) {
        self.heartbeat.beat();
    }

    fn text(&self, depth: usize, piece: &str) {
        self.observer.text(depth, piece);
        self.heartbeat.beat();
    }

    fn lease(&self) -> Option<&Lease> {
        Some(self.heartbeat.lease())
    }
}
