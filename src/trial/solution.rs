//! A task's reference solution, as an edit that takes the place of an agent.

use crate::record::Failure;
use crate::workspace::{Layer, Workspace};

/// In a solution, this file holds the agent's final message. It is not left in the workspace.
const FINAL_MESSAGE: &str = "FINAL_MESSAGE.md";

/// What a solution did to a workspace.
#[derive(Default)]
pub struct AppliedSolution {
    /// The paths that it wrote or removed.
    pub paths: Vec<String>,
    pub final_message: Option<String>,
}

pub fn apply_solution(layer: &Layer, workspace: &Workspace) -> Result<AppliedSolution, Failure> {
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
