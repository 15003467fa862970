//! What a workspace is made from, and putting its parts together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git::{self, Repository};
use super::listing::{Filter, Listing};
use super::patterns::Patterns;
use super::template::{self, Entry, Template};
use crate::record::Failure;

/// The names that make a folder a task.
pub const MANIFEST_NAMES: [&str; 2] = ["task.yaml", "task.yml"];

/// What a workspace is made from. Paths are absolute, resolved, and already held to the project root.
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

#[derive(Clone, Debug)]
pub enum Origin {
    /// The task's own folder, less the reserved names.
    TaskFolder(PathBuf),
    Folder(PathBuf),
    Commit {
        repository: PathBuf,
        rev: String,
    },
}

impl Template {
    /// `spare` gives an empty folder for what has to be made, such as a commit's files.
    pub fn list(
        source: &Source,
        mut spare: impl FnMut() -> Result<PathBuf, Failure>,
    ) -> Result<Arc<Self>, Failure> {
        let committed = match &source.origin {
            Origin::Commit { repository, rev } => source.export(repository, rev, &spare()?)?,
            _ => Vec::new(),
        };
        let mut entries = source.with_todays_files(committed)?;
        let is_repository = match &source.origin {
            Origin::TaskFolder(_) => false,
            Origin::Folder(folder) => Repository::at(folder).is_some(),
            Origin::Commit { .. } => true,
        };
        if is_repository {
            let fresh = git::commit_afresh(&entries, &spare()?.join("repository"))?;
            merge(&mut entries, fresh);
        }
        Ok(Self::new(entries))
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
        template::digest(&preamble, &self.with_todays_files(Vec::new())?)
    }

    /// What holds answers or history, and so stays hidden even where `--allow-read` has let the
    /// task name it.
    pub fn private_places(&self) -> Vec<PathBuf> {
        let (Origin::TaskFolder(origin)
        | Origin::Folder(origin)
        | Origin::Commit { repository: origin, .. }) = &self.origin;
        let folders = [origin.clone(), self.project_root.clone()];
        let repositories = folders.iter().filter_map(|folder| Repository::around(folder));
        let histories: Vec<_> = repositories.map(|found| found.common_dir()).collect();
        [&folders[..], &histories, &self.leave_out].concat()
    }

    fn export(&self, repository: &Path, rev: &str, spare: &Path) -> Result<Vec<Entry>, Failure> {
        let files = spare.join("commit");
        Repository::require(repository)?.export(rev, &files)?;
        let leave_out: Vec<_> = (self.leave_out.iter())
            .filter_map(|path| Some(files.join(path.strip_prefix(repository).ok()?)))
            .collect();
        Listing::of_project(&files, Filter { leave_out: &leave_out, ..self.filter(None) })
    }

    /// Adds all that comes from the disk as it is now.
    fn with_todays_files(&self, mut entries: Vec<Entry>) -> Result<Vec<Entry>, Failure> {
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

    fn filter(&self, repository: Option<Repository>) -> Filter<'_> {
        let Self { exclude, include, leave_out, .. } = self;
        Filter { exclude, include, leave_out, repository }
    }
}

/// The untracked entries, and the folders above them.
fn only_untracked(entries: Vec<Entry>) -> Vec<Entry> {
    let mut kept: Vec<Entry> = Vec::new();
    for entry in entries.into_iter().rev() {
        if entry.untracked || kept.last().is_some_and(|below| below.path.starts_with(&entry.path)) {
            kept.push(entry);
        }
    }
    kept.reverse();
    kept
}

/// Where both have a path, `upper` wins; a folder that gives way takes its content with it.
fn merge(entries: &mut Vec<Entry>, upper: Vec<Entry>) {
    entries.splice(..0, upper);
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries.dedup_by(|next, kept| {
        next.path == kept.path || (!kept.is_folder() && next.path.starts_with(&kept.path))
    });
}
