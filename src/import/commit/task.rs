//! The task of one commit, before it is written.

use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use crate::import::destination::{Destination, SHARED_KEYS, TaskDraft, prune};
use crate::import::unwritable;
use crate::problem::Problem;
use crate::task::{Location, Task};

/// The task of one commit.
pub struct CommitTask {
    /// The name of its folder.
    pub name: String,
    /// What was worked out from the project's files, if anything.
    pub choice: Option<Choice>,
    /// What the hidden tests use, and only the solution has. The prompt lists these.
    pub added_names: Vec<String>,
    /// Its manifest has every setting, and the absolute path of the repository.
    pub(super) draft: TaskDraft,
    /// The keys whose values name something of this commit, and so cannot be shared.
    pub(super) own_keys: Vec<&'static str>,
    pub(super) repository: PathBuf,
}

/// The commands that were chosen for a project.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Choice {
    /// The package manager, and the file that shows it.
    pub project: String,
    /// Each command, after its key in the manifest.
    pub commands: Vec<(&'static str, String)>,
}

impl CommitTask {
    pub fn exists_in(&self, destination: &Destination<'_>) -> bool {
        destination.has(&self.name)
    }

    /// Loads a copy of the task from the empty `folder`, so that nothing unchecked is ever in the
    /// destination. `allow_read` is `--allow-read`.
    pub fn load_copy(&self, folder: &Path, allow_read: &[PathBuf]) -> Result<Task, Problem> {
        let unwritable = |error| unwritable(folder, error);
        self.draft.clone().write(folder).map_err(unwritable)?;
        let folder = folder.canonicalize().map_err(unwritable)?;
        let location = Location {
            id: self.name.clone(),
            path: PathBuf::from(&self.name),
            root: folder.clone(),
            folder,
        };
        Task::load(&location, &[allow_read, std::slice::from_ref(&self.repository)].concat())
    }

    /// Writes the task, with the settings that other tasks can share in a file that it extends.
    pub fn write(self, destination: &mut Destination<'_>) -> Result<(), Problem> {
        let Self { mut draft, own_keys, .. } = self;
        draft.manifest["workspace"]["git"] =
            json!(destination.path_to(&self.repository).to_string_lossy());
        prune(&mut draft.manifest);
        if let Some(manifest) = draft.manifest.as_object_mut() {
            let keys = SHARED_KEYS.into_iter().filter(|key| !own_keys.contains(key));
            let shared: Map<_, _> =
                keys.filter_map(|key| manifest.shift_remove_entry(key)).collect();
            if !shared.is_empty() {
                let file = format!("../{}", destination.share(&shared)?);
                manifest.shift_insert(0, "extends".into(), json!(file));
            }
        }
        destination.add(&[&self.name], draft)
    }
}
