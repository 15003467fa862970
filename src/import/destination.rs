//! Writes imported tasks below DEST. Each task is written completely or not at all, and nothing is
//! overwritten.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value};

use super::unwritable;
use crate::problem::Problem;
use crate::{text, yaml};

const MAX_NAME_LENGTH: usize = 120;
/// The keys that can go into a file which several tasks extend.
pub(super) const SHARED_KEYS: [&str; 5] = ["requires", "env", "setup", "test", "oracle"];
const MAX_SHARED_BYTES: u64 = 4 << 20;
const SHARED_HEADER: &str = "# The settings of the tasks that extend this file.\n";

/// The result of importing one record, commit or exercise.
pub enum ImportEvent<'a> {
    Written,
    /// The input is valid, but cannot become a task.
    Skipped {
        /// How many tasks `what` stands for.
        number: usize,
        what: &'a str,
        why: &'a str,
    },
    /// The tasks are written, but lack something.
    Warning(&'a str),
    /// The input is invalid.
    Invalid(&'a Problem),
}

/// A task that is not yet on disk.
#[derive(Clone)]
pub(super) struct TaskDraft {
    /// A map. Keys that are null or an empty list are left out.
    pub manifest: Value,
    /// By a path that stays below the task's folder.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    pub executables: Vec<PathBuf>,
    /// More files, folders and symlinks, each with its source on disk. They keep their modes.
    pub copies: BTreeMap<PathBuf, PathBuf>,
}

impl TaskDraft {
    pub fn new<const N: usize>(manifest: Value, files: [(&str, Vec<u8>); N]) -> Self {
        let files = files.into_iter().map(|(path, bytes)| (path.into(), bytes)).collect();
        Self { manifest, files, executables: Vec::new(), copies: BTreeMap::new() }
    }

    pub fn write(mut self, folder: &Path) -> io::Result<()> {
        prune(&mut self.manifest);

        for (path, bytes) in self.files {
            let file = folder.join(&path);
            fs::create_dir_all(file.parent().unwrap_or(folder))?;
            fs::write(&file, bytes)?;
            if self.executables.contains(&path) {
                fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
            }
        }
        // These come after `files`, so that nothing is written through a copied symlink.
        for (path, source) in self.copies {
            copy(&source, &folder.join(path))?;
        }
        // The manifest is written last, so that an interrupted import never leaves something that
        // looks like a task.
        fs::write(folder.join("task.yaml"), yaml::render(&self.manifest)?)
    }
}

/// Removes the keys that are null or an empty list.
pub(super) fn prune(manifest: &mut Value) {
    if let Value::Object(keys) = manifest {
        keys.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty())
        });
        keys.values_mut().for_each(prune);
    }
}

/// Copies one entry, and no folder's content. It follows no symlink, and replaces nothing.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    if metadata.is_dir() {
        fs::create_dir_all(target)
    } else if metadata.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(source)?, target)
    } else {
        let mut file = fs::File::create_new(target)?;
        io::copy(&mut fs::File::open(source)?, &mut file)?;
        file.set_permissions(fs::Permissions::from_mode(metadata.permissions().mode() & 0o777))
    }
}

/// The folder that imported tasks are written to, with a listener that is told each result.
pub struct Destination<'a> {
    /// Absolute, and resolved as far as it exists.
    folder: PathBuf,
    written: HashSet<PathBuf>,
    listener: &'a mut dyn FnMut(ImportEvent<'_>),
}

