//! The warnings and errors of one file.

use crate::problem::Problem;
use crate::text;

const MOST_WARNINGS: usize = 50;

/// Whose file this is, which decides how much is forgiven.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Written for Claude Code, which skips an entry that it does not understand.
    Workspace,
    /// The task's `settings.json`: written for nano, so a guard that would be lost stops the run.
    Task,
    /// Nothing unknown is let through.
    Manifest,
}

pub(super) struct Notes {
    pub file: String,
    pub origin: Origin,
    warnings: Vec<String>,
    left_out: usize,
}

impl Notes {
    pub fn new(file: &str, origin: Origin) -> Self {
        Self { file: file.to_owned(), origin, warnings: Vec::new(), left_out: 0 }
    }

    pub fn problem(&self, line: Option<usize>, message: impl Into<String>) -> Problem {
        Problem::new(&self.file, message).at_line(line)
    }

    pub fn warn(&mut self, line: Option<usize>, message: impl Into<String>) {
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(self.problem(line, message).to_string());
        } else {
            self.left_out += 1;
        }
    }

    /// A rule or hook that was meant to hold the agent back, and cannot be used.
    pub fn lost_guard(&mut self, line: Option<usize>, why: String) -> Result<(), Problem> {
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

/// ``unknown key `hook` (did you mean `hooks`?)``
pub(super) fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    let word = text::one_line(word, 80);
    match text::nearest(&word, known.iter().copied()) {
        Some(near) if near == word => format!("{what} `{word}` has white space around it"),
        Some(near) => format!("unknown {what} `{word}` (did you mean `{near}`?)"),
        None => format!("unknown {what} `{word}`"),
    }
}
