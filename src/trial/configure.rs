//! Gives a task's starting state the configuration of `--config`, or warns that it has another.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::shared_task::{Reconfigured, SharedTask, StartState};
use super::spec::Trial;
use crate::project_config::{ProjectConfig, is_config};
use crate::record::Failure;
use crate::report::figures::some_of;
use crate::sandbox::Scratch;
use crate::workspace::{Origin, Replacement};

/// This comes after setup, so that all configurations share it. They share the control run too,
/// which keeps the task's own configuration.
pub(super) fn configure(
    trial: &Trial<'_>,
    shared: &SharedTask,
    mut start: StartState,
) -> Result<StartState, Failure> {
    if trial.is_control {
        return Ok(start);
    }
    let Some(config) = &trial.context.settings.config else {
        warn_if_outdated(trial, shared);
        return Ok(start);
    };
    let mut known = shared.configs.lock().unwrap_or_else(PoisonError::into_inner);
    let slot = Arc::clone(known.entry(config.flag().to_owned()).or_default());
    drop(known);
    let reconfigured = slot.get_or_init(|| reconfigure(shared, config).map(Arc::new)).clone()?;
    if !reconfigured.withheld.is_empty() {
        trial.journal.warn(format!(
            "--config leaves these files as the task has them, since its build, tests or solution \
             may depend on them: {}",
            some_of(&reconfigured.withheld)
        ));
    }
    start.workspace = reconfigured.replacement.apply(&start.workspace)?;
    start.storage.push(reconfigured);
    Ok(start)
}

fn reconfigure(shared: &SharedTask, config: &ProjectConfig) -> Result<Reconfigured, Failure> {
    let task = &shared.task;
    let original = shared.files()?.workspace;
    // Today's version of a file that the solution changes would give the answer away.
    let mut answers = Vec::new();
    for layer in task.solution.iter().chain(&task.hidden) {
        answers.extend(layer.files().unwrap_or_default());
    }
    let decides_verdict = |path: &Path| {
        answers.iter().any(|answer| answer == path)
            || task.commands().any(|command| command.run.contains(&*path.to_string_lossy()))
    };
    let change = config.change_to(&original, decides_verdict)?;
    let storage = Scratch::new()?;
    Ok(Reconfigured {
        replacement: Replacement::new(&original, is_config, &change.added, storage.path())?,
        withheld: change.withheld.iter().map(|path| path.display().to_string()).collect(),
        _storage: storage,
    })
}

/// A task that starts from a commit of the project has that commit's configuration, which is
/// rarely the one that the user wants to measure.
fn warn_if_outdated(trial: &Trial<'_>, shared: &SharedTask) {
    let source = &shared.task.source;
    let Some(configs) = &trial.context.options.project_configs else { return };
    if !matches!(&source.origin, Origin::Commit { repository, .. } if *repository == source.project_root)
    {
        return;
    }
    let mut configs = configs.lock().unwrap_or_else(PoisonError::into_inner);
    // This is only advice, so a project that cannot be read gets none.
    let load = |root: &PathBuf| ProjectConfig::load(".", root).ok().map(Arc::new);
    let current = configs.entry(source.project_root.clone()).or_insert_with_key(load).clone();
    drop(configs);
    let differences = (current.zip(shared.files().ok()))
        .and_then(|(current, files)| current.differences_from(&files.workspace).ok());
    if let Some(paths) = differences.filter(|paths| !paths.is_empty()) {
        trial.journal.warn(format!(
            "the task has the agent configuration of its commit, and the project's differs in {}; \
             add `--config .` to use the project's",
            some_of(&Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())))
        ));
    }
}
