//! Replacing some files of a starting state, so that its git repository shows no sign of it.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::apply::Version;
use super::entry::{self, TreeEntry};
use super::folder::{Access, Folder};
use super::git;
use super::listing::Listing;
use super::messages::cannot;
use super::source::merge;
use super::template::Template;
use crate::record::Failure;

/// The paths to remove from a task's starting state, and the files to add to it.
pub struct Replacement {
    is_removed: fn(&Path) -> bool,
    added: Vec<TreeEntry>,
    /// The commit and the index that hold the new files. Empty if the task has no repository.
    history: Vec<TreeEntry>,
    /// A digest of the repository's branches and tags before setup.
    refs: String,
}

impl Replacement {
    /// Writes `files` into the empty folder `spare`. `original` is the task before its setup.
    pub fn new(
        original: &Template,
        is_removed: fn(&Path) -> bool,
        files: &[(&Path, &Version)],
        spare: &Path,
    ) -> Result<Self, Failure> {
        let root = spare.join("files");
        fs::create_dir_all(&root).map_err(cannot("create", &root))?;
        for &(path, version) in files {
            // A folder never replaces one of the project's files, nor a file one of its folders.
            let is_in_the_way = |level: &Path| {
                let found = original.find(level).filter(|_| !is_removed(level));
                found.is_some_and(|entry| entry.is_folder() == (level == path))
            };
            if !path.ancestors().any(is_in_the_way) {
                (Folder::open(&root, Access::Forced))
                    .and_then(|root| root.make_parent(path))
                    .and_then(|(folder, name)| version.write(&folder, name))
                    .map_err(cannot("write", path))?;
            }
        }
        let added = Listing::of_everything(&root, Access::Forced)?;
        let mut replacement =
            Self { is_removed, added, history: Vec::new(), refs: refs(original)? };
        if original.has(".git".as_ref()) {
            let mut committed = replacement.entries(original);
            committed.retain(|entry| !entry.path.starts_with(".git"));
            let repository = spare.join("repository");
            git::create_with_one_commit(&committed, &repository)?;
            replacement.history = Listing::of_everything(&repository, Access::Forced)?;
            replacement.history.retain(|entry| is_history(&entry.path));
        }
        Ok(replacement)
    }

    /// The starting state with the new files. `start` is the task after its setup.
    pub fn apply(&self, start: &Template) -> Result<Arc<Template>, Failure> {
        let mut entries = self.entries(start);
        // A commit or a tag that setup made must stay, and git then shows the files as changed.
        if !self.history.is_empty() && refs(start)? == self.refs {
            entries.retain(|entry| !is_history(&entry.path));
            merge(&mut entries, self.history.clone());
        }
        Ok(Template::new(entries))
    }

    fn entries(&self, template: &Template) -> Vec<TreeEntry> {
        let kept = template.entries.iter().filter(|entry| !(self.is_removed)(&entry.path));
        let mut entries = Vec::from_iter(kept.cloned());
        merge(&mut entries, self.added.clone());
        entries
    }
}

fn is_history(path: &Path) -> bool {
    [".git/objects", ".git/refs", ".git/index"].iter().any(|part| path.starts_with(part))
}

fn refs(template: &Template) -> Result<String, Failure> {
    let is_ref =
        |path: &Path| path.starts_with(".git/refs") || path.starts_with(".git/packed-refs");
    let refs = template.entries.iter().filter(|entry| is_ref(&entry.path));
    entry::digest("", &Vec::from_iter(refs.cloned()))
}