impl<'a> Destination<'a> {
    /// The folder is created with the first task.
    pub fn new(
        folder: &Path,
        listener: &'a mut dyn FnMut(ImportEvent<'_>),
    ) -> Result<Self, Problem> {
        let unusable = |error| Problem::new(folder, format!("cannot be used: {error}"));
        let mut resolved = PathBuf::new();
        for part in std::path::absolute(folder).map_err(unusable)?.components() {
            if part == std::path::Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(part);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        if resolved.exists() && !resolved.is_dir() {
            return Err(Problem::new(folder, "is a file; name a folder for the tasks"));
        }
        Ok(Self { folder: resolved, written: HashSet::new(), listener })
    }

    pub(super) fn skip(&mut self, what: &str, why: &str) {
        self.skip_several(1, what, why);
    }

    pub(super) fn skip_several(&mut self, number: usize, what: &str, why: &str) {
        (self.listener)(ImportEvent::Skipped { number, what, why });
    }

    pub(super) fn warn(&mut self, message: &str) {
        (self.listener)(ImportEvent::Warning(message));
    }

    pub(super) fn reject(&mut self, problem: &Problem) {
        (self.listener)(ImportEvent::Invalid(problem));
    }

    /// Returns the relative path from a task directly below the destination to the resolved
    /// `target`.
    pub(super) fn path_to(&self, target: &Path) -> PathBuf {
        let shared = self.folder.iter().zip(target).take_while(|(a, b)| a == b).count();
        let up = std::iter::repeat_n("..".as_ref(), self.folder.iter().count() - shared + 1);
        up.chain(target.iter().skip(shared)).collect()
    }

    /// Whether a task of this name would be skipped, because its folder exists.
    pub(super) fn has(&self, name: &str) -> bool {
        self.folder.join(folder_name(name)).symlink_metadata().is_ok()
    }

    /// Gives the name of a file in the destination that states `settings`, and writes one if there
    /// is none. A file to which the user has added other keys is used again.
    pub(super) fn share(&self, settings: &Map<String, Value>) -> Result<String, Problem> {
        let mut number = 1;
        loop {
            let name =
                if number == 1 { "shared.yaml".into() } else { format!("shared-{number}.yaml") };
            let file = self.folder.join(&name);
            if file.symlink_metadata().is_err() {
                let write = || {
                    fs::create_dir_all(&self.folder)?;
                    let mut partial = tempfile::Builder::new()
                        .prefix(".partial-")
                        .permissions(fs::Permissions::from_mode(0o666))
                        .tempfile_in(&self.folder)?;
                    write!(partial, "{SHARED_HEADER}{}", yaml::render(settings)?)?;
                    partial.persist_noclobber(&file).map_err(io::Error::from)
                };
                write().map_err(|error| unwritable(&file, error))?;
                return Ok(name);
            }
            let text = text::read_file(&file, MAX_SHARED_BYTES);
            let stated: Value = text.and_then(|text| yaml::parse(&text, &file)).unwrap_or_default();
            let is_same = |key: &&str| stated.get(*key) == settings.get(*key);
            if SHARED_KEYS.iter().all(is_same) {
                return Ok(name);
            }
            number += 1;
        }
    }

    /// Writes a task. Each of `names` is turned into one safe component of the path of its folder.
    pub(super) fn add(&mut self, names: &[&str], draft: TaskDraft) -> Result<(), Problem> {
        let below: PathBuf = names.iter().map(|name| folder_name(name)).collect();
        let what = names.join("/");
        let folder = self.folder.join(&below);
        let parent = folder.parent().unwrap_or(&self.folder);
        if self.written.contains(&below) {
            self.skip(&what, &format!("an earlier one has taken the name {}", below.display()));
        } else if folder.symlink_metadata().is_ok() || parent.is_symlink() {
            self.skip(&what, "its folder exists, and import overwrites nothing");
        } else {
            let write = || {
                fs::create_dir_all(parent)?;
                let partial = tempfile::Builder::new().prefix(".partial-").tempdir_in(parent)?;
                draft.write(partial.path())?;
                fs::rename(partial.path(), &folder)
            };
            write().map_err(|error| unwritable(&folder, error))?;
            self.written.insert(below);
            (self.listener)(ImportEvent::Written);
        }
        Ok(())
    }
}

/// `HumanEval/0` gives `HumanEval-0`. The name is never empty, hidden or like a flag.
pub(super) fn folder_name(id: &str) -> String {
    let words = id.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '.'));
    let words = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    match &name[..name.floor_char_boundary(MAX_NAME_LENGTH)] {
        "" => "task".to_owned(),
        name => name.to_owned(),
    }
}

/// Cleans up text from a data file for use as the prompt in a manifest.
pub(super) fn prompt(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\0', "").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_becomes_one_safe_folder_name() {
        for (id, name) in [
            ("HumanEval/0", "HumanEval-0"),
            ("../../x", "x"),
            ("--flag", "flag"),
            (".git", "git"),
            ("/", "task"),
        ] {
            assert_eq!(folder_name(id), name);
        }
    }
}
