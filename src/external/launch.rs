//! Prepares an agent's command: its variables, and the files in its HOME.

use std::io;
use std::path::Path;
use std::time::Duration;

use cap_std::fs::Dir;
use serde_json::json;

use super::config::ExternalConfig;
use crate::agent_spec::{Variable, fill};
use crate::model::agent_variables;
use crate::proxy::{Listener, ReplySource};
use crate::record::{Failure, FailureKind};
use crate::sandbox::{Command, Program, Sandbox, Termination};
use crate::text;

/// Linux allows 128 KiB for one variable or argument.
const MAX_VARIABLE_BYTES: usize = 120 << 10;

/// A task with `network` gets the host's HTTP proxy, which cannot reach nano's.
const BYPASS_HTTP_PROXY: &str = r#"export NO_PROXY="127.0.0.1,${NO_PROXY:-${no_proxy:-localhost}}"; export no_proxy="$NO_PROXY""#;

/// The shell line that runs an agent, and its variables.
pub(super) struct Launch {
    pub line: String,
    pub env: Vec<(String, String)>,
}

/// What the hooks that ran before the agent want it to have.
#[derive(Default)]
pub(super) struct Preamble {
    /// Text for the model, which is added to `system`.
    pub context: Vec<String>,
    /// A file of `export` lines.
    pub env_file: Option<String>,
}

/// Writes the prompt and the agent's files.
pub(super) async fn prepare(
    config: &ExternalConfig<'_>,
    listener: &Listener,
    preamble: &Preamble,
) -> Result<Launch, Failure> {
    let ExternalConfig { agent, sandbox, .. } = *config;
    let (prompt, system) = prompt_and_system(config, preamble)?;
    let prompt_file = sandbox.publish("prompt.txt", prompt.as_bytes())?;
    let (protocol, model) = config.model();
    let url = format!("http://127.0.0.1:{}", listener.port);
    let home = home(sandbox);
    let value_of = |variable| match variable {
        Variable::Prompt => prompt.clone(),
        Variable::PromptFile => prompt_file.clone(),
        Variable::System => system.clone(),
        Variable::SystemJson => json!(system).to_string(),
        Variable::Model => model.to_owned(),
        Variable::Provider => protocol.to_string(),
        Variable::Effort => match config.source {
            ReplySource::Live(client) => client.effort().unwrap_or_default(),
            ReplySource::Cassette(_) => String::new(),
        },
        Variable::ApiUrl => url.clone(),
        Variable::ApiPort => listener.port.to_string(),
        Variable::ApiKey => listener.token.clone(),
        Variable::AgentDir => agent.folder.iter().map(|it| it.to_string_lossy()).collect(),
        Variable::Home => home.clone(),
    };

    let own = Variable::ALL.into_iter().map(|variable| (variable.name(), value_of(variable)));
    let own = own.filter(|(_, value)| fits_a_variable(value));
    let stated = agent.spec.env.iter().map(|(name, value)| (name.as_str(), fill(value, value_of)));
    let env = own.chain(agent_variables(protocol, &url, &listener.token)).chain(stated);
    let env = env.map(|(name, value)| (name.to_owned(), value)).collect();
    for (path, template) in agent.spec.home_files() {
        let content = fill(template, value_of);
        let written = match sandbox.image_workdir() {
            Some(_) => write_in_image(sandbox, &Path::new(&home).join(path), &content).await?,
            None => write_below(config.home, path, &content),
        };
        written.map_err(|error| Failure::io("write", &Path::new("~").join(path), &error))?;
    }

    let mut line = format!("{BYPASS_HTTP_PROXY}\n");
    if let Some(file) = preamble.env_file.as_deref().and_then(|it| shlex::try_quote(it).ok()) {
        line += &format!(". {file}\n");
    }
    Ok(Launch { line: line + &agent.spec.command, env })
}

/// An agent that does not use `NANO_SYSTEM` gets that text at the start of its prompt.
fn prompt_and_system(
    config: &ExternalConfig<'_>,
    preamble: &Preamble,
) -> Result<(String, String), Failure> {
    let ExternalConfig { agent, sandbox, journal, .. } = *config;
    let parts = config.system.into_iter().chain(preamble.context.iter().map(String::as_str));
    let mut system = Vec::from_iter(parts.map(str::trim)).join("\n\n");
    let mut prompt = config.prompt.to_owned();
    let takes_system = agent.spec.uses(Variable::System) || agent.spec.uses(Variable::SystemJson);
    let is_passed_apart = takes_system && fits_a_variable(&system);
    if !system.is_empty() && !is_passed_apart {
        prompt = format!("{}\n\n{prompt}", std::mem::take(&mut system));
    }
    let for_agent = |text: String| sandbox.to_real_paths(&journal.secrets().masked(text));
    let prompt = for_agent(prompt);
    if !fits_a_variable(&prompt) && agent.spec.uses(Variable::Prompt) {
        let message = format!(
            "the prompt does not fit in $NANO_PROMPT, which holds up to {} and no NUL byte; \
             make {} read $NANO_PROMPT_FILE",
            text::size(MAX_VARIABLE_BYTES as u64),
            agent.spec.name
        );
        return Err(Failure::new(FailureKind::Agent, message));
    }
    Ok((prompt, for_agent(system)))
}

fn fits_a_variable(value: &str) -> bool {
    value.len() <= MAX_VARIABLE_BYTES && !value.contains('\0')
}

/// In an image whose HOME is the workspace, the agent's own files would count as its work.
fn home(sandbox: &Sandbox) -> String {
    match sandbox.image_workdir() {
        Some(workdir) if Path::new(sandbox.home()).starts_with(workdir) => sandbox.tmp().1,
        _ => sandbox.home(),
    }
    .to_owned()
}

/// Only a command can reach an image's files.
async fn write_in_image(
    sandbox: &Sandbox,
    path: &Path,
    content: &str,
) -> Result<io::Result<()>, Failure> {
    let line = r#"mkdir -p "${FILE%/*}" && cat >"$FILE""#;
    let command = Command {
        env: vec![("FILE".to_owned(), path.to_string_lossy().into_owned())],
        stdin: Some(content.as_bytes()),
        ..Command::new(Program::Shell(line), Duration::from_secs(60))
    };
    let output = sandbox.run(command).await?;
    Ok(match output.termination {
        Termination::Exited(0) => Ok(()),
        _ => Err(io::Error::other(text::one_line(&output.stdout.text(), 200))),
    })
}

/// Follows no symlink out of `home`, since the task's setup may have left one there.
fn write_below(home: &Path, path: &Path, content: &str) -> io::Result<()> {
    let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        home.create_dir_all(folder)?;
    }
    home.write(path, content)
}
