//! The state that a task's trials start from: its files, and what setup made of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use super::context::{Context, Phase};
use crate::record::{Event, Failure, FailureKind, Journal, TrialResult};
use crate::sandbox::{Command, Program, Sandbox, SandboxSpec, Scratch, Termination};
use crate::task::{Setup, Task};
use crate::text;
use crate::workspace::Template;

const SETUP_LOG: usize = 1 << 20;
const SETUP_LOG_IN_ERROR: usize = 2000;

/// A task with what its trials share: its digest, its file list, what setup left. Cheap until the
/// first trial; drop it after the last.
pub struct Prepared {
    pub task: Task,
    digest: OnceLock<Result<String, Failure>>,
    listing: OnceLock<Result<Listing, Failure>>,
    set_up: OnceCell<SetUp>,
}

struct Listing {
    template: Arc<Template>,
    /// Hold the files that had to be made.
    _stores: Vec<Scratch>,
}

/// A workspace and a HOME to copy from.
#[derive(Clone)]
pub(super) struct Start {
    pub workspace: Arc<Template>,
    pub home: Option<Arc<Template>>,
    /// Holds what setup left.
    _store: Option<Arc<Scratch>>,
}

#[derive(Clone)]
pub(super) struct SetUp {
    pub start: Result<Start, Failure>,
    pub log: Option<String>,
}

/// A trial's folders on the host. Setup may bake their paths into what it builds, so after a setup
/// they are the same in every phase.
pub(super) struct Site<'a> {
    context: &'a Context,
    task: &'a Task,
    scratch: Scratch,
    pub workspace: PathBuf,
    home: PathBuf,
}

impl Prepared {
    pub fn new(task: Task) -> Self {
        Self { task, digest: OnceLock::new(), listing: OnceLock::new(), set_up: OnceCell::new() }
    }

    /// The result's `taskHash`, computed once.
    pub fn digest(&self) -> Result<String, Failure> {
        self.digest.get_or_init(|| self.task.digest()).clone()
    }

    /// The fields of a result that the task alone decides.
    pub(super) fn heading(&self) -> TrialResult {
        TrialResult {
            task: self.task.location.id.clone(),
            task_hash: self.digest().unwrap_or_default(),
            tags: self.task.tags.clone(),
            prompt: self.task.prompt.clone(),
            ..TrialResult::default()
        }
    }

    pub(super) fn template(&self) -> Result<Arc<Template>, Failure> {
        let list = || {
            let mut stores = Vec::new();
            let spare = || Ok(stores.push_mut(Scratch::new()?).path().to_owned());
            Ok(Listing { template: Template::list(&self.task.source, spare)?, _stores: stores })
        };
        self.listing
            .get_or_init(list)
            .as_ref()
            .map(|listing| Arc::clone(&listing.template))
            .map_err(Failure::clone)
    }

    /// Setup runs once where every sandbox has the same paths, else once a trial.
    pub(super) async fn start(&self, site: &Site<'_>, journal: &Journal<'_>) -> SetUp {
        let Some(setup) = &self.task.setup else {
            let start =
                self.template().map(|workspace| Start { workspace, home: None, _store: None });
            return SetUp { start, log: None };
        };
        let set_up = || async {
            let mut log = None;
            let start = self.run_setup(setup, site, journal, &mut log).await;
            SetUp { start, log }
        };
        if site.context.host.has_stable_paths() {
            self.set_up.get_or_init(set_up).await.clone()
        } else {
            set_up().await
        }
    }

    async fn run_setup(
        &self,
        setup: &Setup,
        site: &Site<'_>,
        journal: &Journal<'_>,
        log: &mut Option<String>,
    ) -> Result<Start, Failure> {
        let context = site.context;
        self.template()?.copy_to(&site.workspace)?;
        site.fresh_home(None)?;
        let env = context.env(&self.task.settings.env, Phase::Setup);
        let sandbox = site.sandbox(env.clone(), !context.offline, &[]).await?;
        journal.emit(0, Event::SetupStarted { command: setup.run.clone() });
        let command = Command {
            keep: SETUP_LOG,
            cancel: Some(&context.interrupt),
            ..Command::new(Program::Shell(&setup.run), setup.timeout)
        };
        let output = sandbox.run(command).await?;
        let log = log.insert(context.secrets.masked(output.stdout.text()));
        let how = match output.termination {
            Termination::Exited(0) => {
                sandbox.stop().await?;
                return site.set_aside(&*self.template()?);
            }
            Termination::Cancelled => return Err(Failure::interrupted()),
            Termination::Exited(status) => format!("exited {status}"),
            Termination::TimedOut => {
                format!(
                    "timed out after {} (raise setup.timeout)",
                    humantime::format_duration(setup.timeout)
                )
            }
            Termination::OverLimit => {
                "went over its memory or process limit (raise limits.memory)".to_owned()
            }
        };
        // A missing program explains the failure better than the log does.
        check_requirements(&self.task, &sandbox).await?;
        let handicap = match context.host.withheld_variables() {
            _ if context.offline => ", with no network because of --offline".to_owned(),
            [name, ..] if !env.contains_key(name) => {
                format!(", without {name}, which holds a password (add --pass-env setup:{name})")
            }
            _ => String::new(),
        };
        let end = match text::tail(log, SETUP_LOG_IN_ERROR).trim_end() {
            "" => "It printed nothing.".to_owned(),
            end => format!("The end of its log:\n{end}"),
        };
        let command = text::one_line(&setup.run, 80);
        Err(Failure::new(FailureKind::Setup, format!("setup `{command}` {how}{handicap}. {end}")))
    }
}

