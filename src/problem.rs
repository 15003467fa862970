//! The error type for mistakes in files that users write.

use std::fmt;
use std::path::{Path, PathBuf};

/// A mistake in a user's file, displayed as `file:line: message`. The message says what happened
/// and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub file: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn new(file: impl AsRef<Path>, message: impl Into<String>) -> Self {
        Self { file: file.as_ref().to_owned(), line: None, message: message.into() }
    }

    /// The problem of a file that could not be opened or read.
    pub(crate) fn unreadable(file: impl AsRef<Path>, error: std::io::Error) -> Self {
        Self::new(file, format!("cannot be read: {error}"))
    }

    #[must_use]
    pub fn at_line(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for Problem {}
