//! From an oracle's first run to a verdict that can be believed, by control runs and second runs.
//!
//! A plain failure is never run again, because that would turn flaky FAILs into PASSes.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::control::{control_run, remember_control};
use super::control_cache::ControlRun;
use super::host_trouble::{HostTrouble, SIGNAL_STATUSES};
use super::lost_tests::{LostTests, lost_tests};
use super::oracle_runner::{OracleAttempt, OracleRunner};
use super::prepare::TaskCopy;
use super::shared_task::SharedTask;
use super::spec::{Target, Trial};
use super::stored_control::{store_control, stored_control};
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{ControlRecord, ControlSource, Failure, FailureKind, Verdict};
use crate::report::figures::some_of;
use crate::task::Oracle;
use crate::text;
use crate::workspace::is_test_file;

/// When a whole job is signalled, its commands can die this long before nano hears of it.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

/// The oracle run that decides a verdict, and the control run that it was compared with.
pub(super) struct Judgement {
    pub run: OracleRun,
    pub control: Option<ControlRecord>,
}

/// Runs `oracle`, and then whatever else its verdict needs.
pub(super) fn judge(runner: &mut OracleRunner<'_>, oracle: &Oracle) -> Result<Judgement, Failure> {
    let OracleAttempt { run, trouble } = runner.run(oracle, &[])?;
    let mut judgement = Judgement { run, control: None };
    let trial = runner.trial;
    let confirmed = match (trial.target, runner.task_copy()) {
        (Target::Task(task), Some(copy)) if oracle.control => {
            Review { runner, oracle, task, copy, judgement: &mut judgement, trouble }.run()
        }
        _ => {
            refuse_xfails(&mut judgement.run, &[]);
            check_host(trial, &judgement.run, trouble)
        }
    };
    let confirmed = confirmed.and_then(|()| check_agents_host(runner, &judgement.run));
    if let Err(failure) = confirmed {
        judgement.run.outcome = OracleVerdict::Error(failure);
    }
    for refusal in &runner.refusals {
        runner.trial.journal.warn(format!("while the oracle ran, the sandbox refused {refusal}"));
    }
    // The oracle is the last to need the host, so other trials may go on.
    trial.continue_with_others()?;
    Ok(judgement)
}

/// The checks of one oracle's verdict on a copied task.
struct Review<'r, 'a> {
    runner: &'r mut OracleRunner<'a>,
    oracle: &'r Oracle,
    task: &'r SharedTask,
    copy: &'r TaskCopy,
    judgement: &'r mut Judgement,
    /// The sign of host trouble in the latest run.
    trouble: Option<HostTrouble>,
}

impl Review<'_, '_> {
    fn run(mut self) -> Result<(), Failure> {
        self.retry_after_trouble(&[])?;
        if self.failure().is_some() {
            self.retry_without_new_tests()?;
        }
        match self.judgement.run.outcome {
            OracleVerdict::Pass => self.compare_tests().and_then(|()| self.compare_xfails()),
            OracleVerdict::Fail(_) => self.check_solution(),
            OracleVerdict::Error(_) => Ok(()),
        }
    }

    fn failure(&self) -> Option<String> {
        let OracleVerdict::Fail(reason) = &self.judgement.run.outcome else { return None };
        Some(reason.clone())
    }

    /// The agent's files can keep nano from preparing a second run. The first FAIL then stands.
    fn rerun(&mut self, without: &[&str]) -> Result<bool, Failure> {
        match self.runner.run(self.oracle, without) {
            Ok(attempt) => {
                self.judgement.run = attempt.run;
                self.trouble = attempt.trouble;
                Ok(true)
            }
            Err(failure) if matches!(failure.kind, FailureKind::Io | FailureKind::Internal) => {
                self.runner.trial.journal.warn(format!("the oracle cannot run again: {failure}"));
                Ok(false)
            }
            Err(failure) => Err(failure),
        }
    }

