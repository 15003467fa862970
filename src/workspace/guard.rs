//! Restores a few small paths while the agent runs, where the sandbox cannot make them read-only.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::folder::{self, Access, FileKind, Folder};
use super::handle::Workspace;
use super::limits;
use super::messages::{cannot, label};
use crate::record::Failure;

const LIMIT: u64 = 64 << 20;

/// This folder contains whole checkouts, and nothing in them configures this run.
const UNGUARDED: &str = ".claude/worktrees";

/// A saved copy of a few small paths of a workspace, from which they can be restored at any time.
pub struct Guard {
    saved: Vec<(PathBuf, SavedPath)>,
    sets_aside: bool,
}

/// The saved state of one guarded path.
enum SavedPath {
    Absent,
    /// A special file cannot be recreated, so it is left alone.
    Special,
    File {
        mode: u32,
        content: Vec<u8>,
    },
    Link(OsString),
    Folder {
        mode: u32,
        children: BTreeMap<OsString, SavedPath>,
    },
}

impl Guard {
    /// Saves the paths. A path that is missing now is kept missing. If a path leads through a
    /// symlink or a file, that symlink or file is saved instead.
    pub fn new(workspace: &Workspace, paths: &[PathBuf]) -> Result<Self, Failure> {
        let mut remaining = LIMIT;
        let mut save = |path: &Path| {
            let mut folder = workspace.root(Access::AsPermitted)?;
            let mut reached = PathBuf::new();
            for name in path {
                reached.push(name);
                match folder.kind(name)? {
                    None => break,
                    Some(FileKind::Folder) if reached != path => folder = folder.enter(name)?,
                    Some(_) => {
                        let saved = SavedPath::read(&folder, name, &reached, &mut remaining)?;
                        return Ok((reached, saved));
                    }
                }
            }
            Ok((path.to_owned(), SavedPath::Absent))
        };
        let saved = paths.iter().map(|path| save(path).map_err(cannot("guard", path)));
        Ok(Self { saved: saved.collect::<Result<_, _>>()?, sets_aside: false })
    }

    /// Where [`Self::in_checkout`] moves things, each time to a new folder below it.
    pub const SET_ASIDE: &str = ".nano/set-aside";

    /// For a user's own files: what is in the way is moved to [`Self::SET_ASIDE`], never deleted.
    pub fn in_checkout(workspace: &Workspace, paths: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { sets_aside: true, ..Self::new(workspace, paths)? })
    }

    /// Restores the paths that have changed, and returns them. This is cheap when nothing has
    /// changed.
    pub fn restore(&self, workspace: &Workspace) -> Result<Vec<String>, Failure> {
        let mut repair = Repair { workspace, sets_aside: self.sets_aside, restored: Vec::new() };
        for (path, saved) in &self.saved {
            // A process that is still running can get in the way, which is no fault of the host.
            let mut attempt = || repair.restore_path(saved, path);
            (attempt().or_else(|_| attempt()).or_else(|_| attempt()))
                .map_err(cannot("restore", path))?;
        }
        repair.restored.sort();
        repair.restored.dedup();
        Ok(repair.restored)
    }
}

impl SavedPath {
    fn read(folder: &Folder, name: &OsStr, path: &Path, remaining: &mut u64) -> io::Result<Self> {
        let Some(stat) = folder.stat(name)? else { return Ok(Self::Absent) };
        let left =
            remaining.checked_sub(stat.size.max(1024)).filter(|_| !limits::is_too_deep(path));
        *remaining = left.ok_or_else(|| {
            let limit = crate::text::size(LIMIT);
            io::Error::other(format!("the guarded paths are too deep or hold more than {limit}"))
        })?;
        Ok(match stat.kind {
            FileKind::Special => Self::Special,
            FileKind::Link => Self::Link(folder.read_link(name)?),
            FileKind::File => {
                let content = folder::read_whole(folder.open_file(name)?, LIMIT)?;
                Self::File { mode: stat.mode, content }
            }
            FileKind::Folder => {
                let inner = folder.enter(name)?;
                let mut children = BTreeMap::new();
                for name in guarded_names(&inner, path)? {
                    let child = Self::read(&inner, &name, &path.join(&name), remaining)?;
                    children.insert(name, child);
                }
                Self::Folder { mode: stat.mode, children }
            }
        })
    }
}

