//! The entries of `deniedMcpServers`, which name MCP servers that must not start.

use super::diagnostics::{Diagnostics, unknown};
use super::json::{Node, NodeValue};
use crate::policy::Wildcard;
use crate::problem::Problem;

const KEYS: &[&str] = &["serverName", "serverCommand", "serverUrl"];

/// Matches MCP servers by what `.mcp.json` says about them, before variables are expanded.
#[derive(Clone, Debug)]
pub(super) enum ServerPattern {
    Name(String),
    /// The command and all its arguments.
    Command(Vec<String>),
    Url(Wildcard),
}

impl ServerPattern {
    /// Parses one entry of `deniedMcpServers`. A bare string is a server's name.
    pub fn parse(entry: &Node, diagnostics: &mut Diagnostics) -> Result<Vec<Self>, Problem> {
        if let NodeValue::String(name) = &entry.kind {
            return Ok(vec![Self::Name(name.clone())]);
        }
        let mut patterns = Vec::new();
        for (key, value) in entry.fields("an entry of `deniedMcpServers`", diagnostics)? {
            let name = format!("`{key}`");
            patterns.push(match key {
                "serverName" => Self::Name(value.argument(&name, diagnostics)?),
                "serverCommand" => Self::Command(value.arguments(&name, diagnostics)?),
                "serverUrl" => {
                    Self::Url(Wildcard::new(&value.text(&name, diagnostics)?.to_lowercase()))
                }
                _ => {
                    let why = unknown("`deniedMcpServers` key", key, KEYS);
                    diagnostics.invalid_restriction(value.line, why)?;
                    continue;
                }
            });
        }
        Ok(patterns)
    }

    pub fn matches_name(&self, name: &str) -> bool {
        matches!(self, Self::Name(denied) if denied == name)
    }

    pub fn matches_command(&self, command: &str, args: &[String]) -> bool {
        let Self::Command(denied) = self else { return false };
        denied.split_first().is_some_and(|(first, rest)| first == command && rest == args)
    }

    /// A pattern also matches the URL with a query, and with or without a final slash.
    pub fn matches_url(&self, url: &str) -> bool {
        let Self::Url(pattern) = self else { return false };
        let url = url.trim().to_lowercase();
        let bare = url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        [&url, bare, &format!("{bare}/")].into_iter().any(|url| pattern.matches(url))
    }
}
