//! Running a task's `setup`, and keeping what it made for the trials to copy.

use std::sync::Arc;

use super::dirs::{TrialDirs, rename};
use super::shared_task::{SetupRun, SharedTask, StartState};
use super::spec::Trial;
use crate::record::{Event, Failure, FailureKind};
use crate::sandbox::{Command, Program, Sandbox, Scratch, Termination};
use crate::settings::Scope;
use crate::task::{Setup, Task};
use crate::text;
use crate::workspace::Template;

const MAX_LOG: usize = 1 << 20;
const MAX_LOG_IN_ERROR: usize = 2000;

/// Setup runs once for a task where every sandbox has the same paths, and else once for each trial.
pub(super) fn start_state(trial: &Trial<'_>, shared: &SharedTask) -> SetupRun {
    let Some(setup) = &shared.task.setup else {
        return SetupRun { start: shared.files(), log: None };
    };
    let run = || {
        let mut log = None;
        let start = trial.context.block_on(run_setup(trial, shared, setup, &mut log));
        SetupRun { start, log }
    };
    if trial.context.host.has_stable_paths() {
        shared.setup.get_or_init(run).clone()
    } else {
        run()
    }
}

async fn run_setup(
    trial: &Trial<'_>,
    shared: &SharedTask,
    setup: &Setup,
    log: &mut Option<String>,
) -> Result<StartState, Failure> {
    let Trial { context, dirs, .. } = trial;
    let task = &shared.task;
    let before = shared.files()?.workspace;
    before.copy_to(&dirs.workspace)?;
    let home = dirs.reset_home(None)?;
    let sandbox = trial.start_sandbox(Scope::Setup, home, &task.settings.env, &[]).await?;
    trial.journal.emit(0, Event::SetupStarted { command: setup.run.clone() });
    let command = Command {
        keep: MAX_LOG,
        cancel: Some(&context.interrupt),
        ..Command::new(Program::Shell(&setup.run), setup.timeout)
    };
    let output = sandbox.run(command).await?;
    let log = log.insert(context.secrets.masked(output.stdout.text()));
    let how = match output.termination {
        Termination::Exited(0) => {
            sandbox.stop().await?;
            return store(dirs, &before);
        }
        Termination::Cancelled => return Err(Failure::interrupted()),
        Termination::Exited(status) => format!("exited {status}"),
        Termination::TimedOut => {
            let timeout = humantime::format_duration(setup.timeout);
            format!("timed out after {timeout} (raise setup.timeout)")
        }
        Termination::OverLimit => {
            "went over its memory or process limit (raise limits.memory)".to_owned()
        }
    };
    // A missing program explains the failure better than the log does.
    check_requirements(task, &sandbox).await?;
    let end = match text::tail(log, MAX_LOG_IN_ERROR).trim_end() {
        "" => "It printed nothing.".to_owned(),
        end => format!("The end of its log:\n{end}"),
    };
    let command = text::one_line(&setup.run, 80);
    let cause = likely_cause(trial, task);
    Err(Failure::new(FailureKind::Setup, format!("setup `{command}` {how}{cause}. {end}")))
}

/// A clause that names what nano withheld from setup, or nothing.
fn likely_cause(trial: &Trial<'_>, task: &Task) -> String {
    let settings = &trial.context.settings;
    match trial.context.host.withheld_variables() {
        _ if settings.offline => ", with no network because of --offline".to_owned(),
        [name, ..] if !settings.env(&task.settings.env, Scope::Setup).contains_key(name) => {
            format!(", without {name}, which holds a password (add --pass-env setup:{name})")
        }
        _ => String::new(),
    }
}

/// Moves the workspace and HOME out of every sandbox's reach, to be copied from.
fn store(dirs: &TrialDirs, before: &Template) -> Result<StartState, Failure> {
    let storage = Scratch::new()?;
    let workspace = storage.path().join("workspace");
    let home = storage.path().join("home");
    rename(&dirs.workspace, &workspace)?;
    rename(&dirs.home, &home)?;
    Ok(StartState {
        workspace: before.after_setup(&workspace)?,
        home: Some(Template::of_folder(&home)?),
        _storage: Arc::new(vec![storage]),
    })
}

/// Fails if a program that the task's `requires` lists is missing.
pub(super) async fn check_requirements(task: &Task, sandbox: &Sandbox) -> Result<(), Failure> {
    for program in &task.requires {
        if !sandbox.has_program(program).await? {
            let message = format!(
                "the task requires {program}, which is not on PATH in the sandbox; install it, or if it or its interpreter is in an unusual folder, add --allow-read FOLDER"
            );
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}
