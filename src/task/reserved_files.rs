//! The files with reserved names in a task's folder.

use std::path::PathBuf;

use super::Location;
use super::allowed_paths::AllowedPaths;
use super::manifest::Manifest;
use super::manifest_file::ManifestFile;
use crate::problem::Problem;
use crate::workspace::{Layer, MANIFEST_NAMES};

/// Looks up the files with reserved names, such as `hidden` and `solution`, in a task folder.
pub(super) struct ReservedFiles<'a> {
    pub location: &'a Location,
    pub allowed_paths: &'a AllowedPaths<'a>,
    /// The resolved path of each file found. These are left out of the workspace, since a symlink's
    /// target contains the same answers as the link.
    pub found: Vec<PathBuf>,
}

impl ReservedFiles<'_> {
    fn problem(&self, name: &str, message: impl Into<String>) -> Problem {
        Problem::new(self.location.path.join(name), message)
    }

    pub fn file(&mut self, name: &str) -> Result<Option<PathBuf>, Problem> {
        let path = self.location.folder.join(name);
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let resolved =
            self.allowed_paths.resolve(&path).map_err(|fault| self.problem(name, fault))?;
        if self.location.folder.starts_with(&resolved) {
            return Err(self.problem(name, "is a symlink to a folder that holds the task; fix it"));
        }
        self.found.push(resolved.clone());
        Ok(Some(resolved))
    }

    fn one_of(
        &mut self,
        names: [&'static str; 2],
    ) -> Result<Option<(&'static str, PathBuf)>, Problem> {
        let [first, second] = names;
        match (self.file(first)?, self.file(second)?) {
            (Some(_), Some(_)) => {
                Err(self.problem(second, format!("{first} is there too; keep one of them")))
            }
            (Some(path), None) => Ok(Some((first, path))),
            (None, path) => Ok(path.map(|path| (second, path))),
        }
    }

    pub fn manifest(&mut self) -> Result<(ManifestFile, Manifest), Problem> {
        let found = self.one_of(MANIFEST_NAMES)?;
        let (name, file) =
            found.ok_or_else(|| self.problem(MANIFEST_NAMES[0], "does not exist"))?;
        ManifestFile::read(file, self.location.folder.clone(), self.location.path.join(name))
    }

    pub fn layer(
        &mut self,
        folder: &'static str,
        patch: &'static str,
    ) -> Result<Option<Layer>, Problem> {
        match self.one_of([folder, patch])? {
            None => Ok(None),
            Some((name, path)) if name == folder && path.is_dir() => Ok(Some(Layer::Folder(path))),
            Some((name, path)) if name == patch && path.is_file() => Ok(Some(Layer::Patch(path))),
            Some((name, _)) => Err(self.problem(
                name,
                format!("this name is reserved: {folder} must be a folder, and {patch} a file"),
            )),
        }
    }
}
