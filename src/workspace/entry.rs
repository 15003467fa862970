//! One listed file, folder or symlink, and the digest of a list of them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Mode;

use super::folder::{self, FileKind, FileStat, READABLE};
use super::messages::cannot;
use crate::digest::Sha256;
use crate::record::Failure;

/// A listed file, folder or symlink, whose content stays where it was found.
#[derive(Clone)]
pub struct TreeEntry {
    /// The path relative to `root`, which is also its path in a copy.
    pub path: PathBuf,
    pub root: Arc<Path>,
    pub stat: FileStat,
    /// Not part of the project's sources: made by setup, or copied although git ignores it.
    pub untracked: bool,
}

impl TreeEntry {
    pub fn origin(&self) -> PathBuf {
        self.root.join(&self.path)
    }

    pub fn is_folder(&self) -> bool {
        self.stat.kind == FileKind::Folder
    }

    /// Whether the content lies below `folder`, whose path has no trailing slash.
    pub fn comes_from(&self, folder: &Path) -> bool {
        is_within(&self.root, folder)
    }

    /// The original file, unless it has changed since it was listed.
    pub fn open(&self) -> io::Result<File> {
        let file = rustix::fs::open(self.origin(), READABLE, Mode::empty());
        let file = file.map_err(|errno| self.explain(errno.into()))?;
        let identity = |stat: &FileStat| (stat.kind, stat.inode, stat.size, stat.modified);
        if identity(&FileStat::of(&file)?) != identity(&self.stat) {
            return Err(self.explain(io::ErrorKind::NotFound.into()));
        }
        Ok(file.into())
    }

    pub fn target(&self) -> io::Result<OsString> {
        Ok(self.origin().read_link().map_err(|error| self.explain(error))?.into())
    }

    /// A file's bytes, or a symlink's target.
    pub fn content(&self, limit: u64) -> io::Result<Vec<u8>> {
        match self.stat.kind {
            FileKind::Link => Ok(self.target()?.into_vec()),
            _ => folder::read_whole(self.open()?, limit),
        }
    }

    fn explain(&self, error: io::Error) -> io::Error {
        let origin = self.origin();
        io::Error::other(match error.kind() {
            io::ErrorKind::NotFound => format!(
                "{} changed during the run; leave a task's files alone until it ends",
                origin.display()
            ),
            _ => format!("{} cannot be read: {error}", origin.display()),
        })
    }
}

/// As `Path::join`, with one allocation in place of two.
pub fn join(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + name.len() + 1);
    path.extend([folder.as_os_str(), name]);
    path
}

/// As `Path::starts_with`, for paths with no `.` and no repeated slash. It is many times faster.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes());
    matches!(rest, Some([] | [b'/', ..]))
}

/// A digest of `preamble`, and of the entries' names, types and content. Of a mode only the
/// executable bit counts, since the rest follows the umask of whoever made the checkout.
pub fn digest(preamble: &str, entries: &[TreeEntry]) -> Result<String, Failure> {
    let mut hasher = Sha256::new();
    hasher.update(preamble);
    let mut buffer = vec![0; 64 << 10];
    let mut add = |entry: &TreeEntry| {
        let FileStat { kind, mode, size, .. } = entry.stat;
        hasher.update([0]);
        hasher.update(entry.path.as_os_str().as_bytes());
        hasher.update([0, kind as u8]);
        if kind == FileKind::Link {
            hasher.update(entry.target()?.as_bytes());
        } else if kind == FileKind::File {
            hasher.update([u8::from(mode & 0o100 != 0)]);
            hasher.update(size.to_le_bytes());
            let mut file = entry.open()?.take(size);
            while let filled @ 1.. = file.read(&mut buffer)? {
                hasher.update(&buffer[..filled]);
            }
        }
        Ok(())
    };
    for entry in entries {
        add(entry).map_err(cannot("read", &entry.path))?;
    }
    Ok(crate::text::hex(&hasher.finalize()))
}
