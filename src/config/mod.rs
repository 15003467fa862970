//! Parses Claude Code's configuration files: settings, hooks, MCP servers, skills, subagents and
//! instructions.

mod agents;
mod deprecated;
mod diagnostics;
mod files;
mod front_matter;
mod hooks;
mod instructions;
mod json;
mod matcher;
mod server_pattern;
mod servers;
mod settings;
mod skills;

pub use agents::AgentType;
pub(crate) use agents::is_task_tool;
#[doc(hidden)]
pub use deprecated::*;
pub use hooks::{Handler, HookEvent, HookSet};
pub(crate) use instructions::InstructionFile;
pub use instructions::ScopedInstructions;
pub(crate) use instructions::imports;
pub use servers::{Server, Transport};
pub use settings::Settings;
pub use skills::Skill;
pub(crate) use skills::skill_commands;

use crate::problem::Problem;
use files::ConfigFiles;

/// The extensions by which a word in the command of a hook, a server or a skill is known as a script.
pub(crate) const SCRIPT_EXTENSIONS: [&str; 10] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];

/// The whole configuration of a workspace, read once from its starting state.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The workspace's settings, overridden by the task's. Its `warnings` cover every configuration
    /// file.
    pub settings: Settings,
    /// `NANO.md`, `CLAUDE.md` or `AGENTS.md`, and rules, ready to show; empty if there are none.
    pub instructions: String,
    scoped: Vec<ScopedInstructions>,
    /// The files from which `instructions` and `scoped` were made.
    pub(crate) instruction_files: Vec<InstructionFile>,
    pub servers: Vec<Server>,
    pub skills: Vec<Skill>,
    /// Empty if the workspace defines none; `general-purpose` is not listed.
    pub agents: Vec<AgentType>,
}

impl Project {
    /// Reads the configuration. `task` has the settings of the manifest and of the task's own
    /// `settings.json`.
    pub fn read(workspace: &cap_std::fs::Dir, task: &Settings) -> Result<Self, Problem> {
        let mut files = ConfigFiles::new(workspace);
        let mut settings = Settings::of_workspace(&mut files, task)?;
        let switches = &settings.switches;

        let servers = servers::read(&mut files, &switches.servers_off)?;
        let skills = skills::read(&mut files, switches)?;
        let agents = agents::read(&mut files, &skills)?;
        let (instructions, scoped, instruction_files) =
            instructions::read(&mut files, &switches.instructions_off)?;
        settings.warnings.extend(files.into_warnings());
        Ok(Self { settings, instructions, scoped, instruction_files, servers, skills, agents })
    }

    /// The path-specific instructions to show once this workspace path is read or changed.
    pub fn instructions_for(&self, path: &str) -> Vec<&ScopedInstructions> {
        self.scoped.iter().filter(|rule| rule.covers(path)).collect()
    }
}
