//! Removes the files that an agent leaves in the workspace for its own use.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use crate::workspace::Workspace;

/// An agent's `litter` globs, and what they matched before it ran.
pub(super) struct Litter<'a> {
    globs: &'a [String],
    workspace: &'a Workspace,
    original: BTreeSet<PathBuf>,
}

impl<'a> Litter<'a> {
    pub fn before_agent(globs: &'a [String], workspace: &'a Workspace) -> io::Result<Self> {
        let litter = Self { globs, workspace, original: BTreeSet::new() };
        Ok(Self { original: litter.matches()?, ..litter })
    }

    /// Removes what is new. A file that the task had stays, changed or not.
    pub fn remove(&self) -> io::Result<()> {
        self.matches()?.difference(&self.original).try_for_each(|path| self.workspace.remove(path))
    }

    fn matches(&self) -> io::Result<BTreeSet<PathBuf>> {
        let mut found = BTreeSet::new();
        for glob in
            self.globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/'))
        {
            found.extend(self.workspace.glob(glob)?);
            found.extend(self.workspace.glob(&format!("{glob}/**"))?);
        }
        Ok(found)
    }
}
