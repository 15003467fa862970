//! The transcript of a trial: the model's replies and tool calls, turn by turn.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One reply of the model, with its tool calls and their results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// When the reply was complete.
    pub at: String,
    /// The history was summarised just before this turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compaction: Option<Compaction>,
    /// What the model was told just before this turn, by a Stop hook or a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub told: Option<String>,
    pub text: String,
    pub finish: Finish,
    pub calls: Vec<CallRecord>,
    pub usage: Usage,
    /// How long the model took to reply.
    pub duration_ms: u64,
}

/// Why a reply ended. Only the calls of a `complete` reply run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    /// Cut at the output limit.
    MaxTokens,
    /// Cut by the context window.
    ContextFull,
    Refusal,
    /// The provider paused the turn, and continues it when it is sent back unchanged.
    Paused,
    /// The provider marked the reply as invalid, or nano could not parse it.
    Discarded,
}

/// One tool call and its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub id: String,
    pub tool: String,
    /// The input as the model sent it.
    pub input: Value,
    /// The input that a hook replaced it with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_input: Option<Value>,
    /// The arguments as sent, if they were not a JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    pub outcome: CallOutcome,
    /// Why the call was denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The result that the model was given.
    pub observation: String,
    pub duration_ms: u64,
    /// The turns of the subagent that this call started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagent: Vec<Turn>,
}

impl CallRecord {
    /// The input that policy saw and the tool got.
    pub fn final_input(&self) -> &Value {
        self.rewritten_input.as_ref().unwrap_or(&self.input)
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Outcome")]
pub enum CallOutcome {
    Ok,
    /// It ran and failed.
    Error,
    /// A rule, the mode, a hook or a person blocked it.
    Denied,
    /// An unknown tool, or input that does not fit it.
    Invalid,
    /// It did not run, because its reply was cut off or the agent stopped first.
    Skipped,
}

impl CallOutcome {
    pub fn ran(self) -> bool {
        matches!(self, Self::Ok | Self::Error)
    }
}

/// A summary that replaced the conversation's history to save context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub summary: String,
    pub tokens_before: u64,
    /// What the summary itself used.
    pub usage: Usage,
}

/// The token counts and cost of one or more model requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Input tokens that were neither read from the cache nor written to it.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// Null when the price is unknown.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// All input, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_read_tokens)
            .saturating_add(self.cache_write_tokens)
    }

    pub fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

/// No tokens, at a known cost of zero.
impl Default for Usage {
    fn default() -> Self {
        Self {
            input_tokens: 0,
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            output_tokens: 0,
            cost_usd: Some(0.0),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost_usd = self.cost_usd.zip(other.cost_usd).map(|(a, b)| a + b);
    }
}
