//! The files of a configuration, held in memory, and what they change in a workspace.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use super::names::{configured_folder, is_config};
use super::references::{self, Reference};
use crate::config::SCRIPT_EXTENSIONS;
use crate::digest::digest;
use crate::record::{ConfigInfo, Failure, FailureKind};
use crate::text;
use crate::workspace::{FileTree, FileVersion, Template, is_test_file};

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;
const DOCUMENT_EXTENSIONS: [&str; 5] = ["md", "mdx", "markdown", "rst", "adoc"];

/// The agent configuration of a folder or a commit, as it was when the run started.
#[derive(Default)]
pub struct ProjectConfig {
    /// The source as the user named it.
    pub(super) name: String,
    /// A value of `--config` that gives these files again, also after a branch has moved.
    pub(super) flag: String,
    files: BTreeMap<PathBuf, ConfigFile>,
}

/// One file of a configuration.
struct ConfigFile {
    version: FileVersion,
    role: Role,
}

/// Why a file belongs to the configuration.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has one of the configuration's names.
    Named,
    /// It is a document that is imported, a script that is run, or the target of a link.
    Used,
    /// It is imported, but is no document. A build may depend on it, as on `package.json`.
    Quoted,
}

/// What a configuration does to one task's workspace, after the workspace's own is removed.
pub struct WorkspaceChange<'a> {
    pub added: Vec<(&'a Path, &'a FileVersion)>,
    /// Files that the configuration uses, and that stay as the task has them.
    pub withheld: Vec<&'a Path>,
}

impl ProjectConfig {
    /// Reads the named files of `tree`, and those that they refer to.
    pub(super) fn read(tree: &FileTree<'_>) -> Result<Self, Failure> {
        let named = tree.paths("".as_ref()).filter(|path| is_config(path));
        let mut pending = VecDeque::from_iter(named.map(|path| (path.to_owned(), None)));
        let mut files = BTreeMap::new();
        let mut bytes = 0;
        while let Some((path, reference)) = pending.pop_front() {
            if files.contains_key(&path) {
                continue;
            }
            let Some(version) = tree.read(&path, MAX_BYTES)? else { continue };
            let Some(role) = Role::of(&path, &version, reference) else { continue };
            bytes += version.content.len() as u64;
            if bytes > MAX_BYTES || files.len() == MAX_FILES {
                let message = format!(
                    "the agent configuration has more than {MAX_FILES} files or {} (reached at {})",
                    text::size(MAX_BYTES),
                    path.display()
                );
                return Err(Failure::new(FailureKind::Task, message));
            }
            let found =
                if role == Role::Quoted { Vec::new() } else { references::of(&path, &version) };
            for (target, reference) in found {
                let wanted = (tree.paths(&target))
                    .take_while(|path| reference == Reference::Link || *path == target);
                pending.extend(wanted.map(|path| (path.to_owned(), Some(reference))));
            }
            files.insert(path, ConfigFile { version, role });
        }
        Ok(Self { files, ..Self::default() })
    }

    /// The value of `--config` that reproduces a trial.
    pub fn flag(&self) -> &str {
        &self.flag
    }

    /// A digest of the files, which does not depend on where they came from.
    pub fn digest(&self) -> String {
        digest(self.info().files.into_iter().flat_map(<[String; 2]>::from))
    }

    /// What `run.json` stores of it.
    pub fn info(&self) -> ConfigInfo {
        let entry = |(path, file): (&PathBuf, &ConfigFile)| {
            let FileVersion { is_link, mode, content } = &file.version;
            let kind = format!("{is_link} {mode:o}");
            (path.to_string_lossy().into_owned(), digest([kind.as_bytes(), content.as_slice()]))
        };
        ConfigInfo { source: self.name.clone(), files: self.files.iter().map(entry).collect() }
    }

    /// What goes into `workspace`. `decides_verdict` tells the files that the task's solution,
    /// hidden tests or oracle need as they are.
    pub fn change_to(
        &self,
        workspace: &Template,
        decides_verdict: impl Fn(&Path) -> bool,
    ) -> Result<WorkspaceChange<'_>, Failure> {
        let own = FileTree::of_template(workspace, |path| self.files.contains_key(path));
        let mut change = WorkspaceChange { added: Vec::new(), withheld: Vec::new() };
        for (path, ConfigFile { version, role }) in &self.files {
            let is_withheld = match role {
                Role::Named if !has_folder_for(workspace, path) => continue,
                Role::Named => false,
                Role::Quoted if workspace.has(path) => true,
                Role::Used | Role::Quoted => is_test_file(path) || decides_verdict(path),
            };
            if !is_withheld {
                change.added.push((path.as_path(), version));
            } else if !is_same(own.read(path, MAX_BYTES)?.as_ref(), version) {
                change.withheld.push(path);
            }
        }
        Ok(change)
    }

    /// The named files that `workspace` lacks, has in addition, or has with other content.
    pub fn differences_from(&self, workspace: &Template) -> Result<Vec<PathBuf>, Failure> {
        let own = FileTree::of_template(workspace, is_config);
        let extra = own.paths("".as_ref()).filter(|path| !self.files.contains_key(*path));
        let mut paths = Vec::from_iter(extra.map(Path::to_owned));
        for (path, ConfigFile { version, role }) in &self.files {
            if *role == Role::Named
                && has_folder_for(workspace, path)
                && !is_same(own.read(path, MAX_BYTES)?.as_ref(), version)
            {
                paths.push(path.clone());
            }
        }
        paths.sort();
        Ok(paths)
    }
}

impl Role {
    /// `None` for a file that a command only takes as an argument.
    fn of(path: &Path, file: &FileVersion, reference: Option<Reference>) -> Option<Self> {
        let ends_in = |endings: &[&str]| {
            path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
        };
        match reference {
            None => Some(Self::Named),
            Some(Reference::Link) => Some(Self::Used),
            Some(Reference::Import) if ends_in(&DOCUMENT_EXTENSIONS) => Some(Self::Used),
            Some(Reference::Import) => Some(Self::Quoted),
            Some(Reference::Command) => {
                (file.mode & 0o100 != 0 || ends_in(&SCRIPT_EXTENSIONS)).then_some(Self::Used)
            }
        }
    }
}

/// Whether the workspace has the folder that `path` configures. If not, `path` is left out.
fn has_folder_for(workspace: &Template, path: &Path) -> bool {
    configured_folder(path).is_some_and(|it| it.as_os_str().is_empty() || workspace.has(it))
}

fn is_same(own: Option<&FileVersion>, other: &FileVersion) -> bool {
    own.is_some_and(|own| own.is_link == other.is_link && own.content == other.content)
}

impl std::fmt::Debug for ProjectConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.info())
    }
}
