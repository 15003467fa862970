//! Phase 4, grade: add the hidden files, and run the oracle and the graders.

use super::collect::restore_checkout;
use super::oracle_runner::OracleRunner;
use super::prepare::TrialWorkspace;
use super::recorder::TrialData;
use super::scoring::Scoring;
use super::spec::Trial;
use super::verdict::judge;
use crate::oracle::OracleVerdict;
use crate::record::Failure;
use crate::report::figures::some_of;
use crate::sandbox::{LiveSystem, StartingSandbox};
use crate::workspace::{Guard, Workspace};

/// Adds the oracle's judgement to `data`, unless that has one already, and then the grades.
pub(super) fn grade(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    sandbox: Option<StartingSandbox>,
    system: Option<&LiveSystem>,
    guard: Option<&Guard>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    let so_far = data.result(trial.journal);
    let changes = data.diff.as_ref().map(|diff| &diff.changes);
    let scoring = Scoring::begin(trial, &so_far, changes, Some(&workspace.files))?;
    let mut runner = OracleRunner::new(trial, workspace, changes, &so_far, sandbox, system);
    if let Some(oracle) = trial.oracle().filter(|_| data.judgement.is_none()) {
        let judgement = judge(&mut runner, oracle);
        // The oracle runs the agent's code, which could change these paths again.
        restore_checkout(trial, workspace, guard);
        let run = &mut data.judgement.insert(judgement?).run;
        if let Err(failure) = trial.check_offline(run) {
            run.outcome = OracleVerdict::Error(failure);
        }
        if matches!(run.outcome, OracleVerdict::Fail(_)) && !workspace.ungraded_files.is_empty() {
            trial.journal.warn(format!(
                "the oracle did not get what the agent wrote outside `workdir`: {}; if that is the \
                 job, change `workdir`, or set `grading: system`",
                some_of(&workspace.ungraded_files)
            ));
        }
    }
    let oracle = data.judgement.as_ref().map(|judgement| &judgement.run.outcome);
    scoring.map_or(Ok(()), |scoring| scoring.finish(oracle, Some(&mut runner), &mut data.graders))
}

/// As [`grade`], for a trial in which no command has to run. It starts no sandbox.
pub(super) fn grade_without_commands(
    trial: &Trial<'_>,
    files: Option<&Workspace>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    let so_far = data.result(trial.journal);
    let changes = data.diff.as_ref().map(|diff| &diff.changes);
    let scoring = Scoring::begin(trial, &so_far, changes, files)?;
    let oracle = data.judgement.as_ref().map(|judgement| &judgement.run.outcome);
    scoring.map_or(Ok(()), |scoring| scoring.finish(oracle, None, &mut data.graders))
}
