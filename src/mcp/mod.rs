//! The MCP client, which starts a task's servers and offers their tools to the model. Only
//! `connection` uses `rmcp`.

mod connection;
mod names;
mod plan;
mod result;
mod schema;
mod stderr;

use std::collections::BTreeMap;

use futures_util::future::{join_all, try_join_all};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::config::Server;
use crate::message::{ToolOutput, ToolSpec};
use crate::record::{Failure, FailureKind, Journal};
use crate::sandbox::Sandbox;
use crate::text;
use connection::{Connection, ListedTool};
use plan::ServerPlan;

/// The running MCP servers of one trial, and their tools.
#[derive(Default)]
pub struct Servers<'a> {
    connections: Vec<Connection<'a>>,
    tools: Vec<Tool>,
    result_limit: usize,
}

/// A server's tool, as it is offered to the model.
struct Tool {
    spec: ToolSpec,
    connection: usize,
    /// The tool's name on its server.
    own_name: String,
}

impl<'a> Servers<'a> {
    /// Validates the servers' settings without starting anything, and returns the warnings.
    pub fn check(
        servers: &[Server],
        env: &BTreeMap<String, String>,
        network: bool,
    ) -> Result<Vec<String>, Failure> {
        if servers.is_empty() {
            return Ok(Vec::new());
        }
        Ok(ServerPlan::new(servers, env, network)?.warnings)
    }

    /// Starts the servers and lists their tools. `${VAR}` is expanded from `env` alone. With no
    /// servers, this does no work.
    pub async fn start(
        servers: &[Server],
        sandbox: &'a Sandbox,
        env: &BTreeMap<String, String>,
        network: bool,
        journal: &Journal<'_>,
    ) -> Result<Self, Failure> {
        if servers.is_empty() {
            return Ok(Self::default());
        }
        let plan = ServerPlan::new(servers, env, network)?;
        plan.warnings.iter().for_each(|warning| journal.warn(warning));
        let opening = plan.servers.iter().map(|server| Connection::open(server, &plan, sandbox));
        let (connections, listings): (Vec<_>, Vec<_>) =
            try_join_all(opening).await?.into_iter().unzip();

        let mut tools = Vec::new();
        for (connection, listing) in listings.into_iter().enumerate() {
            let server = &servers[connection].name;
            for tool in listing {
                let ListedTool { name: own_name, description, input_schema } = tool;
                match schema::for_models(input_schema) {
                    Ok(input_schema) => {
                        let spec = ToolSpec { name: String::new(), description, input_schema };
                        tools.push(Tool { spec, connection, own_name });
                    }
                    Err(why) => journal
                        .warn(format!("{} is not offered: {why}", describe(server, &own_name))),
                }
            }
        }
        let pairs: Vec<_> =
            tools.iter().map(|it| (&*servers[it.connection].name, &*it.own_name)).collect();
        let names = names::distinct(&pairs);
        for (tool, name) in tools.iter_mut().zip(names) {
            let server = &servers[tool.connection].name;
            if name != format!("mcp__{server}__{}", tool.own_name) {
                let tool = describe(server, &tool.own_name);
                journal.warn(format!("{tool} is offered as {name}; rules and hooks see that name"));
            }
            tool.spec.name = name;
        }
        Ok(Self { connections, tools, result_limit: plan.result_limit })
    }

    /// What servers say about how to use them, for the system prompt.
    pub fn instructions(&self) -> Vec<String> {
        self.connections.iter().filter_map(Connection::instructions).collect()
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|tool| tool.spec.clone()).collect()
    }

    pub async fn call(&self, tool: &str, input: &Value, cancel: &CancellationToken) -> ToolOutput {
        let Some(tool) = self.tools.iter().find(|known| known.spec.name == tool) else {
            return ToolOutput::error(format!("There is no tool {tool}."));
        };
        let call = self.connections[tool.connection].call(&tool.own_name, input);
        let mut output = match cancel.run_until_cancelled(call).await {
            Some(Ok(result)) => result::for_model(result),
            Some(Err(why)) => ToolOutput::error(why),
            None => ToolOutput::error("The call was cut short: the run is ending."),
        };
        if output.text.len() > self.result_limit {
            output.text = text::clip(&output.text, self.result_limit).into_owned();
            output.response = result::as_blocks(&output.text);
        }
        output
    }

    /// Closes each server's input or HTTP session. The sandbox kills a process that does not exit.
    pub async fn stop(self) {
        join_all(self.connections.into_iter().map(Connection::close)).await;
    }
}

fn describe(server: &str, tool: &str) -> String {
    format!("the tool `{}` of {}", text::one_line(tool, 100), label(server))
}

fn label(server: &str) -> String {
    format!("MCP server `{}`", text::one_line(server, 100))
}

fn failure(server: &str, what: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Mcp, format!("{} {what}", label(server)))
}
