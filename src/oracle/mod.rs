//! Runs a task's oracle to get a verdict, and finds the files that the agent must not change.

mod collect;
mod command;
mod control;
mod junit;
mod must_pass;
mod output;
mod preflight;
mod score_file;

use std::cell::RefCell;

use tokio_util::sync::CancellationToken;

pub use command::{named_files, protection, protection_for, protection_in, suspicious_changes};
pub use control::shortfall;
pub use preflight::preflight;

use crate::record::{Failure, FailureKind, OracleRecord, TestRecord};
use crate::runners::TestResult;
use crate::sandbox::{Command, Program, Sandbox, Termination};
use crate::task::Oracle;
use crate::text;
use crate::workspace::Workspace;
use collect::{Collected, Collector};
use junit::{TestCase, TestReport};
use output::{LOG_LIMIT, OutputMatcher};

/// For the targets of `ci/fuzz`.
#[cfg(fuzzing)]
pub(crate) mod internals {
    pub use super::junit::read as read_junit;
    pub use super::must_pass::unmet;
}

const TAIL_LIMIT: usize = 4000;

/// The verdict and the output of one run of an oracle.
pub struct OracleRun {
    pub outcome: OracleVerdict,
    /// The exit status, if the command exited by itself.
    pub exit: Option<i32>,
    pub record: OracleRecord,
    /// `Some` if a known runner's results or a stated `junit` report were read.
    pub tests: Option<Vec<TestResult>>,
    /// The tests of `must_pass` that ended as expected failures. `outcome` does not count them.
    pub xfailed: Vec<String>,
    /// What the command wrote to `$NANO_SCORE`, which only a grader's score takes.
    pub stated_score: Option<String>,
    /// For `oracle.log`.
    pub log: String,
}

impl OracleRun {
    /// A FAIL for which the oracle could not run.
    pub fn not_run(reason: String) -> Self {
        let outcome = OracleVerdict::Fail(reason);
        Self {
            outcome,
            exit: None,
            record: OracleRecord::default(),
            tests: None,
            xfailed: Vec::new(),
            stated_score: None,
            log: String::new(),
        }
    }
}

/// The oracle's decision on a workspace.
pub enum OracleVerdict {
    Pass,
    /// With the reason, in one line.
    Fail(String),
    /// An `error_exit` status, or an interrupt.
    Error(Failure),
}

/// The records of the trial that an oracle may read, as JSON.
pub struct TrialRecords {
    /// The content of `$NANO_TRANSCRIPT`.
    pub transcript: Vec<u8>,
    /// The content of `$NANO_CONTEXT`.
    pub context: Vec<u8>,
}

/// Runs the oracle in a fresh `sandbox`.
/// `is_fixed` tells whether a file of the workspace is as the task made it.
pub async fn judge(
    oracle: &Oracle,
    is_fixed: &dyn Fn(&str) -> bool,
    workspace: &Workspace,
    sandbox: &Sandbox,
    records: &TrialRecords,
    interrupt: &CancellationToken,
) -> Result<OracleRun, Failure> {
    if let Some(pattern) = &oracle.junit {
        junit::clear(workspace, pattern)?;
    }
    let matcher = oracle.output.as_ref().map(|regex| RefCell::new(OutputMatcher::new(regex)));
    let collector = Collector::prepare(oracle, is_fixed, workspace, sandbox).await?;
    let line = collector.as_ref().map_or_else(|| oracle.run.clone(), Collector::command);
    let tap = |chunk: &[u8]| {
        matcher.iter().for_each(|matcher| matcher.borrow_mut().feed(chunk));
        collector.iter().for_each(|collector| collector.feed(chunk));
    };
    let command = Command {
        env: vec![
            (
                "NANO_TRANSCRIPT".to_owned(),
                sandbox.publish("transcript.json", &records.transcript)?,
            ),
            ("NANO_CONTEXT".to_owned(), sandbox.publish("context.json", &records.context)?),
            score_file::variable(sandbox),
        ],
        keep: LOG_LIMIT,
        cancel: Some(interrupt),
        tap: Some(&tap),
        ..Command::new(Program::Shell(&line), oracle.timeout)
    };
    let output = sandbox.run(command).await?;
    let log = output.stdout.text();
    let is_matched = matcher.is_none_or(|matcher| matcher.into_inner().finish(&log));
    let report = oracle.junit.as_ref().map(|pattern| junit::read(workspace, pattern));
    let has_exited_zero = output.termination == Termination::Exited(0);
    let collected = collector.map(|it| it.finish(has_exited_zero)).unwrap_or_default();
    let outcome =
        decide_verdict(oracle, output.termination, is_matched, report.as_ref(), &collected);
    let report = report.and_then(Result::ok);
    let xfailed = match &report {
        Some(report) => must_pass::xfailed(&oracle.must_pass, &report.tests),
        None => must_pass::xfailed(&oracle.must_pass, &collected_cases(oracle, &collected)),
    };
    let stated_tests = report.as_ref().map(TestReport::results);
    let record = |test: &TestResult| TestRecord { name: test.name.clone(), status: test.status };
    let test_records = match &stated_tests {
        Some(tests) => tests.iter().map(record).collect(),
        None => collected.all().map(record).collect(),
    };
    Ok(OracleRun {
        outcome,
        exit: if let Termination::Exited(status) = output.termination {
            Some(status)
        } else {
            None
        },
        tests: collected.deciding.or(stated_tests),
        xfailed,
        stated_score: score_file::read(sandbox),
        record: OracleRecord {
            timed_out: output.termination == Termination::TimedOut,
            output_tail: text::tail(&log, TAIL_LIMIT).to_owned(),
            tests: test_records,
        },
        log,
    })
}

