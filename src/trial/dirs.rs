//! The folders of one trial on the host.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::record::Failure;
use crate::sandbox::Scratch;
use crate::workspace::Template;

/// A trial's workspace, HOME and scratch space on the host.
///
/// Setup may write these paths into what it builds, so they are the same in every phase.
pub(super) struct TrialDirs {
    scratch: Scratch,
    pub workspace: PathBuf,
    pub home: PathBuf,
    extra_homes: Cell<u32>,
}

impl TrialDirs {
    /// For a copy of a task. The workspace does not exist yet.
    pub fn for_copy() -> Result<Self, Failure> {
        let scratch = Scratch::new()?;
        Ok(Self::new(scratch.path().join("workspace"), scratch))
    }

    pub fn in_place(workspace: &Path) -> Result<Self, Failure> {
        Ok(Self::new(workspace.to_owned(), Scratch::new()?))
    }

    fn new(workspace: PathBuf, scratch: Scratch) -> Self {
        Self { home: scratch.path().join("home"), workspace, scratch, extra_homes: Cell::new(0) }
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Makes HOME a copy of `template`, or else empty. What was there is moved out of the way.
    pub fn reset_home(&self, template: Option<&Arc<Template>>) -> Result<&Path, Failure> {
        if self.home.symlink_metadata().is_ok() {
            rename(&self.home, &self.extra_home())?;
        }
        match template {
            Some(template) => drop(template.copy_to(&self.home)?),
            None => create(&self.home)?,
        }
        Ok(&self.home)
    }

    /// An empty HOME for a sandbox that runs beside another.
    pub fn second_home(&self) -> Result<PathBuf, Failure> {
        let folder = self.extra_home();
        create(&folder).map(|()| folder)
    }

    fn extra_home(&self) -> PathBuf {
        self.extra_homes.update(|count| count + 1);
        self.scratch.path().join(format!("{}-home", self.extra_homes.get()))
    }

    /// Frees the trial's disk space now. No sandbox may be running.
    pub fn delete_all(&self) {
        self.delete(|_| true);
    }

    /// Frees what the trial's earlier sandboxes wrote outside the workspace.
    pub fn delete_all_but_workspace(&self) {
        self.delete(|path| path != self.workspace);
    }

    /// What cannot be deleted now is tried again when the trial ends.
    fn delete(&self, is_unwanted: impl Fn(&Path) -> bool) {
        let paths = self.scratch.path().read_dir().into_iter().flatten().flatten();
        for path in paths.map(|entry| entry.path()).filter(|path| is_unwanted(path)) {
            let _ = crate::remove::tree(&path);
        }
    }

    /// Leaves the copied workspace on disk, and gives its path.
    pub fn keep(self) -> Option<PathBuf> {
        self.workspace.exists().then(|| self.scratch.keep().join("workspace"))
    }
}

fn create(folder: &Path) -> Result<(), Failure> {
    fs::create_dir(folder).map_err(|error| Failure::io("create", folder, &error))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<(), Failure> {
    fs::rename(from, to).map_err(|error| Failure::io("move", from, &error))
}
