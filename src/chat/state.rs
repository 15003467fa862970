//! `$XDG_STATE_HOME/nano`: conversations, their records and the prompt's history.

use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::digest::digest;
use crate::problem::Problem;

/// Which conversation `--resume` means.
pub enum Resume {
    Newest,
    Id(String),
}

/// The folder in which `exec` and `chat` store conversations and records.
#[derive(Clone)]
pub struct StateDir {
    folder: Option<PathBuf>,
}

impl StateDir {
    pub fn locate() -> Self {
        let absolute = |name: &str| {
            std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
        };
        let base =
            absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        Self { folder: base.map(|base| base.join("nano")) }
    }

    /// `Err` says why there is none.
    pub fn folder(&self) -> Result<&Path, String> {
        self.folder.as_deref().ok_or_else(|| "neither XDG_STATE_HOME nor HOME is set".to_owned())
    }

    /// The path of `name` in the state folder, which is made if need be.
    pub fn file(&self, name: &str) -> Result<PathBuf, String> {
        let folder = self.folder()?;
        create_private(folder)?;
        Ok(folder.join(name))
    }

    /// A new private folder for the records of one run.
    pub(super) fn records(&self, run_id: &str) -> Result<PathBuf, String> {
        let folder = self.folder()?.join("runs").join(run_id);
        create_private(&folder)?;
        Ok(folder)
    }

    /// Where the conversations that began in `folder` are.
    pub(super) fn conversations(&self, folder: &Path) -> Result<PathBuf, String> {
        Ok(self.folder()?.join("conversations").join(digest([folder.as_os_str().as_bytes()])))
    }

    pub(super) fn find_conversation(
        &self,
        folder: &Path,
        which: &Resume,
    ) -> Result<PathBuf, Problem> {
        let own = self.conversations(folder).map_err(|why| Problem::new("--resume", why))?;
        let entries = |folder: &Path| {
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        };
        match which {
            Resume::Newest => {
                let stored = entries(&own)
                    .filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
                let dated =
                    stored.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)));
                let none = || {
                    Problem::new(
                        folder,
                        "has no conversation to resume; leave out --resume to start one",
                    )
                };
                dated.max().map(|(_, path)| path).ok_or_else(none)
            }
            Resume::Id(id) => {
                let all = own.parent().unwrap_or(&own);
                let mut candidates = entries(all).map(|folder| folder.join(format!("{id}.jsonl")));
                let none = || {
                    Problem::new(
                        all,
                        format!(
                            "holds no conversation {id:?}; --resume alone takes this folder's newest"
                        ),
                    )
                };
                candidates.find(|path| !id.contains('/') && path.is_file()).ok_or_else(none)
            }
        }
    }
}

pub(super) fn create_private(folder: &Path) -> Result<(), String> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| format!("cannot create {}: {error}", folder.display()))
}
