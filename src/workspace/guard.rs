//! Holding a few small paths of a live workspace as they were, where the sandbox cannot.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::folder::{self, Access, Folder, Kind};
use super::{Workspace, cannot, label, listing};
use crate::record::Failure;

const LIMIT: u64 = 64 << 20;

/// Whole checkouts, in which nothing configures this run.
const UNGUARDED: &str = ".claude/worktrees";

/// Holds a few small paths of a live workspace as they were, where the sandbox cannot.
pub struct Guard {
    held: Vec<(PathBuf, Held)>,
    sets_aside: bool,
}

enum Held {
    Absent,
    /// Cannot be made again, so it is left alone.
    Special,
    File {
        mode: u32,
        content: Vec<u8>,
    },
    Link(OsString),
    Folder {
        mode: u32,
        children: BTreeMap<OsString, Held>,
    },
}

impl Guard {
    /// A path that is missing now is kept missing. Of a path that leads through a symlink or a
    /// file, that symlink or file is held.
    pub fn new(workspace: &Workspace, paths: &[PathBuf]) -> Result<Self, Failure> {
        let mut room = LIMIT;
        let mut hold = |path: &Path| {
            let (mut folder, mut reached) = (workspace.root(Access::AsPermitted)?, PathBuf::new());
            for name in path {
                reached.push(name);
                match folder.kind(name)? {
                    None => break,
                    Some(Kind::Folder) if reached != path => folder = folder.enter(name)?,
                    Some(_) => {
                        let held = Held::read(&folder, name, &reached, &mut room)?;
                        return Ok((reached, held));
                    }
                }
            }
            Ok((path.to_owned(), Held::Absent))
        };
        let held = paths.iter().map(|path| hold(path).map_err(cannot("guard", path)));
        Ok(Self { held: held.collect::<Result<_, _>>()?, sets_aside: false })
    }

    /// Where [`Self::in_checkout`] moves things, each time to a new folder below it.
    pub const SET_ASIDE: &str = ".nano/set-aside";

    /// For a user's own files: what is in the way is moved to [`Self::SET_ASIDE`], never deleted.
    pub fn in_checkout(workspace: &Workspace, paths: &[PathBuf]) -> Result<Self, Failure> {
        Ok(Self { sets_aside: true, ..Self::new(workspace, paths)? })
    }

    /// Cheap when nothing changed. Gives the paths that it put back.
    pub fn restore(&self, workspace: &Workspace) -> Result<Vec<String>, Failure> {
        let mut repair = Repair { workspace, sets_aside: self.sets_aside, mended: Vec::new() };
        for (path, held) in &self.held {
            // A process that is still running can get in the way, which is no fault of the host.
            let mut attempt = || repair.reach(held, path);
            (attempt().or_else(|_| attempt()).or_else(|_| attempt()))
                .map_err(cannot("put back", path))?;
        }
        repair.mended.sort();
        repair.mended.dedup();
        Ok(repair.mended)
    }
}

impl Held {
    fn read(folder: &Folder, name: &OsStr, path: &Path, room: &mut u64) -> io::Result<Self> {
        let Some(facts) = folder.facts(name)? else { return Ok(Self::Absent) };
        let left = room.checked_sub(facts.size.max(1024)).filter(|_| !listing::is_too_deep(path));
        *room = left.ok_or_else(|| {
            let limit = crate::text::size(LIMIT);
            io::Error::other(format!("the guarded paths are too deep or hold more than {limit}"))
        })?;
        Ok(match facts.kind {
            Kind::Special => Self::Special,
            Kind::Link => Self::Link(folder.read_link(name)?),
            Kind::File => {
                let content = folder::read_whole(folder.open_file(name)?, LIMIT)?;
                Self::File { mode: facts.mode, content }
            }
            Kind::Folder => {
                let (inner, mut children) = (folder.enter(name)?, BTreeMap::new());
                for name in guarded_names(&inner, path)? {
                    let child = Self::read(&inner, &name, &path.join(&name), room)?;
                    children.insert(name, child);
                }
                Self::Folder { mode: facts.mode, children }
            }
        })
    }
}

struct Repair<'a> {
    workspace: &'a Workspace,
    sets_aside: bool,
    mended: Vec<String>,
}

impl Repair<'_> {
    /// A folder above the path that is gone stays gone: nothing in it can do harm.
    fn reach(&mut self, held: &Held, path: &Path) -> io::Result<()> {
        let (mut folder, mut reached) = (self.workspace.root(Access::Forced)?, PathBuf::new());
        for name in path {
            reached.push(name);
            match folder.kind(name)? {
                _ if reached == path => return self.mend(held, &folder, name, path),
                Some(Kind::Folder) => folder = folder.enter(name)?,
                // A symlink, or a `.git` file, could supply the path from elsewhere.
                _ => return self.mend(&Held::Absent, &folder, name, &reached),
            }
        }
        Ok(())
    }

    fn mend(&mut self, held: &Held, folder: &Folder, name: &OsStr, path: &Path) -> io::Result<()> {
        let now = folder.facts(name)?;
        let is = |kind| now.is_some_and(|now| now.kind == kind);
        let has_mode = |mode: &u32| now.is_some_and(|now| now.mode == *mode);
        let is_intact = match held {
            Held::Absent => now.is_none(),
            Held::Special => true,
            Held::Link(target) => is(Kind::Link) && folder.read_link(name)? == *target,
            Held::File { mode, content } => {
                let read = || folder::read_whole(folder.open_file(name)?, content.len() as u64);
                has_mode(mode) && read().is_ok_and(|found| found == *content)
            }
            Held::Folder { .. } => is(Kind::Folder),
        };
        if !is_intact {
            if self.sets_aside && now.is_some() {
                self.set_aside(folder, name, path)?;
            }
            match held {
                Held::Absent | Held::Special => folder.remove(name)?,
                Held::Link(target) => folder.create_link(name, target)?,
                Held::File { mode, content } => folder.write(name, *mode, content)?,
                Held::Folder { .. } => drop(folder.ensure(name)?),
            }
            self.mended.push(label(path));
        }
        let Held::Folder { mode, children } = held else { return Ok(()) };
        let inner = folder.enter(name)?;
        for name in guarded_names(&inner, path)?.iter().filter(|name| !children.contains_key(*name))
        {
            self.mend(&Held::Absent, &inner, name, &path.join(name))?;
        }
        for (name, child) in children {
            self.mend(child, &inner, name, &path.join(name))?;
        }
        if !is_intact || !has_mode(mode) {
            folder.set_mode(name, *mode)?;
            self.mended.push(label(path));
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
