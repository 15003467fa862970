//! The agent: the loop that asks a model for a reply and runs the tool calls in it.
//!
//! `state` defines [`Agent`]. The loop in `run` takes one `turn` after another. A turn makes a
//! `request` to the model, after a `compact` if needed, and passes each tool call through `call`.

mod approver;
mod call;
mod compact;
mod env;
mod history;
mod prompt;
mod request;
mod role;
mod run;
mod state;
mod subagent;
mod turn;

pub use approver::{Answer, Approver, DenyAll, Question};
pub use compact::SUMMARY_REQUEST;
pub use env::{AgentConfig, AgentEnv, PromptContext, restore};
pub use history::{History, HistoryChange, estimate_tokens};
pub use run::STOP_FEEDBACK;
pub use state::Agent;
