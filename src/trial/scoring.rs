//! Runs a task's graders around its oracle, and records their grades.

use std::collections::HashSet;
use std::fmt::Write;

use super::control::control_run;
use super::control_cache::ControlRun;
use super::oracle_runner::OracleRunner;
use super::shared_task::SharedTask;
use super::spec::Trial;
use super::verdict::{Judgement, judge};
use crate::graders::{self, JudgeSession, Mark, Work};
use crate::model::JudgeVerdict;
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{Event, Failure, FailureKind, TestStatus, TrialResult};
use crate::runners::TestResult;
use crate::task::{Check, Grader, JudgeCheck, RunCheck};
use crate::text;
use crate::workspace::{Changes, Workspace};

/// Who made the work that is graded.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Author {
    #[default]
    Agent,
    /// `nano check`. It makes no tool calls, and a judge is asked only if `is_judged`.
    Edit { is_judged: bool },
}

/// What a trial's graders are given and what they leave, apart from the grades in its events.
#[derive(Default)]
pub(super) struct GraderData {
    pub author: Author,
    /// The verdicts that may be used in place of asking the judge.
    pub stored_verdicts: Vec<JudgeVerdict>,
    /// The verdicts for the trial's cassette.
    pub verdicts: Vec<JudgeVerdict>,
    /// The output of the `run` graders.
    pub log: String,
    /// The task's `pass_score`, once every grader has given its grade.
    pub pass_score: Option<f64>,
}

/// The grading of one trial that has graders.
pub(super) struct Scoring<'a> {
    trial: &'a Trial<'a>,
    task: &'a SharedTask,
    so_far: &'a TrialResult,
    patch: String,
    /// For each grader, its mark if it only had to look.
    marks: Vec<Option<Mark>>,
}

impl<'a> Scoring<'a> {
    /// Runs the graders that only look. Call it before any hidden file or command changes `files`.
    /// `None` if the trial has no graders.
    pub fn begin(
        trial: &'a Trial<'a>,
        so_far: &'a TrialResult,
        changes: Option<&Changes>,
        files: Option<&Workspace>,
    ) -> Result<Option<Self>, Failure> {
        let Some(task) = trial.shared_task().filter(|it| !it.task.graders.is_empty()) else {
            return Ok(None);
        };
        let patch = changes.map_or(&[][..], |changes| &changes.patch);
        let patch =
            String::from_utf8_lossy(&trial.journal.secrets().masked_bytes(patch)).into_owned();
        let work = Work { result: so_far, patch: &patch, workspace: files };
        let marks = task.task.graders.iter().map(|grader| graders::inspect(&grader.check, &work));
        let marks = marks.collect::<Result<_, _>>()?;
        Ok(Some(Self { trial, task, so_far, patch, marks }))
    }

    /// Runs the commands and asks the judge. `runner` is needed only if there is a `run` grader.
    pub fn finish(
        mut self,
        oracle: Option<&OracleVerdict>,
        mut runner: Option<&mut OracleRunner<'_>>,
        data: &mut GraderData,
    ) -> Result<(), Failure> {
        let oracle_failed = match oracle {
            Some(OracleVerdict::Error(_)) => return Ok(()),
            verdict => matches!(verdict, Some(OracleVerdict::Fail(_))),
        };
        let graders = &self.task.task.graders;
        let mut marks = std::mem::take(&mut self.marks);
        // Commands come first, so that a broken one is found before the judge is paid.
        for (grader, mark) in graders.iter().zip(&mut marks) {
            if let (Check::Run(check), Some(runner)) = (&grader.check, runner.as_deref_mut()) {
                let outcome = self.run(grader, check, runner, data);
                *mark = Some(self.excuse(grader, outcome, oracle_failed)?);
            }
        }
        for (grader, mark) in graders.iter().zip(marks) {
            let mark = match (&grader.check, mark, data.author) {
                (Check::Tool(_), Some(mark), Author::Edit { .. }) if mark.score != Some(1.0) => {
                    Mark::skipped("no agent ran, so there were no calls")
                }
                (_, Some(mark), _) => mark,
                (Check::Judge(_), ..) if oracle_failed => {
                    Mark::skipped("the judge was not asked, because the oracle failed")
                }
                (Check::Judge(_), _, Author::Edit { is_judged: false }) => {
                    Mark::skipped("the judge was not asked")
                }
                (Check::Judge(check), ..) => self.ask(check, data).map_err(named(grader))?,
                _ => return Err(Failure::new(FailureKind::Internal, "a grader did not run")),
            };
            self.trial.journal.emit(0, Event::Graded(mark.into_grade(grader)));
        }
        data.pass_score = Some(self.task.task.pass_score);
        Ok(())
    }

