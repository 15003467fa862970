//! A starting state: a sorted list of entries, whose content stays where it was found.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::Mode;
use sha2::{Digest, Sha256};

use super::cannot;
use super::folder::{self, Access, Facts, Kind, READABLE};
use super::listing::Listing;
use super::patterns::{IGNORE_FILE, IGNORE_FILE_LIMIT, Ignores};
use crate::record::Failure;

/// A file, folder or symlink of a starting state.
#[derive(Clone)]
pub struct Entry {
    /// Below `root`, and in a copy.
    pub path: PathBuf,
    pub root: Arc<Path>,
    pub facts: Facts,
    /// Not part of the project's sources: made by setup, or copied although git ignores it.
    pub untracked: bool,
}

impl Entry {
    pub fn origin(&self) -> PathBuf {
        self.root.join(&self.path)
    }

    pub fn is_folder(&self) -> bool {
        self.facts.kind == Kind::Folder
    }

    /// The original file, unless it has changed since it was listed.
    pub fn open(&self) -> io::Result<File> {
        let file = rustix::fs::open(self.origin(), READABLE, Mode::empty());
        let file = file.map_err(|errno| self.explain(errno.into()))?;
        let identity = |facts: &Facts| (facts.kind, facts.inode, facts.size, facts.modified);
        if identity(&Facts::of(&file)?) != identity(&self.facts) {
            return Err(self.explain(io::ErrorKind::NotFound.into()));
        }
        Ok(file.into())
    }

    pub fn target(&self) -> io::Result<OsString> {
        Ok(self.origin().read_link().map_err(|error| self.explain(error))?.into())
    }

    /// A file's bytes, or a symlink's target.
    pub fn content(&self, limit: u64) -> io::Result<Vec<u8>> {
        match self.facts.kind {
            Kind::Link => Ok(self.target()?.into_vec()),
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

/// A starting state, listed once and copied for each trial. Its files must stay as they are.
pub struct Template {
    /// Sorted by path, so each folder is followed by all that it holds.
    pub(super) entries: Vec<Entry>,
    /// For each entry, the index after all that it holds.
    ends: Vec<usize>,
    ignores: OnceLock<Ignores>,
}

impl Template {
    pub(super) fn new(entries: Vec<Entry>) -> Arc<Self> {
        let mut ends = vec![entries.len(); entries.len()];
        let mut open = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let depth = entry.path.as_os_str().as_bytes().iter().filter(|&&b| b == b'/').count();
            for closed in open.drain(depth..) {
                ends[closed] = index;
            }
            open.push(index);
        }
        Arc::new(Self { entries, ends, ignores: OnceLock::new() })
    }

    /// Everything in a folder, as setup left it: a workspace or a HOME. The tree may be hostile.
    pub fn of_folder(path: &Path) -> Result<Arc<Self>, Failure> {
        Self::new(Vec::new()).after_setup(path)
    }

    /// As [`Self::of_folder`], for a copy of this template. It still knows which files are the
    /// project's own, so changes to those reach the patch even if an ignore rule matches them.
    pub fn after_setup(&self, path: &Path) -> Result<Arc<Self>, Failure> {
        let mut entries = Listing::of_everything(path, Access::Forced)?;
        for entry in &mut entries {
            entry.untracked = self.find(&entry.path).is_none_or(|listed| listed.untracked);
        }
        Ok(Self::new(entries))
    }

    /// Whether the starting state has this path.
    pub fn has(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    pub(super) fn find(&self, path: &Path) -> Option<&Entry> {
        let index = self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok()?;
        Some(&self.entries[index])
    }

    /// The indices of what lies directly in a folder; `None` is the root.
    pub(super) fn children(&self, folder: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, end) = folder.map_or((0, self.entries.len()), |at| (at + 1, self.ends[at]));
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(first), move |&index| within(self.ends[index]))
    }

    /// The starting state's own ignore files. Those that an agent writes count for nothing.
    pub(super) fn ignores(&self) -> &Ignores {
        self.ignores.get_or_init(|| {
            let mut ignores = Ignores::default();
            for entry in &self.entries {
                if entry.facts.kind == Kind::File
                    && entry.path.ends_with(IGNORE_FILE)
                    && let Some(folder) = entry.path.parent()
                    && !folder.iter().any(|name| name == "node_modules")
                    && let Ok(content) = entry.content(IGNORE_FILE_LIMIT)
                {
                    ignores.add(folder, &content);
                }
            }
            ignores
        })
    }
}

/// A digest of `preamble`, and of the entries' names, types and content. Of a mode only the
/// executable bit counts, since the rest follows the umask of whoever made the checkout.
pub fn digest(preamble: &str, entries: &[Entry]) -> Result<String, Failure> {
    let mut hasher = Sha256::new_with_prefix(preamble);
    let mut buffer = vec![0; 64 << 10];
    let mut add = |entry: &Entry| {
        let Facts { kind, mode, size, .. } = entry.facts;
        hasher.update([0]);
        hasher.update(entry.path.as_os_str().as_bytes());
        hasher.update([0, kind as u8]);
        if kind == Kind::Link {
            hasher.update(entry.target()?.as_bytes());
        } else if kind == Kind::File {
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
