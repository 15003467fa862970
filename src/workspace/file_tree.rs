//! The files of a folder, a commit or a template, to be read one at a time.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::apply::Version;
use super::entry::TreeEntry;
use super::git::{CommittedFile, Repository};
use super::listing::{CopyFilter, Listing};
use super::messages::cannot;
use super::patterns::Patterns;
use super::task_folder::MANIFEST_NAMES;
use super::template::Template;
use crate::record::{Failure, FailureKind};

/// The files and symlinks of a project, less those of the tasks in it. None has been read yet.
pub struct FileTree<'a> {
    files: BTreeMap<PathBuf, FileSource<'a>>,
}

/// Where the content of a file is.
enum FileSource<'a> {
    Disk(TreeEntry),
    Commit(&'a Repository, CommittedFile),
}

impl<'a> FileTree<'a> {
    /// The files in `folder` that `repository` does not ignore.
    pub fn of_folder(folder: &Path, repository: Option<Repository>) -> Result<Self, Failure> {
        let none = Patterns::default();
        let filter = CopyFilter { exclude: &none, include: &none, leave_out: &[], repository };
        let (folders, files): (Vec<_>, Vec<_>) =
            Listing::of_project(folder, filter)?.into_iter().partition(TreeEntry::is_folder);
        // A commit does not hold the files of a submodule or of another clone either.
        let is_clone = |it: &&TreeEntry| it.origin().join(".git").exists();
        let clones: HashSet<&Path> = folders.iter().filter(is_clone).map(|it| &*it.path).collect();
        let own = files.into_iter().filter(|it| !is_below(&it.path, &clones));
        Ok(Self::new(own.map(|entry| (entry.path.clone(), FileSource::Disk(entry))).collect()))
    }

    /// The files that a commit has in `folder`, which lies in the repository's working tree.
    pub fn of_commit(
        repository: &'a Repository,
        commit: &str,
        folder: &Path,
    ) -> Result<Self, Failure> {
        let prefix = folder.strip_prefix(repository.root()).unwrap_or(Path::new(""));
        let files = repository.files_at(commit)?.into_iter().filter_map(|file| {
            let path = file.path.strip_prefix(prefix).ok()?.to_owned();
            // Git itself stores no other kind of path, but a repository can be forged.
            let is_plain = path.iter().all(|name| name != ".." && name != ".git" && name != "/");
            is_plain.then_some((path, FileSource::Commit(repository, file)))
        });
        Ok(Self::new(files.collect()))
    }

    /// The files of a template that `is_wanted` accepts.
    pub fn of_template(template: &Template, is_wanted: impl Fn(&Path) -> bool) -> Self {
        let wanted = template.entries.iter().filter(|it| !it.is_folder() && is_wanted(&it.path));
        Self { files: wanted.map(|it| (it.path.clone(), FileSource::Disk(it.clone()))).collect() }
    }

    fn new(mut files: BTreeMap<PathBuf, FileSource<'a>>) -> Self {
        let is_manifest = |path: &&PathBuf| MANIFEST_NAMES.iter().any(|name| path.ends_with(name));
        let manifests = Vec::from_iter(files.keys().filter(is_manifest).cloned());
        let tasks: HashSet<&Path> = (manifests.iter().filter_map(|path| path.parent()))
            .filter(|folder| !folder.as_os_str().is_empty())
            .collect();
        files.retain(|path, _| !is_below(path, &tasks));
        Self { files }
    }

    /// The file at `path`, or all the files below it. The empty path gives every file.
    pub fn paths<'t>(&'t self, path: &'t Path) -> impl Iterator<Item = &'t Path> {
        let from_here = self.files.range(path.to_owned()..).map(|(found, _)| found.as_path());
        from_here.take_while(move |found| found.starts_with(path))
    }

    /// Reads a file of at most `limit` bytes. Its mode is one of the two that git stores.
    pub fn read(&self, path: &Path, limit: u64) -> Result<Option<Version>, Failure> {
        let Some(place) = self.files.get(path) else { return Ok(None) };
        let (size, git_mode) = match place {
            FileSource::Disk(entry) => (entry.stat.size, super::diff::git_mode(&entry.stat)),
            FileSource::Commit(_, file) => (file.size, file.mode),
        };
        if size > limit {
            let limit = crate::text::size(limit);
            let message = format!("{} is larger than the limit of {limit}", path.display());
            return Err(Failure::new(FailureKind::Task, message));
        }
        let content = match place {
            FileSource::Disk(entry) => entry.content(limit).map_err(cannot("read", path))?,
            FileSource::Commit(repository, file) => repository.content(file)?,
        };
        let mode = if git_mode == 0o100_755 { 0o755 } else { 0o644 };
        Ok(Some(Version { is_link: git_mode == 0o120_000, mode, content }))
    }
}

fn is_below(path: &Path, folders: &HashSet<&Path>) -> bool {
    !folders.is_empty() && path.ancestors().any(|above| folders.contains(above))
}
