//! Phase 1, prepare: the workspace, its configuration and the sandboxes.

use std::path::{Path, PathBuf};

use super::configure::configure;
use super::context::RunContext;
use super::setup::start_state;
use super::setup_step::check_requirements;
use super::shared_task::{SetupRun, SharedTask, StartState};
use super::spec::{Checkout, Target, Trial};
use crate::config::{Project, Settings};
use crate::mcp::Servers;
use crate::record::{Failure, FailureKind};
use crate::sandbox::{ImageSpec, Owners, Sandbox, Scratch, StartingSandbox};
use crate::settings::Scope;
use crate::task::{Grader, Oracle, Task};
use crate::workspace::{Baseline, HiddenFiles, Protection, Snapshot, Workspace};
use crate::{hooks, oracle};

/// A workspace and its sandboxes, ready for the agent.
pub(super) struct Prepared {
    pub workspace: TrialWorkspace,
    pub agent_sandbox: Sandbox,
    /// Started early where that is possible. Nothing runs in it until the agent's processes end.
    pub oracle_sandbox: Option<StartingSandbox>,
}

/// The files that a trial works on, with what is known of them before the agent acts.
pub(super) struct TrialWorkspace {
    pub files: Workspace,
    /// The agent's configuration: what the workspace holds, under what the task states.
    pub project: Project,
    /// Paths that the agent must not change even for a moment.
    pub read_only: Vec<PathBuf>,
    pub original: Original,
    /// In an image, the owners that the agent left, which each oracle gets again.
    pub owners: Owners,
    /// In an image, some of the agent's files outside the workspace, if the oracle will lack them.
    pub ungraded_files: Vec<String>,
}

/// What the workspace is compared with after the agent.
pub(super) enum Original {
    Task(Box<TaskCopy>),
    /// `None` if the checkout could not be listed. Its changes then go unreported.
    Checkout {
        snapshot: Option<Snapshot>,
        _storage: Scratch,
    },
}

/// The starting state of a copied task, and the rules for restoring it.
pub(super) struct TaskCopy {
    pub start: StartState,
    pub baseline: Baseline,
    pub protection: Protection,
    /// The files that only the oracle gets.
    pub hidden: Option<HiddenFiles>,
}

impl TrialWorkspace {
    fn new(
        files: Workspace,
        project: Project,
        read_only: Vec<PathBuf>,
        original: Original,
    ) -> Self {
        Self {
            files,
            project,
            read_only,
            original,
            owners: Owners::default(),
            ungraded_files: Vec::new(),
        }
    }

    /// A fresh copy of the task's image for one sandbox, if the task has an image.
    pub fn new_image(&self, trial: &Trial<'_>) -> Result<Option<ImageSpec<'_>>, Failure> {
        let Original::Task(copy) = &self.original else { return Ok(None) };
        copy.start
            .image
            .as_ref()
            .map(|image| Ok(image.spec(trial.dirs.new_folder("layer")?)))
            .transpose()
    }
}

impl TaskCopy {
    /// Whether the oracle will find a file as it is now.
    fn is_fixed(&self, path: &str) -> bool {
        if path.starts_with('/') {
            return !path.starts_with("/tmp/");
        }
        self.start.workspace.has(path.as_ref())
            && self.protection.covers(path)
            && !self.hidden.as_ref().is_some_and(|hidden| hidden.claims(path.as_ref()))
    }

