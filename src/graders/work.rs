//! What graders look at.

use crate::record::{Failure, FailureKind, TrialResult};
use crate::workspace::Workspace;

/// The agent's work in one trial, with secrets masked in its records.
pub struct Work<'a> {
    /// The result so far, which has the prompt, the transcript and the final message.
    pub result: &'a TrialResult,
    /// The text of `changes.patch`.
    pub patch: &'a str,
    /// The files as the agent left them, after protected paths were restored. `None` if no grader
    /// needs them.
    pub workspace: Option<&'a Workspace>,
}

impl Work<'_> {
    pub(super) fn files(&self) -> Result<&Workspace, Failure> {
        let missing = || Failure::new(FailureKind::Internal, "a grader has no workspace to read");
        self.workspace.ok_or_else(missing)
    }
}
