//! What an external agent's run is given.

use std::path::{Path, PathBuf};

use crate::agent_spec::ExternalAgent;
use crate::config::{HookSet, Project};
use crate::meter::Meter;
use crate::model::Protocol;
use crate::policy::Mode;
use crate::proxy::ReplySource;
use crate::record::Journal;
use crate::sandbox::Sandbox;
use crate::workspace::{Guard, Workspace};

/// The model's id in a replay of a cassette that names none.
const SCRIPTED_MODEL: &str = "scripted";

/// The inputs of one run of an external agent.
#[derive(Clone, Copy)]
pub(crate) struct ExternalConfig<'a> {
    pub agent: &'a ExternalAgent,
    pub source: ReplySource<'a>,
    pub prompt: &'a str,
    /// The manifest's `system`.
    pub system: Option<&'a str>,
    pub workspace: &'a Workspace,
    /// The agent's HOME on the host.
    pub home: &'a Path,
    pub sandbox: &'a Sandbox,
    pub network: bool,
    pub project: &'a Project,
    /// The hooks that the task states outside its workspace.
    pub task_hooks: &'a HookSet,
    pub mode: Mode,
    /// Paths in the workspace that the agent must not change, and what restores them.
    pub read_only: &'a [PathBuf],
    pub guard: Option<&'a Guard>,
    pub meter: &'a Meter<'a>,
    pub journal: &'a Journal<'a>,
    pub session_id: &'a str,
}

impl<'a> ExternalConfig<'a> {
    /// The protocol and the bare id of the model that the agent is told to use.
    pub(super) fn model(&self) -> (Protocol, &'a str) {
        let cassette = match self.source {
            ReplySource::Live(client) => return client.model(),
            ReplySource::Cassette(cassette) => cassette,
        };
        // A cassette can be played in any protocol.
        let spec = &self.agent.spec;
        let (protocol, id) =
            Protocol::of_model(cassette.model.as_deref().unwrap_or(SCRIPTED_MODEL));
        let other = spec.providers.first().filter(|_| !spec.speaks(protocol));
        (other.copied().unwrap_or(protocol), id)
    }
}
