//! A conversation, in terms that no provider owns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stored in conversation files, so fields are only added.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantTurn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// What the provider wants back unchanged: thinking blocks, reasoning items and their like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<ProviderContent>,
}

/// Only the provider that made it looks inside; another builds the turn from its text and calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderContent {
    pub provider: String,
    pub content: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: `{}` when the arguments were malformed.
    pub input: Value,
    /// The arguments as sent, when they were no JSON object. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

/// What a tool that ran has to say. A failure is a value that the model reads.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    pub is_error: bool,
    /// The same as data: the `tool_response` that PostToolUse hooks get.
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
