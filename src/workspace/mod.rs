//! Copying a task's files, and finding and undoing changes in a tree that may be hostile.
//!
//! A [`Source`] is listed once into a [`Template`], whose own files serve as the originals. Each
//! copy gives a [`Baseline`], which settles the tree after the agent and lays hidden files over it.

mod apply;
mod binary;
mod copy;
mod deprecated;
mod diff;
mod folder;
mod git;
mod guard;
mod layer;
mod listing;
mod patterns;
mod protection;
mod restore;
mod search;
mod snapshot;
mod source;
mod template;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

#[doc(hidden)]
pub use deprecated::*;
pub use guard::Guard;
pub use layer::Layer;
pub use patterns::Patterns;
pub use protection::{Protection, Rules};
pub use restore::Changes;
pub use snapshot::Snapshot;
pub use source::{MANIFEST_NAMES, Origin, Source};
pub use template::Template;

use crate::record::{Failure, FailureKind};
use folder::{Access, Folder};

/// For the targets of `ci/fuzz`.
#[cfg(fuzzing)]
pub(crate) mod internals {
    pub use super::apply::{Version, apply};
    pub use super::diff::{Diff, Side};
    pub use super::folder::Facts;
}

const TEXT_LIMIT: u64 = 1 << 20;
const ALL_TEXTS_LIMIT: u64 = 32 << 20;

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

    /// The text of these files (`None` if missing), and the names of those that are binary, over
    /// 1 MiB, past 32 MiB in all, or not plain files.
    pub fn texts(&self, paths: &[String]) -> (BTreeMap<String, Option<String>>, Vec<String>) {
        let (mut texts, mut omitted) = (BTreeMap::new(), Vec::new());
        let mut room = ALL_TEXTS_LIMIT;
        for path in paths {
            match self.read(Path::new(path), TEXT_LIMIT.min(room)).map(String::from_utf8) {
                Ok(Ok(text)) if !text.contains('\0') => {
                    room -= text.len() as u64;
                    texts.insert(path.clone(), Some(text));
                }
                // A name that was not UTF-8 cannot be looked up again.
                Err(error)
                    if error.kind() == io::ErrorKind::NotFound && !path.contains('\u{fffd}') =>
                {
                    texts.insert(path.clone(), None);
                }
                _ => omitted.push(path.clone()),
            }
        }
        (texts, omitted)
    }

    /// A plain file of at most `limit` bytes, reached through no symlink.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let (folder, name) = self.root(Access::AsPermitted)?.find_parent(path)?;
        folder::read_whole(folder.open_file(name)?, limit)
    }

    fn root(&self, access: Access) -> io::Result<Folder> {
        Folder::reopen(self.dir.as_fd(), access)
    }
}

/// A failure of the host, for `map_err`.
fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Failure + 'a {
    move |error| {
        let path = if path.as_os_str().is_empty() { Path::new("the workspace") } else { path };
        Failure::new(FailureKind::Io, format!("cannot {verb} {}: {error}", path.display()))
    }
}

/// A path as records name it.
fn label(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
