//! Holding a few small paths of a live workspace as they were, where the sandbox cannot.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::folder::{self, Access, Folder, Kind};
use super::{Workspace, cannot, label, listing};
use crate::record::Failure;

const LIMIT: u64 = 64 << 20;

/// Holds a few small paths of a live workspace as they were, where the sandbox cannot.
pub struct Guard {
    held: Vec<(PathBuf, Held)>,
}

enum Held {
    /// Missing, or a special file, which is neither copied nor made.
    Absent,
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
        Ok(Self { held: held.collect::<Result<_, _>>()? })
    }

    /// Cheap when nothing changed. Gives the paths that it put back.
    pub fn put_back(&self, workspace: &Workspace) -> Result<Vec<String>, Failure> {
        let mut mended = Vec::new();
        for (path, held) in &self.held {
            // A process that is still running can get in the way, which is no fault of the host.
            let mut attempt = || held.mend_path(workspace, path, &mut mended);
            (attempt().or_else(|_| attempt()).or_else(|_| attempt()))
                .map_err(cannot("put back", path))?;
        }
        mended.sort();
        mended.dedup();
        Ok(mended)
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
            Kind::Special => Self::Absent,
            Kind::Link => Self::Link(folder.read_link(name)?),
            Kind::File => {
                let content = folder::read_whole(folder.open_file(name)?, LIMIT)?;
                Self::File { mode: facts.mode, content }
            }
            Kind::Folder => {
                let (inner, mut children) = (folder.enter(name)?, BTreeMap::new());
                for name in inner.names()? {
                    let child = Self::read(&inner, &name, &path.join(&name), room)?;
                    children.insert(name, child);
                }
                Self::Folder { mode: facts.mode, children }
            }
        })
    }

    fn mend_path(
        &self,
        workspace: &Workspace,
        path: &Path,
        mended: &mut Vec<String>,
    ) -> io::Result<()> {
        let (mut folder, mut reached) = (workspace.root(Access::Forced)?, PathBuf::new());
        for name in path {
            reached.push(name);
            if reached == path {
                break;
            }
            folder = match (folder.kind(name)?, self) {
                // A symlink could supply the path from elsewhere.
                (Some(Kind::Link), Self::Absent) => {
                    return self.mend(&folder, name, &reached, mended);
                }
                (None | Some(Kind::File | Kind::Special), Self::Absent) => return Ok(()),
                _ => folder.ensure(name)?,
            };
        }
        path.file_name().map_or(Ok(()), |name| self.mend(&folder, name, path, mended))
    }

    fn mend(
        &self,
        folder: &Folder,
        name: &OsStr,
        path: &Path,
        mended: &mut Vec<String>,
    ) -> io::Result<()> {
        let now = folder.facts(name)?;
        let is = |kind| now.is_some_and(|now| now.kind == kind);
        let has_mode = |mode: &u32| now.is_some_and(|now| now.mode == *mode);
        match self {
            Self::Absent if now.is_none() || is(Kind::Special) => return Ok(()),
            Self::Absent => folder.remove(name)?,
            Self::Link(target) if is(Kind::Link) && folder.read_link(name)? == *target => {
                return Ok(());
            }
            Self::Link(target) => folder.create_link(name, target)?,
            Self::File { mode, content } => {
                let read = || folder::read_whole(folder.open_file(name)?, content.len() as u64);
                if has_mode(mode) && read().is_ok_and(|found| found == *content) {
                    return Ok(());
                }
                folder.write(name, *mode, content)?;
            }
            Self::Folder { mode, children } => {
                let inner = folder.ensure(name)?;
                for name in inner.names()?.iter().filter(|name| !children.contains_key(*name)) {
                    Self::Absent.mend(&inner, name, &path.join(name), mended)?;
                }
                for (name, child) in children {
                    child.mend(&inner, name, &path.join(name), mended)?;
                }
                if is(Kind::Folder) && has_mode(mode) {
                    return Ok(());
                }
                folder.set_mode(name, *mode)?;
            }
        }
        mended.push(label(path));
        Ok(())
    }
}
