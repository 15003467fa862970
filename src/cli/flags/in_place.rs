//! The flags that `exec` and `chat` share.

use std::path::PathBuf;

use super::{LimitFlags, SandboxFlags};
use crate::agent::Approver;
use crate::chat::{self, InPlaceRun, Resume, StateDir};
use crate::cli::console;
use crate::cli::exit::CommandResult;
use crate::cli::runtime::Runtime;
use crate::config::Settings;
use crate::model;
use crate::policy::{Effect, Mode};
use crate::record::{self, Observer};
use crate::settings::RunSettings;
use crate::trial::{Checkout, ModelChoice, RunContext, RunOptions};

/// The flags that `exec` and `chat` share.
#[derive(clap::Args)]
pub struct InPlaceFlags {
    /// The folder to work in, and to stay in
    #[arg(long, value_name = "DIR", default_value = ".", value_parser = folder)]
    pub dir: PathBuf,
    /// Go on with this folder's newest conversation, or with the one that has this id
    #[arg(long, value_name = "ID", require_equals = true, num_args = 0..=1)]
    resume: Option<Option<String>>,
    /// Write the records into this new or empty folder [default: below $XDG_STATE_HOME/nano/runs]
    #[arg(long, value_name = "DIR", value_parser = unused_folder)]
    out: Option<PathBuf>,
    #[command(flatten)]
    permissions: PermissionFlags,
    #[command(flatten)]
    pub model: model::Options,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    /// Let commands use the network
    #[arg(long, conflicts_with = "offline", help_heading = "Sandbox")]
    network: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Permissions")]
struct PermissionFlags {
    /// What runs without approval [default: default, which only reads]
    #[arg(long, value_name = "MODE", group = "mode")]
    permission_mode: Option<Mode>,
    /// Allow edits in the folder (acceptEdits)
    #[arg(long, group = "mode")]
    accept_edits: bool,
    /// Only read (plan)
    #[arg(long, group = "mode")]
    plan: bool,
    /// Deny whatever would need approval (dontAsk)
    #[arg(long, group = "mode")]
    dont_ask: bool,
    /// Allow all that no rule denies; the sandbox still holds (bypassPermissions)
    #[arg(long, group = "mode")]
    yolo: bool,
    /// Add an allow rule, such as 'Bash(npm test *)'
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Add a deny rule, such as 'Read(.env)'
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
}

impl PermissionFlags {
    fn mode(&self) -> Option<Mode> {
        let shorthands = [
            (self.accept_edits, Mode::AcceptEdits),
            (self.plan, Mode::Plan),
            (self.dont_ask, Mode::DontAsk),
            (self.yolo, Mode::BypassPermissions),
        ];
        shorthands
            .into_iter()
            .find_map(|(given, mode)| given.then_some(mode))
            .or(self.permission_mode)
    }

    fn settings(&self) -> Result<Settings, String> {
        let mut settings = Settings::default();
        for (flag, effect, rules) in
            [("--allow", Effect::Allow, &self.allow), ("--deny", Effect::Deny, &self.deny)]
        {
            for rule in rules {
                let warning = settings
                    .rules
                    .add(effect, rule, flag)
                    .map_err(|why| format!("{flag} {rule}: {why}"))?;
                settings.warnings.extend(warning);
            }
        }
        Ok(settings)
    }
}

impl InPlaceFlags {
    pub fn context(&self, runtime: &Runtime, state: &StateDir) -> CommandResult<RunContext> {
        let settings = RunSettings {
            permission_mode: self.permissions.mode(),
            ..self.limits.apply(self.sandbox.settings())
        };
        let options = RunOptions {
            run_id: record::new_id(),
            hidden: Vec::from_iter(state.folder().map(PathBuf::from)),
            ..RunOptions::default()
        };
        Ok(runtime.context(runtime.detect_host(&settings)?, settings, options))
    }

    /// A run with no prompt and no oracle.
    pub fn run<'a>(
        &'a self,
        model: &'a ModelChoice,
        state: &'a StateDir,
        observer: &'a dyn Observer,
        approver: &'a dyn Approver,
    ) -> CommandResult<InPlaceRun<'a>> {
        if self.out.as_ref().is_some_and(|out| out.starts_with(&self.dir)) {
            return Err(
                "--out is inside the folder that the agent can change; choose one outside it"
                    .into(),
            );
        }
        if std::env::home_dir().is_some_and(|home| home.starts_with(&self.dir)) {
            console::warning(
                "this folder holds your home folder, so the agent can read the keys there",
            );
        }
        let checkout = Checkout {
            folder: &self.dir,
            prompt: "",
            settings: self.permissions.settings()?,
            network: self.network,
            oracle: None,
            read_only: chat::read_only_paths(&self.dir),
        };
        Ok(InPlaceRun {
            checkout,
            model,
            resume: self.resume.clone().map(|id| id.map_or(Resume::Newest, Resume::Id)),
            out: self.out.clone(),
            state,
            observer,
            approver,
        })
    }
}

fn folder(path: &str) -> Result<PathBuf, String> {
    let folder = std::fs::canonicalize(path).map_err(|error| error.to_string())?;
    if !folder.is_dir() {
        Err("not a folder".to_owned())
    } else if folder.parent().is_none() {
        Err("that is the whole machine; name a project's folder".to_owned())
    } else {
        Ok(folder)
    }
}

fn unused_folder(path: &str) -> Result<PathBuf, String> {
    let path = record::folder::resolve(path.as_ref()).map_err(|error| error.to_string())?;
    if path.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err("the folder is not empty".to_owned());
    }
    Ok(path)
}
