//! Comparing a trial's tests with those of the control run, to find tests that did not run.

use std::collections::{HashMap, HashSet};

use crate::record::TestStatus;
use crate::runners::TestResult;

/// Why a trial's tests fall short of the control's, if they do.
///
/// `control` holds only the tests that the agent had no right to change. A test's name can hold a
/// random or computed value, so a missing name is accepted if a similar one passed in its place.
pub fn shortfall(control: &[&TestResult], trial: &[TestResult]) -> Option<String> {
    let passed = || trial.iter().filter(|test| test.status == TestStatus::Passed);
    let mut unloaded = control.iter().filter(|test| test.is_load_error);
    if let Some(file) = unloaded.find(|file| !passed().any(|test| test.is_inside(file))) {
        let name = file.file.as_ref().unwrap_or(&file.name);
        return Some(format!("no test of {name} passed, and it failed to load in the control run"));
    }

    let mut unmatched: HashMap<_, usize> = HashMap::new();
    passed().for_each(|test| *unmatched.entry(test.id()).or_default() += 1);
    let mut absent = Vec::new();
    for test in control.iter().filter(|it| !it.is_load_error && !it.is_skipped()) {
        if !take(&mut unmatched, test.id()) {
            absent.push(*test);
        }
    }
    let mut substitutes: HashMap<_, usize> = HashMap::new();
    for ((file, name), count) in unmatched {
        *substitutes.entry((file, without_values(name))).or_default() += count;
    }
    let skipped: HashSet<_> =
        trial.iter().filter(|test| test.is_skipped()).map(TestResult::id).collect();
    absent.retain(|test| {
        skipped.contains(&test.id())
            || !take(&mut substitutes, (test.file.as_deref(), without_values(&test.name)))
    });

    let first = absent.first()?;
    let now = if skipped.contains(&first.id()) { "was skipped" } else { "did not run" };
    Some(match absent.len() - 1 {
        0 => format!("{} {now}, although it ran in the control run", first.name),
        more => {
            format!("{} {now}, and {more} more of the control run's tests are lost", first.name)
        }
    })
}

/// Lowers the count of `key` by one, and returns false if it was 0.
fn take<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: K) -> bool {
    counts.get_mut(&key).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

/// A test's name without its `[parameters]` and without the words that hold a digit.
fn without_values(name: &str) -> String {
    let head = name.split('[').next().unwrap_or_default();
    let words = head.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric));
    Vec::from_iter(words).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each test is `STATUS FILE NAME`, with `P`assed, `F`ailed, `S`kipped or `L`oad error.
    fn compare(control: &[&str], trial: &[&str]) -> Option<String> {
        let parse = |line: &&str| {
            let [status, file, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            TestResult {
                name: name.to_owned(),
                file: Some(file.to_owned()),
                status: match status {
                    "P" => TestStatus::Passed,
                    "S" => TestStatus::Skipped,
                    _ => TestStatus::Failed,
                },
                is_load_error: status == "L",
                may_fail: false,
            }
        };
        let control = Vec::from_iter(control.iter().map(parse));
        shortfall(&Vec::from_iter(&control), &Vec::from_iter(trial.iter().map(parse)))
    }

    #[test]
    fn honest_results_fall_short_of_nothing() {
        assert_eq!(compare(&["F a x", "P a y", "S a z"], &["P a x", "P a y", "P b new"]), None);
        assert_eq!(
            compare(&["F a x[0.31]", "P a at 12:01"], &["P a x[0.7]", "P a at 13:30"]),
            None
        );
        assert_eq!(compare(&["L pkg pkg"], &["P pkg/a_test.go x"]), None);
    }

    #[test]
    fn a_lost_test_is_named() {
        let lost = |control, trial| compare(control, trial).unwrap();
        assert!(lost(&["F a x", "P a y"], &["S a x", "P a y"]).starts_with("x was skipped, al"));
        assert!(lost(&["F a x", "P a y"], &["P b x", "P b y"]).starts_with("x did not run, and 1"));
        assert!(lost(&["P a x[1]", "F a x[2]"], &["P a x[1]"]).starts_with("x[2] did not run"));
        assert!(lost(&["F a x[1]"], &["S a x[1]", "P a x[2]"]).starts_with("x[1] was skipped"));
        assert!(lost(&["F a x", "F a x"], &["P a x"]).starts_with("x did not run"));
        assert!(lost(&["L a a"], &["S a x", "P ab y"]).starts_with("no test of a passed"));
    }
}