/// One pass that restores the guarded paths.
struct Repair<'a> {
    workspace: &'a Workspace,
    sets_aside: bool,
    restored: Vec<String>,
}

impl Repair<'_> {
    /// Restores one guarded path. A deleted parent folder is not recreated, since nothing in it can
    /// do harm.
    fn restore_path(&mut self, saved: &SavedPath, path: &Path) -> io::Result<()> {
        let mut folder = self.workspace.root(Access::Forced)?;
        let mut reached = PathBuf::new();
        for name in path {
            reached.push(name);
            match folder.kind(name)? {
                _ if reached == path => return self.restore_entry(saved, &folder, name, path),
                Some(FileKind::Folder) => folder = folder.enter(name)?,
                // A symlink, or a `.git` file, could supply the path from elsewhere.
                _ => return self.restore_entry(&SavedPath::Absent, &folder, name, &reached),
            }
        }
        Ok(())
    }

    fn restore_entry(
        &mut self,
        saved: &SavedPath,
        folder: &Folder,
        name: &OsStr,
        path: &Path,
    ) -> io::Result<()> {
        let now = folder.stat(name)?;
        let is = |kind| now.is_some_and(|now| now.kind == kind);
        let has_mode = |mode: &u32| now.is_some_and(|now| now.mode == *mode);
        let is_intact = match saved {
            SavedPath::Absent => now.is_none(),
            SavedPath::Special => true,
            SavedPath::Link(target) => is(FileKind::Link) && folder.read_link(name)? == *target,
            SavedPath::File { mode, content } => {
                let read = || folder::read_whole(folder.open_file(name)?, content.len() as u64);
                has_mode(mode) && read().is_ok_and(|found| found == *content)
            }
            SavedPath::Folder { .. } => is(FileKind::Folder),
        };
        if !is_intact {
            if self.sets_aside && now.is_some() {
                self.set_aside(folder, name, path)?;
            }
            match saved {
                SavedPath::Absent | SavedPath::Special => folder.remove(name)?,
                SavedPath::Link(target) => folder.create_link(name, target)?,
                SavedPath::File { mode, content } => folder.write(name, *mode, content)?,
                SavedPath::Folder { .. } => drop(folder.ensure(name)?),
            }
            self.restored.push(label(path));
        }
        let SavedPath::Folder { mode, children } = saved else { return Ok(()) };
        let inner = folder.enter(name)?;
        for name in guarded_names(&inner, path)?.iter().filter(|name| !children.contains_key(*name))
        {
            self.restore_entry(&SavedPath::Absent, &inner, name, &path.join(name))?;
        }
        for (name, child) in children {
            self.restore_entry(child, &inner, name, &path.join(name))?;
        }
        if !is_intact || !has_mode(mode) {
            folder.set_mode(name, *mode)?;
            self.restored.push(label(path));
        }
        Ok(())
    }

    fn set_aside(&self, folder: &Folder, name: &OsStr, path: &Path) -> io::Result<()> {
        let time = folder::now();
        let dest = Path::new(Guard::SET_ASIDE).join(format!("{}.{:09}", time.tv_sec, time.tv_nsec));
        let (dest, _) = self.workspace.root(Access::Forced)?.make_parent(&dest.join(path))?;
        folder.move_to(name, &dest)
    }
}

fn guarded_names(folder: &Folder, path: &Path) -> io::Result<Vec<OsString>> {
    let mut names = folder.names()?;
    names.retain(|name| path.join(name) != Path::new(UNGUARDED));
    Ok(names)
}
