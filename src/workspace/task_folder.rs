//! Recognising a task's folder, and the files in it that the agent must not get.

use std::ffi::OsStr;
use std::path::Path;

use super::folder::{self, Folder};

/// The file names that make a folder a task.
pub const MANIFEST_NAMES: [&str; 2] = ["task.yaml", "task.yml"];

/// The names beside a manifest that are not copied for the agent.
const RESERVED_NAMES: [&str; 7] = [
    "settings.json",
    "hidden",
    "hidden.patch",
    "solution",
    "solution.patch",
    "cassette.yaml",
    "expected.json",
];

/// Whether a folder has a manifest. A broken one counts, so that loading it reports the fault.
pub fn is_task(folder: &Path) -> bool {
    manifests(|name| folder.join(name).symlink_metadata().is_ok()).next().is_some()
}

fn manifests(contains: impl Fn(&str) -> bool) -> impl Iterator<Item = &'static str> {
    MANIFEST_NAMES.into_iter().filter(move |name| contains(name))
}

/// Whether this name, in a task's folder, is kept from the agent.
pub fn is_private(name: &OsStr) -> bool {
    MANIFEST_NAMES.iter().chain(&RESERVED_NAMES).any(|private| name == *private)
}

/// Whether a copy must leave out a folder's manifest and answers. Other tools also call their files
/// `task.yaml`, so one that shows no sign of nano is copied like any other file.
pub fn has_private_files(folder: &Folder, contains: impl Fn(&str) -> bool) -> bool {
    let mentions_a_key = |content: Vec<u8>| {
        ["prompt", "oracle", "extends"]
            .iter()
            .any(|key| memchr::memmem::find(&content, key.as_bytes()).is_some())
    };
    manifests(&contains).any(|manifest| {
        RESERVED_NAMES.iter().any(|name| contains(name))
            || (folder.open_file(manifest.as_ref()))
                .and_then(|file| folder::read_whole(file, 1 << 20))
                .map_or(true, mentions_a_key)
    })
}
