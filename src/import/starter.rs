//! Writes the starter task for `nano init`.

use std::fs;
use std::io::Write;
use std::path::Path;

use super::unwritable;
use crate::problem::Problem;

/// The manifest is last, so that a folder is never a task with files missing.
const FILES: [(&str, &str); 5] = [
    ("greet.sh", include_str!("files/starter/greet.sh")),
    ("hidden/test.sh", include_str!("files/starter/hidden/test.sh")),
    ("solution/greet.sh", include_str!("files/starter/solution/greet.sh")),
    ("cassette.yaml", include_str!("files/starter/cassette.yaml")),
    ("task.yaml", include_str!("files/starter/manifest.yaml")),
];

/// Other names that have a meaning in a task folder, and so must not exist yet.
const RESERVED: [&str; 6] =
    ["task.yml", "hidden", "hidden.patch", "solution", "solution.patch", "settings.json"];

/// Writes the starter task and returns the names of its files. If any name is taken, nothing is
/// written.
pub fn starter(folder: &Path) -> Result<Vec<&'static str>, Problem> {
    let names: Vec<&str> = FILES.iter().rev().map(|(name, _)| *name).collect();
    let mut paths = names.iter().chain(&RESERVED).map(|name| folder.join(name));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(Problem::new(taken, "exists, and init overwrites nothing; name a new folder"));
    }
    for (name, content) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::File::create_new(&path)?.write_all(content.as_bytes()))
            .map_err(|error| unwritable(&path, error))?;
    }
    Ok(names)
}
