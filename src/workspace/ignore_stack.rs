//! The `.gitignore` files of a tree, applied with git's order of precedence.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::patterns::decide;

pub const IGNORE_FILE: &str = ".gitignore";
pub const IGNORE_FILE_LIMIT: u64 = 1 << 20;

/// A set of ignore files, each applying to one folder. The file nearest to a path decides first.
#[derive(Default)]
pub struct IgnoreStack {
    by_folder: BTreeMap<PathBuf, Vec<Gitignore>>,
    max_line_bytes: Option<usize>,
}

impl IgnoreStack {
    /// An empty stack that skips longer lines, for files that the agent may have written.
    pub fn with_max_line_bytes(max: usize) -> Self {
        Self { max_line_bytes: Some(max), ..Self::default() }
    }

    /// Adds a file, which overrides the folder's earlier ones. As in git, invalid lines are skipped.
    pub fn add(&mut self, folder: &Path, content: &[u8]) {
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
            if self.max_line_bytes.is_none_or(|max| line.len() <= max) {
                let _ = builder.add_line(None, line);
            }
        }
        self.by_folder.entry(folder.to_owned()).or_default().extend(builder.build());
    }

    /// Drops the files of a folder that a walk has left.
    pub fn remove(&mut self, folder: &Path) {
        self.by_folder.remove(folder);
    }

    /// Whether a line ignores this path itself. The caller tracks ignored parent folders.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = |folder: &Path| {
            let matchers = self.by_folder.get(folder)?;
            let below = path.strip_prefix(folder).ok()?;
            matchers.iter().rev().find_map(|matcher| decide(matcher, below, is_folder))
        };
        !self.by_folder.is_empty() && path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_file_decides() {
        let mut stack = IgnoreStack::with_max_line_bytes(10);
        stack.add(Path::new(""), "\u{feff}*.log\r\n/out/\r\na-very-long-line\r\n".as_bytes());
        stack.add(Path::new("src"), b"!keep.log");
        for (path, is_folder, expected) in [
            ("keep.log", false, true),
            ("src/keep.log", false, false),
            ("src/other.log", false, true),
            ("out", true, true),
            ("out", false, false),
            ("src/out", true, false),
            ("a-very-long-line", false, false),
        ] {
            assert_eq!(stack.ignores(Path::new(path), is_folder), expected, "{path}");
        }
        stack.remove(Path::new("src"));
        assert!(stack.ignores(Path::new("src/keep.log"), false));
    }
}
