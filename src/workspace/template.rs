//! The starting state of a workspace, as a sorted list of entries.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::caches::Provenance;
use super::entry::TreeEntry;
use super::folder::{Access, FileKind};
use super::ignore_stack::{IGNORE_FILE, IGNORE_FILE_LIMIT, IgnoreStack};
use super::listing::Listing;
use crate::record::Failure;

/// The starting state of a workspace, listed once and copied for each trial. Its files must not
/// change in the meantime.
pub struct Template {
    /// Sorted by path, so each folder is followed by all that it holds.
    pub(super) entries: Vec<TreeEntry>,
    /// For each entry, the index after all that it holds.
    ends: Vec<usize>,
    ignores: OnceLock<IgnoreStack>,
    /// Whether the files come from a git repository.
    is_repository: bool,
}

impl Template {
    pub(super) fn new(entries: Vec<TreeEntry>) -> Arc<Self> {
        let mut ends = vec![entries.len(); entries.len()];
        let mut open = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let depth = entry.path.as_os_str().as_bytes().iter().filter(|&&b| b == b'/').count();
            for closed in open.drain(depth.min(open.len())..) {
                ends[closed] = index;
            }
            open.push(index);
        }
        let is_repository = entries.iter().any(|it| it.path.as_os_str() == ".git" && !it.untracked);
        Arc::new(Self { entries, ends, ignores: OnceLock::new(), is_repository })
    }

    /// Everything in a folder, as setup left it: a workspace or a HOME. The tree may be hostile.
    pub fn of_folder(path: &Path) -> Result<Arc<Self>, Failure> {
        Self::new(Vec::new()).after_setup(path)
    }

    /// As [`Self::of_folder`], for a copy of this template. It still knows which files are the
    /// project's own, so changes to those reach the patch even if an ignore rule matches them.
    pub fn after_setup(&self, path: &Path) -> Result<Arc<Self>, Failure> {
        let mut entries = Listing::of_everything(path, Access::Forced)?;
        self.mark_untracked(&mut entries);
        Ok(Self::new(entries))
    }

    /// Marks each entry as untracked, unless its path is one of this template's tracked ones.
    pub(super) fn mark_untracked(&self, entries: &mut [TreeEntry]) {
        let tracked = self.entries.iter().filter(|entry| !entry.untracked);
        let tracked = HashSet::<&OsStr>::from_iter(tracked.map(|entry| entry.path.as_os_str()));
        for entry in entries {
            entry.untracked = !tracked.contains(entry.path.as_os_str());
        }
    }

    /// Whether the starting state has this path.
    pub fn has(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    pub(super) fn find(&self, path: &Path) -> Option<&TreeEntry> {
        self.position(path).map(|index| &self.entries[index])
    }

    pub(super) fn position(&self, path: &Path) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).ok()
    }

    pub(super) fn provenance(&self, entry: &TreeEntry) -> Provenance {
        match (entry.untracked, self.is_repository) {
            (true, _) => Provenance::Generated,
            (false, false) => Provenance::Shipped,
            (false, true) => Provenance::Committed,
        }
    }

    /// The indices of a folder's direct children. `None` is the root.
    pub(super) fn children(&self, folder: Option<usize>) -> impl Iterator<Item = usize> {
        let (first, end) = folder.map_or((0, self.entries.len()), |at| (at + 1, self.ends[at]));
        let within = move |index: usize| (index < end).then_some(index);
        std::iter::successors(within(first), move |&index| within(self.ends[index]))
    }

    /// The ignore files of the starting state. Those that an agent writes have no effect.
    pub(super) fn ignores(&self) -> &IgnoreStack {
        self.ignores.get_or_init(|| {
            let mut ignores = IgnoreStack::default();
            for entry in &self.entries {
                if entry.stat.kind == FileKind::File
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
