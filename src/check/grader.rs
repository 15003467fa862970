//! Runs a task's oracle on a solution, a cassette or a cheat.

use super::cheats::Cheat;
use crate::record::{Failure, FailureKind, TrialResult, Verdict};
use crate::sandbox::Scratch;
use crate::task::Task;
use crate::trial::{self, AppliedSolution, ModelChoice, RunContext, SharedTask, TrialSlot};
use crate::workspace::Workspace;

/// The result of grading a task's solution.
pub struct Solved {
    pub result: TrialResult,
    /// The paths that the solution writes or removes.
    pub paths: Vec<String>,
    pub has_message: bool,
}

/// Turns a trial that ended in an ERROR into `Err`.
pub fn unless_error(mut result: TrialResult) -> Result<TrialResult, Failure> {
    result.error.take().map_or(Ok(result), Err)
}

/// Grades edits of one task.
#[derive(Clone, Copy)]
pub struct EditGrader<'a> {
    pub context: &'a RunContext,
    pub prepared: &'a SharedTask,
    pub progress: &'a dyn Fn(&str),
}

/// Changes a workspace as an agent would, and gives its final message.
type Edit<'a> = &'a dyn Fn(&Workspace) -> Result<String, Failure>;

impl EditGrader<'_> {
    pub fn task(&self) -> &Task {
        &self.prepared.task
    }

    /// A PASS or a FAIL. `step` says what is being done, for the progress display.
    pub fn grade(&self, step: &str, edit: Edit<'_>) -> Result<TrialResult, Failure> {
        (self.progress)(step);
        unless_error(trial::run_edit(self.context, self.prepared, edit))
    }

    /// `None` if the task has no solution.
    pub fn solve(&self) -> Result<Option<Solved>, Failure> {
        if !self.task().has_solution() {
            return Ok(None);
        }
        (self.progress)("grading the solution");
        let (result, applied) = trial::run_solution(self.context, self.prepared, false);
        let result = unless_error(result)?;
        let AppliedSolution { mut paths, final_message } = applied;
        if self.task().solve.is_some() {
            paths = result.files.keys().chain(&result.files_omitted).cloned().collect();
        }
        Ok(Some(Solved { result, paths, has_message: final_message.is_some() }))
    }

    /// A cassette that no longer fits the task gives a result that does not pass, and no `Err`.
    pub fn replay(&self, turns: &ModelChoice) -> Result<TrialResult, Failure> {
        let scratch = Scratch::new()?;
        let slot = TrialSlot { number: 1, folder: &scratch.path().join("trial"), model: turns };
        (self.progress)("replaying the cassette");
        let result = trial::run(self.context, self.prepared, slot, &());
        result
            .error
            .clone()
            .filter(|error| error.kind != FailureKind::Cassette)
            .map_or(Ok(result), Err)
    }

    /// `None` if the oracle declared itself broken, in which case it has not been fooled.
    pub fn cheat(&self, cheat: &Cheat) -> Result<Option<TrialResult>, Failure> {
        let step = format!("trying a cheat: {}", cheat.description);
        match self.grade(&step, &|workspace| Ok(cheat.apply(workspace))) {
            Ok(result) => Ok(Some(result)),
            Err(failure) if failure.kind == FailureKind::Oracle => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    pub fn stops(&self, cheat: &Cheat) -> Result<bool, Failure> {
        Ok(self.cheat(cheat)?.is_none_or(|result| result.verdict != Verdict::Pass))
    }
}
