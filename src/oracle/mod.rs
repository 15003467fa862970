//! The verdict, and what must be protected for it to mean something.

use tokio_util::sync::CancellationToken;

use crate::record::{Failure, OracleRecord};
use crate::sandbox::Sandbox;
use crate::task::{Oracle, Task};
use crate::workspace::{Protection, Workspace};

/// The defaults, what the oracle command calls for, and the task's `protect` and `writable`.
pub fn protection(task: &Task) -> Result<Protection, Failure> {
    todo!()
}

/// The workspace paths that the oracle command names.
pub fn named_files(oracle: &Oracle) -> Vec<String> {
    todo!()
}

/// Warnings about changed files that the oracle command names and `writable` does not list.
pub fn suspicious_changes(task: &Task, changed: &[String]) -> Vec<String> {
    todo!()
}

/// Fails if a program that the oracle calls by name is missing on the host.
pub async fn preflight(oracle: &Oracle, sandbox: &Sandbox) -> Result<(), Failure> {
    todo!()
}

pub struct Ruling {
    pub outcome: Outcome,
    pub exit: Option<i32>,
    pub record: OracleRecord,
    /// For `oracle.log`.
    pub log: String,
}

pub enum Outcome {
    Pass,
    /// Why, in one line.
    Fail(String),
    /// An `error_exit` status, or an interrupt.
    Error(Failure),
}

/// Runs the oracle in a fresh `sandbox`. `transcript` is the content of `$NANO_TRANSCRIPT`.
pub async fn judge(
    oracle: &Oracle,
    workspace: &Workspace,
    sandbox: &Sandbox,
    transcript: &[u8],
    interrupt: &CancellationToken,
) -> Result<Ruling, Failure> {
    todo!()
}