pub(super) async fn check_requirements(task: &Task, sandbox: &Sandbox) -> Result<(), Failure> {
    for program in &task.requires {
        if !sandbox.has_program(program).await? {
            let message = format!(
                "the task requires {program}, which is not on PATH in the sandbox; install it, or if it is installed in an unusual folder, add --allow-read FOLDER"
            );
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}

impl<'a> Site<'a> {
    pub fn new(context: &'a Context, task: &'a Task) -> Result<Self, Failure> {
        let scratch = Scratch::new()?;
        let (workspace, home) = (scratch.path().join("workspace"), scratch.path().join("home"));
        Ok(Self { context, task, scratch, workspace, home })
    }

    /// HOME as setup left it. Whatever the agent did to the last one is out of the way.
    pub fn fresh_home(&self, template: Option<&Arc<Template>>) -> Result<(), Failure> {
        if self.home.symlink_metadata().is_ok() {
            rename(&self.home, &self.scratch.path().join("used-home"))?;
        }
        match template {
            Some(template) => template.copy_to(&self.home).map(drop),
            None => fs::create_dir(&self.home)
                .map_err(|error| Failure::io("create", &self.home, &error)),
        }
    }

    pub async fn sandbox(
        &self,
        env: BTreeMap<String, String>,
        network: bool,
        read_only: &[PathBuf],
    ) -> Result<Sandbox, Failure> {
        self.start_sandbox(&self.home, env, network, read_only).await
    }

    /// A sandbox with an empty HOME of its own, so it can start beside the one before it.
    pub async fn next_sandbox(
        &self,
        env: BTreeMap<String, String>,
        network: bool,
    ) -> Result<Sandbox, Failure> {
        let home = self.scratch.path().join("next-home");
        fs::create_dir(&home).map_err(|error| Failure::io("create", &home, &error))?;
        self.start_sandbox(&home, env, network, &[]).await
    }

    async fn start_sandbox(
        &self,
        home: &Path,
        env: BTreeMap<String, String>,
        network: bool,
        read_only: &[PathBuf],
    ) -> Result<Sandbox, Failure> {
        let Self { context, task, .. } = self;
        let own = [task.location.folder.clone()];
        let hidden = [&context.hidden[..], &own, &task.source.private_places()].concat();
        let spec = SandboxSpec {
            scratch: &self.scratch,
            workspace: &self.workspace,
            home,
            env,
            network,
            memory: task.limits.resolve(&context.caps).memory,
            hidden: &hidden,
            read_only,
            unix_sockets: task.unix_sockets,
        };
        Sandbox::start(&context.host, spec).await
    }

    /// Moves the workspace and HOME out of every sandbox's reach, to be copied from.
    fn set_aside(&self, before: &Template) -> Result<Start, Failure> {
        let store = Scratch::new()?;
        let (workspace, home) = (store.path().join("workspace"), store.path().join("home"));
        rename(&self.workspace, &workspace)?;
        rename(&self.home, &home)?;
        Ok(Start {
            workspace: before.after_setup(&workspace)?,
            home: Some(Template::of_folder(&home)?),
            _store: Some(Arc::new(store)),
        })
    }

    /// Leaves the workspace on disk, and says where.
    pub fn keep(self) -> Option<PathBuf> {
        self.workspace.exists().then(|| self.scratch.keep().join("workspace"))
    }
}

fn rename(from: &Path, to: &Path) -> Result<(), Failure> {
    fs::rename(from, to).map_err(|error| Failure::io("move", from, &error))
}
