//! Collects a result for each test from the known runners that an oracle calls.

mod hook_folder;
mod lines;
mod runner_calls;

use std::cell::{Cell, RefCell};
use std::path::Path;

use self::hook_folder::HookFolder;
use self::lines::LineFilter;
use self::runner_calls::{Evidence, RunnerCalls};
use super::command::read_source;
use super::junit;
use crate::record::{Failure, FailureKind, TestStatus};
use crate::runners::{self, Source, TestResult};
use crate::sandbox::Sandbox;
use crate::task::Oracle;
use crate::workspace::Workspace;

/// Collects the results of one run of an oracle.
pub struct Collector<'a> {
    oracle: &'a Oracle,
    workspace: &'a Workspace,
    sandbox: &'a Sandbox,
    runners: Vec<RunnerCalls>,
    hooks: Option<HookFolder>,
    lines: RefCell<LineFilter>,
}

/// What the known runners of an oracle reported.
#[derive(Default)]
pub struct Collected {
    /// The tests of the runners whose status decides the oracle's, if any of them reported.
    pub deciding: Option<Vec<TestResult>>,
    /// The tests of the other runners, which are collected only for `must_pass`.
    pub others: Vec<TestResult>,
    /// Why an exit status of 0 cannot be believed.
    pub objection: Option<String>,
}

impl<'a> Collector<'a> {
    /// Prepares the run, unless the oracle calls no known runner. Only scripts for which
    /// `is_fixed` holds are followed, since the agent may rightly have changed the others.
    pub async fn prepare(
        oracle: &'a Oracle,
        is_fixed: &dyn Fn(&str) -> bool,
        workspace: &'a Workspace,
        sandbox: &'a Sandbox,
    ) -> Result<Option<Self>, Failure> {
        let has_changed_script = Cell::new(false);
        let read_fixed = |path: &Path| {
            let is_fixed = is_fixed(path.to_str()?);
            has_changed_script.update(|has| has || !is_fixed);
            read_source(workspace, path).filter(|_| is_fixed)
        };
        let mut recognition = runners::recognize(&oracle.run, &read_fixed);
        let needs_names = oracle.junit.is_none() && !oracle.must_pass.is_empty();
        let mut runners = RunnerCalls::group(&mut recognition, &read_fixed);
        runners.retain(|calls| needs_names || calls.decides());
        if runners.is_empty() && needs_names && !has_changed_script.get() {
            let message = "`oracle.must_pass` needs `oracle.junit` here, because the oracle calls \
                no test runner whose results nano can collect";
            return Err(Failure::new(FailureKind::Task, message));
        } else if runners.is_empty() {
            return Ok(None);
        }
        let mut hooks = Vec::new();
        for calls in &runners {
            match &calls.runner.results.source {
                Source::Hook(hook) => hooks.push(hook),
                Source::JunitFiles(pattern) => junit::clear_generated(workspace, pattern),
                Source::Output => {}
            }
        }
        let hooks = HookFolder::create(&hooks, &recognition.text, sandbox).await?;
        let lines = RefCell::new(LineFilter::new(runners.iter().map(|calls| calls.runner)));
        Ok(Some(Self { oracle, workspace, sandbox, runners, hooks, lines }))
    }

    /// The shell line to run in the place of the oracle's own.
    pub fn command(&self) -> String {
        let run = &self.oracle.run;
        self.hooks.as_ref().map_or_else(|| run.clone(), |hooks| hooks.command(run))
    }

    /// Takes the next part of the oracle's output.
    pub fn feed(&self, chunk: &[u8]) {
        self.lines.borrow_mut().feed(chunk);
    }

    pub fn finish(self, has_exited_zero: bool) -> Collected {
        let lines = self.lines.into_inner().finish();
        let evidence = Evidence {
            workspace: self.workspace,
            sandbox: self.sandbox,
            hooks: self.hooks.as_ref(),
            read: &|path| read_source(self.workspace, path),
            has_exited_zero,
            has_stated_proof: self.oracle.junit.is_some() || self.oracle.output.is_some(),
        };
        let mut collected = Collected::default();
        let mut needs_a_test = false;
        let mut may_have_unseen_tests = false;
        for (calls, lines) in self.runners.iter().zip(&lines) {
            let outcome = calls.outcome(lines, &evidence);
            if !calls.decides() {
                collected.others.extend(outcome.tests.unwrap_or_default());
                continue;
            }
            needs_a_test |= calls.must_run_tests();
            may_have_unseen_tests |= outcome.may_have_unseen_tests;
            collected.objection = collected.objection.or(outcome.objection);
            if let Some(tests) = outcome.tests {
                collected.deciding.get_or_insert_default().extend(tests);
            }
        }
        let has_run = |test: &TestResult| test.status != TestStatus::Skipped;
        let ran_none = !may_have_unseen_tests && !collected.deciding.iter().flatten().any(has_run);
        collected.objection = (collected.objection.take())
            .or_else(|| collected.failures())
            .or_else(|| (needs_a_test && ran_none).then(|| "no test ran".to_owned()));
        collected
    }
}

impl Collected {
    pub fn all(&self) -> impl Iterator<Item = &TestResult> {
        self.deciding.iter().flatten().chain(&self.others)
    }

    /// Describes the failures in one line, if there are any.
    pub fn failures(&self) -> Option<String> {
        runners::describe_failures(self.deciding.as_ref()?)
    }
}
