//! Parses `.mcp.json`, which says how to reach each MCP server. Variables are expanded later.

use std::time::Duration;

use super::diagnostics::{Diagnostics, Origin, unknown};
use super::files::ConfigFiles;
use super::json::{self, Node};
use super::server_pattern::ServerPattern;
use crate::problem::Problem;
use crate::text;

const FILE: &str = ".mcp.json";
const MAX_SERVERS: usize = 64;
/// Leaves room in a 64-character tool name, so that a rule on the whole server always matches.
const MAX_NAME_LENGTH: usize = 48;
const KEYS: &[&str] = &["type", "command", "args", "env", "url", "headers", "timeout"];

/// The configuration of one MCP server.
#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub transport: Transport,
    /// The time limit for each tool call.
    pub timeout: Option<Duration>,
}

/// How nano connects to an MCP server.
#[derive(Clone, Debug)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, String)> },
    Http { url: String, headers: Vec<(String, String)> },
}

pub(super) fn read(
    files: &mut ConfigFiles<'_>,
    off: &[ServerPattern],
) -> Result<Vec<Server>, Problem> {
    let Some(text) = files.read(FILE)? else { return Ok(Vec::new()) };
    let mut diagnostics = Diagnostics::new(FILE, Origin::Workspace);
    let mut servers: Vec<Server> = Vec::new();
    let root = json::parse(&text, &diagnostics)?;
    let fields = root.fields("the file", &diagnostics)?;
    let has_servers = fields.iter().any(|(key, _)| *key == "mcpServers");
    for (key, value) in fields {
        match key {
            "mcpServers" => {
                for (name, entry) in value.fields("`mcpServers`", &diagnostics)? {
                    if off.iter().any(|pattern| pattern.matches_name(name)) {
                        continue;
                    }
                    servers.retain(|earlier| earlier.name != name);
                    servers.extend(Server::parse(name, entry, off, &mut diagnostics)?);
                    if servers.len() > MAX_SERVERS {
                        let message = format!("has more than {MAX_SERVERS} servers; remove some");
                        return Err(diagnostics.problem(entry.line, message));
                    }
                }
            }
            "$schema" => {}
            _ if has_servers => diagnostics.unknown_key(value.line, key, &[])?,
            _ => {
                let unknown = unknown("key", key, &[]);
                let message = format!(r#"{unknown}; write {{"mcpServers": {{"NAME": {{...}}}}}}"#);
                return Err(diagnostics.problem(value.line, message));
            }
        }
    }
    files.add_diagnostics(diagnostics);
    Ok(servers)
}

impl Server {
    /// Returns `None` if a pattern in `off` matches the server's command or URL.
    fn parse(
        name: &str,
        entry: &Node,
        off: &[ServerPattern],
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Self>, Problem> {
        let server = format!("server `{}`", text::one_line(name, 80));
        let mut kind = None;
        let mut command = None;
        let mut url = None;
        let mut timeout = None;
        let mut args = Vec::new();
        let mut env = Vec::new();
        let mut headers = Vec::new();
        for (key, value) in entry.fields(&server, diagnostics)? {
            let field = format!("`{key}` of {server}");
            match key {
                "type" => kind = Some(value.text(&field, diagnostics)?),
                "command" => command = Some(value.argument(&field, diagnostics)?.trim().to_owned()),
                "args" => args = value.arguments(&field, diagnostics)?,
                "env" => env.extend(value.pairs(&field, diagnostics)?),
                "url" => url = Some(value.argument(&field, diagnostics)?),
                "headers" => headers.extend(value.pairs(&field, diagnostics)?),
                "timeout" => match value.positive(&field, diagnostics)? {
                    ..1000.0 => diagnostics.warn(
                        value.line,
                        format!("{field} is in milliseconds, and under 1000 is ignored"),
                    ),
                    millis => timeout = Some(Duration::from_millis(millis.min(864e5) as u64)),
                },
                "headersHelper" | "oauth" => {
                    diagnostics.warn(value.line, format!("{field} is ignored; state `headers`"));
                }
                "alwaysLoad" | "description" => {}
                _ => diagnostics.unknown_key(value.line, key, KEYS)?,
            }
        }
        let is_denied = off.iter().any(|pattern| {
            command.as_ref().is_some_and(|command| pattern.matches_command(command, &args))
                || url.as_ref().is_some_and(|url| pattern.matches_url(url))
        });
        if is_denied {
            return Ok(None);
        }
        let refuse = |why: &str| Err(diagnostics.problem(entry.line, format!("{server} {why}")));
        if !(1..=MAX_NAME_LENGTH).contains(&name.chars().count()) {
            return refuse(&format!("needs a name of 1 to {MAX_NAME_LENGTH} characters"));
        }
        let transport = match (kind, command.filter(|it| !it.is_empty()), url) {
            (None | Some("stdio"), Some(command), _) => Transport::Stdio { command, args, env },
            (Some("http" | "streamable-http"), _, Some(url)) => Transport::Http { url, headers },
            (None, None, Some(_)) => {
                return refuse(r#"has a `url` and no type; add "type": "http""#);
            }
            (None | Some("stdio"), None, _) => return refuse("needs a `command`"),
            (Some("http" | "streamable-http"), _, None) => return refuse("needs a `url`"),
            (Some(other), ..) => {
                return refuse(&format!(
                    "has type `{}`, and nano speaks only `stdio` and `http`; change it, or list \
                     the server in `disabledMcpjsonServers` in the task's settings.json",
                    text::one_line(other, 40)
                ));
            }
        };
        Ok(Some(Self { name: name.to_owned(), transport, timeout }))
    }
}
