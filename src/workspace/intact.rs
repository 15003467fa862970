//! Finding the folders of a copy that still hold exactly what was copied, on two threads.

use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, PoisonError};

use super::copy::{self, Baseline, ChangeHint};
use super::folder::{FileKind, Folder};
use super::parallel;

/// A search for the folders that a comparison with their baseline can skip.
pub(super) struct IntactFolders<'a> {
    baseline: &'a Baseline,
    /// By their index in the template.
    found: Mutex<HashSet<usize>>,
}

impl<'a> IntactFolders<'a> {
    pub fn new(baseline: &'a Baseline) -> Self {
        Self { baseline, found: Mutex::default() }
    }

    /// Whether a search has found the folder with this index.
    pub fn contains(&self, index: usize) -> bool {
        self.found.lock().unwrap_or_else(PoisonError::into_inner).contains(&index)
    }

    /// Searches the entry with this index, which belongs in `parent`, and says whether it is intact.
    pub fn search(&self, parent: &Folder, index: usize) -> io::Result<bool> {
        let template = &self.baseline.template;
        let entry = &template.entries[index];
        let name = entry.path.file_name().unwrap_or_default();
        let Some(now) = parent.stat(name)?.filter(|now| now.kind == entry.stat.kind) else {
            return Ok(false);
        };
        match now.kind {
            FileKind::Link => return copy::has_content_of(entry, parent, name),
            FileKind::Folder if now.mode == entry.stat.mode => {}
            _ => return Ok(self.baseline.change_hint(index, &now) == ChangeHint::Untouched),
        }
        let folder = parent.enter(name)?;
        let children = Vec::from_iter(template.children(Some(index)));
        let intact =
            parallel::try_sum(&children, |&child| self.search(&folder, child).map(usize::from))?;
        let is_intact = intact == children.len() && folder.names()?.len() == intact;
        if is_intact {
            self.found.lock().unwrap_or_else(PoisonError::into_inner).insert(index);
        }
        Ok(is_intact)
    }
}
