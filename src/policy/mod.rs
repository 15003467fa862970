//! Pure decisions: may this call run?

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
#[doc(hidden)]
pub use deprecated::*;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

/// What a call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    /// Learns its name or size, not what it holds.
    Look,
    Read,
    Edit,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub rules: Rules,
}

impl Policy {
    /// False when a deny rule with no specifier takes the whole tool away.
    pub fn offers(&self, tool: &str) -> bool {
        !self.rules.with(Effect::Deny).any(|rule| rule.covers_all_of(tool))
    }

    /// Whether searches and listings must leave out this absolute, normalized path.
    pub fn hides(&self, path: &str) -> bool {
        let guards = |effect| self.rules.guarding(effect, Access::Read, path).is_some();
        guards(Effect::Deny) || guards(Effect::Ask)
    }
}

/// One rule on its own, for a hook's `if`.
#[derive(Clone, Debug)]
pub struct Condition(Rules);

impl Condition {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Rules::default();
        rules.add(Effect::Ask, text, "")?;
        Ok(Self(rules))
    }

    /// Matches as an ask rule would. A hook may be a guard, so it gets a line that does not parse.
    pub fn matches(&self, call: &Call<'_>) -> bool {
        let subject = decide::Subject::of(call, &self.0);
        let is_about_tool = self.0.with(Effect::Ask).any(|rule| rule.is_about(call.tool));
        match &subject {
            decide::Subject::Line(_) if !is_about_tool => false,
            decide::Subject::Line(line) if line.unreadable.is_some() => true,
            _ => subject.guard(&self.0, Effect::Ask, call).is_some(),
        }
    }
}

/// A call to any tool, built-in or not.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a serde_json::Value,
    /// A PreToolUse hook said `allow`. That never beats deny, ask or `plan`.
    pub hook_allows: bool,
    pub place: &'a dyn PathResolver,
}

/// What policy must know of the file system, asked for so that it does no I/O itself.
pub trait PathResolver {
    /// The shell's working folder, as an absolute path under `/workspace`.
    fn cwd(&self) -> String;
    /// An absolute path, normalized, with its symlinks followed as far as it exists.
    fn resolve(&self, path: &str) -> String;
    /// The names in a folder of the workspace; none for any other path.
    fn names(&self, folder: &str) -> Vec<String>;
}

/// The text names the rule and its file, or the part that nothing allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    /// Only a person can let it run.
    Ask(String),
    Deny(String),
}

/// Whether `word` is in a list of words set apart by spaces.
fn lists(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
