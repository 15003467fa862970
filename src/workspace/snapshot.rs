//! The diff of a user's own checkout, taken in place. Nothing here writes to it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy;
use super::diff::{Diff, Side};
use super::entry::TreeEntry;
use super::folder::{self, Access};
use super::git::Repository;
use super::handle::Workspace;
use super::listing::{CopyFilter, Listing};
use super::messages::cannot;
use super::patterns::Patterns;
use super::restore::Changes;
use super::template::Template;
use crate::record::Failure;

/// The large folders that are left out where there is no repository with ignore rules.
const DEFAULT_EXCLUDES: [&str; 4] = ["node_modules/", ".venv/", "__pycache__/", "/target/"];

/// The coarsest timestamp resolution of any file system, in seconds.
const CLOCK_TICK: i64 = 2;

/// A copy of a checkout without its ignored files, to compare the checkout with later.
pub struct Snapshot {
    root: PathBuf,
    seen: Arc<Template>,
    originals: Arc<Template>,
    /// A file whose ctime is before this second cannot have been changed unnoticed.
    trusted_before: i64,
}

impl Snapshot {
    /// Copies the originals into `spare`, an empty folder that must outlive the snapshot.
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
        let same_kind = |entry: &TreeEntry, other: &&TreeEntry| other.stat.kind == entry.stat.kind;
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

    fn is_unchanged(
        &self,
        old: &TreeEntry,
        new: &TreeEntry,
        workspace: &Workspace,
    ) -> io::Result<bool> {
        let is_untouched = self.seen.find(&new.path).is_some_and(|seen| seen.stat == new.stat);
        if is_untouched && new.stat.changed.tv_sec < self.trusted_before {
            return Ok(true);
        }
        let (folder, name) = workspace.root(Access::AsPermitted)?.find_parent(&new.path)?;
        Ok((old.stat.size, old.stat.mode) == (new.stat.size, new.stat.mode)
            && copy::has_content_of(old, &folder, name)?)
    }
}

/// `known` is listed even where an ignore rule matches it.
fn list(root: &Path, known: BTreeSet<PathBuf>) -> Result<Vec<TreeEntry>, Failure> {
    let repository = Repository::around(root);
    let bulk =
        if repository.is_some() { Vec::new() } else { DEFAULT_EXCLUDES.map(str::to_owned).into() };
    let exclude = Patterns::new(&bulk).unwrap_or_default();
    let filter =
        CopyFilter { exclude: &exclude, include: &Patterns::default(), leave_out: &[], repository };
    Listing::of_checkout(root, filter, known)
}
