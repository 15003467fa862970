//! The handle through which nano reads the agent's folder.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::folder::{self, Access, Folder};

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

    /// The folder's path on the host.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The text of these files (`None` if missing), and the names of those that are binary, over
    /// 1 MiB, past 32 MiB in all, or not plain files.
    pub fn texts(&self, paths: &[String]) -> (BTreeMap<String, Option<String>>, Vec<String>) {
        let mut texts = BTreeMap::new();
        let mut omitted = Vec::new();
        let mut remaining = ALL_TEXTS_LIMIT;
        for path in paths {
            match self.read(Path::new(path), TEXT_LIMIT.min(remaining)).map(String::from_utf8) {
                Ok(Ok(text)) if !text.contains('\0') => {
                    remaining -= text.len() as u64;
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

    /// Reads a regular file of at most `limit` bytes, without following any symlink.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let (folder, name) = self.root(Access::AsPermitted)?.find_parent(path)?;
        folder::read_whole(folder.open_file(name)?, limit)
    }

    /// As [`Workspace::read`], for only the first `length` bytes of a file of any size.
    pub(crate) fn read_start(&self, path: &Path, length: u64) -> io::Result<Vec<u8>> {
        let (folder, name) = self.root(Access::AsPermitted)?.find_parent(path)?;
        let mut start = Vec::new();
        folder.open_file(name)?.take(length).read_to_end(&mut start).map(|_| start)
    }

    pub(super) fn root(&self, access: Access) -> io::Result<Folder> {
        Folder::reopen(self.dir.as_fd(), access)
    }
}
