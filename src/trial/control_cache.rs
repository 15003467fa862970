//! The results of a task's control runs, which all its trials share.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::record::ControlRecord;
use crate::runners::TestResult;

/// The control runs of one task, by oracle. The lock is held while one runs.
#[derive(Clone, Default)]
pub struct ControlCache(pub(super) Arc<Mutex<HashMap<String, Arc<ControlRun>>>>);

/// What an oracle gave on a workspace that no agent touched.
#[derive(Serialize, Deserialize)]
pub(super) struct ControlRun {
    pub record: ControlRecord,
    /// `None` if the oracle gave no results for single tests.
    pub tests: Option<Vec<TestResult>>,
    /// The tests of `must_pass` that ended as expected failures.
    pub xfailed: Vec<String>,
    /// The paths that the solution changed.
    pub solution_paths: Vec<String>,
    /// The end of the oracle's output, with secrets masked.
    pub output: String,
    /// The solution failed before it passed.
    pub is_flaky: bool,
    /// It ended on a full disk.
    pub filled_disk: bool,
}
