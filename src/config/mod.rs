//! Claude Code's configuration files, parsed once into values.

use std::collections::BTreeMap;
use std::path::Path;

use crate::policy::{Mode, Rules};
use crate::problem::Problem;

/// Permissions, hooks and environment from any number of files.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only a manifest and a task's `settings.json` state one.
    pub mode: Option<Mode>,
    /// Whether a manifest or a task's `settings.json` has an allow list.
    pub has_allow_list: bool,
    pub rules: Rules,
    pub hooks: HookSet,
    pub env: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Settings {
    /// Reads a task's own `settings.json`. `name` is what denials and warnings call it.
    pub fn of_task(path: &Path, name: &str) -> Result<Self, Problem> {
        todo!()
    }
    /// Rules and hooks add up; `stronger` wins on the mode and on each variable.
    pub fn merge(&mut self, stronger: Settings) {
        todo!()
    }
}

#[derive(Clone, Debug, Default)]
pub struct HookSet {}

impl HookSet {
    /// Parses a manifest's `hooks`, where an unknown event or key is an error. Also gives warnings.
    pub fn of_manifest(
        hooks: &serde_json::Value,
        name: &str,
    ) -> Result<(Self, Vec<String>), String> {
        todo!()
    }
    pub fn is_empty(&self) -> bool {
        todo!()
    }
}

/// All that a workspace configures, read once from its starting state.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// Its `warnings` hold those of every file.
    pub settings: Settings,
    /// `NANO.md`, `CLAUDE.md` or `AGENTS.md`, and rules, ready to show; empty if there are none.
    pub instructions: String,
    pub servers: Vec<Server>,
    pub skills: Vec<Skill>,
    /// Empty if the workspace defines none; `general-purpose` is not listed.
    pub agents: Vec<AgentType>,
}

impl Project {
    pub fn read(workspace: &cap_std::fs::Dir) -> Result<Self, Problem> {
        todo!()
    }
}

#[derive(Clone, Debug)]
pub struct Server {}

#[derive(Clone, Debug)]
pub struct Skill {}

/// A subagent from `.claude/agents/`.
#[derive(Clone, Debug)]
pub struct AgentType {
    pub name: String,
    pub description: String,
    /// Its system prompt, with the skills that it preloads.
    pub prompt: String,
    pub max_turns: Option<u32>,
}

impl AgentType {
    pub fn may_use(&self, tool: &str) -> bool {
        todo!()
    }
}