    fn control(&mut self) -> Result<Arc<ControlRun>, Failure> {
        let control = control_run(self.runner.trial, self.task, self.oracle)?;
        self.judgement.control = Some(control.record.clone());
        Ok(control)
    }

    fn retry_after_trouble(&mut self, without: &[&str]) -> Result<(), Failure> {
        let (Some(trouble), Some(reason)) = (self.trouble, self.failure()) else { return Ok(()) };
        let trial = self.runner.trial;
        trial.continue_alone()?;
        if self.rerun(without)? {
            let sign = format!("{reason}, with a sign that {trouble}");
            trial.journal.warn(format!("{sign}, so the oracle ran again, alone"));
        }
        check_host(trial, &self.judgement.run, self.trouble)?;
        // The disk has room without this trial, but perhaps too little for any run of this oracle.
        if self.trouble == Some(HostTrouble::DiskFull) && self.control()?.filled_disk {
            return Err(HostTrouble::DiskFull.failure("the control run failed too"));
        }
        Ok(())
    }

    /// The agent cannot know the hidden tests, and its own may need a change that was undone.
    fn retry_without_new_tests(&mut self) -> Result<(), Failure> {
        let (Some(changes), Some(reason)) = (self.runner.changes, self.failure()) else {
            return Ok(());
        };
        let is_rewritten = self.copy.hidden.is_some() || !changes.tampered.is_empty();
        // After a full disk, the workspace is gone.
        if !is_rewritten || !self.runner.trial.dirs.workspace.exists() {
            return Ok(());
        }
        let is_new_test = |path: &&str| {
            is_test_file(Path::new(path)) && !self.copy.start.workspace.has(Path::new(path))
        };
        let added = Vec::from_iter(changes.changed.iter().map(String::as_str).filter(is_new_test));
        if added.is_empty() {
            return Ok(());
        }
        if !self.rerun(&added)? {
            return Ok(());
        }
        self.runner.trial.journal.warn(format!(
            "{reason}, so the oracle ran again without the tests that the agent added: {}",
            some_of(&added)
        ));
        self.retry_after_trouble(&added)
    }

    /// A PASS stands only if the tests that the agent could not change all ran.
    fn compare_tests(&mut self) -> Result<(), Failure> {
        let Some(tests) = &self.judgement.run.tests else { return Ok(()) };
        let trial = self.runner.trial;
        let compare = |control: &ControlRun| {
            Some(lost_tests(self.copy, control, control.tests.as_ref()?, tests))
        };
        // What an earlier run stored may be out of date, so it can confirm a PASS and no more.
        let stored = stored_control(trial, self.task, self.oracle)?;
        let control = match stored.filter(|it| matches!(compare(it), Some(LostTests::None))) {
            // This trial ran all its tests, so the cheats of `check` need no new control run.
            Some(stored) if trial.context.options.checks_tasks => {
                remember_control(trial, self.task, self.oracle, stored)?
            }
            Some(stored) => Arc::new(stored),
            None => {
                let control = control_run(trial, self.task, self.oracle)?;
                store_control(trial, self.task, self.oracle, &control)?;
                control
            }
        };
        self.judgement.control = Some(control.record.clone());
        match compare(&control) {
            Some(LostTests::None) => {}
            Some(LostTests::Required(lost)) => {
                let reason = text::one_line(&format!("the oracle exited 0, but {lost}"), 400);
                self.judgement.run.outcome = OracleVerdict::Fail(reason);
            }
            Some(LostTests::Changeable(lost)) => trial.journal.warn(format!(
                "{}; to require it, protect its file, or list it in `must_pass`",
                text::one_line(&lost, 300)
            )),
            None => trial
                .journal
                .warn("the control run gave no test results, so skipped tests would go unnoticed"),
        }
        Ok(())
    }

