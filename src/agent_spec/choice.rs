//! The value of `--agent`: the built-in agent, one that nano knows, or a user's file.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::file::AgentSpec;
use super::installation;
use super::template::Variable;
use crate::digest::digest;
use crate::model::{self, Protocol};
use crate::record::{AgentInfo, Failure, FailureKind};
use crate::text;

const SIZE_LIMIT: u64 = 1 << 20;

const KNOWN: [(&str, &str); 5] = [
    ("claude-code", include_str!("builtin/claude-code.yaml")),
    ("codex", include_str!("builtin/codex.yaml")),
    ("gemini", include_str!("builtin/gemini.yaml")),
    ("opencode", include_str!("builtin/opencode.yaml")),
    ("mini-swe-agent", include_str!("builtin/mini-swe-agent.yaml")),
];

/// The agent under test. The default is the built-in one.
#[derive(Clone, Debug, Default)]
pub struct AgentChoice(Option<Arc<ExternalAgent>>);

/// An external agent: its description, and what was found of it on this host.
#[derive(Debug)]
pub(crate) struct ExternalAgent {
    pub spec: AgentSpec,
    /// The value of `--agent`.
    flag: String,
    /// The folder of a user's file.
    pub folder: Option<PathBuf>,
    /// `None` if only the shell can tell which program the command runs. `Err` has the name of one
    /// that is missing.
    pub program: Option<Result<PathBuf, String>>,
    /// The host's paths that its sandbox must be able to read.
    pub readable: Vec<PathBuf>,
    /// Filled by the first trial, since the command that gives it needs a sandbox.
    pub version: OnceLock<Option<String>>,
}

impl FromStr for AgentChoice {
    type Err = String;

    fn from_str(flag: &str) -> Result<Self, String> {
        if flag == AgentInfo::BUILT_IN {
            return Ok(Self(None));
        }
        ExternalAgent::load(flag).map(|agent| Self(Some(Arc::new(agent))))
    }
}

/// As the flag spells it, or null for the built-in agent.
impl Serialize for AgentChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.external().map(|agent| &agent.flag).serialize(serializer)
    }
}

impl AgentChoice {
    pub(crate) fn external(&self) -> Option<&ExternalAgent> {
        self.0.as_deref()
    }

    /// What is known of the agent before it runs.
    pub(crate) fn info(&self) -> AgentInfo {
        match self.external() {
            Some(agent) => agent.info(),
            None => AgentInfo {
                version: Some(env!("CARGO_PKG_VERSION").to_owned()),
                ..AgentInfo::default()
            },
        }
    }
}

impl ExternalAgent {
    /// The agents that nano knows by name, whether or not they are installed.
    pub fn known() -> impl Iterator<Item = Self> {
        KNOWN.iter().filter_map(|(name, _)| Self::load(name).ok())
    }

    fn load(flag: &str) -> Result<Self, String> {
        let file = Path::new(flag);
        let (source, folder) = match KNOWN.iter().find(|(name, _)| *name == flag) {
            Some((_, source)) => ((*source).to_owned(), None),
            None if !file.exists() && !flag.contains(['/', '.']) => return Err(unknown_name(flag)),
            None => {
                let source = text::read_file(file, SIZE_LIMIT).map_err(|it| it.to_string())?;
                (source, file.canonicalize().ok().and_then(|it| Some(it.parent()?.to_owned())))
            }
        };
        let spec = AgentSpec::parse(&source, file).map_err(|problem| problem.to_string())?;
        let program = installation::program_of(&spec.command)
            .map(|name| installation::find(&name).ok_or(name));
        let mut readable = Vec::from_iter(
            program.iter().flatten().flat_map(|it| installation::readable_paths(it)),
        );
        for path in &spec.read {
            let found = readable_path(path, folder.as_deref());
            readable.push(found.map_err(|why| format!("{flag}: read: {}: {why}", path.display()))?);
        }
        let flag = flag.to_owned();
        Ok(Self { spec, flag, folder, program, readable, version: OnceLock::new() })
    }

    pub fn info(&self) -> AgentInfo {
        AgentInfo { name: self.spec.name.clone(), version: self.version.get().cloned().flatten() }
    }

    /// A text for the settings hash, which differs whenever the agent is started differently.
    pub fn identity(&self) -> String {
        match self.folder {
            None => self.spec.name.clone(),
            // Host paths differ between shards.
            Some(_) => {
                digest([json!(AgentSpec { read: Vec::new(), ..self.spec.clone() }).to_string()])
            }
        }
    }

    /// Fails if the agent's program is not on this host.
    pub fn check_installed(&self) -> Result<(), Failure> {
        let Some(Err(program)) = &self.program else { return Ok(()) };
        let place = if program.starts_with('/') { "not an executable file" } else { "not on PATH" };
        let fix = match &self.spec.install {
            Some(command) => format!("install it with `{command}`"),
            None => "install it, or correct `command`".to_owned(),
        };
        Err(unusable(format!("{} runs `{program}`, which is {place}; {fix}", self.flag)))
    }

    /// Fails if the agent cannot use the model, or if a flag would have no effect on it.
    pub fn check_model(&self, options: &model::Options) -> Result<(), Failure> {
        let name = &self.spec.name;
        let model = options.model_name();
        let (protocol, _) = Protocol::of_model(model);
        if !self.spec.speaks(protocol) {
            let flags = self.spec.providers.iter().map(|it| format!("--model {it}/ID"));
            return Err(unusable(format!(
                "{name} cannot use {model}, whose provider is {protocol}; give {}",
                Vec::from_iter(flags).join(" or ")
            )));
        }
        let ignores_effort = options.has_effort() && !self.spec.uses(Variable::Effort);
        match options.request_flag().or(ignores_effort.then_some("--effort")) {
            None => Ok(()),
            Some(flag) => Err(unusable(format!(
                "{flag} has no effect on {name}, which writes its own requests; drop it, or set \
                 the agent's own option in a file for --agent"
            ))),
        }
    }
}

fn unusable(message: String) -> Failure {
    Failure { fatal: true, ..Failure::new(FailureKind::Agent, message) }
}

fn unknown_name(flag: &str) -> String {
    let names = KNOWN.map(|(name, _)| name);
    let guess = names.into_iter().find(|name| name.starts_with(flag) || flag.starts_with(name));
    let guess = text::did_you_mean(guess.or_else(|| text::nearest(flag, names)));
    format!(
        "there is no such agent{guess}; write nano, {}, or the path of a file",
        names.join(", ")
    )
}

fn readable_path(path: &Path, folder: Option<&Path>) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().ok_or("HOME is not set")?.join(rest),
        Err(_) => folder.unwrap_or(Path::new("/")).join(path),
    };
    match path.canonicalize() {
        Ok(real) if real.parent().is_none() => Err("that is the whole machine".into()),
        Ok(_) => Ok(path),
        Err(error) => Err(error.to_string()),
    }
}
