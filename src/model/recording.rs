//! The parts of a cassette that only external agents need.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The token counts that came with a reply. Agents decide from them when to compact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with `input` and `output`")]
pub struct ReportedTokens {
    pub input: u64,
    pub output: u64,
}

/// Why an external agent asked the model something outside its main loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SidePurpose {
    /// A summary that replaces the history.
    Summary,
    /// A subagent whose prompt is in no call.
    Subagent,
    /// Anything else, such as a title or a web search.
    Other,
}