fn decide_verdict(
    oracle: &Oracle,
    termination: Termination,
    is_matched: bool,
    report: Option<&Result<TestReport, String>>,
    collected: &Collected,
) -> OracleVerdict {
    let fail_reason = match termination {
        Termination::Cancelled => return OracleVerdict::Error(Failure::interrupted()),
        Termination::Exited(status) if oracle.error_exit.contains(&status) => {
            let message = format!(
                "the oracle exited {status}, which `error_exit` lists as its own fault; see oracle.log"
            );
            return OracleVerdict::Error(Failure::new(FailureKind::Oracle, message));
        }
        Termination::TimedOut => Some(format!(
            "the oracle timed out after {}",
            humantime::format_duration(oracle.timeout)
        )),
        Termination::OverLimit => {
            Some("the oracle went over the memory or process limit".to_owned())
        }
        Termination::Exited(0) => unmet_condition(oracle, is_matched, report)
            .or_else(|| collected.objection.clone())
            .or_else(|| unmet_in_collected(oracle, collected))
            .map(|unmet| format!("the oracle exited 0, but {unmet}")),
        Termination::Exited(status) => {
            let failures = report.and_then(|report| report.as_ref().ok()?.failures());
            let failures = failures.or_else(|| collected.failures());
            let detail = failures.map(|failures| format!(": {failures}")).unwrap_or_default();
            Some(format!("the oracle exited {status}{detail}"))
        }
    };
    fail_reason
        .map_or(OracleVerdict::Pass, |reason| OracleVerdict::Fail(text::one_line(&reason, 400)))
}

/// Checks `must_pass` for a task that states no `junit`.
fn unmet_in_collected(oracle: &Oracle, collected: &Collected) -> Option<String> {
    if oracle.junit.is_some() {
        return None;
    }
    must_pass::unmet(&oracle.must_pass, &collected_cases(oracle, collected))
}

/// The collected tests, in the form that `must_pass` searches. Empty if it lists none.
fn collected_cases(oracle: &Oracle, collected: &Collected) -> Vec<TestCase> {
    let needed = collected.all().filter(|_| !oracle.must_pass.is_empty());
    needed.map(TestCase::from_result).collect()
}

fn unmet_condition(
    oracle: &Oracle,
    is_matched: bool,
    report: Option<&Result<TestReport, String>>,
) -> Option<String> {
    if let Some(regex) = oracle.output.as_ref().filter(|_| !is_matched) {
        return Some(format!("its output does not match `{regex}`"));
    }
    match report? {
        Err(unreadable) => Some(unreadable.clone()),
        Ok(report) => (report.failures())
            .or_else(|| must_pass::unmet(&oracle.must_pass, &report.tests))
            .or_else(|| report.ran_no_tests().then(|| "no test ran".to_owned())),
    }
}
