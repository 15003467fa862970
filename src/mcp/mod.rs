//! MCP servers and their tools.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::config::Server;
use crate::message::{ToolOutput, ToolSpec};
use crate::record::{Failure, Journal};
use crate::sandbox::Sandbox;

pub struct Servers {}

impl Servers {
    /// `env` is all that `${VAR}` can see. Costs nothing when there is no server.
    pub async fn start(
        servers: &[Server],
        sandbox: &Sandbox,
        env: &BTreeMap<String, String>,
        network: bool,
        journal: &Journal<'_>,
    ) -> Result<Self, Failure> {
        todo!()
    }
    pub fn specs(&self) -> Vec<ToolSpec> {
        todo!()
    }
    pub async fn call(&self, tool: &str, input: &Value, cancel: &CancellationToken) -> ToolOutput {
        todo!()
    }
    pub async fn stop(self) {
        todo!()
    }
}
