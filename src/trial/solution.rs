//! A task's reference solution, which takes the place of an agent.

use super::spec::Trial;
use crate::record::Failure;
use crate::sandbox::{Command, Program, Sandbox};
use crate::text;
use crate::workspace::{Layer, Workspace};

/// In a solution, this file holds the agent's final message. It is not left in the workspace.
const FINAL_MESSAGE: &str = "FINAL_MESSAGE.md";
const MAX_OUTPUT_IN_WARNING: usize = 400;

/// What a solution's files did to a workspace.
#[derive(Default)]
pub struct AppliedSolution {
    /// The paths that they wrote or removed.
    pub paths: Vec<String>,
    pub final_message: Option<String>,
}

/// Puts the solution's files in place, and then runs `solve`. A patch that fails changes nothing.
pub(super) fn apply_solution(
    trial: &Trial<'_>,
    workspace: &Workspace,
    sandbox: &Sandbox,
) -> Result<AppliedSolution, Failure> {
    let Some(task) = trial.task() else { return Ok(AppliedSolution::default()) };
    let applied = task.solution.as_ref().map(|layer| overlay(layer, workspace)).transpose()?;
    if let Some(line) = &task.solve {
        run(trial, line, sandbox)?;
    }
    Ok(applied.unwrap_or_default())
}

fn overlay(layer: &Layer, workspace: &Workspace) -> Result<AppliedSolution, Failure> {
    let mut paths = workspace.overlay(layer)?;
    if paths.extract_if(.., |path| path == FINAL_MESSAGE).count() == 0 {
        return Ok(AppliedSolution { paths, final_message: None });
    }
    let unreadable = |error| Failure::io("read", FINAL_MESSAGE.as_ref(), &error);
    let message = workspace.dir().read_to_string(FINAL_MESSAGE).map_err(unreadable)?;
    workspace.dir().remove_file(FINAL_MESSAGE).map_err(unreadable)?;
    let message = message.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    Ok(AppliedSolution { paths, final_message: Some(message) })
}

/// As with an agent, whatever the command leaves is graded, however it ends.
fn run(trial: &Trial<'_>, line: &str, sandbox: &Sandbox) -> Result<(), Failure> {
    let context = trial.context;
    let command = Command {
        cancel: Some(&context.interrupt),
        ..Command::new(Program::Shell(line), trial.limits().time)
    };
    let output = context.block_on(sandbox.run(command))?;
    let Some(how) = output.termination.fault("ran out of time (raise limits.time)")? else {
        return Ok(());
    };
    let printed = context.secrets.masked(output.stdout.text());
    let end = text::one_line(text::tail(&printed, MAX_OUTPUT_IN_WARNING), MAX_OUTPUT_IN_WARNING);
    trial.journal.warn(format!("`solve` {how}: {end}"));
    Ok(())
}
