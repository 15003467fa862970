//! Phase 4, grade: add the hidden files, and run the oracle in a sandbox of its own.

use super::collect::restore_checkout;
use super::prepare::{Original, TrialWorkspace};
use super::spec::Trial;
use crate::oracle::{self, OracleRun, OracleVerdict};
use crate::record::{Failure, FailureKind, TrialResult};
use crate::sandbox::Sandbox;
use crate::settings::Scope;
use crate::workspace::Guard;

/// `None` if the trial has no oracle. The oracle can read `so_far` as `$NANO_TRANSCRIPT`.
pub(super) fn grade(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    sandbox: Option<Sandbox>,
    guard: Option<&Guard>,
    so_far: &TrialResult,
) -> Result<Option<OracleRun>, Failure> {
    let Some(oracle) = trial.oracle() else { return Ok(None) };
    let context = trial.context;
    context.check_interrupt()?;
    if let Original::Task(copy) = &workspace.original
        && let Some(hidden) = &copy.hidden
    {
        hidden.overlay(&workspace.files)?;
    }
    let transcript =
        serde_json::to_vec(so_far).map_err(|error| Failure::new(FailureKind::Internal, error))?;
    let run = context.block_on(async {
        let sandbox = match sandbox {
            Some(sandbox) => sandbox,
            None => start_sandbox(trial, workspace).await?,
        };
        let files = &workspace.files;
        let mut run =
            oracle::judge(oracle, files, &sandbox, &transcript, &context.interrupt).await?;
        if let Err(failure) = sandbox.stop().await.and_then(|()| check_offline(trial, &run)) {
            run.outcome = OracleVerdict::Error(failure);
        }
        Ok(Some(run))
    });
    // The oracle runs the agent's code, which could change these paths again.
    restore_checkout(trial, workspace, guard);
    run
}

/// The agent may have changed its HOME, so the oracle gets a fresh one.
async fn start_sandbox(trial: &Trial<'_>, workspace: &TrialWorkspace) -> Result<Sandbox, Failure> {
    let (home, read_only) = match &workspace.original {
        Original::Task(copy) => (copy.start.home.as_ref(), &[][..]),
        Original::Checkout { .. } => (None, &workspace.read_only[..]),
    };
    let home = trial.dirs.reset_home(home)?;
    trial.start_sandbox(Scope::Oracle, home, &workspace.project.settings.env, read_only).await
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
