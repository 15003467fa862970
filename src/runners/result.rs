//! The results of tests, in one form for all runners.

use std::path::Path;

use crate::record::TestStatus;
use crate::sandbox::WORKSPACE;
use crate::text;

/// How one test ended.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TestResult {
    /// The same in every run.
    pub name: String,
    /// The file that defines the test, relative to the workspace.
    pub file: Option<String>,
    pub status: TestStatus,
    /// This entry stands for a test file or a package that did not load or compile.
    pub is_load_error: bool,
    /// It passed although it is marked as an expected failure, so another run need not pass it.
    pub may_fail: bool,
}

impl TestResult {
    pub fn new(name: impl Into<String>, file: Option<String>, status: TestStatus) -> Self {
        Self { name: name.into(), file, status, is_load_error: false, may_fail: false }
    }

    /// The entry for a file or a package's folder that did not load or compile.
    pub fn load_error(path: String) -> Self {
        Self { is_load_error: true, ..Self::new(path.clone(), Some(path), TestStatus::Error) }
    }

    /// What identifies the test across runs: its file and its name.
    pub fn id(&self) -> (Option<&str>, &str) {
        (self.file.as_deref(), &self.name)
    }

    /// Whether it belongs to the file or package of `load_error`, or may do so.
    pub fn is_inside(&self, load_error: &Self) -> bool {
        let paths = self.file.as_ref().zip(load_error.file.as_ref());
        paths.is_none_or(|(file, outer)| outer == "." || Path::new(file).starts_with(outer))
    }

    /// An expected failure counts too, since code under test can declare one.
    pub fn is_skipped(&self) -> bool {
        matches!(self.status, TestStatus::Skipped | TestStatus::Xfailed)
    }

    pub fn has_failed(&self) -> bool {
        self.status.is_failure()
    }
}

/// Describes the failures among `tests` in one line, if there are any.
pub fn describe_failures(tests: &[TestResult]) -> Option<String> {
    let failed = tests.iter().filter(|test| test.has_failed());
    let first = &failed.clone().next()?.name;
    Some(format!(
        "{} of {} failed, first {first}",
        failed.count(),
        text::count(tests.len(), "test")
    ))
}

/// What one process of a runner reported.
#[derive(Debug, Default, PartialEq)]
pub struct Session {
    pub tests: Vec<TestResult>,
    /// What ended before its tests did: the runner, a package or a file.
    pub unfinished: Option<String>,
    /// The process itself exited with a failure, so its runner saw that.
    pub has_exited_with_failure: bool,
}

/// An absolute path as a path in the workspace, where `.` is the workspace itself.
pub fn in_workspace(path: &str) -> Option<String> {
    let relative = Path::new(path).strip_prefix(WORKSPACE).ok()?.to_str()?;
    Some(if relative.is_empty() { "." } else { relative }.to_owned())
}

/// Joins paths in the workspace, where `.` is the workspace itself.
pub fn join(folder: &str, name: &str) -> String {
    if matches!(folder, "" | ".") { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The values of the lines of a report that start with `key` and a space.
pub fn values<'a>(report: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    report.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
}
