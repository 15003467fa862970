//! The results of tests, in one form for all runners.

use crate::record::TestStatus;

/// How one test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestResult {
    /// The same in every run.
    pub name: String,
    /// The file that defines the test, relative to the workspace.
    pub file: Option<String>,
    pub status: TestStatus,
    /// This entry stands for a test file or a package that did not load or compile.
    pub is_load_error: bool,
}
