//! The four phases of a trial, and the ways to run them.

use std::cell::RefCell;

use super::act::{Actor, AgentActor, Edit, ReadyAgent, act};
use super::collect::collect;
use super::context::RunContext;
use super::control;
use super::grade::grade;
use super::host_trouble::{Disk, HostTrouble};
use super::image;
use super::ports::PortUse;
use super::prepare::{Prepared, prepare};
use super::recorder::{Recorder, TrialData, TrialSlot};
use super::scoring::Author;
use super::shared_task::SharedTask;
use super::solution::AppliedSolution;
use super::spec::{Target, Trial};
use super::verdict::Judgement;
use crate::agent::DenyAll;
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{Failure, FailureKind, Observer, TrialResult};
use crate::task::Location;
use crate::text;
use crate::workspace::Workspace;

/// Runs one trial. On an error, the partial results are kept in `data`.
pub fn run_phases(
    trial: &Trial<'_>,
    actor: Actor<'_>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    data.model = actor.model().cloned();
    data.digests = trial.shared_task().map(SharedTask::digests).transpose()?;

    let (setup_log, prepared) = prepare(trial);
    data.setup_log = setup_log;
    data.image = image::describe(trial);
    let Prepared { mut workspace, agent_sandbox, oracle_sandbox } = prepared?;

    let owned_ports = trial.own_ports()?;
    if owned_ports.is_some() {
        control::run_ahead(trial)?;
    }
    let ports = trial.claim_ports(PortUse::Shared)?;
    let acted = act(trial, &workspace, &agent_sandbox, actor);
    data.fingerprint = acted.fingerprint;
    data.external = acted.external;
    let guard = acted.guard.as_deref();

    // An ERROR keeps its diff too, so a failure waits until the diff is taken.
    let collected = collect(trial, &mut workspace, agent_sandbox, guard);
    drop(ports);
    data.diff = collected.diff;
    acted.result.and(collected.result)?;

    let system = collected.live.as_ref().map(|live| &live.system);
    grade(trial, &workspace, oracle_sandbox, system, guard, data)
}

/// Runs a trial in which a model works on a task, and writes its folder.
pub fn run(
    context: &RunContext,
    task: &SharedTask,
    slot: TrialSlot<'_>,
    observer: &dyn Observer,
) -> TrialResult {
    Recorder::open(context, task.heading(), Some(slot), observer).record(|journal, data| {
        let trial = Trial::new(context, Target::Task(task), journal)?;
        let model = trial.open_model(slot.model)?;
        data.graders.stored_verdicts =
            model.cassette().map(|cassette| cassette.verdicts.clone()).unwrap_or_default();
        data.record_to = context.options.record.then(|| task.task.location.folder.clone());
        let actor = match context.settings.agent.external() {
            Some(agent) => Actor::External(agent, model),
            None => {
                let drive = Box::new(|agent: ReadyAgent<'_>| agent.run_prompt());
                Actor::Agent(AgentActor { model, approver: &DenyAll, drive })
            }
        };
        let ended = run_phases(&trial, actor, data);
        let ended = free_full_disk(&trial, ended, data);
        if context.options.keep {
            data.kept_workspace = trial.dirs.keep();
        }
        ended
    })
}

/// Makes room for the trial's records. If nano's own work failed on a disk that only the agent's
/// files had filled, that is a FAIL and no ERROR.
fn free_full_disk(
    trial: &Trial<'_>,
    ended: Result<(), Failure>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    let scratch = trial.dirs.disk();
    if !Disk::is_full(scratch) {
        return ended;
    }
    trial.dirs.delete_all();
    let oracle_error = data.judgement.as_ref().and_then(|it| match &it.run.outcome {
        OracleVerdict::Error(failure) => Some(failure),
        _ => None,
    });
    let Some(failure) = ended.as_ref().err().or(oracle_error) else { return ended };
    let has_acted = data.fingerprint.is_some();
    let is_of_disk = matches!(failure.kind, FailureKind::Io | FailureKind::Sandbox);
    if !has_acted || !is_of_disk || HostTrouble::DiskFull.persists(scratch) {
        return ended;
    }
    let reason = text::one_line(&format!("the agent filled the disk: {failure}"), 400);
    data.judgement = Some(Judgement { run: OracleRun::not_run(reason), control: None });
    Ok(())
}

/// Runs a trial in which `edit` takes the place of the agent. It writes no files.
pub fn run_edit(context: &RunContext, task: &SharedTask, edit: Edit<'_>) -> TrialResult {
    run_judged_edit(context, task, edit, false)
}

/// As [`run_edit`]. If `is_judged`, the run's judge is asked too.
pub fn run_judged_edit(
    context: &RunContext,
    task: &SharedTask,
    edit: Edit<'_>,
    is_judged: bool,
) -> TrialResult {
    run_unrecorded(context, task, Actor::Edit(edit), is_judged)
}

/// As [`run_judged_edit`], with the task's reference solution as the edit.
pub fn run_solution(
    context: &RunContext,
    task: &SharedTask,
    is_judged: bool,
) -> (TrialResult, AppliedSolution) {
    let applied = RefCell::default();
    let result = run_unrecorded(context, task, Actor::Solution(&applied), is_judged);
    (result, applied.into_inner())
}

fn run_unrecorded(
    context: &RunContext,
    task: &SharedTask,
    actor: Actor<'_>,
    is_judged: bool,
) -> TrialResult {
    Recorder::open(context, task.heading(), None, &()).record(|journal, data| {
        data.graders.author = Author::Edit { is_judged };
        run_phases(&Trial::new(context, Target::Task(task), journal)?, actor, data)
    })
}

/// Runs only the first phase, and lets `look` see the workspace as an agent would find it.
pub fn inspect<T>(
    context: &RunContext,
    task: &SharedTask,
    look: impl FnOnce(&Workspace) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let recorder = Recorder::open(context, task.heading(), None, &());
    let trial = Trial::new(context, Target::Task(task), recorder.journal())?;
    let (_, prepared) = prepare(&trial);
    let seen = prepared.and_then(|prepared| look(&prepared.workspace.files));
    seen.map_err(|failure| recorder.masked(failure))
}

/// Writes the result of a trial that could not run: an invalid task, a panic, a spent budget.
pub fn fail(
    context: &RunContext,
    location: &Location,
    slot: TrialSlot<'_>,
    observer: &dyn Observer,
    failure: Failure,
) -> TrialResult {
    let heading = TrialResult { task: location.id.clone(), ..TrialResult::default() };
    Recorder::open(context, heading, Some(slot), observer)
        .finish(TrialData::default(), Some(failure))
}
