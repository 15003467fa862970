//! The `run` grader: turns the run of a command into a score.

use std::collections::{HashMap, HashSet};

use super::score::Mark;
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{Failure, FailureKind};
use crate::report::figures::some_of;
use crate::runners::TestResult;
use crate::text;

const LAST_LINE_WIDTH: usize = 200;

/// The score of a command that has passed or failed. Its log must be masked.
///
/// Only a command that passes gives its own score: the agent's code, which it runs, could write one.
pub fn mark_command(run: &OracleRun) -> Result<Mark, Failure> {
    let last_line = run.log.lines().rfind(|line| !line.trim().is_empty());
    let output = last_line.map(|line| format!(": {}", text::one_line(line, LAST_LINE_WIDTH)));
    let output = output.unwrap_or_default();
    match (&run.outcome, &run.stated_score) {
        (OracleVerdict::Error(failure), _) => Err(failure.clone()),
        (OracleVerdict::Fail(reason), _) => Ok(Mark::pass_if(false, of_command(reason) + &output)),
        (OracleVerdict::Pass, None) => Ok(Mark::pass_if(true, "the command exited 0")),
        (OracleVerdict::Pass, Some(stated)) => {
            let number = stated.trim_start_matches('\u{feff}').trim().parse::<f64>().ok();
            let score = number.filter(|score| (0.0..=1.0).contains(score)).ok_or_else(|| {
                let stated = text::one_line(stated, 60);
                let message = format!(
                    "$NANO_SCORE holds `{stated}`; write a number from 0 to 1, such as 0.75"
                );
                Failure::new(FailureKind::Oracle, message)
            })?;
            let reason = format!("the command gave this score{output}");
            // `-0` is in the range too.
            Ok(Mark { score: Some(score.abs()), reason })
        }
    }
}

/// The share of the tests that pass, for a command that failed. `None` if all of them passed, since
/// the command then failed for another reason.
///
/// `expected` holds the control run's tests. They count even if the agent's code kept them from
/// running, and the tests that the agent added count only if they fail.
pub fn mark_tests(tests: &[TestResult], expected: Option<&[&TestResult]>) -> Option<Mark> {
    let mut missing: HashMap<_, usize> = HashMap::new();
    let mut unloaded = Vec::new();
    for test in expected.into_iter().flatten().filter(|test| !test.is_skipped() && !test.may_fail) {
        if test.is_load_error {
            unloaded.push(*test);
        } else {
            *missing.entry(test.id()).or_default() += 1;
        }
    }
    let mut passed = 0;
    let mut not_passed = Vec::new();
    let mut loaded = HashSet::new();
    for test in tests.iter().filter(|test| !test.is_skipped()) {
        let is_listed = missing.get_mut(&test.id()).filter(|count| **count > 0);
        let is_listed = is_listed.map(|count| *count -= 1).is_some();
        // The control run cannot list the tests of a file that did not load there.
        let file = unloaded.iter().position(|file| test.is_inside(file));
        loaded.extend(file);
        if test.has_failed() {
            not_passed.push(test.name.as_str());
        } else if is_listed || file.is_some() || expected.is_none() {
            passed += 1;
        }
    }
    let mut lost = Vec::from_iter(
        missing.into_iter().flat_map(|((_, name), count)| std::iter::repeat_n(name, count)),
    );
    let still_unloaded = unloaded.iter().enumerate().filter(|(index, _)| !loaded.contains(index));
    lost.extend(still_unloaded.map(|(_, file)| file.name.as_str()));
    lost.sort();
    not_passed.extend(lost);
    let total = passed + not_passed.len();
    (!not_passed.is_empty()).then(|| Mark {
        score: Some(passed as f64 / total as f64),
        reason: format!(
            "{passed} of {} passed, but not {}",
            text::count(total, "test"),
            some_of(&not_passed)
        ),
    })
}

/// Makes a sentence about an oracle speak of a grader's command.
pub fn of_command(text: &str) -> String {
    text.replacen("the oracle", "the command", 1).replacen("oracle.log", "graders.log", 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::TestStatus;

    /// Each test is `STATUS FILE NAME`, with `P`assed, `F`ailed, `S`kipped, `X`failed or `L`oad error.
    fn share(control: Option<&[&str]>, trial: &[&str]) -> Option<f64> {
        let parse = |line: &&str| {
            let words = Vec::from_iter(line.split(' '));
            let status = match words[0] {
                "P" => TestStatus::Passed,
                "S" => TestStatus::Skipped,
                "X" => TestStatus::Xfailed,
                _ => TestStatus::Failed,
            };
            let file = Some(words[1].to_owned());
            TestResult { is_load_error: words[0] == "L", ..TestResult::new(words[2], file, status) }
        };
        let control = control.map(|lines| Vec::from_iter(lines.iter().map(parse)));
        let control = control.as_ref().map(Vec::from_iter);
        mark_tests(&Vec::from_iter(trial.iter().map(parse)), control.as_deref())?.score
    }

    #[test]
    fn the_agent_cannot_raise_its_share_by_adding_skipping_or_losing_tests() {
        let control = Some(&["P a w", "F a x", "F a y", "F a z", "S a off"][..]);
        for trial in [
            &["P a w", "F a x", "F a y", "F a z", "S a off"][..],
            &["P a w", "F a x", "F a y", "F a z", "P a new", "P b new"],
            &["P a w", "F a x", "S a y", "X a z"],
            &["P a w", "P a w"],
        ] {
            assert_eq!(share(control, trial), Some(0.25), "{trial:?}");
        }
    }

    #[test]
    fn the_tests_of_a_file_that_did_not_load_count_once_it_loads() {
        let control = Some(&["L a a", "P b x"][..]);
        assert_eq!(share(control, &["P a x", "P a y", "F a z", "P b x"]), Some(0.75));
        assert_eq!(share(control, &["L a a", "P b x"]), Some(0.5));
        assert_eq!(share(control, &["P b x"]), Some(0.5));
    }

    #[test]
    fn with_no_control_run_every_test_that_ran_counts() {
        assert_eq!(share(None, &["P a x", "F a y", "S a z"]), Some(0.5));
        assert_eq!(share(None, &["P a x"]), None);
    }
}