    /// Fails if the oracle runs a script of the tests that nothing supplies. An agent would pass by
    /// writing an empty one, and fail otherwise.
    fn check_script(&self, oracle: &Oracle, files: &Workspace) -> Result<(), Failure> {
        let Some(script) = hooks::first_script(&oracle.run) else { return Ok(()) };
        let path = Path::new(&script);
        let expected = self.protection.expected_changes();
        let may_exist = files.path().join(path).exists()
            || path.ancestors().any(|above| files.path().join(above).is_symlink())
            || self.hidden.as_ref().is_some_and(|hidden| hidden.claims(path))
            || expected.is_in_solution(path)
            || expected.is_named(path);
        if may_exist || !self.protection.covers(&script) {
            return Ok(());
        }
        let message = format!(
            "the oracle runs {script}, which the workspace lacks; add it to the task or to \
             hidden/, or name it in the prompt if the agent is to write it"
        );
        Err(Failure::new(FailureKind::Task, message))
    }
}

/// Also gives the log of setup, which is kept whether or not the phase fails.
pub(super) fn prepare(trial: &Trial<'_>) -> (Option<String>, Result<Prepared, Failure>) {
    let (setup_log, workspace) = prepare_workspace(trial);
    (setup_log, workspace.and_then(|it| trial.context.block_on(start_sandboxes(trial, it))))
}

/// As [`prepare`], with no sandbox for the later phases.
pub(super) fn prepare_workspace(
    trial: &Trial<'_>,
) -> (Option<String>, Result<TrialWorkspace, Failure>) {
    match trial.target {
        Target::Task(shared) => {
            let SetupRun { start, log } = start_state(trial, shared);
            let start = start.and_then(|start| configure(trial, shared, start));
            (log, start.and_then(|start| copy_task(trial, &shared.task, start)))
        }
        Target::Checkout(checkout) => (None, open_checkout(trial, checkout)),
    }
}

fn copy_task(trial: &Trial<'_>, task: &Task, start: StartState) -> Result<TrialWorkspace, Failure> {
    let baseline = trial.dirs.fill_workspace(&start.workspace)?;
    let hidden = task.hidden.as_ref().map(|layer| baseline.hide(layer)).transpose()?;
    trial.dirs.reset_home(start.home.as_ref())?;
    let (files, project) = open_with_warnings(trial)?;
    let protection = oracle::protection_in(task, &files);
    // Hooks run scripts from `.claude/` while the agent works, so a later restore is too late.
    let guards_hooks =
        !project.settings.hooks.is_empty() && protection.covers(".claude/settings.json");
    let read_only = Vec::from_iter(guards_hooks.then(|| PathBuf::from(".claude")));
    let original = Original::Task(Box::new(TaskCopy { start, baseline, protection, hidden }));
    Ok(TrialWorkspace::new(files, project, read_only, original))
}

fn open_checkout(trial: &Trial<'_>, checkout: &Checkout<'_>) -> Result<TrialWorkspace, Failure> {
    trial.dirs.reset_home(None)?;
    let (files, project) = open_with_warnings(trial)?;
    let storage = Scratch::new()?;
    let snapshot = Snapshot::begin(&files, storage.path())
        .inspect_err(|failure| trial.journal.warn(format!("changes will not be listed: {failure}")))
        .ok();
    let original = Original::Checkout { snapshot, _storage: storage };
    Ok(TrialWorkspace::new(files, project, checkout.read_only.clone(), original))
}

async fn start_sandboxes(
    trial: &Trial<'_>,
    workspace: TrialWorkspace,
) -> Result<Prepared, Failure> {
    let env = &workspace.project.settings.env;
    let for_agent = trial.start_sandbox(
        Scope::Agent,
        &trial.dirs.home,
        env,
        &workspace.read_only,
        workspace.new_image(trial)?,
    )?;
    // The oracle's sandbox starts while the agent works, unless it needs HOME as setup left it.
    let starts_early = trial.task().is_some_and(|task| task.commands().next().is_some())
        && !trial.grades_system()
        && matches!(&workspace.original, Original::Task(copy) if copy.start.home.is_none());
    let for_oracle = || {
        let home = trial.dirs.new_folder("home")?;
        trial.start_sandbox(Scope::Oracle, &home, env, &[], workspace.new_image(trial)?)
    };
    let oracle_sandbox = starts_early.then(for_oracle).transpose()?;
    let agent_sandbox = for_agent.ready().await?;
    if let Some(task) = trial.task() {
        check_requirements(task, &agent_sandbox).await?;
    }
    let of_graders = trial.task().into_iter().flat_map(|task| &task.graders);
    let oracles = trial.oracle().into_iter().chain(of_graders.filter_map(Grader::command));
    // Where the whole system is graded, the agent may install what the oracle needs.
    for oracle in oracles.filter(|_| !trial.grades_system()) {
        let is_fixed = |path: &str| match &workspace.original {
            Original::Task(copy) => copy.is_fixed(path),
            Original::Checkout { .. } => false,
        };
        oracle::preflight(oracle, &is_fixed, &agent_sandbox).await?;
        // `solve` could make any file.
        if let Original::Task(copy) = &workspace.original
            && trial.task().is_some_and(|task| task.solve.is_none())
        {
            copy.check_script(oracle, &workspace.files)?;
        }
    }
    if let Original::Task(copy) = &workspace.original {
        let expected = copy.protection.expected_changes();
        let hook_set = &workspace.project.settings.hooks;
        hooks::preflight(hook_set, expected, &agent_sandbox, trial.journal).await?;
    }
    Ok(Prepared { workspace, agent_sandbox, oracle_sandbox })
}

/// Loads the configuration in a task's workspace, and gives its warnings. It runs nothing.
pub fn validate(context: &RunContext, shared: &SharedTask) -> Result<Vec<String>, Failure> {
    shared.task.image.iter().try_for_each(|image| image.source.validate())?;
    let scratch = Scratch::new()?;
    let folder = scratch.path().join("workspace");
    shared.files()?.workspace.copy_to(&folder)?;
    let (_, project) = open(&folder, &shared.task.settings)?;
    let env = context.settings.env(&project.settings.env, Scope::Agent);
    let of_servers = Servers::check(&project.servers, &env, shared.task.network)?;
    Ok([project.settings.warnings, of_servers].concat())
}

fn open_with_warnings(trial: &Trial<'_>) -> Result<(Workspace, Project), Failure> {
    let (files, project) = open(&trial.dirs.workspace, trial.stated_settings())?;
    project.settings.warnings.iter().for_each(|warning| trial.journal.warn(warning));
    Ok((files, project))
}

fn open(folder: &Path, stated: &Settings) -> Result<(Workspace, Project), Failure> {
    let files = Workspace::open(folder).map_err(|error| Failure::io("open", folder, &error))?;
    let project = Project::read(files.dir(), stated)
        .map_err(|problem| Failure::new(FailureKind::Task, problem))?;
    Ok((files, project))
}
