//! The connection to one MCP server, through `rmcp`. Starting, calling and closing each have a time
//! limit.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::time::Duration;

use humantime::format_duration;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Url, redirect};
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::plan::{Endpoint, HOW_TO_DISABLE, ResolvedServer, ServerPlan};
use super::stderr::Stderr;
use super::{failure, label};
use crate::clock::timeout;
use crate::record::Failure;
use crate::sandbox::{Command, Program, Sandbox};
use crate::text;

const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_DESCRIPTION_BYTES: usize = 2048;
const MAX_PAGES: usize = 32;
const MAX_TOOLS: usize = 512;
const MAX_REDIRECTS: usize = 5;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

type Client = RunningService<RoleClient, ClientConfig>;

/// An open connection to one MCP server.
pub(super) struct Connection<'a> {
    name: String,
    client: Client,
    sandbox: &'a Sandbox,
    /// `None` over HTTP.
    stderr: Option<Stderr>,
    call_timeout: Duration,
}

/// A tool as its server lists it.
pub(super) struct ListedTool {
    pub name: String,
    pub description: String,
    pub input_schema: Map<String, Value>,
}

impl<'a> Connection<'a> {
    pub async fn open(
        server: &ResolvedServer,
        plan: &ServerPlan,
        sandbox: &'a Sandbox,
    ) -> Result<(Self, Vec<ListedTool>), Failure> {
        let mut starter = Starter { server, sandbox, stderr: None };
        let why = match timeout(plan.start_timeout, starter.start()).await {
            Ok(Ok((client, tools))) => {
                let name = server.name.clone();
                let call_timeout = server.call_timeout;
                let stderr = starter.stderr;
                return Ok((Self { name, client, sandbox, stderr, call_timeout }, tools));
            }
            Ok(Err(StartError::Sandbox(failure))) => return Err(failure),
            Ok(Err(StartError::Server(why) | StartError::Refused(why))) => {
                format!("did not start: {why}. Fix it, or {HOW_TO_DISABLE}")
            }
            Err(_) => format!(
                "did not start within {}; MCP_TIMEOUT in `env` sets this, in milliseconds",
                format_duration(plan.start_timeout)
            ),
        };
        Err(failure(&server.name, why + &stderr_tail(starter.stderr.as_ref(), sandbox).await))
    }

    /// What the server says about how to use it, under its name.
    pub fn instructions(&self) -> Option<String> {
        let info = self.client.peer_info()?;
        let said = info.instructions.as_deref().map(str::trim).filter(|it| !it.is_empty())?;
        Some(format!("Instructions of the {}:\n{}", label(&self.name), shortened(said)))
    }

    /// Calls a tool and returns the protocol's result as JSON. `Err` is a message for the model.
    pub async fn call(&self, tool: &str, input: &Value) -> Result<Value, String> {
        let arguments = self.with_paths(input, Sandbox::to_real_paths)?;
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let server = label(&self.name);
        match timeout(self.call_timeout, self.client.call_tool(request)).await {
            Ok(Ok(result)) => self.with_paths(&result, Sandbox::to_virtual_paths),
            Ok(Err(ServiceError::McpError(error))) => {
                let message = self.sandbox.to_virtual_paths(&error.message);
                Err(format!("{server} answered with error {}: {message}", error.code.0))
            }
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)))
                if self.stderr.is_some() =>
            {
                let stderr_tail = stderr_tail(self.stderr.as_ref(), self.sandbox).await;
                Err(format!("{server} has exited, and is not restarted.{stderr_tail}"))
            }
            Ok(Err(error)) => Err(format!("{server} failed: {}", explain(&error))),
            Err(_) => {
                Err(format!("{server} gave no answer in {}.", format_duration(self.call_timeout)))
            }
        }
    }

    /// Translates the workspace's path for a server that runs in the sandbox.
    fn with_paths<T: DeserializeOwned>(
        &self,
        value: &impl Serialize,
        translate: fn(&Sandbox, &str) -> String,
    ) -> Result<T, String> {
        let mut json = serde_json::to_string(value).map_err(|error| error.to_string())?;
        if self.stderr.is_some() {
            json = translate(self.sandbox, &json);
        }
        serde_json::from_str(&json).map_err(|error| error.to_string())
    }

    pub async fn close(mut self) {
        let _ = self.client.close_with_timeout(CLOSE_TIMEOUT).await;
    }
}

/// Returns the end of a server's stderr, to append to an error message.
async fn stderr_tail(stderr: Option<&Stderr>, sandbox: &Sandbox) -> String {
    let Some(stderr) = stderr else { return String::new() };
    sandbox.to_virtual_paths(&stderr.tail().await)
}

