//! Advice for a user who typed `nano notes.txt` and wanted the GNU nano editor.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::workspace::MANIFEST_NAMES;

/// Returns advice for a first argument that is not a command, if it looks like a path.
pub fn advice(word: &OsStr) -> Option<String> {
    let path = Path::new(word);
    let word = word.to_string_lossy();
    if word.starts_with('-')
        || !(path.exists() || word.contains(['.', '/']) || word.starts_with('+'))
    {
        return None;
    }
    let quoted = shlex::try_quote(&word).unwrap_or_default();
    if MANIFEST_NAMES.iter().any(|name| path.join(name).is_file()) {
        return Some(format!("{quoted} is a task, not a command; to run it: nano run {quoted}"));
    }
    let way = match editor() {
        Some(editor) => format!("The editor is {0}: run {0} {quoted}", editor.display()),
        None => {
            "The editor is usually /usr/bin/nano, and does not seem to be installed here".to_owned()
        }
    };
    Some(format!(
        "this nano runs coding-agent tasks (see --help); it is not the text editor, GNU nano.\n{way}"
    ))
}

/// Finds another program named `nano`.
fn editor() -> Option<PathBuf> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let own = identity(&std::env::current_exe().ok()?);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/bin", "/bin"].map(PathBuf::from));
    folders
        .map(|folder| folder.join("nano"))
        .find(|other| identity(other).is_some_and(|other| Some(other) != own))
}
