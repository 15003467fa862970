//! What one command changed in a tree, stored apart, and templates that are made of such changes.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::{self, Baseline, ChangeHint};
use super::entry::{self, TreeEntry};
use super::folder::{Access, FileKind, Folder};
use super::listing::Listing;
use super::messages::cannot;
use super::patterns::Patterns;
use super::source::merge;
use super::template::Template;
use crate::record::Failure;

/// The files that a command wrote, with every folder of its tree, and the paths that it removed.
pub struct Delta {
    written: Arc<Template>,
    removed: Vec<PathBuf>,
}

impl Baseline {
    /// How `folder` differs from this copy. No process may still be writing to it.
    pub(crate) fn delta(&self, folder: &Path) -> Result<Delta, Failure> {
        let now = Template::new(Listing::of_everything(folder, Access::Forced)?);
        let is_unchanged = |entry: &TreeEntry| -> io::Result<bool> {
            let Some(index) = self.template.position(&entry.path) else { return Ok(false) };
            let original = &self.template.entries[index];
            let is_comparable = match entry.stat.kind {
                FileKind::Link => original.stat.kind == FileKind::Link,
                _ => match self.change_hint(index, &entry.stat) {
                    ChangeHint::Untouched => return Ok(true),
                    hint => hint == ChangeHint::Ambiguous,
                },
            };
            let (parent, name) = Folder::open(folder, Access::Forced)?.find_parent(&entry.path)?;
            Ok(is_comparable && copy::has_content_of(original, &parent, name)?)
        };
        let mut written = Vec::new();
        for entry in &now.entries {
            if entry.is_folder() || !is_unchanged(entry).map_err(cannot("compare", &entry.path))? {
                written.push(entry.clone());
            }
        }
        let removed = self.template.entries.iter().filter(|entry| !now.has(&entry.path));
        let removed = removed.map(|entry| entry.path.clone()).collect();
        Ok(Delta { written: Template::new(written), removed })
    }
}

impl Delta {
    /// Copies the delta to the new folder `dest` and a file beside it.
    pub fn save(&self, dest: &Path) -> Result<(), Failure> {
        self.written.copy_to(dest)?;
        let names = Vec::from_iter(self.removed.iter().map(|path| path.as_os_str().as_bytes()));
        std::fs::write(dest.with_extension("removed"), names.join(&0))
            .map_err(cannot("write", dest))
    }

    pub fn load(folder: &Path) -> Result<Self, Failure> {
        let file = folder.with_extension("removed");
        let names = std::fs::read(&file).map_err(cannot("read", folder))?;
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        let removed = names.map(|name| OsStr::from_bytes(name).into()).collect();
        Ok(Self { written: Template::of_stored_folder(folder, &file)?, removed })
    }

    /// The disk space that it takes, roughly.
    pub fn bytes(&self) -> u64 {
        self.written.bytes(Path::new(""))
    }

    /// The first of the project's files in `whole` that the command replaced with other content,
    /// although it was given only `seen`.
    pub fn first_replaced_unseen<'a>(
        &self,
        whole: &'a Template,
        seen: &Template,
    ) -> Result<Option<&'a Path>, Failure> {
        let content = |entry| entry::digest("", std::slice::from_ref(entry));
        for own in whole.entries.iter().filter(|entry| !entry.untracked) {
            if let Some(written) = self.written.find(&own.path)
                && !seen.has(&own.path)
                && content(written)? != content(own)?
            {
                return Ok(Some(&own.path));
            }
        }
        Ok(None)
    }

    /// The first path whose name, content or link target holds one of these values.
    pub fn find_any(&self, values: &[&str]) -> Result<Option<&Path>, Failure> {
        let holds_value = |entry: &TreeEntry| match entry.stat.kind {
            _ if contains_any(entry.path.as_os_str().as_bytes(), values)? => Ok(true),
            FileKind::Link => contains_any(entry.target()?.as_bytes(), values),
            FileKind::Folder | FileKind::Special => Ok(false),
            FileKind::File => contains_any(entry.open()?, values),
        };
        if values.is_empty() {
            return Ok(None);
        }
        for entry in &self.written.entries {
            if holds_value(entry).map_err(cannot("read", &entry.path))? {
                return Ok(Some(&entry.path));
            }
        }
        Ok(None)
    }
}

/// Whether a stream of any length holds one of these values.
pub(crate) fn contains_any(mut stream: impl Read, values: &[&str]) -> io::Result<bool> {
    let longest = values.iter().map(|value| value.len()).max().unwrap_or_default();
    let mut window = Vec::new();
    while stream.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
        if values.iter().any(|it| memchr::memmem::find(&window, it.as_bytes()).is_some()) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(longest));
    }
    Ok(false)
}

impl Template {
    pub(crate) fn empty() -> Arc<Self> {
        Self::new(Vec::new())
    }

    /// This template after the command that made `delta`. No file is copied.
    pub(crate) fn with(&self, delta: &Delta) -> Arc<Self> {
        let removed = HashSet::<&Path>::from_iter(delta.removed.iter().map(PathBuf::as_path));
        // What was below a folder that is gone goes with it.
        let remains = |entry: &&TreeEntry| {
            removed.is_empty() || !entry.path.ancestors().any(|level| removed.contains(level))
        };
        let mut entries = Vec::from_iter(self.entries.iter().filter(remains).cloned());
        let mut written = delta.written.entries.clone();
        self.mark_untracked(&mut written);
        merge(&mut entries, written);
        Self::new(entries)
    }

    /// The files that `patterns` name, and all that is not as in `original`.
    pub(crate) fn select(&self, patterns: &Patterns, original: &Self) -> Arc<Self> {
        let is_selected = |entry: &&TreeEntry| {
            original.find(&entry.path).is_none_or(|own| !Arc::ptr_eq(&own.root, &entry.root))
                || patterns.covers(&entry.path)
        };
        let selected = self.entries.iter().filter(is_selected);
        let paths: HashSet<&Path> = selected.flat_map(|entry| entry.path.ancestors()).collect();
        Self::new(self.entries.iter().filter(|it| paths.contains(&*it.path)).cloned().collect())
    }

    /// A digest of every name, and of the content that does not come from below `known`.
    ///
    /// It leaves out `.git`, which nano makes from the other files, with other bytes each time.
    pub(crate) fn digest(&self, known: &Path) -> Result<String, Failure> {
        let entries = || self.entries.iter().filter(|entry| !entry.path.starts_with(".git"));
        let names = crate::digest::digest(entries().map(|it| it.path.as_os_str().as_bytes()));
        let unknown = entries().filter(|entry| !entry.comes_from(known));
        entry::digest(&names, &Vec::from_iter(unknown.cloned()))
    }

    /// The disk space of the entries that come from below `root`, in whole blocks.
    pub(crate) fn bytes(&self, root: &Path) -> u64 {
        let entries = self.entries.iter().filter(|entry| entry.comes_from(root));
        entries.map(|entry| entry.stat.size.next_multiple_of(4096)).sum()
    }
}
