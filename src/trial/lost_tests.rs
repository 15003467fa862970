//! Which of the control run's tests a passing trial must have run too.

use std::collections::HashSet;
use std::path::Path;

use super::control_cache::ControlRun;
use super::prepare::TaskCopy;
use crate::oracle;
use crate::record::ControlSource;
use crate::runners::{self, TestResult};
use crate::workspace::is_test_file;

/// How a passing trial's tests fall short of the control run's.
pub(super) enum LostTests {
    None,
    /// A test that the agent could not change was skipped or did not run. That is a FAIL.
    Required(String),
    /// The agent may have had the right to remove the test, so the result only warns.
    Changeable(String),
}

pub(super) fn lost_tests(
    copy: &TaskCopy,
    control: &ControlRun,
    expected: &[TestResult],
    tests: &[TestResult],
) -> LostTests {
    let TaskCopy { start, protection, hidden, .. } = copy;
    let is_protected = |file: &str| {
        hidden.as_ref().is_some_and(|hidden| hidden.claims(file.as_ref()))
            || (start.workspace.has(file.as_ref()) && protection.covers(file))
    };
    let mut solution_paths = control.solution_paths.iter();
    let solution_has_tests =
        solution_paths.any(|it| is_test_file(it.as_ref()) && !is_protected(it));
    let new_files = control.solution_paths.iter().map(Path::new);
    let new_files = Vec::from_iter(new_files.filter(|path| !start.workspace.has(path)));
    let reported: HashSet<&str> = tests.iter().map(|test| &*test.name).collect();

    let mut required = Vec::new();
    let mut changeable = Vec::new();
    for test in expected.iter().filter(|test| !test.may_fail) {
        let is_reported = reported.contains(&*test.name);
        if !is_reported && new_files.iter().any(|file| is_case_for(test, file)) {
            continue;
        }
        match &test.file {
            // With no file, a missing test may be one that the solution brought.
            None if solution_has_tests && !is_reported => changeable.push(test),
            None => required.push(test),
            // What failed to load may be a whole package, whose folder no rule names.
            Some(file) if test.is_load_error && Path::new(file).extension().is_none() => {
                required.push(test);
            }
            Some(file) if is_protected(file) => required.push(test),
            Some(_) if runners::module_files(test).iter().any(|file| is_protected(file)) => {
                required.push(test);
            }
            Some(_) if is_reported || control.record.source == ControlSource::Untouched => {
                changeable.push(test);
            }
            Some(_) => {}
        }
    }
    (oracle::shortfall(&required, tests).map(LostTests::Required))
        .or_else(|| oracle::shortfall(&changeable, tests).map(LostTests::Changeable))
        .unwrap_or(LostTests::None)
}

/// Whether `test` is one case of a test that runs for each source file, and is about this file.
fn is_case_for(test: &TestResult, file: &Path) -> bool {
    let Some((_, parameters)) =
        test.name.rsplit("::").next().and_then(|it| it.split_once(['[', '/']))
    else {
        return false;
    };
    let mut words = parameters.split(|c: char| !c.is_alphanumeric() && c != '_');
    file.file_stem().is_some_and(|stem| words.any(|word| stem == word))
}
