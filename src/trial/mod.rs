//! One task from start to result.

mod attempt;
mod context;
mod recorder;
mod start;

pub use context::{Context, ModelChoice, PassedVariable, Phase};
pub use recorder::{Findings, Recorder, Slot};
pub use start::Prepared;

use self::attempt::{Actor, Attempt};
use crate::config::{Project, Settings};
use crate::mcp::Servers;
use crate::record::{Failure, FailureKind, Observer, TrialResult};
use crate::sandbox::Scratch;
use crate::task::Location;
use crate::workspace::Workspace;

/// Runs a trial and writes its folder, `result.json` last. A failure to write is in the result.
pub fn run(
    context: &Context,
    prepared: &Prepared,
    slot: Slot<'_>,
    observer: &dyn Observer,
) -> TrialResult {
    let recorder = Recorder::open(context, prepared.heading(), Some(slot), observer);
    conduct(context, prepared, Actor::Agent(slot.turns), recorder)
}

/// A trial in which `edit` stands in for the agent, and gives its final message. It writes no files.
pub fn grade(
    context: &Context,
    prepared: &Prepared,
    edit: &dyn Fn(&Workspace) -> Result<String, Failure>,
) -> TrialResult {
    let recorder = Recorder::open(context, prepared.heading(), None, &());
    conduct(context, prepared, Actor::Edit(edit), recorder)
}

fn conduct(
    context: &Context,
    prepared: &Prepared,
    actor: Actor<'_, &ModelChoice>,
    recorder: Recorder<'_>,
) -> TrialResult {
    let mut findings = Findings::default();
    let outcome = recorder.check().and_then(|()| {
        let attempt = Attempt { context, prepared, journal: recorder.journal() };
        context.runtime.block_on(attempt.make(actor, &mut findings))
    });
    findings.failure = outcome.err();
    recorder.close(findings)
}

/// Writes the result of a trial that could not run: an invalid task, a panic, a spent budget.
pub fn fail(
    context: &Context,
    location: &Location,
    slot: Slot<'_>,
    observer: &dyn Observer,
    failure: Failure,
) -> TrialResult {
    let heading = TrialResult { task: location.id.clone(), ..TrialResult::default() };
    Recorder::open(context, heading, Some(slot), observer)
        .close(Findings { failure: Some(failure), ..Findings::default() })
}

/// Loads the configuration in the task's workspace, and runs nothing. Gives its warnings.
pub fn validate(context: &Context, prepared: &Prepared) -> Result<Vec<String>, Failure> {
    let scratch = Scratch::new()?;
    let folder = scratch.path().join("workspace");
    prepared.template()?.copy_to(&folder)?;
    let project = read_project(&open_workspace(&folder)?, &prepared.task.settings)?;
    let env = context.env(&project.settings.env, Phase::Agent);
    let of_servers = Servers::check(&project.servers, &env, prepared.task.network)?;
    Ok([project.settings.warnings, of_servers].concat())
}

pub fn open_workspace(folder: &std::path::Path) -> Result<Workspace, Failure> {
    Workspace::open(folder).map_err(|error| Failure::io("open", folder, &error))
}

pub fn read_project(workspace: &Workspace, task: &Settings) -> Result<Project, Failure> {
    Project::read(workspace.dir(), task).map_err(|problem| Failure::new(FailureKind::Task, problem))
}
