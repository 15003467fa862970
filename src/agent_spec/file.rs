//! The format of an agent's file. The built-in agents are such files too.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::template::{self, Variable};
use crate::model::Protocol;
use crate::problem::Problem;
use crate::record::AgentInfo;
use crate::{text, yaml};

const HINTS: yaml::Hints<'_> = &[
    (&["run", "cmd", "args", "program"], "write the whole shell line as `command`"),
    (&["environment", "variables"], "write `env`"),
    (&["model"], "choose the model with --model; the command gets it as $NANO_MODEL"),
    (&["prompt"], "the prompt comes from the task; the command gets it as $NANO_PROMPT"),
];

/// How to run a coding agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an agent: a map with the key `command`")]
#[schemars(title = "Agent")]
pub(crate) struct AgentSpec {
    /// The version of this format.
    #[serde(default)]
    #[schemars(with = "u32", range(min = 1, max = 1))]
    pub(super) version: Version,
    /// The name in results. The default is the file's name without its extension.
    #[serde(default)]
    pub name: String,
    /// A shell line that runs the agent to its end, in the workspace, with no stdin.
    pub command: String,
    /// A shell line that prints the agent's version. It runs in the sandbox.
    pub version_command: Option<String>,
    /// How to install the agent, for the message when it is missing.
    pub install: Option<String>,
    /// The providers of `--model` that the agent can use. The default is all.
    #[serde(default)]
    pub providers: Vec<Protocol>,
    /// More variables. `${NANO_API_URL}` and its like are replaced in the values.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Files to write into the agent's HOME. `${NANO_API_URL}` and its like are replaced in them.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// More paths that the agent may read. A relative one starts at this file's folder.
    #[serde(default)]
    pub read: Vec<PathBuf>,
    /// Globs for the files that the agent leaves in the workspace for its own use. New ones are removed.
    #[serde(default)]
    pub litter: Vec<String>,
    /// The format of the hook calls that the agent is set up to post to `${NANO_API_URL}/nano/hook`.
    pub hooks: Option<HookFormat>,
    /// The request header whose value differs between the main loop and each subagent.
    pub thread_header: Option<String>,
    /// A regex for a request that asks for a summary. It is tried on the headers and the new messages.
    pub summary_request: Option<Pattern>,
    /// A regex for a tool result that reports a failure.
    pub failed_result: Option<Pattern>,
    /// Regexes whose first group is a random name in a tool result, which a later call may quote.
    #[serde(default)]
    pub handles: Vec<Pattern>,
}

/// The tool names and replies of an agent's hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HookFormat {
    ClaudeCode,
    Codex,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Version;

impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(stated: Value) -> Result<Self, String> {
        if stated == 1 || stated == "1" {
            return Ok(Self);
        }
        Err(format!(
            "this nano reads agent files of version 1, not {stated}; upgrade nano, or use \
             `version_command` for the agent's own version"
        ))
    }
}

/// A regular expression.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub(crate) struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |error: regex::Error| {
            format!("is not a regex: {}", text::one_line(&error.to_string(), 200))
        };
        Regex::new(&text).map(Self).map_err(invalid)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().to_owned()
    }
}

impl AgentSpec {
    /// `file` is for messages, and gives the default name.
    pub(super) fn parse(text: &str, file: &Path) -> Result<Self, Problem> {
        let mut spec: Self = yaml::parse_with_hints(text, file, HINTS)?;
        if spec.name.trim().is_empty() {
            spec.name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        match spec.first_mistake() {
            None => Ok(spec),
            Some((key, why)) => {
                Err(Problem::new(file, format!("{key}: {why}")).at_line(yaml::line_of(text, key)))
            }
        }
    }

    /// The key, and what is wrong with its value.
    fn first_mistake(&self) -> Option<(&'static str, String)> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Some(("command", "write the shell line that runs the agent".into()));
        }
        if self.name == AgentInfo::BUILT_IN {
            return Some(("name", "`nano` is the built-in agent; state another name".into()));
        }
        let is_bad_variable = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        if let Some((name, _)) = self.env.iter().find(is_bad_variable) {
            return Some(("env", format!("{name:?} cannot be a variable")));
        }
        if let Some(path) = self.files.keys().find(|path| !is_below(home_relative(path))) {
            return Some((
                "files",
                format!("{path:?} is not below HOME; write a path such as .config/a"),
            ));
        }
        if let Some(glob) =
            self.litter.iter().find(|glob| !is_below(glob) || globset::Glob::new(glob).is_err())
        {
            return Some(("litter", format!("{glob:?} is not a glob within the workspace")));
        }
        if self.handles.iter().any(|pattern| pattern.0.captures_len() < 2) {
            return Some(("handles", "put the random name in a group, as in `id: (\\w+)`".into()));
        }
        [("env", &self.env), ("files", &self.files)].into_iter().find_map(|(key, templates)| {
            let name = templates.values().find_map(|text| template::unknown_placeholder(text))?;
            let known = Variable::ALL.map(Variable::name).join(", ");
            Some((key, format!("${{{name}}} is unknown; the variables are {known}")))
        })
    }

    /// Each file to write, by its path from HOME.
    pub fn home_files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files.iter().map(|(path, text)| (Path::new(home_relative(path)), text.as_str()))
    }

    /// Whether the command, a variable or a file mentions `variable`.
    pub fn uses(&self, variable: Variable) -> bool {
        let mut texts = self.env.values().chain(self.files.values()).chain([&self.command]);
        texts.any(|text| variable.is_in(text))
    }

    pub fn speaks(&self, protocol: Protocol) -> bool {
        self.providers.is_empty() || self.providers.contains(&protocol)
    }
}

fn home_relative(path: &str) -> &str {
    ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| path.strip_prefix(home)).unwrap_or(path)
}

fn is_below(path: &str) -> bool {
    let path = Path::new(path);
    let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    path.file_name().is_some() && path.components().all(goes_down)
}
