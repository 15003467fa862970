//! Resolving the servers' variables and limits before anything starts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use super::{failure, label};
use crate::config::{Server, Transport};
use crate::record::{Failure, FailureKind};
use crate::sandbox::WORKSPACE;
use crate::text;

const BYTES_PER_TOKEN: usize = 4;
/// The cap on a numeric setting. It is a day in milliseconds, and more tokens than any model reads.
const MAX_SETTING: u32 = 86_400_000;
/// No system starts a program with a longer argument.
const MAX_VALUE_BYTES: usize = 128 << 10;

pub(super) const HOW_TO_DISABLE: &str =
    "list it in `disabledMcpjsonServers` in the task's settings.json";

/// The resolved settings of all of a task's MCP servers.
pub(super) struct ServerPlan {
    pub servers: Vec<ResolvedServer>,
    pub start_timeout: Duration,
    /// In bytes.
    pub result_limit: usize,
    pub warnings: Vec<String>,
}

/// The settings of one server, with its variables expanded.
pub(super) struct ResolvedServer {
    pub name: String,
    pub endpoint: Endpoint,
    pub call_timeout: Duration,
}

/// How a server is reached: as a process in the sandbox, or over HTTP.
pub(super) enum Endpoint {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, String)> },
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

impl ServerPlan {
    pub fn new(
        servers: &[Server],
        env: &BTreeMap<String, String>,
        network: bool,
    ) -> Result<Self, Failure> {
        let millis =
            |name, default| setting(env, name, default).map(|it| Duration::from_millis(it.into()));
        let call_timeout = millis("MCP_TOOL_TIMEOUT", 120_000)?;
        let mut plan = Self {
            servers: Vec::new(),
            start_timeout: millis("MCP_TIMEOUT", 30_000)?,
            result_limit: setting(env, "MAX_MCP_OUTPUT_TOKENS", 25_000)? as usize * BYTES_PER_TOKEN,
            warnings: Vec::new(),
        };
        for Server { name, transport, timeout } in servers {
            let mut expander = Expander { env, unset: BTreeSet::new() };
            let endpoint = expander.endpoint(transport, network);
            let unset = Vec::from_iter(expander.unset).join(", ");
            let advice = (!unset.is_empty()).then(|| {
                let unset = text::one_line(&unset, 200);
                format!("uses variables that neither `env` nor --pass-env sets: {unset}")
            });
            let endpoint = endpoint.map_err(|why| match &advice {
                Some(advice) => failure(name, format!("{why}. It {advice}")),
                None => failure(name, why),
            })?;
            plan.warnings.extend(advice.map(|advice| format!("{} {advice}", label(name))));
            let call_timeout = timeout.unwrap_or(call_timeout);
            plan.servers.push(ResolvedServer { name: name.clone(), endpoint, call_timeout });
        }
        Ok(plan)
    }
}

/// Reads a positive whole number from `env`.
fn setting(env: &BTreeMap<String, String>, name: &str, default: u32) -> Result<u32, Failure> {
    let Some(text) = env.get(name).map(|it| it.trim()).filter(|it| !it.is_empty()) else {
        return Ok(default);
    };
    match text.parse::<u64>() {
        Ok(number @ 1..) => Ok(number.min(MAX_SETTING.into()) as u32),
        _ => {
            let unit = if name.ends_with("TIMEOUT") { "milliseconds" } else { "tokens" };
            let message = format!("{name} in `env` must be a whole number of {unit}, above 0");
            Err(Failure::new(FailureKind::Task, message))
        }
    }
}

/// An expander of `${VAR}` that records which variables were not set.
struct Expander<'a> {
    env: &'a BTreeMap<String, String>,
    unset: BTreeSet<String>,
}

impl Expander<'_> {
    fn endpoint(&mut self, transport: &Transport, network: bool) -> Result<Endpoint, String> {
        match transport {
            Transport::Stdio { command, args, env } => {
                let mut expanded = vec![("CLAUDE_PROJECT_DIR".to_owned(), WORKSPACE.to_owned())];
                for (name, value) in env {
                    expanded.push((name.clone(), self.expand(value)?));
                }
                let args = args.iter().map(|arg| self.expand(arg)).collect::<Result<_, _>>()?;
                Ok(Endpoint::Stdio { command: self.expand(command)?, args, env: expanded })
            }
            Transport::Http { .. } if !network => Err(format!(
                "is reached over HTTP, and the task has no network; set `network: true`, or \
                 {HOW_TO_DISABLE}"
            )),
            // No value is quoted in these messages: it may be a key.
            Transport::Http { url, headers } => {
                let url = Url::parse(&self.expand(url)?).ok();
                let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
                let url = url.ok_or("needs a `url` that starts with http:// or https://")?;
                let mut parsed = HashMap::new();
                for (name, value) in headers {
                    let invalid =
                        || format!("has an invalid header `{}`", text::one_line(name, 80));
                    let value = self.expand(value)?.trim().parse().map_err(|_| invalid())?;
                    parsed.insert(name.parse().map_err(|_| invalid())?, value);
                }
                Ok(Endpoint::Http { url, headers: parsed })
            }
        }
    }

    /// Expands `${VAR}` and `${VAR:-default}`. A variable that is unset and has no default stays as
    /// it is written.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inner, after)) = rest.split_once('}')
        {
            let (name, default) = match inner.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (inner, None),
            };
            let value = self.env.get(name).map(String::as_str);
            expanded += before;
            match value.filter(|it| !it.is_empty()).or(default).or(value) {
                Some(value) => expanded += value,
                None => {
                    expanded += &format!("${{{inner}}}");
                    self.unset.insert(name.to_owned());
                }
            }
            if expanded.len() > MAX_VALUE_BYTES {
                return Err(format!("has a value of over {}", text::size(MAX_VALUE_BYTES as u64)));
            }
            text = after;
        }
        Ok(expanded + text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_defaults_are_expanded_once() {
        let env = [("A", "1"), ("EMPTY", ""), ("NESTED", "${A}")];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut expander = Expander { env: &env, unset: BTreeSet::new() };
        for (text, expected) in [
            ("x${A}y${A}", "x1y1"),
            ("${A:-2} ${EMPTY:-2} ${OTHER:-2}", "1 2 2"),
            ("[${EMPTY}]", "[]"),
            ("${NESTED}", "${A}"),
            ("${MISSING} $A ${A", "${MISSING} $A ${A"),
        ] {
            assert_eq!(expander.expand(text).as_deref(), Ok(expected));
        }
        assert_eq!(Vec::from_iter(expander.unset), ["MISSING"]);
    }
}
