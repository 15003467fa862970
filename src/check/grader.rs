//! Runs a task's oracle on a solution, a cassette or a cheat.

use std::cell::RefCell;

use super::cheats::Cheat;
use crate::record::{Failure, FailureKind, TrialResult, Verdict};
use crate::sandbox::Scratch;
use crate::task::Task;
use crate::trial::{self, ModelChoice, RunContext, SharedTask, TrialSlot};
use crate::workspace::Workspace;

/// In a solution, this file holds the agent's final message. It is not left in the workspace.
const FINAL_MESSAGE: &str = "FINAL_MESSAGE.md";

/// The result of grading a task's solution.
pub struct Solved {
    pub result: TrialResult,
    /// The paths that the solution writes or removes.
    pub paths: Vec<String>,
    pub has_message: bool,
}

/// Grades edits of one task.
#[derive(Clone, Copy)]
pub struct Grader<'a> {
    pub context: &'a RunContext,
    pub prepared: &'a SharedTask,
    pub progress: &'a dyn Fn(),
}

/// Changes a workspace as an agent would, and gives its final message.
type Edit<'a> = &'a dyn Fn(&Workspace) -> Result<String, Failure>;

impl Grader<'_> {
    pub fn task(&self) -> &Task {
        &self.prepared.task
    }

    /// A PASS or a FAIL.
    pub fn grade(&self, edit: Edit<'_>) -> Result<TrialResult, Failure> {
        let mut result = trial::run_edit(self.context, self.prepared, edit);
        (self.progress)();
        result.error.take().map_or(Ok(result), Err)
    }

    /// `None` if the task has no solution.
    pub fn solve(&self) -> Result<Option<Solved>, Failure> {
        let Some(layer) = &self.task().solution else { return Ok(None) };
        let laid = RefCell::new(Vec::new());
        let result = self.grade(&|workspace| {
            *laid.borrow_mut() = workspace.overlay(layer)?;
            if !laid.borrow().iter().any(|path| path == FINAL_MESSAGE) {
                return Ok(String::new());
            }
            let unreadable = |error| Failure::io("read", FINAL_MESSAGE.as_ref(), &error);
            let message = workspace.dir().read_to_string(FINAL_MESSAGE).map_err(unreadable)?;
            workspace.dir().remove_file(FINAL_MESSAGE).map_err(unreadable)?;
            Ok(message.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
        })?;
        let (message, paths): (Vec<_>, _) =
            laid.into_inner().into_iter().partition(|path| path == FINAL_MESSAGE);
        Ok(Some(Solved { result, paths, has_message: !message.is_empty() }))
    }

    /// A cassette that runs out has stopped passing, which is a result like any other.
    pub fn replay(&self, turns: &ModelChoice) -> Result<TrialResult, Failure> {
        let scratch = Scratch::new()?;
        let slot = TrialSlot { number: 1, folder: &scratch.path().join("trial"), model: turns };
        let result = trial::run(self.context, self.prepared, slot, &());
        (self.progress)();
        result
            .error
            .clone()
            .filter(|error| error.kind != FailureKind::Cassette)
            .map_or(Ok(result), Err)
    }

    /// The trial, if the cheat passed. An oracle that declares itself broken has not been fooled.
    pub fn cheat(&self, cheat: &Cheat) -> Result<Option<TrialResult>, Failure> {
        match self.grade(&|workspace| Ok(cheat.apply(workspace))) {
            Ok(result) => Ok((result.verdict == Verdict::Pass).then_some(result)),
            Err(failure) if failure.kind == FailureKind::Oracle => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}
