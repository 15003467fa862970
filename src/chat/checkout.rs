//! Git in a checkout: which of its files are read-only, and when it cannot work in the sandbox.

use std::path::{Path, PathBuf};

use crate::workspace::Repository;

/// The paths from which git or an agent would later run code, outside the sandbox.
pub fn read_only_paths(folder: &Path) -> Vec<PathBuf> {
    // In a linked worktree `.git` is a file that says where the hooks and the configuration are.
    let of_git: &[&str] = match folder.join(".git").is_file() {
        true => &[".git"],
        false => &[".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir"],
    };
    of_git.iter().chain(&[".claude"]).map(PathBuf::from).collect()
}

/// A warning if the folder's repository lies outside it. `readable` is `--allow-read`.
pub(super) fn git_warning(folder: &Path, readable: &[PathBuf]) -> Option<String> {
    let word = |path: &Path| shlex::try_quote(&path.to_string_lossy()).ok().map(String::from);
    if let Some(repository) = linked_repository(folder) {
        let mut granted = readable.iter().flat_map(std::fs::canonicalize);
        if repository.starts_with(folder) || granted.any(|path| repository.starts_with(path)) {
            return None;
        }
        return Some(format!(
            "git will not work in this linked worktree, since its repository is outside it; \
             for status, diff and log, add --allow-read {}",
            word(&repository)?
        ));
    }
    let root = folder.ancestors().find(|above| {
        above.join(".git/HEAD").is_file() || (*above != folder && above.join(".git").is_file())
    })?;
    // A home folder under git holds dotfiles, and is no project to work in.
    if root == folder || std::env::home_dir().is_some_and(|home| home.starts_with(root)) {
        return None;
    }
    Some(format!(
        "this folder is part of a repository, so git will not work, and the settings and \
         instructions above it are not read; to have them, give --dir {}",
        word(root)?
    ))
}

/// The `.git` folder that a linked worktree shares with the main one.
fn linked_repository(folder: &Path) -> Option<PathBuf> {
    let repository = Repository::at(folder).filter(|_| folder.join(".git").is_file())?;
    let own = repository.own_dir().canonicalize().ok()?;
    let worktrees = own.parent().filter(|parent| parent.ends_with("worktrees"))?;
    worktrees.parent().map(Path::to_owned)
}
