//! Running a task's `setup`, and keeping what it made for the trials to copy.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use super::cached_setup;
use super::dirs::rename;
use super::image::before_setup;
use super::setup_step::run_step;
use super::shared_task::{SetupRun, SharedTask, StartState};
use super::spec::Trial;
use crate::record::Failure;
use crate::sandbox::Scratch;
use crate::workspace::Template;

/// Setup may write its paths into what it builds, so it runs once for each path that a workspace has.
pub(super) fn start_state(trial: &Trial<'_>, shared: &SharedTask) -> SetupRun {
    let before = before_setup(trial, shared);
    if shared.task.setup_steps.is_empty() {
        return before;
    }
    let run = || {
        let mut log = before.log.unwrap_or_default();
        let start = before.start.and_then(|start| match trial.dirs.is_slot() {
            true => cached_setup::run(trial, shared, start, &mut log),
            false => run_uncached(trial, shared, &mut log),
        });
        SetupRun { start, log: Some(log) }
    };
    let path = match trial.context.host.has_stable_paths() {
        true => PathBuf::new(),
        false if trial.dirs.is_slot() => trial.dirs.workspace.clone(),
        false => return run(),
    };
    let mut setups = shared.setups.lock().unwrap_or_else(PoisonError::into_inner);
    let setup = Arc::clone(setups.entry(path).or_default());
    drop(setups);
    setup.get_or_init(run).clone()
}

/// Runs every step, and then moves the workspace and HOME out of every sandbox's reach.
fn run_uncached(
    trial: &Trial<'_>,
    shared: &SharedTask,
    log: &mut String,
) -> Result<StartState, Failure> {
    let dirs = &trial.dirs;
    let before = shared.files()?.workspace;
    dirs.fill_workspace(&before)?;
    dirs.reset_home(None)?;
    for step in &shared.task.setup_steps {
        trial.context.block_on(run_step(trial, shared, step, None, log))?;
    }
    let storage = Scratch::new()?;
    let workspace = storage.path().join("workspace");
    let home = storage.path().join("home");
    rename(&dirs.workspace, &workspace)?;
    rename(&dirs.home, &home)?;
    Ok(StartState {
        workspace: before.after_setup(&workspace)?,
        home: Some(Template::of_folder(&home)?),
        image: None,
        storage: vec![Arc::new(storage)],
    })
}
