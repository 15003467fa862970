//! Finds the folder or the commit that a value of `--config` names.

use std::path::Path;

use super::files::ProjectConfig;
use crate::record::{Failure, FailureKind};
use crate::workspace::{FileTree, Repository};

impl ProjectConfig {
    /// Reads `none`, `.` for the working tree of the project at `root`, another folder, or a
    /// revision of the project.
    pub fn load(source: &str, root: &Path) -> Result<Self, Failure> {
        let mut flag = source.to_owned();
        let mut config = match source {
            "none" => Self::default(),
            "." => Self::read(&FileTree::of_folder(root, Repository::around(root))?)?,
            _ => {
                let folder = Path::new(source).canonicalize().ok().filter(|path| path.is_dir());
                let repository = Repository::around(root);
                let commit = repository.as_ref().and_then(|found| found.resolve(source).ok());
                match (folder, repository.zip(commit)) {
                    (Some(folder), None) => {
                        Self::read(&FileTree::of_folder(&folder, Repository::at(&folder))?)?
                    }
                    (None, Some((repository, commit))) => {
                        let tree = FileTree::of_commit(&repository, &commit, root)?;
                        flag = commit;
                        Self::read(&tree)?
                    }
                    (Some(_), Some(_)) => {
                        return Err(failure(format!(
                            "{source:?} is both a folder and a revision; \
                             write ./{source} for the folder, or {source}~0 for the revision"
                        )));
                    }
                    (None, None) => {
                        return Err(failure(format!(
                            "{source:?} is neither a folder nor a git revision of the project in {}; \
                             check the name, and in a shallow clone fetch it first",
                            root.display()
                        )));
                    }
                }
            }
        };
        source.clone_into(&mut config.name);
        config.flag = flag;
        Ok(config)
    }
}

fn failure(message: String) -> Failure {
    Failure::new(FailureKind::Task, message)
}