/// Why a server did not start.
enum StartError {
    Sandbox(Failure),
    /// It answered the handshake with an error.
    Refused(String),
    Server(String),
}

/// The state of a server that is starting. It keeps the server's stderr available after a time-out.
struct Starter<'a> {
    server: &'a ResolvedServer,
    sandbox: &'a Sandbox,
    stderr: Option<Stderr>,
}

impl Starter<'_> {
    async fn start(&mut self) -> Result<(Client, Vec<ListedTool>), StartError> {
        // Nearly every server knows `initialize`, while an old one may never answer the newer
        // discovery request. So discovery is tried second.
        let client = match self.connect(ClientLifecycleMode::Initialize).await {
            Err(refused @ StartError::Refused(_)) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let newer = self.connect(ClientLifecycleMode::Discover { preferred_versions });
                newer.await.map_err(|_| refused)?
            }
            client => client?,
        };
        let tools = list_tools(&client).await.map_err(StartError::Server)?;
        Ok((client, tools))
    }

    async fn connect(&mut self, lifecycle: ClientLifecycleMode) -> Result<Client, StartError> {
        let nano = Implementation::new("nano", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(ClientCapabilities::default(), nano)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let connected = match &self.server.endpoint {
            Endpoint::Stdio { command, args, env } => {
                let found = command.contains('/')
                    || env.iter().any(|(name, _)| name == "PATH")
                    || self.sandbox.has_program(command).await.map_err(StartError::Sandbox)?;
                if !found {
                    let program = text::one_line(command, 100);
                    return Err(StartError::Server(format!("there is no `{program}` on the PATH")));
                }
                let program = Program::Exec(command, args);
                let command = Command { env: env.clone(), ..Command::new(program, Duration::ZERO) };
                let service = self.sandbox.spawn(command).await.map_err(StartError::Sandbox)?;
                self.stderr = Some(Stderr::drain(service.stderr));
                let transport = AsyncRwTransport::new_client(service.stdout, service.stdin)
                    .with_max_line_length(MAX_MESSAGE_BYTES);
                serve_client_with_lifecycle(config, transport, lifecycle).await
            }
            Endpoint::Http { url, headers } => {
                let transport = http(url, headers).map_err(StartError::Server)?;
                serve_client_with_lifecycle(config, transport, lifecycle).await
            }
        };
        connected.map_err(|error| match error {
            ClientInitializeError::JsonRpcError(error) => {
                StartError::Refused(format!("it answered: {}", text::clip(&error.message, 500)))
            }
            ClientInitializeError::ConnectionClosed(_)
            | ClientInitializeError::TransportError { .. }
                if self.stderr.is_some() =>
            {
                StartError::Server("it exited before it answered".into())
            }
            ClientInitializeError::TransportError { error, .. } => {
                StartError::Server(explain(&*error.error))
            }
            error => StartError::Server(explain(&error)),
        })
    }
}

fn http(
    url: &Url,
    headers: &HashMap<HeaderName, HeaderValue>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    // Headers may hold a key, which a redirect must not carry to another host.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        let stays = attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
        if keeps_body && stays { attempt.follow() } else { attempt.stop() }
    });
    let client = crate::model::http_client(url.as_str()).redirect(redirects).build();
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.clone())
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    Ok(StreamableHttpClientTransport::with_client(client.map_err(|it| explain(&it))?, config))
}

async fn list_tools(client: &Client) -> Result<Vec<ListedTool>, String> {
    let mut tools = match client.list_all_tools_with_max_pages(MAX_PAGES).await {
        Ok(listing) => listing.items,
        // The server offers only prompts or resources.
        Err(ServiceError::McpError(_))
            if client.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) =>
        {
            Vec::new()
        }
        Err(error) => return Err(format!("it did not list its tools: {}", explain(&error))),
    };
    if tools.len() > MAX_TOOLS {
        return Err(format!("it lists {} tools, and the limit is {MAX_TOOLS}", tools.len()));
    }
    let mut seen = HashSet::new();
    tools.retain(|tool| seen.insert(tool.name.clone()));
    let listed = |tool: rmcp::model::Tool| ListedTool {
        name: tool.name.into_owned(),
        description: shortened(&tool.description.unwrap_or_default()).to_owned(),
        input_schema: std::sync::Arc::unwrap_or_clone(tool.input_schema),
    };
    Ok(tools.into_iter().map(listed).collect())
}

fn shortened(description: &str) -> &str {
    &description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
}

/// The innermost cause, which is the one that says what happened.
fn explain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    text::clip(&causes.last().unwrap_or(error).to_string(), 1000).into_owned()
}
