//! The folders of one trial on the host.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::host_trouble::Disk;
use super::slot::Slot;
use crate::record::Failure;
use crate::sandbox::{self, Scratch};
use crate::workspace::{Baseline, Template};

/// A trial's workspace, HOME and scratch space on the host.
///
/// Setup may write these paths into what it builds, so they are the same in every phase.
pub(super) struct TrialDirs {
    scratch: Scratch,
    /// Holds the workspace and HOME, if the task has an image or cached setup steps.
    slot: Option<Slot>,
    pub workspace: PathBuf,
    pub home: PathBuf,
    extra_folders: Cell<u32>,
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

    pub fn in_slot(slot: Slot) -> Result<Self, Failure> {
        let dirs = Self::new(slot.path().join("workspace"), Scratch::new()?);
        Ok(Self { home: slot.path().join("home"), slot: Some(slot), ..dirs })
    }

    fn new(workspace: PathBuf, scratch: Scratch) -> Self {
        Self {
            home: scratch.path().join("home"),
            workspace,
            scratch,
            slot: None,
            extra_folders: Cell::new(0),
        }
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    pub fn is_slot(&self) -> bool {
        self.slot.is_some()
    }

    /// A folder on the disk that the trial writes to. Of two disks, it is the one with less room.
    pub fn disk(&self) -> &Path {
        let folders = [self.scratch.path()].into_iter().chain(self.slot.as_ref().map(Slot::path));
        let room = |folder: &&Path| self.slot.as_ref().and_then(|_| Disk::free_bytes(folder));
        folders.min_by_key(room).unwrap_or(self.scratch.path())
    }

    pub fn fill_workspace(&self, template: &Arc<Template>) -> Result<Baseline, Failure> {
        self.fill(template, &self.workspace)
    }

    /// Makes HOME a copy of `template`, whatever was there.
    pub fn fill_home(&self, template: &Arc<Template>) -> Result<Baseline, Failure> {
        self.move_home_away()?;
        self.fill(template, &self.home)
    }

    /// As [`Self::fill_home`]. With no template, HOME is empty.
    pub fn reset_home(&self, template: Option<&Arc<Template>>) -> Result<&Path, Failure> {
        match template {
            Some(template) => drop(self.fill_home(template)?),
            None if self.is_slot() => drop(self.fill_home(&Template::empty())?),
            None => self.move_home_away().and_then(|()| create(&self.home))?,
        }
        Ok(&self.home)
    }

    fn fill(&self, template: &Arc<Template>, dest: &Path) -> Result<Baseline, Failure> {
        match &self.slot {
            Some(slot) => slot.sync(template, dest),
            None => template.copy_to(dest),
        }
    }

    /// Moving is quicker than deleting. A slot's HOME stays, since most of it can be used again.
    fn move_home_away(&self) -> Result<(), Failure> {
        if self.slot.is_none() && self.home.symlink_metadata().is_ok() {
            rename(&self.home, &self.extra_path("home"))?;
        }
        Ok(())
    }

    /// An empty folder for one sandbox: its own HOME, or its changes to an image.
    pub fn new_folder(&self, kind: &str) -> Result<PathBuf, Failure> {
        let folder = self.extra_path(kind);
        create(&folder).map(|()| folder)
    }

    fn extra_path(&self, kind: &str) -> PathBuf {
        self.extra_folders.update(|count| count + 1);
        self.scratch.path().join(format!("{}-{kind}", self.extra_folders.get()))
    }

    /// Moves the workspace aside, where a sandbox that has mounted it keeps it, and leaves a copy.
    /// Gives the new path of the original. After a failure, the workspace is where it was.
    pub fn replace_workspace_by_copy(&self) -> Result<PathBuf, Failure> {
        let [aside, copy] = ["live", "copy"].map(|name| self.workspace.with_extension(name));
        for path in [&aside, &copy] {
            sandbox::remove_tree(path).map_err(|error| Failure::io("remove", path, &error))?;
        }
        let copied = Template::of_folder(&self.workspace).and_then(|files| files.copy_to(&copy));
        copied.inspect_err(|_| drop(sandbox::remove_tree(&copy)))?;
        rename(&self.workspace, &aside)?;
        rename(&copy, &self.workspace).map(|()| aside)
    }

    /// Frees the trial's disk space now. No sandbox may be running.
    pub fn delete_all(&self) {
        self.slot.iter().for_each(Slot::empty);
        self.delete(|_| true);
    }

    /// Frees what the trial's earlier sandboxes wrote outside the workspace.
    pub fn delete_all_but_workspace(&self) {
        if self.is_slot() {
            let _ = crate::workspace::roll_back(&self.home);
        }
        self.delete(|path| path != self.workspace);
    }

    /// What cannot be deleted now is tried again when the trial ends.
    fn delete(&self, is_unwanted: impl Fn(&Path) -> bool) {
        let paths = self.scratch.path().read_dir().into_iter().flatten().flatten();
        for path in paths.map(|entry| entry.path()).filter(|path| is_unwanted(path)) {
            let _ = sandbox::remove_tree(&path);
        }
    }

    /// Leaves the copied workspace on disk, and gives its path.
    pub fn keep(self) -> Option<PathBuf> {
        let kept = self.scratch.path().join("workspace");
        if self.is_slot() {
            Template::of_folder(&self.workspace).and_then(|files| files.copy_to(&kept)).ok()?;
        }
        kept.exists().then(|| self.scratch.keep().join("workspace"))
    }
}

pub(super) fn create(folder: &Path) -> Result<(), Failure> {
    fs::create_dir(folder).map_err(|error| Failure::io("create", folder, &error))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<(), Failure> {
    fs::rename(from, to).map_err(|error| Failure::io("move", from, &error))
}
