//! Fills the submodules of an exported commit from the local clone. Nothing is fetched.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::git::{Gitlink, Repository};
use super::limits::SizeCounter;
use crate::record::{Failure, FailureKind};

/// One export of a commit and of all its submodules.
pub(super) struct Export<'a> {
    dest: &'a Path,
    /// Tells whether the task leaves out a folder of the workspace, or replaces it.
    is_unwanted: &'a dyn Fn(&Path) -> bool,
    counter: SizeCounter,
}

/// What `.gitmodules` says about one submodule.
#[derive(Default)]
struct Declaration {
    name: PathBuf,
    path: PathBuf,
    /// Whether it has `update = none`.
    is_optional: bool,
}

impl<'a> Export<'a> {
    pub fn new(dest: &'a Path, is_unwanted: &'a dyn Fn(&Path) -> bool) -> Self {
        Self { dest, is_unwanted, counter: SizeCounter::default() }
    }

    /// Writes a commit into the folder `at` of the workspace.
    pub fn write(&mut self, repository: &Repository, rev: &str, at: &Path) -> Result<(), Failure> {
        let commit = repository.resolve(rev)?;
        let links = repository.export(&commit, self.dest, at, &mut self.counter)?;
        let declared =
            if links.is_empty() { Vec::new() } else { declarations(repository, &commit) };
        for link in links {
            let path = at.join(&link.path);
            if (self.is_unwanted)(&path) {
                continue;
            }
            // Git leaves the others empty too.
            let is_filled = |it: &&Declaration| it.path == link.path && !it.is_optional;
            if let Some(declaration) = declared.iter().find(is_filled) {
                let clone = find_clone(repository, &link, &declaration.name)
                    .ok_or_else(|| missing(&path, &link, &commit))?;
                self.write(&clone, &link.commit, &path)?;
            }
        }
        Ok(())
    }
}

fn declarations(repository: &Repository, commit: &str) -> Vec<Declaration> {
    let mut by_name: BTreeMap<String, Declaration> = BTreeMap::new();
    for (key, value) in repository.config_at(commit, ".gitmodules") {
        let parts = key.strip_prefix("submodule.").and_then(|rest| rest.rsplit_once('.'));
        let Some((name, setting)) = parts else { continue };
        let declaration = by_name.entry(name.to_owned()).or_default();
        declaration.name = name.into();
        match setting {
            "path" => declaration.path = value.into(),
            "update" => declaration.is_optional = value == "none",
            _ => {}
        }
    }
    by_name.into_values().collect()
}

/// The local repository that has the submodule's commit. Git keeps it below `modules/` even if
/// today's checkout no longer has the submodule.
fn find_clone(parent: &Repository, link: &Gitlink, name: &Path) -> Option<Repository> {
    let is_plain = |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_)));
    let name = Some(name).filter(is_plain);
    let stored = name.into_iter().flat_map(|name| {
        [parent.own_dir(), parent.common_dir()].map(|folder| folder.join("modules").join(name))
    });
    let checked_out = parent.root().join(&link.path);
    (std::iter::once(checked_out).chain(stored))
        .filter_map(|place| Repository::require(&place).ok())
        .find(|clone| clone.resolve(&link.commit).is_ok())
}

fn missing(path: &Path, link: &Gitlink, parent_commit: &str) -> Failure {
    let message = format!(
        "the workspace needs the submodule {} at {:.12}, which the local clone lacks; run \
         `git submodule update --init --recursive` there with {parent_commit:.12} checked out, \
         or add the submodule to `exclude` if the task does not need it",
        path.display(),
        link.commit,
    );
    Failure::new(FailureKind::Task, message)
}
