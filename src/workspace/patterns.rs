//! Matches paths against a task's lists of patterns, which use gitignore syntax.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A compiled list of path patterns in gitignore syntax.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    lines: Vec<String>,
    matcher: Option<Gitignore>,
}

impl Patterns {
    pub fn new(lines: &[String]) -> Result<Self, String> {
        if lines.is_empty() {
            return Ok(Self::default());
        }
        let lines: Vec<_> = lines.iter().map(|line| anchor_dot_slash(line)).collect();
        let mut builder = GitignoreBuilder::new(".");
        for line in &lines {
            builder.add_line(None, line).map_err(|error| error.to_string())?;
        }
        Ok(Self { lines, matcher: Some(builder.build().map_err(|error| error.to_string())?) })
    }

    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// The verdict of the last line that matches this path itself: false for a `!` line.
    pub(super) fn decide(&self, path: &Path, is_folder: bool) -> Option<bool> {
        decide(self.matcher.as_ref()?, path, is_folder)
    }

    /// Whether the list matches a path or a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        let mut levels = path.ancestors().take_while(|level| !level.as_os_str().is_empty());
        levels.find_map(|level| self.decide(level, level != path)).unwrap_or(false)
    }

    /// Whether a line is this whole path, with no wildcard.
    pub(super) fn names_exactly(&self, path: &Path) -> bool {
        self.lines.iter().any(|line| Path::new(line.trim_start_matches(['!', '/'])) == path)
    }

    /// False only if no line can match anything in this folder.
    pub(super) fn may_match_below(&self, folder: &Path) -> bool {
        self.lines.iter().any(|line| {
            let line = line.trim_end_matches('/');
            let plain_names = (line.trim_start_matches('/').split('/'))
                .take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
            !line.contains('/') || plain_names.zip(folder).all(|(stated, name)| name == stated)
        })
    }
}

/// To git `./src` matches nothing; a person who writes it means `/src`.
fn anchor_dot_slash(line: &str) -> String {
    let (negation, pattern) = line.split_at(usize::from(line.starts_with('!')));
    match pattern {
        "." | "./" => format!("{negation}/*"),
        _ if pattern.starts_with("./") => format!("{negation}{}", &pattern[1..]),
        _ => line.to_owned(),
    }
}

/// True if the last matching line selects the path, false if it is a `!` line.
pub(super) fn decide(matcher: &Gitignore, path: &Path, is_folder: bool) -> Option<bool> {
    match matcher.matched(path, is_folder) {
        Match::None => None,
        found => Some(found.is_ignore()),
    }
}
