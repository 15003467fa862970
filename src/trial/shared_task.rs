//! A task, with the work that is done once for all its trials.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::control_cache::ControlCache;
use super::image::ImageState;
use crate::record::{Failure, TrialResult};
use crate::sandbox::Scratch;
use crate::task::{Task, TaskDigests};
use crate::workspace::{Replacement, Template};

/// A task together with what its trials share: its digest, its file list, what setup left and
/// its control runs.
///
/// It is cheap until the first trial, and holds disk space until it is dropped.
pub struct SharedTask {
    pub task: Task,
    /// It is small, so it can be kept when the rest is dropped and loaded again.
    pub controls: ControlCache,
    digests: OnceLock<Result<TaskDigests, Failure>>,
    files: OnceLock<Result<StartState, Failure>>,
    /// The task's files over those of its image.
    pub(super) in_image: OnceLock<SetupRun>,
    /// By the path at which the workspace was set up.
    pub(super) setups: Mutex<HashMap<PathBuf, Arc<OnceLock<SetupRun>>>>,
    /// By the source of the configuration.
    pub(super) configs: Mutex<HashMap<String, Arc<ReconfiguredOnce>>>,
    /// A setup step that took long and is not cached, with its time.
    pub slow_step: OnceLock<(String, Duration)>,
}

/// The workspace, the HOME and the image that a trial starts from.
#[derive(Clone)]
pub(super) struct StartState {
    pub workspace: Arc<Template>,
    /// `None` if the task has no setup.
    pub home: Option<Arc<Template>>,
    pub image: Option<ImageState>,
    /// The temporary folders and cache entries that hold these files, and last as long as this does.
    pub storage: Vec<Arc<dyn Send + Sync>>,
}

/// What one value of `--config` changes in a task's starting state.
pub(super) struct Reconfigured {
    pub replacement: Replacement,
    /// The files that the configuration uses, and that stay as the task has them.
    pub withheld: Vec<String>,
    pub _storage: Scratch,
}

type ReconfiguredOnce = OnceLock<Result<Arc<Reconfigured>, Failure>>;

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
            digests: OnceLock::new(),
            files: OnceLock::new(),
            in_image: OnceLock::new(),
            setups: Mutex::default(),
            configs: Mutex::default(),
            slow_step: OnceLock::new(),
        }
    }

    /// The result's `taskHash`.
    pub fn digest(&self) -> Result<String, Failure> {
        self.digests().map(|digests| digests.whole)
    }

    pub(super) fn digests(&self) -> Result<TaskDigests, Failure> {
        self.digests.get_or_init(|| self.task.digests()).clone()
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

    /// The task's image, once a trial has prepared it.
    pub(super) fn image(&self) -> Option<&ImageState> {
        self.in_image.get()?.start.as_ref().ok()?.image.as_ref()
    }

    /// A digest that tasks with the same image and cached steps share. `None` if it has neither.
    /// It covers the tier, since each has its own output of a step.
    pub(super) fn cache_group(&self, tier: &str) -> Result<Option<String>, Failure> {
        let mut parts = Vec::from_iter(self.task.image.iter().map(|image| image.name.clone()));
        for step in &self.task.setup_steps {
            let Some(listed) = &step.cache else { continue };
            let files = self.files()?.workspace;
            // No file of the task comes from this folder, so all content counts.
            let inputs = files.select(listed, &files).digest("/dev/null".as_ref())?;
            parts.extend([step.run.clone(), inputs]);
        }
        Ok((!parts.is_empty())
            .then(|| crate::digest::digest([tier.to_owned()].into_iter().chain(parts))))
    }

    /// The task's own files, before any setup.
    pub(super) fn files(&self) -> Result<StartState, Failure> {
        let list = || {
            let mut storage = Vec::new();
            let new_folder = || Ok(storage.push_mut(Scratch::new()?).path().to_owned());
            let workspace = Template::list(&self.task.source, new_folder)?;
            Ok(StartState { workspace, home: None, image: None, storage: vec![Arc::new(storage)] })
        };
        self.files.get_or_init(list).clone()
    }
}