    /// A command that cannot change the verdict must not turn it into an ERROR because of its host.
    fn excuse(
        &self,
        grader: &Grader,
        outcome: Result<Mark, Failure>,
        oracle_failed: bool,
    ) -> Result<Mark, Failure> {
        match outcome {
            Err(failure)
                if (oracle_failed && failure.kind != FailureKind::Interrupted)
                    || (grader.weight == 0.0 && failure.kind == FailureKind::Control) =>
            {
                let failure = named(grader)(failure);
                let first_line = failure.message.lines().next().unwrap_or_default();
                self.trial.journal.warn(first_line);
                Ok(Mark::skipped(first_line))
            }
            outcome => outcome.map_err(named(grader)),
        }
    }

    fn run(
        &self,
        grader: &Grader,
        check: &RunCheck,
        runner: &mut OracleRunner<'_>,
        data: &mut GraderData,
    ) -> Result<Mark, Failure> {
        let Judgement { mut run, .. } = judge(runner, &check.oracle)?;
        let secrets = self.trial.journal.secrets();
        secrets.mask(&mut run.log);
        run.stated_score.iter_mut().for_each(|stated| secrets.mask(stated));
        let _ = writeln!(data.log, "==> {} <==\n{}", grader.name, run.log);
        self.trial.check_offline(&run)?;
        let share = if check.partial { self.share_of_tests(grader, check, &run)? } else { None };
        share.map_or_else(|| graders::mark_command(&run), Ok)
    }

    /// `None` if the command's own outcome decides.
    fn share_of_tests(
        &self,
        grader: &Grader,
        check: &RunCheck,
        run: &OracleRun,
    ) -> Result<Option<Mark>, Failure> {
        let solution_failed = match &run.outcome {
            OracleVerdict::Error(failure) if failure.kind == FailureKind::Control => true,
            OracleVerdict::Fail(_) => false,
            OracleVerdict::Error(_) => return Ok(None),
            OracleVerdict::Pass => {
                self.warn_without_tests(grader, run.tests.is_none());
                return Ok(None);
            }
        };
        let control =
            check.oracle.control.then(|| control_run(self.trial, self.task, &check.oracle));
        let control = control.transpose()?;
        let tests = run.tests.as_deref().unwrap_or_default();
        let expected = control.as_deref().and_then(|control| expected_tests(control, tests));
        // A solution need not pass every test of a partial grader. One pass shows that the host works.
        let works = expected.iter().flatten().any(|test| test.status == TestStatus::Passed);
        if solution_failed && !works {
            return Ok(None);
        }
        self.warn_without_tests(grader, run.tests.is_none() && expected.is_none());
        let share = graders::mark_tests(tests, expected.as_deref());
        Ok(share.or_else(|| solution_failed.then(|| Mark::pass_if(false, "the command failed"))))
    }

    fn warn_without_tests(&self, grader: &Grader, has_none: bool) {
        if has_none {
            self.trial.journal.warn(format!(
                "grader {} is `partial`, but its command gave no test results, so it scores 0 \
                 or 1; run a known test runner, or state `junit`",
                grader.name
            ));
        }
    }

    fn ask(&self, check: &JudgeCheck, data: &mut GraderData) -> Result<Mark, Failure> {
        let context = self.trial.context;
        let session = JudgeSession {
            judge: context.options.judge.as_ref(),
            stored: &data.stored_verdicts,
            journal: self.trial.journal,
            budget: context.options.budget.as_ref(),
            interrupt: &context.interrupt,
        };
        let work = Work { result: self.so_far, patch: &self.patch, workspace: None };
        let (mark, verdict) = context.block_on(session.decide(check, &work))?;
        data.verdicts.push(verdict);
        Ok(mark)
    }
}

/// The control run's tests. One in a file that the solution changed may be the solution's own, so it
/// is expected only if the trial has it too.
fn expected_tests<'c>(
    control: &'c ControlRun,
    trial: &[TestResult],
) -> Option<Vec<&'c TestResult>> {
    let reported = HashSet::<&str>::from_iter(trial.iter().map(|test| &*test.name));
    let is_expected = |test: &&TestResult| {
        reported.contains(&*test.name)
            || test.file.as_ref().is_none_or(|file| !control.solution_paths.contains(file))
    };
    Some(control.tests.as_ref()?.iter().filter(is_expected).collect())
}

/// Makes a failure say which grader it comes from.
fn named(grader: &Grader) -> impl Fn(Failure) -> Failure {
    move |failure| match failure.kind {
        FailureKind::Interrupted => failure,
        _ => {
            let name = text::one_line(&grader.name, 100);
            let message = format!("grader {name}: {}", graders::of_command(&failure.message));
            Failure { message, ..failure }
        }
    }
}
