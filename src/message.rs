//! The messages of a conversation, in a form that is independent of the model's provider.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One message of a conversation. It is stored in conversation files, so fields are only added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
    },
    Assistant(AssistantTurn),
    /// One result for each call of the turn before, in order.
    Results {
        results: Vec<ToolResult>,
    },
}

/// One reply of the model: its text and its tool calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantTurn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// What the provider wants back unchanged: thinking blocks, reasoning items and their like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<ProviderContent>,
}

impl AssistantTurn {
    /// Whether the reply has neither text nor a call.
    pub(crate) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty()
    }
}

/// A reply in its provider's own format. Only that provider reads it; any other rebuilds the reply
/// from its text and calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderContent {
    pub provider: String,
    pub content: Value,
}

/// A model's request to run one tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: `{}` when the arguments were malformed.
    pub input: Value,
    /// The arguments as sent, if they were not a JSON object. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

/// The result of one tool call, as it is sent to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    /// What hooks and the project's rules say about the call, which is no part of its output.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notes: String,
}

/// The name, description and input schema with which a tool is offered to the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// The output of a tool that ran. A failure is also an output, which the model reads.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// The output as structured data, which PostToolUse hooks get as `tool_response`.
    pub response: Value,
}

impl ToolOutput {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: false, response: Value::Null }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }

    #[must_use]
    pub fn with_response(self, response: Value) -> Self {
        Self { response, ..self }
    }
}
