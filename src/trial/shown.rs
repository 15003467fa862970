//! Starts the record of what the model is shown, with the workspace's files that it should look for.

use std::path::Path;

use super::prepare::TrialWorkspace;
use crate::config::InstructionFile;
use crate::record::{ContextLog, Journal};

/// These are watched even where nano's own rules pass over them, since another agent may not.
const ROOT_FILES: [&str; 3] = ["CLAUDE.md", "AGENTS.md", "GEMINI.md"];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Call it before the agent starts, which could change the files.
pub(super) fn begin(journal: &Journal<'_>, workspace: &TrialWorkspace) {
    let mut log = ContextLog::begin(journal.secrets().clone());
    let project = &workspace.project;
    let at_root = Vec::from_iter(ROOT_FILES.into_iter().filter_map(|path| {
        let bytes = workspace.files.read(Path::new(path), MAX_FILE_BYTES).ok()?;
        InstructionFile::new(path, String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
    }));
    for file in project.instruction_files.iter().chain(&at_root) {
        log.watch_instructions(&file.path, &file.text);
    }
    for skill in &project.skills {
        log.watch_skill(&skill.name, &fixed_text(&skill.body));
    }
    *journal.context() = log;
}

/// The parts of a skill that no argument and no command's output replaces.
fn fixed_text(body: &str) -> String {
    let lines = body.split("```!").next().unwrap_or_default().lines();
    let starts = lines.filter_map(|line| line.split(['$', '\\']).next()?.split("!`").next());
    Vec::from_iter(starts).join("\n")
}
