//! Pure decisions: may this call run?

use serde::{Deserialize, Serialize};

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

/// Rules from any number of sources; they add up.
#[derive(Clone, Debug, Default)]
pub struct Rules {}

impl Rules {
    /// `source` is what a denial names, such as `task.yaml`. `Err` says why the text is no rule;
    /// `Ok(Some(_))` is a warning about a rule that loads but may not do what was meant.
    pub fn add(
        &mut self,
        effect: Effect,
        text: &str,
        source: &str,
    ) -> Result<Option<String>, String> {
        todo!()
    }
    pub fn extend(&mut self, other: &Rules) {
        todo!()
    }
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub rules: Rules,
}

impl Policy {
    /// False when a deny rule with no specifier takes the whole tool away.
    pub fn offers(&self, tool: &str) -> bool {
        todo!()
    }
    pub fn decide(&self, call: &Call<'_>) -> Decision {
        todo!()
    }
}

/// One rule on its own, for a hook's `if`.
#[derive(Clone, Debug)]
pub struct Condition {}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, String> {
        todo!()
    }
    pub fn matches(&self, call: &Call<'_>) -> bool {
        todo!()
    }
}

/// A call to any tool, built-in or not.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a serde_json::Value,
    /// A PreToolUse hook said `allow`. That never beats deny, ask or `plan`.
    pub hook_allows: bool,
    pub place: &'a dyn Place,
}

/// What policy must know of the file system, asked for so that it does no I/O itself.
pub trait Place {
    /// The shell's working folder, as an absolute path under `/workspace`.
    fn cwd(&self) -> String;
    /// An absolute path with its symlinks followed, as far as it exists.
    fn resolve(&self, path: &str) -> String;
}

/// The text names the rule and its file, or the part that nothing allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask(String),
    Deny(String),
}
