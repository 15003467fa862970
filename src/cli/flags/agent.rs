//! The flag that chooses the agent under test.

use std::sync::Arc;

use crate::agent_spec::AgentChoice;
use crate::model::{self, Client};
use crate::record::Failure;

/// The flag that chooses the agent under test.
#[derive(clap::Args)]
pub struct AgentFlag {
    /// nano, claude-code, codex, gemini, opencode, mini-swe-agent, or a file that describes one
    #[arg(long, value_name = "NAME|FILE", default_value = "nano", help_heading = "Model")]
    pub agent: AgentChoice,
}

impl AgentFlag {
    /// Fails if the agent's program is not on this host.
    pub fn check_installed(&self) -> Result<(), Failure> {
        self.agent.external().map_or(Ok(()), |agent| agent.check_installed())
    }

    /// The client for a live model. Fails if the agent cannot use that model.
    pub fn client(&self, options: &model::Options) -> Result<Arc<Client>, Failure> {
        let Some(agent) = self.agent.external() else { return Client::new(options) };
        agent.check_model(options)?;
        Client::for_proxy(options)
    }
}
