//! Tells the agent's own requests from those of the commands that it runs, which have its token.
//!
//! No command can run before the model has begun its first turn. So the processes that connect until
//! then are the agent.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::OnceLock;

use crate::sandbox::{ProcessId, Sandbox};

/// Who sent a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sender {
    Agent,
    /// Another process, while the agent's own still runs.
    Command,
    /// Either of them. The agent may start a process for each request, or hide its open files.
    Unknown,
}

/// The two ends of one connection to the proxy.
pub(super) struct Peer {
    client: SocketAddr,
    server: Option<SocketAddr>,
    sender: OnceLock<Sender>,
}

impl Peer {
    pub fn new(client: SocketAddr, server: Option<SocketAddr>) -> Self {
        Self { client, server, sender: OnceLock::new() }
    }
}

/// The processes that are the agent itself.
#[derive(Default)]
pub(super) struct AgentProcesses(RefCell<HashSet<ProcessId>>);

impl AgentProcesses {
    /// Asks the sandbox once for each connection.
    pub async fn sender(&self, peer: &Peer, sandbox: &Sandbox, commands_can_run: bool) -> Sender {
        if let Some(sender) = peer.sender.get() {
            return *sender;
        }
        let found = match (peer.client, peer.server) {
            // A lost sandbox is reported when it is stopped.
            (SocketAddr::V4(client), Some(SocketAddr::V4(server))) => {
                sandbox.connection_owners(client, server).await.unwrap_or_default()
            }
            _ => Default::default(),
        };
        let mut own = self.0.borrow_mut();
        let sender = if !commands_can_run {
            own.extend(found.owners);
            Sender::Agent
        } else if found.owners.iter().any(|process| own.contains(process)) {
            Sender::Agent
        } else if found.others.iter().any(|process| own.contains(process)) {
            Sender::Command
        } else {
            Sender::Unknown
        };
        *peer.sender.get_or_init(|| sender)
    }
}
