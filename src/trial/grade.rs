//! Phase 4, grade: add the hidden files, and run the oracle in a sandbox of its own.

use super::collect::{TrialDiff, restore_checkout};
use super::oracle_runner::OracleRunner;
use super::prepare::TrialWorkspace;
use super::spec::Trial;
use super::verdict::{Judgement, judge};
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{Failure, FailureKind, TrialResult};
use crate::sandbox::Sandbox;
use crate::workspace::Guard;

/// `None` if the trial has no oracle. The oracle can read `so_far` as `$NANO_TRANSCRIPT`.
pub(super) fn grade(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    diff: Option<&TrialDiff>,
    sandbox: Option<Sandbox>,
    guard: Option<&Guard>,
    so_far: &TrialResult,
) -> Result<Option<Judgement>, Failure> {
    let Some(oracle) = trial.oracle() else { return Ok(None) };
    let changes = diff.map(|diff| &diff.changes);
    let mut runner = OracleRunner::new(trial, workspace, changes, so_far, sandbox);
    let judgement = judge(&mut runner, oracle);
    // The oracle runs the agent's code, which could change these paths again.
    restore_checkout(trial, workspace, guard);
    let mut judgement = judgement?;
    if let Err(failure) = check_offline(trial, &judgement.run) {
        judgement.run.outcome = OracleVerdict::Error(failure);
    }
    Ok(Some(judgement))
}

/// A FAIL without the network that the task asked for may not be the agent's.
fn check_offline(trial: &Trial<'_>, run: &OracleRun) -> Result<(), Failure> {
    if !trial.task().is_some_and(|task| task.network) || !trial.context.settings.offline {
        return Ok(());
    }
    let cause = "the task asks for the network, and --offline withheld it";
    if let OracleVerdict::Fail(reason) = &run.outcome {
        let message = format!("{reason}, which may not be the agent's fault: {cause}");
        return Err(Failure::new(FailureKind::Task, message));
    }
    trial.journal.warn(cause);
    Ok(())
}
