//! Collects the warnings of one configuration file, and decides which mistakes are errors.

use crate::problem::Problem;
use crate::text;

const MAX_WARNINGS: usize = 50;

/// Where a configuration file comes from, which decides how strictly it is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A workspace file. It is written for Claude Code, which skips entries that it does not
    /// understand.
    Workspace,
    /// The task's `settings.json`. It is written for nano, so an invalid restriction stops the run.
    Task,
    /// The task's manifest, where anything unknown is an error.
    Manifest,
}

/// The warnings about one configuration file. It also builds errors that name the file.
pub(super) struct Diagnostics {
    pub file: String,
    pub origin: Origin,
    warnings: Vec<String>,
    /// The number of warnings that were dropped after the limit.
    left_out: usize,
}

impl Diagnostics {
    pub fn new(file: &str, origin: Origin) -> Self {
        Self { file: file.to_owned(), origin, warnings: Vec::new(), left_out: 0 }
    }

    pub fn problem(&self, line: Option<usize>, message: impl Into<String>) -> Problem {
        Problem::new(&self.file, message).at_line(line)
    }

    pub fn warn(&mut self, line: Option<usize>, message: impl Into<String>) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(self.problem(line, message).to_string());
        } else {
            self.left_out += 1;
        }
    }

    /// Reports an unusable rule or hook that was meant to restrict the agent. This is a warning in
    /// a workspace file, and an error elsewhere.
    pub fn invalid_restriction(&mut self, line: Option<usize>, why: String) -> Result<(), Problem> {
        if self.origin != Origin::Workspace {
            return Err(self.problem(line, why));
        }
        self.warn(line, format!("{why}; it is ignored"));
        Ok(())
    }

    pub fn unknown_key(
        &mut self,
        line: Option<usize>,
        key: &str,
        known: &[&str],
    ) -> Result<(), Problem> {
        let message = unknown("key", key, known);
        if self.origin == Origin::Manifest {
            return Err(self.problem(line, message));
        }
        self.warn(line, format!("{message}; it is ignored"));
        Ok(())
    }

    pub fn into_warnings(mut self) -> Vec<String> {
        if self.left_out > 0 {
            let more = text::count(self.left_out, "more warning");
            self.warnings.push(format!("{}: {more}, about rules or other entries", self.file));
        }
        self.warnings
    }
}

/// Builds a message such as ``unknown key `hook` (did you mean `hooks`?)``.
pub(super) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let word = text::one_line(word, 80);
    match text::nearest(&word, known.iter().copied()) {
        Some(near) if near == word => format!("{what} `{word}` has white space around it"),
        near => format!("unknown {what} `{word}`{}", text::did_you_mean(near)),
    }
}
