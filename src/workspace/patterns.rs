//! Lists in gitignore syntax: a task's own, and a tree's `.gitignore` files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub const IGNORE_FILE: &str = ".gitignore";
pub const IGNORE_FILE_LIMIT: u64 = 1 << 20;

/// A list in gitignore syntax.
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

    /// What the last line that matches this very path says: false for a `!` line.
    pub(super) fn decide(&self, path: &Path, is_folder: bool) -> Option<bool> {
        decide(self.matcher.as_ref()?, path, is_folder)
    }

    /// Whether the list takes in a path, itself or through a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        let mut levels = path.ancestors().take_while(|level| !level.as_os_str().is_empty());
        levels.find_map(|level| self.decide(level, level != path)).unwrap_or(false)
    }

    /// Whether a line is this whole path, with no wildcard.
    pub(super) fn spells_out(&self, path: &Path) -> bool {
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

fn decide(matcher: &Gitignore, path: &Path, is_folder: bool) -> Option<bool> {
    match matcher.matched(path, is_folder) {
        Match::None => None,
        found => Some(found.is_ignore()),
    }
}

/// Ignore files, by the folder that they govern.
#[derive(Default)]
pub struct Ignores(HashMap<PathBuf, Vec<Gitignore>>);

impl Ignores {
    /// Outranks what the folder already has. As in git, a line that is no pattern is skipped.
    pub fn add(&mut self, folder: &Path, content: &[u8]) {
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(content).trim_start_matches('\u{feff}').lines() {
            let _ = builder.add_line(None, line);
        }
        self.0.entry(folder.to_owned()).or_default().extend(builder.build());
    }

    /// Whether a line ignores this very path.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = |folder: &Path| {
            let matchers = self.0.get(folder)?;
            let below = path.strip_prefix(folder).ok()?;
            matchers.iter().rev().find_map(|matcher| decide(matcher, below, is_folder))
        };
        !self.0.is_empty() && path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
    }
}
