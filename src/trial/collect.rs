//! Phase 3, collect: end the agent's processes, restore what is protected, and take the diff.

use std::collections::BTreeMap;

use super::image;
use super::live_agent::LiveAgent;
use super::prepare::{Original, TaskCopy, TrialWorkspace};
use super::spec::Trial;
use crate::record::Failure;
use crate::sandbox::Sandbox;
use crate::workspace::{Changes, Guard, MAX_IGNORED_LISTED};
use crate::{agent, oracle};

/// What the collect phase gives: the diff if it could be taken, and the first failure.
pub(super) struct Collected<'a> {
    /// Set if the agent's processes go on, for `grading: system`.
    pub live: Option<LiveAgent<'a>>,
    pub diff: Option<TrialDiff>,
    pub result: Result<(), Failure>,
}

/// What the agent changed, and the text of the files that go into the result.
pub(super) struct TrialDiff {
    pub changes: Changes,
    /// `None` for a file that is missing.
    pub files: BTreeMap<String, Option<String>>,
    /// Files that are binary or too large.
    pub files_omitted: Vec<String>,
}

pub(super) fn collect<'a>(
    trial: &'a Trial<'a>,
    workspace: &mut TrialWorkspace,
    agent_sandbox: Sandbox,
    guard: Option<&Guard>,
) -> Collected<'a> {
    let (live, stopped) = if trial.grades_system() {
        match LiveAgent::detach(trial, workspace, agent_sandbox) {
            Ok(live) => (Some(live), Ok(())),
            Err(failure) => return Collected { live: None, diff: None, result: Err(failure) },
        }
    } else {
        let root = agent_sandbox.image_root().cloned();
        let stopped = trial.context.block_on(agent_sandbox.stop());
        workspace.ungraded_files = root.as_ref().map(image::written_work).unwrap_or_default();
        (None, stopped.map(|stopped| workspace.owners = stopped.owners))
    };
    restore_checkout(trial, workspace, guard);
    let changes = match &workspace.original {
        Original::Task(copy) => {
            let TaskCopy { baseline, protection, hidden, .. } = &**copy;
            workspace
                .owners
                .retain(|path| !baseline.is_restored(path, protection, hidden.as_ref()));
            baseline.restore_and_diff(&workspace.files, protection, hidden.as_ref()).map(Some)
        }
        Original::Checkout { snapshot, .. } => {
            snapshot.as_ref().map(|snapshot| snapshot.changes(&workspace.files)).transpose()
        }
    };
    match changes {
        Ok(changes) => Collected {
            live,
            diff: changes.map(|changes| describe(trial, workspace, changes)),
            result: stopped,
        },
        Err(failure) => Collected { live, diff: None, result: stopped.and(Err(failure)) },
    }
}

/// Restores the read-only paths of a checkout, once no process can change them again.
pub(super) fn restore_checkout(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    guard: Option<&Guard>,
) {
    if let (Original::Checkout { .. }, Some(guard)) = (&workspace.original, guard) {
        agent::restore(guard, &workspace.files, trial.journal);
    }
}

fn describe(trial: &Trial<'_>, workspace: &TrialWorkspace, mut changes: Changes) -> TrialDiff {
    // No patch holds an owner.
    let owned = workspace.owners.paths().map(|path| path.to_string_lossy().into_owned());
    changes.ignored.extend(owned.take(MAX_IGNORED_LISTED.saturating_sub(changes.ignored.len())));
    let suspicious = trial.task().map(|task| oracle::suspicious_changes(task, &changes.changed));
    for warning in suspicious.iter().flatten().chain(&changes.warnings) {
        trial.journal.warn(warning);
    }
    let reported = trial.task().and_then(|task| task.report.as_deref());
    let (files, files_omitted) = workspace.files.texts(reported.unwrap_or(&changes.changed));
    TrialDiff { changes, files, files_omitted }
}
