//! Undoes what an oracle did to a workspace, so that another can start from the same files.
//!
//! Few trials need this, so nothing is saved beforehand. File times tell what the oracle touched,
//! and the starting state and the agent's patch give the content to restore.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use rustix::fs::{self as sys, AtFlags, StatxFlags, Timespec};

use super::apply::{self, Patched};
use super::copy::{self, Baseline};
use super::folder::{self, Access, FileKind, FileStat, Folder};
use super::handle::Workspace;
use super::limits;
use super::messages::cannot;
use super::restore::Changes;
use crate::record::{Failure, FailureKind};

/// A moment by the clock of a workspace's file system.
#[derive(Clone, Copy)]
pub struct Checkpoint(Timespec);

impl Workspace {
    /// Every later change to the workspace has a ctime at or after this moment.
    pub(crate) fn checkpoint(&self) -> Result<Checkpoint, Failure> {
        let touch = || {
            let root = self.root(Access::Forced)?;
            // Newer kernels give a precise time only to a file whose last time was read.
            let modified = FileStat::of(&root)?.modified;
            root.set_modified(".".as_ref(), modified)?;
            Ok(Checkpoint(FileStat::of(&root)?.changed))
        };
        touch().map_err(cannot("touch", Path::new("")))
    }
}

impl Baseline {
    /// Brings the workspace back to `checkpoint`, when it was this baseline with `changes` made.
    ///
    /// Build output that the agent made is in no patch. If it was changed later, it stays changed.
    pub(crate) fn rewind(
        &self,
        workspace: &Workspace,
        changes: &Changes,
        owned: &HashSet<&Path>,
        checkpoint: Checkpoint,
    ) -> Result<(), Failure> {
        let mut patched = apply::apply_bytes(&changes.patch, &|path| self.version(path))
            .map_err(|why| Failure::new(FailureKind::Internal, format!("changes.patch {why}")))?;
        for path in &changes.deleted_output {
            patched.entry(path.clone()).or_insert(None);
        }
        let rewind = Rewind { baseline: self, workspace, patched, owned, since: checkpoint.0 };
        let root = workspace.root(Access::Forced);
        root.and_then(|root| rewind.remove_touched(&root, Path::new("")))
            .and_then(|()| rewind.restore_missing())
            .map_err(cannot("rewind", Path::new("")))
    }
}

/// The state of one rewind.
struct Rewind<'a> {
    baseline: &'a Baseline,
    workspace: &'a Workspace,
    patched: Patched,
    /// The paths whose owner nano sets for each oracle, which moves their ctime.
    owned: &'a HashSet<&'a Path>,
    since: Timespec,
}

impl Rewind<'_> {
    fn remove_touched(&self, folder: &Folder, path: &Path) -> io::Result<()> {
        for name in folder.names()? {
            let Some(stat) = folder.stat(&name)? else { continue };
            let path = path.join(&name);
            let is_touched = match self.owned.contains(path.as_path()) {
                true => stat.modified >= self.since || self.is_new(folder, &name),
                false => stat.changed >= self.since,
            };
            let original = self.baseline.template.find(&path);
            if limits::is_too_deep(&path) {
                folder.remove(&name)?;
            } else if stat.kind == FileKind::Folder {
                if stat.mode & 0o700 != 0o700 && is_touched {
                    folder.set_mode(&name, original.map_or(0o755, |entry| entry.stat.mode))?;
                }
                self.remove_touched(&folder.enter(&name)?, &path)?;
                let is_original = original.is_some_and(|entry| entry.is_folder());
                if is_touched && !is_original && self.is_new(folder, &name) {
                    folder.remove_if_empty(&name)?;
                }
            } else if is_touched
                && (original.is_some()
                    || self.patched.contains_key(&path)
                    || self.is_new(folder, &name))
            {
                folder.remove(&name)?;
            }
        }
        Ok(())
    }

    /// True also where the file system keeps no creation time.
    fn is_new(&self, folder: &Folder, name: &OsStr) -> bool {
        let stat = sys::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME);
        let created = stat.ok().filter(|stat| stat.stx_mask & StatxFlags::BTIME.bits() != 0);
        created.is_none_or(|stat| {
            let time = stat.stx_btime;
            Timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_nsec.into() } >= self.since
        })
    }

    /// What setup built gets its old time, so that it is older than every source that changed.
    fn restore_missing(&self) -> io::Result<()> {
        for entry in &self.baseline.template.entries {
            let is_replaced = || entry.path.ancestors().any(|path| self.patched.contains_key(path));
            if !entry.is_folder() && !is_replaced() {
                let time = if entry.untracked { entry.stat.modified } else { folder::now() };
                self.create_if_missing(&entry.path, |folder, name| {
                    copy::copy_over(entry, folder, name, time)
                })?;
            }
        }
        for (path, version) in &self.patched {
            if let Some(version) = version {
                self.create_if_missing(path, |folder, name| version.write(folder, name))?;
            }
        }
        Ok(())
    }

    fn create_if_missing(
        &self,
        path: &Path,
        create: impl FnOnce(&Folder, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let root = self.workspace.root(Access::Forced)?;
        if root.stat(path.as_os_str()).is_ok_and(|stat| stat.is_some()) {
            return Ok(());
        }
        let (folder, name) = root.make_parent(path)?;
        create(&folder, name)
    }
}
