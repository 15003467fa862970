//! Copying a task's files, and finding and undoing changes in a tree that may be hostile.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::record::Failure;

/// A handle on the folder that the agent works in.
pub struct Workspace {
    dir: cap_std::fs::Dir,
    path: PathBuf,
}

impl Workspace {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            dir: cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority())?,
            path: path.to_owned(),
        })
    }
    pub fn dir(&self) -> &cap_std::fs::Dir {
        &self.dir
    }
    /// On the host.
    pub fn path(&self) -> &Path {
        &self.path
    }
    /// Lays `hidden/` or a solution over the tree. Gives the paths that it wrote or removed.
    pub fn lay(&self, layer: &Layer) -> Result<Vec<String>, Failure> {
        todo!()
    }
    /// The text of these files (`None` if missing), and the names of those binary or over 1 MiB.
    pub fn texts(&self, paths: &[String]) -> (BTreeMap<String, Option<String>>, Vec<String>) {
        todo!()
    }
}

/// A list in gitignore syntax.
#[derive(Clone, Debug, Default)]
pub struct Patterns {}

impl Patterns {
    pub fn new(lines: &[String]) -> Result<Self, String> {
        todo!()
    }
    pub fn lines(&self) -> &[String] {
        todo!()
    }
}

/// What a workspace is made from. Paths are absolute, resolved, and already held to the project root.
#[derive(Clone, Debug)]
pub struct Source {
    pub origin: Origin,
    pub project_root: PathBuf,
    /// Relative to the project root.
    pub overlay: Vec<PathBuf>,
    pub exclude: Patterns,
    pub include: Patterns,
    /// nano's output and the like: never copied.
    pub leave_out: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// The task's own folder, less the reserved names.
    TaskFolder(PathBuf),
    Folder(PathBuf),
    Commit {
        repository: PathBuf,
        rev: String,
    },
}

/// The names that make a folder a task.
pub const MANIFEST_NAMES: [&str; 2] = ["task.yaml", "task.yml"];

/// Files to lay over a workspace.
#[derive(Clone, Debug)]
pub enum Layer {
    Folder(PathBuf),
    Patch(PathBuf),
}

/// A starting state, listed once and copied for each trial. Its files must stay as they are.
pub struct Template {}

impl Template {
    /// `spare` is an empty folder for what has to be made, such as a commit's files.
    pub fn list(source: &Source, spare: &Path) -> Result<Arc<Self>, Failure> {
        todo!()
    }
    /// Everything in a folder, as setup left it: a workspace or a HOME. The tree may be hostile.
    pub fn of_folder(path: &Path) -> Result<Arc<Self>, Failure> {
        todo!()
    }
    /// Creates `dest`, and remembers how each file arrived.
    pub fn copy_to(self: &Arc<Self>, dest: &Path) -> Result<Baseline, Failure> {
        todo!()
    }
}

impl Source {
    /// A digest of what a workspace would hold: a commit's id, a folder's names, modes and content.
    pub fn digest(&self) -> Result<String, Failure> {
        todo!()
    }
}

/// Which paths are put back before the oracle.
#[derive(Clone, Debug)]
pub struct Protection {}

impl Protection {
    pub fn covers(&self, path: &str) -> bool {
        todo!()
    }
}

pub struct Baseline {}

impl Baseline {
    /// A few short names for the system prompt: what in this workspace will be put back.
    pub fn protected_names(&self, protection: &Protection) -> Vec<String> {
        todo!()
    }
    /// Puts protected paths back, then takes the diff. No process of the trial may be alive.
    pub fn settle(
        &self,
        workspace: &Workspace,
        protection: &Protection,
    ) -> Result<Settled, Failure> {
        todo!()
    }
}

#[derive(Debug, Default)]
pub struct Settled {
    pub tampered: Vec<String>,
    pub tampered_patch: Vec<u8>,
    /// What stays changed, less ignored build output.
    pub changed: Vec<String>,
    pub patch: Vec<u8>,
    pub warnings: Vec<String>,
}

/// Holds a few small paths of a live workspace as they were, where the sandbox cannot.
pub struct Guard {}

impl Guard {
    /// A path that is missing now is kept missing.
    pub fn new(workspace: &Workspace, paths: &[PathBuf]) -> Result<Self, Failure> {
        todo!()
    }
    /// Cheap when nothing changed. Gives the paths that it put back.
    pub fn put_back(&self, workspace: &Workspace) -> Result<Vec<String>, Failure> {
        todo!()
    }
}
