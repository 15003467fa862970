//! Control runs in the cache on disk, for the tasks that have an image or a cached setup step.

use std::fs;

use super::control_cache::ControlRun;
use super::shared_task::SharedTask;
use super::spec::Trial;
use crate::cache::{EntryInfo, EntryKind, Lookup};
use crate::digest::digest;
use crate::record::{ControlSource, Failure, Verdict, folder};
use crate::task::Oracle;
use crate::workspace::Layer;

const FILE: &str = "control.json";

/// The control run that an earlier run of nano stored, if there is one.
pub(super) fn stored_control(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
) -> Result<Option<ControlRun>, Failure> {
    let Some(Lookup::Found(entry)) = look_up(trial, task, oracle)? else { return Ok(None) };
    Ok(fs::read(entry.path().join(FILE)).ok().and_then(|it| serde_json::from_slice(&it).ok()))
}

/// Stores `control`, or replaces what was stored. If that fails, the next run makes it again.
pub(super) fn store_control(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
    control: &ControlRun,
) -> Result<(), Failure> {
    let is_sound = control.record.source == ControlSource::Untouched
        || control.record.verdict == Verdict::Pass;
    if is_sound
        && control.tests.is_some()
        && let Some(Lookup::Found(entry) | Lookup::Missing(entry)) = look_up(trial, task, oracle)?
        && let Ok(bytes) = serde_json::to_vec(control)
        && trial.context.secrets.masked_bytes(&bytes) == &bytes[..]
    {
        let description = task.task.location.id.clone();
        let info = EntryInfo { kind: EntryKind::Control, description, bytes: bytes.len() as u64 };
        let _ = folder::write(&entry.path().join(FILE), &bytes).and_then(|()| entry.finish(&info));
    }
    Ok(())
}

fn look_up(
    trial: &Trial<'_>,
    task: &SharedTask,
    oracle: &Oracle,
) -> Result<Option<Lookup>, Failure> {
    if !trial.dirs.is_slot() {
        return Ok(None);
    }
    let context = trial.context;
    let solution = task.task.solution.as_ref().map(Layer::digest).transpose()?;
    let host = task.image().map_or_else(|| context.host.fingerprint(), |image| image.key());
    let solution = (solution, &task.task.solve);
    let inputs = (env!("CARGO_PKG_VERSION"), task.digest()?, solution, oracle, host);
    let key = digest([format!("{inputs:?}"), context.settings.hash("control")]);
    context.options.cache.look_up(&format!("control-{key}")).map(Some)
}
