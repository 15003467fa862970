//! Decides which paths of a commit are tests, from their names and from `--tests`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::task::pattern_for_path;
use crate::workspace::{Patterns, is_test_file};

/// This may also be a library's helpers for its users, so it is no test folder for every task.
const DEFAULT_TESTS: &str = "/testing/";

/// The paths that count as tests in one import.
pub(super) struct TestPaths {
    stated: Patterns,
    /// The same lines, for telling a `!` line from no match.
    matcher: Gitignore,
    /// The `!` lines that lift a default protection.
    pub lifted: Patterns,
}

impl TestPaths {
    pub fn new(lines: &[String]) -> Result<Self, String> {
        let stated = Patterns::new(&[&[DEFAULT_TESTS.to_owned()], lines].concat())?;
        let mut builder = GitignoreBuilder::new(".");
        for line in stated.lines() {
            builder.add_line(None, line).map_err(|error| error.to_string())?;
        }
        let matcher = builder.build().map_err(|error| error.to_string())?;
        // That folder has no default protection, and lifting it would free the tests inside.
        let lifts = |line: &&String| line.strip_prefix('!').is_some_and(|it| it != DEFAULT_TESTS);
        let lifted = Patterns::new(&Vec::from_iter(stated.lines().iter().filter(lifts).cloned()))?;
        Ok(Self { stated, matcher, lifted })
    }

    pub fn contains(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.stated.covers(path) || is_test_file(self.below_exception(path).unwrap_or(path))
    }

    /// Adds the `!` lines to a task's `protect`, and keeps the hidden files below them protected.
    pub fn protect(&self, mut lines: Vec<String>, hidden: &[String]) -> Vec<String> {
        if !self.lifted.lines().is_empty() {
            lines.extend_from_slice(self.lifted.lines());
            let freed = hidden.iter().filter(|path| self.below_exception(path.as_ref()).is_some());
            lines.extend(freed.map(|path| pattern_for_path(path)));
        }
        lines
    }

    /// The part of a path below the nearest level that a `!` line matches.
    fn below_exception<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mut levels = path.ancestors().take_while(|level| !level.as_os_str().is_empty());
        let level = levels.find(|level| self.matcher.matched(level, *level != path).is_whitelist());
        path.strip_prefix(level?).ok()
    }
}
