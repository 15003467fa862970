//! Decides whether a tool call may run, from the permission mode and the rules.
//!
//! This module does no I/O.

mod decide;
mod deprecated;
mod files;
mod line;
mod path;
mod programs;
mod rule;
mod rules;
mod shell;
mod suggest;
mod wildcard;

use serde::{Deserialize, Serialize};

pub use self::line::{redirected_inputs, simple_commands};
pub(crate) use self::path::{absolute, below, glob, normalize};
pub use self::rules::Rules;
pub(crate) use self::shell::{CommandContext, StatusUse, commands_in_context};
pub(crate) use self::wildcard::Wildcard;
#[doc(hidden)]
pub use deprecated::*;

/// The permission mode, which decides what happens to a tool call that no rule matches.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "camelCase")]
#[value(rename_all = "camelCase")]
pub enum Mode {
    #[serde(alias = "manual")]
    Default,
    AcceptEdits,
    Plan,
    DontAsk,
    BypassPermissions,
}

/// What a permission rule does to the calls that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    /// Reads the name or size of a file, but not its content.
    Look,
    Read,
    Edit,
}

/// The permission mode and the rules that together decide each tool call.
#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub rules: Rules,
}

impl Policy {
    /// Whether the model is offered this tool. A deny rule with no specifier removes the tool.
    pub fn offers(&self, tool: &str) -> bool {
        !self.rules.with(Effect::Deny).any(|rule| rule.covers_all_of(tool))
    }

    /// Whether searches and listings must leave out this absolute, normalized path.
    pub fn hides(&self, path: &str) -> bool {
        let restricts = |effect| self.rules.restricting_path(effect, Access::Read, path).is_some();
        restricts(Effect::Deny) || restricts(Effect::Ask)
    }
}

/// A single rule that is used as the `if` condition of a hook.
#[derive(Clone, Debug)]
pub struct Condition(Rules);

impl Condition {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Rules::default();
        rules.add(Effect::Ask, text, "")?;
        Ok(Self(rules))
    }

    /// Whether the call matches, in the way that it would match an ask rule. A shell line that
    /// cannot be parsed always matches, because the hook may be there to block commands.
    pub fn matches(&self, call: &Call<'_>) -> bool {
        let target = decide::CallTarget::of(call, &self.0);
        let applies_to_tool = self.0.with(Effect::Ask).any(|rule| rule.applies_to(call.tool));
        match &target {
            decide::CallTarget::Line(_) if !applies_to_tool => false,
            decide::CallTarget::Line(line) if line.parse_error.is_some() => true,
            _ => target.restricting_rule(&self.0, Effect::Ask, call).is_some(),
        }
    }
}

/// A call to any tool, built-in or not.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a serde_json::Value,
    /// Whether a PreToolUse hook answered `allow`. Deny rules, ask rules and plan mode still apply.
    pub hook_allows: bool,
    /// Resolves the paths that the call names.
    pub place: &'a dyn PathResolver,
}

/// The file system queries that a decision needs. The caller implements them, so that this module
/// does no I/O.
pub trait PathResolver {
    /// The shell's working folder, as an absolute path under `/workspace`.
    fn cwd(&self) -> String;
    /// An absolute path, normalized, with its symlinks followed as far as it exists.
    fn resolve(&self, path: &str) -> String;
    /// The names in a folder of the workspace; none for any other path.
    fn names(&self, folder: &str) -> Vec<String>;
}

/// Whether a tool call may run. The text names the rule and its file, or the part of the call that
/// no rule allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    /// The call may run only if a person approves it.
    Ask(String),
    Deny(String),
}

/// Whether `word` is in a space-separated list of words.
pub(crate) fn in_list(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