    /// An expected failure in `must_pass` counts, as in SWE-bench, if the control run has it too.
    fn compare_xfails(&mut self) -> Result<(), Failure> {
        if self.judgement.run.xfailed.is_empty() {
            return Ok(());
        }
        let control = self.control()?;
        let ControlRecord { source, verdict, .. } = control.record;
        // If nothing else fails at the start, the job is to make these very tests pass.
        let is_the_job = source == ControlSource::Untouched && verdict == Verdict::Pass;
        refuse_xfails(&mut self.judgement.run, if is_the_job { &[] } else { &control.xfailed });
        Ok(())
    }

    /// A FAIL says nothing of the agent if the reference solution fails here too.
    fn check_solution(&mut self) -> Result<(), Failure> {
        let trial = self.runner.trial;
        if !self.task.task.has_solution() || trial.context.options.checks_tasks {
            return Ok(());
        }
        let control = self.control()?;
        if control.is_flaky {
            trial
                .journal
                .warn("the oracle is flaky: the reference solution failed, and then passed");
        }
        let ControlRecord { source: ControlSource::Solution, verdict, reason } = &control.record
        else {
            return Ok(());
        };
        if *verdict == Verdict::Pass {
            return Ok(());
        }
        let output = text::end_of_output(&control.output);
        let message = format!(
            "the task's reference solution fails on this host too, so this failure says nothing of the agent: {}; see `nano check`.{output}",
            reason.as_deref().unwrap_or_default()
        );
        Err(Failure::new(FailureKind::Control, message))
    }
}

/// Turns a PASS into a FAIL if a test of `must_pass` ended as an expected failure that is not allowed.
fn refuse_xfails(run: &mut OracleRun, allowed: &[String]) {
    let refused = run.xfailed.iter().find(|name| !allowed.contains(name));
    if let (OracleVerdict::Pass, Some(name)) = (&run.outcome, refused) {
        let reason = format!("the oracle exited 0, but {name} must pass and was xfailed");
        run.outcome = OracleVerdict::Fail(text::one_line(&reason, 400));
    }
}

/// Fails if the trouble that an oracle met is still there, and so is not the trial's own.
fn check_host(
    trial: &Trial<'_>,
    run: &OracleRun,
    trouble: Option<HostTrouble>,
) -> Result<(), Failure> {
    let (OracleVerdict::Fail(reason), Some(trouble)) = (&run.outcome, trouble) else {
        return Ok(());
    };
    if trouble == HostTrouble::DiskFull && trouble.persists(trial.dirs.disk()) {
        trial.dirs.delete_all();
    }
    if trouble.persists(trial.dirs.disk()) {
        return Err(trouble.failure(reason));
    }
    Ok(())
}

/// Fails if a FAIL may come from trouble that the agent's own commands met, or from an interrupt.
fn check_agents_host(runner: &OracleRunner<'_>, run: &OracleRun) -> Result<(), Failure> {
    let OracleVerdict::Fail(reason) = &run.outcome else { return Ok(()) };
    let trial = runner.trial;
    let calls = runner.so_far.transcript.iter().flat_map(|turn| &turn.calls);
    let outputs = Vec::from_iter(calls.map(|call| call.observation.as_str()));
    let was_signalled = SIGNAL_STATUSES.iter().any(|status| {
        let line = format!("Exit code {status}");
        run.exit == Some(*status) || outputs.iter().any(|output| output.contains(&line))
    });
    if was_signalled {
        let context = trial.context;
        let _ = context.block_on(async {
            tokio::time::timeout(SIGNAL_DELAY, context.interrupt.cancelled()).await
        });
    }
    trial.context.check_interrupt()?;
    for trouble in [HostTrouble::NoProcess, HostTrouble::DiskFull] {
        if outputs.iter().any(|output| HostTrouble::named_in(output) == Some(trouble))
            && trouble.persists(trial.dirs.disk())
        {
            trial.continue_alone()?;
            check_host(trial, run, Some(trouble)).map_err(|_| {
                trouble.failure(&format!("{reason}, after a call of the agent failed"))
            })?;
        }
    }
    Ok(())
}
