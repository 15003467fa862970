//! The format of `context.json`: what the model was shown, and the hooks that ran.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SCHEMA_VERSION;

/// All that a trial's model was shown, apart from its own replies and the results of its calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ModelContext {
    pub schema_version: u32,
    /// False if something was left out, or if nothing was recorded.
    pub complete: bool,
    pub instructions: Vec<InstructionRecord>,
    pub skills: Vec<SkillRecord>,
    pub hooks: Vec<HookRecord>,
    /// The main loop, and then each subagent.
    pub threads: Vec<ThreadContext>,
}

impl Default for ModelContext {
    fn default() -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            complete: false,
            instructions: Vec::new(),
            skills: Vec::new(),
            hooks: Vec::new(),
            threads: Vec::new(),
        }
    }
}

/// What the model was shown in one conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ThreadContext {
    /// The call that started this subagent, if it is known.
    pub call_id: Option<String>,
    pub texts: Vec<ShownText>,
    pub tools: Vec<ShownTool>,
}

/// A part of the system prompt or of a message, with the first turn whose request had it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ShownText {
    pub turn: u32,
    pub role: TextRole,
    pub text: String,
}

/// Who speaks in a text. OpenAI's `developer` counts as `system`.
#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TextRole {
    System,
    User,
}

/// A tool, with the first turn whose request offered it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShownTool {
    pub turn: u32,
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// An instruction file of the workspace, and where its whole text reached the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InstructionRecord {
    pub path: String,
    pub shown: Vec<Occurrence>,
}

/// A skill of the workspace, with where the model saw its name in a list, and where its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SkillRecord {
    pub name: String,
    pub listed: Vec<Occurrence>,
    pub loaded: Vec<Occurrence>,
}

/// The first request of a thread that had some text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Occurrence {
    /// An index into `threads`.
    pub thread: usize,
    pub turn: u32,
    /// The text was in the result of a call, as when the model reads a file.
    pub in_result: bool,
}

/// One run of one hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HookRecord {
    pub event: String,
    /// What its matcher was tested against, such as a tool's name.
    pub subject: String,
    pub call_id: Option<String>,
    /// `None` if an external agent ran the hook by itself.
    pub command: Option<String>,
    /// The file that defines it, or the agent that reported it.
    pub source: String,
    pub outcome: HookOutcome,
    pub exit: Option<i32>,
    /// Its stdout, and then its stderr.
    pub output: String,
}

/// What came of a hook. If several apply, the last one in this list counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HookOutcome {
    Ok,
    AddedContext,
    Allowed,
    Rewrote,
    Asked,
    Blocked,
    Halted,
    Failed,
    TimedOut,
    Cancelled,
}
