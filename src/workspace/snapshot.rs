//! The diff of a user's own checkout, taken in place. Nothing here writes to it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diff::{Diff, Side};
use super::folder::{self, Access};
use super::git::Repository;
use super::listing::{Filter, Listing};
use super::template::{Entry, Template};
use super::{Changes, Patterns, Workspace, cannot, copy};
use crate::record::Failure;

/// What is left out of a folder that has no repository to say so.
const BULK: [&str; 4] = ["node_modules/", ".venv/", "__pycache__/", "/target/"];

/// In seconds: the coarsest clock that a file system has.
const CLOCK_TICK: i64 = 2;

/// A checkout as it was, less what git ignores.
pub struct Snapshot {
    root: PathBuf,
    seen: Arc<Template>,
    originals: Arc<Template>,
    /// A file whose ctime is before this second cannot have been changed unnoticed.
    trusted_before: i64,
}

impl Snapshot {
    /// Copies the originals into `spare`, an empty folder that must outlive the watch.
    pub fn begin(workspace: &Workspace, spare: &Path) -> Result<Self, Failure> {
        let trusted_before = folder::now().tv_sec - CLOCK_TICK;
        let root = workspace.path().canonicalize().map_err(cannot("find", workspace.path()))?;
        let tracked = Repository::around(&root).and_then(|found| found.tracked_below(&root).ok());
        let seen = Template::new(list(&root, tracked.unwrap_or_default())?);
        let copies = spare.join("originals");
        seen.copy_to(&copies)?;
        Ok(Self { root, seen, originals: Template::of_folder(&copies)?, trusted_before })
    }

    /// Fills `changed`, `patch` and `warnings`.
    pub fn changes(&self, workspace: &Workspace) -> Result<Changes, Failure> {
        let known = self.seen.entries.iter().map(|entry| entry.path.clone()).collect();
        let now = Template::new(list(&self.root, known)?);
        let mut diff = Diff::default();
        let same_kind = |entry: &Entry, other: &&Entry| other.facts.kind == entry.facts.kind;
        for old in self.originals.entries.iter().filter(|entry| !entry.is_folder()) {
            let new = now.find(&old.path).filter(|new| same_kind(old, new));
            let mut compare = || match new {
                Some(new) if self.is_unchanged(old, new, workspace)? => Ok(()),
                _ => diff
                    .add(&old.path, || Ok((Some(Side::of(old)?), new.map(Side::of).transpose()?))),
            };
            compare().map_err(cannot("compare", &old.path))?;
        }
        for new in now.entries.iter().filter(|entry| !entry.is_folder()) {
            if self.originals.find(&new.path).filter(|old| same_kind(new, old)).is_none() {
                let sides = || Ok((None, Some(Side::of(new)?)));
                diff.add(&new.path, sides).map_err(cannot("read", &new.path))?;
            }
        }
        let mut warnings = Vec::new();
        let (changed, patch) = diff.finish("changes.patch", &mut warnings);
        Ok(Changes { changed, patch, warnings, ..Changes::default() })
    }

    fn is_unchanged(&self, old: &Entry, new: &Entry, workspace: &Workspace) -> io::Result<bool> {
        let is_untouched = self.seen.find(&new.path).is_some_and(|seen| seen.facts == new.facts);
        if is_untouched && new.facts.changed.tv_sec < self.trusted_before {
            return Ok(true);
        }
        let (folder, name) = workspace.root(Access::AsPermitted)?.find_parent(&new.path)?;
        Ok((old.facts.size, old.facts.mode) == (new.facts.size, new.facts.mode)
            && copy::has_content_of(old, &folder, name)?)
    }
}

/// `known` is listed even where an ignore rule matches it.
fn list(root: &Path, known: BTreeSet<PathBuf>) -> Result<Vec<Entry>, Failure> {
    let repository = Repository::around(root);
    let bulk = if repository.is_some() { Vec::new() } else { BULK.map(str::to_owned).into() };
    let exclude = Patterns::new(&bulk).unwrap_or_default();
    let filter =
        Filter { exclude: &exclude, include: &Patterns::default(), leave_out: &[], repository };
    Listing::of_checkout(root, filter, known)
}
