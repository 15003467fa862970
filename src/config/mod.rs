//! Claude Code's configuration files, parsed once into values.

mod agents;
mod files;
mod front_matter;
mod hooks;
mod instructions;
mod json;
mod matcher;
mod notes;
mod servers;
mod settings;
mod skills;

pub use agents::AgentType;
pub use hooks::{Handler, HookEvent, HookSet};
pub use instructions::Scoped;
pub use servers::{Server, Transport};
pub use settings::Settings;
pub use skills::Skill;

use crate::problem::Problem;
use files::Files;

/// All that a workspace configures, read once from its starting state.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The task's settings over the workspace's. Its `warnings` hold those of every file.
    pub settings: Settings,
    /// `NANO.md`, `CLAUDE.md` or `AGENTS.md`, and rules, ready to show; empty if there are none.
    pub instructions: String,
    scoped: Vec<Scoped>,
    pub servers: Vec<Server>,
    pub skills: Vec<Skill>,
    /// Empty if the workspace defines none; `general-purpose` is not listed.
    pub agents: Vec<AgentType>,
}

impl Project {
    /// `task` holds the settings of the manifest and of the task's own `settings.json`.
    pub fn read(workspace: &cap_std::fs::Dir, task: &Settings) -> Result<Self, Problem> {
        let mut files = Files::new(workspace);
        let mut settings = Settings::of_workspace(&mut files, task)?;
        let switches = &settings.switches;

        let servers = servers::read(&mut files, &switches.servers_off)?;
        let skills = skills::read(&mut files, switches)?;
        let agents = agents::read(&mut files, &skills)?;
        let (instructions, scoped) = instructions::read(&mut files, &switches.instructions_off)?;
        settings.warnings.extend(files.into_warnings());
        Ok(Self { settings, instructions, scoped, servers, skills, agents })
    }

    /// What applies to this path of the workspace alone, to show once it is read or changed.
    pub fn instructions_for(&self, path: &str) -> Vec<&Scoped> {
        self.scoped.iter().filter(|rule| rule.covers(path)).collect()
    }
}
