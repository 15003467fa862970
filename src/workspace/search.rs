//! Finding and removing what a command is to write, such as test reports.

use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::folder::{Access, FileKind, Folder};
use super::handle::Workspace;
use super::limits;

impl Workspace {
    /// The entries other than folders that a glob matches, sorted. No symlink is followed.
    pub fn glob(&self, pattern: &str) -> io::Result<Vec<PathBuf>> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let mut search = Search {
            matcher: glob.map_err(io::Error::other)?.compile_matcher(),
            names: pattern.split('/').collect(),
            found: Vec::new(),
        };
        search.walk(&self.root(Access::Forced)?, Path::new(""), 0)?;
        Ok(search.found)
    }

    /// Removes whatever is at this path, if anything.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        match self.root(Access::Forced)?.find_parent(path) {
            Ok((folder, name)) => folder.remove(name),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }
}

struct Search<'a> {
    matcher: GlobMatcher,
    names: Vec<&'a str>,
    found: Vec<PathBuf>,
}

impl Search<'_> {
    fn walk(&mut self, folder: &Folder, path: &Path, depth: usize) -> io::Result<()> {
        // Up to the first `**` or `{`, each level of the pattern stands for one level of the tree.
        let is_open =
            self.names.iter().take(depth + 1).any(|name| *name == "**" || name.contains('{'));
        let literal = self.names.get(depth).filter(|name| !name.contains(['*', '?', '[', '\\']));
        let names = match literal {
            Some(&(".." | "")) => Vec::new(),
            Some(name) if !is_open => vec![name.into()],
            _ => folder.names()?,
        };
        for name in names {
            let path = path.join(&name);
            match folder.kind(&name)? {
                Some(FileKind::Folder) => {
                    let is_foreign = is_open && (name == ".git" || name == "node_modules");
                    let may_hold = is_open || depth + 1 < self.names.len();
                    if may_hold && !is_foreign && !limits::is_too_deep(&path) {
                        self.walk(&folder.enter(&name)?, &path, depth + 1)?;
                    }
                }
                Some(_) if self.matcher.is_match(&path) => self.found.push(path),
                _ => {}
            }
        }
        Ok(())
    }
}
