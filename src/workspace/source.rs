//! Describes where a workspace's files come from, and combines them into a template.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{self, TreeEntry};
use super::folder::Access;
use super::git::{self, Repository};
use super::listing::{CopyFilter, Listing};
use super::patterns::Patterns;
use super::submodules::Export;
use super::template::Template;
use crate::record::Failure;

/// A description of the files that a workspace is made from. Paths are absolute, resolved, and
/// already checked against the project root.
#[derive(Clone, Debug)]
pub struct Source {
    pub origin: Origin,
    pub project_root: PathBuf,
    /// Relative to the project root.
    pub overlay: Vec<PathBuf>,
    pub exclude: Patterns,
    pub include: Patterns,
    /// nano's output and the like: never copied.
    pub leave_out: Vec<PathBuf>,
}

/// The folder or commit that a workspace starts from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// The task's own folder, without the reserved names.
    TaskFolder(PathBuf),
    Folder(PathBuf),
    Commit {
        repository: PathBuf,
        rev: String,
    },
}

impl Template {
    /// Lists a source. `spare` returns an empty folder for files that must be created, such as
    /// those of a commit.
    pub fn list(
        source: &Source,
        mut spare: impl FnMut() -> Result<PathBuf, Failure>,
    ) -> Result<Arc<Self>, Failure> {
        let committed = match &source.origin {
            Origin::Commit { repository, rev } => source.export(repository, rev, &spare()?)?,
            _ => Vec::new(),
        };
        let mut entries = source.with_working_files(committed)?;
        let is_repository = match &source.origin {
            Origin::TaskFolder(_) => false,
            Origin::Folder(folder) => Repository::at(folder).is_some(),
            Origin::Commit { .. } => true,
        };
        if is_repository {
            let repository = spare()?.join("repository");
            git::create_with_one_commit(&entries, &repository)?;
            merge(&mut entries, Listing::of_everything(&repository, Access::Forced)?);
        }
        Ok(Self::new(entries))
    }

    /// This template's files, laid over those of `lower`. Two repositories are never mixed.
    pub(crate) fn over(&self, lower: &Self) -> Arc<Self> {
        let mut entries = lower.entries.clone();
        if self.has(".git".as_ref()) {
            entries.retain(|entry| !entry.path.starts_with(".git"));
        }
        merge(&mut entries, self.entries.clone());
        Self::new(entries)
    }
}

impl Source {
    /// A digest of what a workspace would hold: a commit's id, a folder's names, modes and content.
    pub fn digest(&self) -> Result<String, Failure> {
        let preamble = match &self.origin {
            Origin::Commit { repository, rev } => {
                let commit = Repository::require(repository)?.resolve(rev)?;
                format!("{commit} {:?} {:?}", self.exclude.lines(), self.overlay)
            }
            _ => String::new(),
        };
        entry::digest(&preamble, &self.with_working_files(Vec::new())?)
    }

    /// The folders that contain answers or history. They stay hidden even if `--allow-read` lets
    /// the task name them.
    pub fn private_places(&self) -> Vec<PathBuf> {
        [self.folders().to_vec(), self.answers()].concat()
    }

    /// The paths within those places that hold the answers and the history.
    pub(crate) fn answers(&self) -> Vec<PathBuf> {
        let repositories = self.folders().into_iter().filter_map(|it| Repository::around(&it));
        repositories.map(|found| found.common_dir()).chain(self.leave_out.clone()).collect()
    }

    fn folders(&self) -> [PathBuf; 2] {
        let (Origin::TaskFolder(origin)
        | Origin::Folder(origin)
        | Origin::Commit { repository: origin, .. }) = &self.origin;
        [origin.clone(), self.project_root.clone()]
    }

    fn export(
        &self,
        repository: &Path,
        rev: &str,
        spare: &Path,
    ) -> Result<Vec<TreeEntry>, Failure> {
        let files = spare.join("commit");
        let is_unwanted = |folder: &Path| {
            folder.ancestors().any(|level| {
                self.exclude.decide(level, true) == Some(true) && level != ""
                    || self.overlay.iter().any(|laid| laid == level)
            })
        };
        let clone = Repository::require(repository)?;
        Export::new(&files, &is_unwanted).write(&clone, rev, Path::new(""))?;
        let leave_out: Vec<_> = (self.leave_out.iter())
            .filter_map(|path| Some(files.join(path.strip_prefix(repository).ok()?)))
            .collect();
        Listing::of_project(&files, CopyFilter { leave_out: &leave_out, ..self.filter(None) })
    }

    /// Adds all that comes from the disk as it is now.
    fn with_working_files(&self, mut entries: Vec<TreeEntry>) -> Result<Vec<TreeEntry>, Failure> {
        let unignored = |root| Listing::of_project(root, self.filter(Repository::around(root)));
        match &self.origin {
            Origin::TaskFolder(folder) => entries = Listing::of_project(folder, self.filter(None))?,
            Origin::Folder(folder) => entries = unignored(folder)?,
            Origin::Commit { .. } if self.include.lines().is_empty() => {}
            Origin::Commit { repository, .. } => {
                merge(&mut entries, only_untracked(unignored(repository)?));
            }
        }
        for path in &self.overlay {
            let path: PathBuf = path.iter().filter(|name| *name != ".").collect();
            let filter = self.filter(Repository::around(&self.project_root));
            entries.retain(|entry| !entry.path.starts_with(&path));
            merge(&mut entries, Listing::of_path(&self.project_root, &path, filter)?);
        }
        Ok(entries)
    }

    fn filter(&self, repository: Option<Repository>) -> CopyFilter<'_> {
        let Self { exclude, include, leave_out, .. } = self;
        CopyFilter { exclude, include, leave_out, repository }
    }
}

/// The untracked entries, and the folders above them.
fn only_untracked(entries: Vec<TreeEntry>) -> Vec<TreeEntry> {
    let mut kept: Vec<TreeEntry> = Vec::new();
    for entry in entries.into_iter().rev() {
        if entry.untracked || kept.last().is_some_and(|below| below.path.starts_with(&entry.path)) {
            kept.push(entry);
        }
    }
    kept.reverse();
    kept
}

/// Merges two lists. Where both have a path, `upper` wins, and a replaced folder loses its content.
pub(super) fn merge(entries: &mut Vec<TreeEntry>, upper: Vec<TreeEntry>) {
    entries.splice(..0, upper);
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries.dedup_by(|next, kept| {
        entry::is_within(&next.path, &kept.path) && (!kept.is_folder() || next.path == kept.path)
    });
}
