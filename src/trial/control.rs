//! The control run: a task's oracle on a workspace that no agent touched.

use std::cell::RefCell;
use std::sync::Arc;

use super::act::{Actor, act};
use super::collect::collect;
use super::control_cache::ControlRun;
use super::host_trouble::{Disk, HostTrouble};
use super::oracle_runner::{OracleAttempt, OracleRunner};
use super::prepare::{Prepared, prepare};
use super::shared_task::SharedTask;
use super::spec::Trial;
use crate::oracle::OracleVerdict;
use crate::record::{ControlRecord, ControlSource, Failure, FailureKind, Journal, Verdict};
use crate::task::Oracle;
use crate::text;

/// A solution fails on this host only if it fails this often in a row. One flaky failure must not
/// turn every FAIL of its task into an ERROR.
const SOLUTION_ATTEMPTS: usize = 3;
const MAX_OUTPUT: usize = 2000;

/// The control run of this oracle. The first trial that needs it makes it, and the others wait.
pub(super) fn control_run(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
) -> Result<Arc<ControlRun>, Failure> {
    let key = format!("{oracle:?}");
    let mut is_alone = false;
    loop {
        let mut cache = trial.wait(task.controls.0.lock())?;
        if let Some(control) = cache.get(&key) {
            return Ok(Arc::clone(control));
        }
        let (control, trouble) = run_until_sure(trial, task, oracle, is_alone)?;
        match trouble {
            // Trials that wait for the cache would never leave, so the lock is released first.
            Some(_) if !is_alone => {
                drop(cache);
                trial.continue_alone()?;
                is_alone = true;
            }
            Some(trouble) if trouble.persists(trial.dirs.disk()) => {
                return Err(trouble.failure("the control run failed"));
            }
            _ => return Ok(Arc::clone(cache.entry(key).or_insert(Arc::new(control)))),
        }
    }
}

/// Lets `control` be this oracle's control run for the task's later trials, unless there is one.
pub(super) fn remember_control(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
    control: ControlRun,
) -> Result<Arc<ControlRun>, Failure> {
    let mut cache = trial.wait(task.controls.0.lock())?;
    Ok(Arc::clone(cache.entry(format!("{oracle:?}")).or_insert(Arc::new(control))))
}

/// Makes the solution's control runs now, because later the agent's servers would hold its ports.
pub(super) fn run_ahead(trial: &Trial<'_>) -> Result<(), Failure> {
    let is_needed =
        |it: &&SharedTask| it.task.has_solution() && !trial.context.options.checks_tasks;
    let Some(task) = trial.shared_task().filter(is_needed) else { return Ok(()) };
    let mut oracles = task.task.commands().filter(|oracle| oracle.control);
    oracles.try_for_each(|oracle| control_run(trial, task, oracle).map(drop))?;
    trial.continue_with_others()
}

fn run_until_sure(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
    is_alone: bool,
) -> Result<(ControlRun, Option<HostTrouble>), Failure> {
    let mut failures = 0;
    loop {
        let (mut control, trouble) = run_once(trial, task, oracle)?;
        let ControlRecord { source, verdict, .. } = control.record;
        control.is_flaky = failures > 0 && verdict == Verdict::Pass;
        failures += 1;
        let is_final = source == ControlSource::Untouched || verdict == Verdict::Pass;
        if is_final || failures == SOLUTION_ATTEMPTS || (trouble.is_some() && !is_alone) {
            return Ok((control, trouble));
        }
    }
}

fn run_once(
    parent: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
) -> Result<(ControlRun, Option<HostTrouble>), Failure> {
    parent.journal.heartbeat();
    let secrets = &parent.context.secrets;
    let journal = Journal::new(task.heading(), None, &(), secrets.clone());
    let trial = parent.sibling(&journal)?;
    let Prepared { mut workspace, agent_sandbox, oracle_sandbox } = prepare(&trial).1?;

    let applied = RefCell::default();
    let acted = act(&trial, &workspace, &agent_sandbox, Actor::Solution(&applied));
    let collected = collect(&trial, &mut workspace, agent_sandbox, None);
    collected.result?;
    let mut solution_paths = task.task.has_solution().then(|| applied.into_inner().paths);
    match acted.result {
        Ok(()) => {}
        Err(failure) if matches!(failure.kind, FailureKind::Interrupted | FailureKind::Sandbox) => {
            return Err(failure);
        }
        // The files are then untouched.
        Err(failure) => {
            parent.journal.warn(format!("the control run has no solution: {failure}"));
            solution_paths = None;
        }
    }
    if let (Some(paths), Some(diff), Some(_)) =
        (&mut solution_paths, &collected.diff, &task.task.solve)
    {
        paths.clone_from(&diff.changes.changed);
    }

    let mut so_far = journal.result();
    so_far.verdict = Verdict::Ungraded;
    so_far.files = collected.diff.map(|diff| diff.files).unwrap_or_default();
    let system = collected.live.as_ref().map(|live| &live.system);
    let mut runner = OracleRunner::new(&trial, &workspace, None, &so_far, oracle_sandbox, system);
    let OracleAttempt { run, trouble } = runner.run(oracle, &[])?;
    parent.context.check_interrupt()?;
    let filled_disk = Disk::is_full(trial.dirs.disk());
    if trouble == Some(HostTrouble::DiskFull) {
        trial.dirs.delete_all();
    }

    let (verdict, reason) = match run.outcome {
        OracleVerdict::Pass => (Verdict::Pass, None),
        OracleVerdict::Fail(reason) => (Verdict::Fail, Some(reason)),
        OracleVerdict::Error(failure) => (Verdict::Error, Some(failure.message)),
    };
    let record = ControlRecord {
        source: match solution_paths {
            Some(_) => ControlSource::Solution,
            None => ControlSource::Untouched,
        },
        verdict,
        reason: reason.map(|reason| secrets.masked(reason)),
    };
    let control = ControlRun {
        record,
        tests: run.tests,
        xfailed: run.xfailed,
        solution_paths: solution_paths.unwrap_or_default(),
        output: text::tail(&secrets.masked(run.log), MAX_OUTPUT).trim_end().to_owned(),
        is_flaky: false,
        filled_disk,
    };
    Ok((control, trouble))
}
