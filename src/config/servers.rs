//! `.mcp.json`: how to reach each MCP server. Variables are still unexpanded here.

use std::collections::BTreeSet;
use std::time::Duration;

use super::files::Files;
use super::json::{self, Node};
use super::notes::{Notes, Origin, unknown};
use crate::problem::Problem;
use crate::text;

const FILE: &str = ".mcp.json";
const MOST_SERVERS: usize = 64;
/// Leaves room in a 64-character tool name, so that a rule on the whole server always matches.
const LONGEST_NAME: usize = 48;
const KEYS: &[&str] = &["type", "command", "args", "env", "url", "headers", "timeout"];

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub transport: Transport,
    /// For each call.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, String)> },
    Http { url: String, headers: Vec<(String, String)> },
}

pub(super) fn read(files: &mut Files<'_>, off: &BTreeSet<String>) -> Result<Vec<Server>, Problem> {
    let Some(text) = files.read(FILE)? else { return Ok(Vec::new()) };
    let mut notes = Notes::new(FILE, Origin::Workspace);
    let mut servers: Vec<Server> = Vec::new();
    let root = json::parse(&text, &notes)?;
    let fields = root.fields("the file", &notes)?;
    let has_servers = fields.iter().any(|(key, _)| *key == "mcpServers");
    for (key, value) in fields {
        match key {
            "mcpServers" => {
                for (name, entry) in value.fields("`mcpServers`", &notes)? {
                    if off.contains(name) {
                        continue;
                    }
                    servers.retain(|earlier| earlier.name != name);
                    servers.push(Server::parse(name, entry, &mut notes)?);
                    if servers.len() > MOST_SERVERS {
                        let message = format!("has more than {MOST_SERVERS} servers; remove some");
                        return Err(notes.problem(entry.line, message));
                    }
                }
            }
            "$schema" => {}
            _ if has_servers => notes.unknown_key(value.line, key, &[])?,
            _ => {
                let unknown = unknown("key", key, &[]);
                let message = format!(r#"{unknown}; write {{"mcpServers": {{"NAME": {{...}}}}}}"#);
                return Err(notes.problem(value.line, message));
            }
        }
    }
    files.add_notes(notes);
    Ok(servers)
}

impl Server {
    fn parse(name: &str, entry: &Node, notes: &mut Notes) -> Result<Self, Problem> {
        let server = format!("server `{}`", text::one_line(name, 80));
        let (mut kind, mut command, mut url, mut timeout) = (None, None, None, None);
        let (mut args, mut env, mut headers) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in entry.fields(&server, notes)? {
            let field = format!("`{key}` of {server}");
            match key {
                "type" => kind = Some(value.text(&field, notes)?),
                "command" => command = Some(value.argument(&field, notes)?.trim().to_owned()),
                "args" => args = value.arguments(&field, notes)?,
                "env" => env.extend(value.pairs(&field, notes)?),
                "url" => url = Some(value.argument(&field, notes)?),
                "headers" => headers.extend(value.pairs(&field, notes)?),
                "timeout" => match value.positive(&field, notes)? {
                    ..1000.0 => notes.warn(
                        value.line,
                        format!("{field} is in milliseconds, and under 1000 is ignored"),
                    ),
                    millis => timeout = Some(Duration::from_millis(millis.min(864e5) as u64)),
                },
                "headersHelper" | "oauth" => {
                    notes.warn(value.line, format!("{field} is ignored; state `headers`"));
                }
                "alwaysLoad" | "description" => {}
                _ => notes.unknown_key(value.line, key, KEYS)?,
            }
        }
        let refuse = |why: &str| Err(notes.problem(entry.line, format!("{server} {why}")));
        if !(1..=LONGEST_NAME).contains(&name.chars().count()) {
            return refuse(&format!("needs a name of 1 to {LONGEST_NAME} characters"));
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
        Ok(Self { name: name.to_owned(), transport, timeout })
    }
}
