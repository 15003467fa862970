//! A task, with the work that is done once for all its trials.

use std::sync::{Arc, OnceLock};

use super::control_cache::ControlCache;
use crate::record::{Failure, TrialResult};
use crate::sandbox::Scratch;
use crate::task::Task;
use crate::workspace::Template;

/// A task together with what its trials share: its digest, its file list, what setup left and
/// its control runs.
///
/// It is cheap until the first trial, and holds disk space until it is dropped.
pub struct SharedTask {
    pub task: Task,
    /// It is small, so it can be kept when the rest is dropped and loaded again.
    pub controls: ControlCache,
    digest: OnceLock<Result<String, Failure>>,
    files: OnceLock<Result<StartState, Failure>>,
    /// Filled only where every sandbox has the same paths, so that one setup serves all trials.
    pub(super) setup: OnceLock<SetupRun>,
}

/// The workspace and the HOME that a trial starts from.
#[derive(Clone)]
pub(super) struct StartState {
    pub workspace: Arc<Template>,
    /// `None` if the task has no setup.
    pub home: Option<Arc<Template>>,
    /// The folders that hold these files, where they are not the task's own.
    pub _storage: Arc<Vec<Scratch>>,
}

/// The outcome of a task's setup, with its log if a command ran.
#[derive(Clone)]
pub(super) struct SetupRun {
    pub start: Result<StartState, Failure>,
    pub log: Option<String>,
}

impl SharedTask {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            controls: ControlCache::default(),
            digest: OnceLock::new(),
            files: OnceLock::new(),
            setup: OnceLock::new(),
        }
    }

    /// The result's `taskHash`.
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

    /// The task's own files, before any setup.
    pub(super) fn files(&self) -> Result<StartState, Failure> {
        let list = || {
            let mut storage = Vec::new();
            let new_folder = || Ok(storage.push_mut(Scratch::new()?).path().to_owned());
            let workspace = Template::list(&self.task.source, new_folder)?;
            Ok(StartState { workspace, home: None, _storage: Arc::new(storage) })
        };
        self.files.get_or_init(list).clone()
    }
}
