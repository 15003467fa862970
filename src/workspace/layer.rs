//! Writes hidden tests or a solution over a workspace.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::apply::{self, Base, Patched, Version};
use super::copy::{self, Baseline};
use super::entry::{self, TreeEntry};
use super::folder::{self, Access, FileKind, Folder};
use super::handle::Workspace;
use super::listing::Listing;
use super::messages::{cannot, label};
use crate::digest::Sha256;
use crate::problem::Problem;
use crate::record::{Failure, FailureKind};

/// A folder or a patch whose files are written over a workspace.
#[derive(Clone, Debug)]
pub enum Layer {
    Folder(PathBuf),
    Patch(PathBuf),
}

/// A layer that has been read and is known to apply.
enum LoadedLayer {
    Entries(Vec<TreeEntry>),
    Patched(Patched),
}

impl Layer {
    /// A digest of its names and content.
    pub fn digest(&self) -> Result<String, Failure> {
        match self {
            Self::Folder(path) => {
                entry::digest("", &Listing::of_everything(path, Access::AsPermitted)?)
            }
            Self::Patch(path) => {
                let file = std::fs::File::open(path);
                let patch = file.and_then(|file| folder::read_whole(file, apply::LIMIT));
                Ok(crate::text::hex(&Sha256::digest(patch.map_err(cannot("read", path))?)))
            }
        }
    }

    /// The files that it writes or removes.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        match self {
            Self::Folder(path) => {
                let entries = Listing::of_everything(path, Access::AsPermitted)?.into_iter();
                Ok(entries.filter(|entry| !entry.is_folder()).map(|entry| entry.path).collect())
            }
            Self::Patch(path) => apply::changed_paths(path)
                .map_err(|problem| Failure::new(FailureKind::Task, problem)),
        }
    }

    fn read(&self, base: Base<'_>) -> Result<LoadedLayer, Failure> {
        match self {
            Self::Folder(path) => {
                Listing::of_everything(path, Access::AsPermitted).map(LoadedLayer::Entries)
            }
            Self::Patch(path) => apply::apply(path, base)
                .map(LoadedLayer::Patched)
                .map_err(|problem| Failure::new(FailureKind::Task, problem)),
        }
    }
}

impl Workspace {
    /// Writes a layer over the current tree, and returns the paths that it wrote or removed.
    pub fn overlay(&self, layer: &Layer) -> Result<Vec<String>, Failure> {
        let loaded = layer.read(&|path| match self.version(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        })?;
        loaded.write(self)?;
        Ok(loaded
            .paths()
            .filter(|(_, is_folder)| !is_folder)
            .map(|(path, _)| label(path))
            .collect())
    }

    fn version(&self, path: &Path) -> io::Result<Version> {
        let (folder, name) = self.root(Access::Forced)?.find_parent(path)?;
        let stat = folder.stat(name)?.ok_or(io::ErrorKind::NotFound)?;
        let content = match stat.kind {
            FileKind::Link => folder.read_link(name)?.into_vec(),
            _ => folder::read_whole(folder.open_file(name)?, apply::LIMIT)?,
        };
        Ok(Version::new(&stat, content))
    }
}

/// The files that only the oracle sees, ready to be written over the workspace.
pub struct HiddenFiles {
    loaded: LoadedLayer,
    /// Its paths and the folders above them, each with whether it is a folder.
    claims: HashMap<PathBuf, bool>,
}

impl Baseline {
    /// The starting content of a file, if it can be read.
    pub(crate) fn original_content(&self, path: &Path) -> Option<Vec<u8>> {
        Some(self.version(path).ok()??.content)
    }

    /// The starting content of a file or symlink, if there is one at this path.
    pub(super) fn version(&self, path: &Path) -> io::Result<Option<Version>> {
        let entry = self.template.find(path).filter(|entry| !entry.is_folder());
        entry.map(|entry| Ok(Version::new(&entry.stat, entry.content(apply::LIMIT)?))).transpose()
    }

    /// Reads hidden files. A patch is applied to the starting content, so nothing that the agent
    /// does can make it fail.
    pub fn hide(&self, layer: &Layer) -> Result<HiddenFiles, Failure> {
        let loaded = layer.read(&|path| self.version(path))?;
        let mut claims = HashMap::new();
        for (path, is_folder) in loaded.paths() {
            claims.insert(path.to_owned(), is_folder);
            claims.extend(path.ancestors().skip(1).map(|above| (above.to_owned(), true)));
        }
        if let (Layer::Patch(file), true) = (layer, claims.is_empty()) {
            let problem = Problem::new(file, "changes nothing; make it again, or remove it");
            return Err(Failure::new(FailureKind::Task, problem));
        }
        Ok(HiddenFiles { loaded, claims })
    }
}

impl HiddenFiles {
    pub fn overlay(&self, workspace: &Workspace) -> Result<(), Failure> {
        self.loaded.write(workspace)
    }

    pub(crate) fn claims(&self, path: &Path) -> bool {
        self.claims.contains_key(path)
    }

    /// Whether the hidden files would replace an entry at this path.
    pub(super) fn displaces(&self, path: &Path, is_folder: bool) -> bool {
        self.claims.get(path).is_some_and(|&needs_folder| !(needs_folder && is_folder))
    }
}

impl LoadedLayer {
    /// Each path, and whether it is a folder.
    fn paths(&self) -> Box<dyn Iterator<Item = (&Path, bool)> + '_> {
        match self {
            Self::Entries(all) => {
                Box::new(all.iter().map(|entry| (&*entry.path, entry.is_folder())))
            }
            Self::Patched(all) => Box::new(all.keys().map(|path| (&**path, false))),
        }
    }

    fn write(&self, workspace: &Workspace) -> Result<(), Failure> {
        let at = |path: &Path, write: &dyn Fn(&Folder, &OsStr) -> io::Result<()>| {
            (workspace.root(Access::Forced))
                .and_then(|root| root.make_parent(path))
                .and_then(|(folder, name)| write(&folder, name))
                .map_err(cannot("write", path))
        };
        match self {
            Self::Entries(entries) => entries.iter().try_for_each(|entry| {
                at(&entry.path, &|folder, name| match entry.stat.kind {
                    FileKind::Folder => folder.ensure(name).map(drop),
                    _ => copy::copy_over(entry, folder, name, folder::now()),
                })
            }),
            Self::Patched(patched) => {
                for (path, _) in patched.iter().filter(|(_, version)| version.is_none()) {
                    delete(workspace, path).map_err(cannot("remove", path))?;
                }
                for (path, version) in patched {
                    let Some(version) = version else { continue };
                    at(path, &|folder, name| version.write(folder, name))?;
                }
                Ok(())
            }
        }
    }
}

/// Deletes a path and, as git does, the parent folders that become empty.
fn delete(workspace: &Workspace, path: &Path) -> io::Result<()> {
    for level in path.ancestors().take_while(|level| level.file_name().is_some()) {
        let (folder, name) = match workspace.root(Access::Forced)?.find_parent(level) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            found => found?,
        };
        if level == path {
            folder.remove(name)?;
        } else if !folder.remove_if_empty(name)? {
            break;
        }
    }
    Ok(())
}
