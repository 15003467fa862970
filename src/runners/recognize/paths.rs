//! Turns the words of a command into paths in the workspace.

use std::path::{Path, PathBuf};

use crate::sandbox::WORKSPACE;

/// Resolves a word of a command that runs in `folder`. Returns `None` if it leads outside the
/// workspace, or is known only when the command runs.
pub fn resolve(folder: &Path, word: &str) -> Option<PathBuf> {
    let from = |starts: &[&str]| starts.iter().find_map(|start| word.strip_prefix(start));
    let rooted = from(&[WORKSPACE]).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let rest = rooted.or_else(|| from(&["$PWD/", "${PWD}/"])).unwrap_or(word);
    if (rooted.is_none() && rest.starts_with(['/', '~'])) || rest.contains(['$', '`', '\n']) {
        return None;
    }
    let mut path = if rooted.is_some() { PathBuf::new() } else { folder.to_owned() };
    for name in rest.split('/') {
        match name {
            "" | "." => {}
            ".." => path.pop().then_some(())?,
            name => path.push(name),
        }
    }
    Some(path)
}
