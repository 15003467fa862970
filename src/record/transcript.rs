//! What the agent said and did, turn by turn.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One reply of the model, and what came of it.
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
    /// The wait for the model.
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
    /// The provider wants the turn sent back as it is, to go on with it.
    Paused,
    /// The provider disowned the reply, or it could not be understood.
    Discarded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub id: String,
    pub tool: String,
    /// As the model sent it.
    pub input: Value,
    /// What a hook put in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_input: Option<Value>,
    /// The arguments as sent, when they were no JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    pub outcome: CallOutcome,
    /// Why the call was denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What the model read.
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
    /// Its reply was cut, or the loop stopped first.
    Skipped,
}

impl CallOutcome {
    pub fn ran(self) -> bool {
        matches!(self, Self::Ok | Self::Error)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub summary: String,
    pub tokens_before: u64,
    /// What the summary itself used.
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Leaves out cached tokens.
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
