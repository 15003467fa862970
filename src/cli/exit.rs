//! Maps the result of a command to the process's exit status.

use std::process::ExitCode;

use super::console;
use crate::record::Verdict;

/// How a command ended. When several variants apply, the last one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    /// A trial failed, a gate failed, or a task did not pass `nano check`.
    Failed,
    Error,
    Interrupted,
    Terminated,
}

/// The result of a command. An `Err` is printed on stderr, and exits as [`Exit::Error`].
pub type CommandResult<T = Exit> = Result<T, Box<dyn std::error::Error>>;

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass | Verdict::Ungraded => Self::Success,
            Verdict::Fail => Self::Failed,
            Verdict::Error => Self::Error,
        }
    }
}

impl Exit {
    /// Prints an error that must not skip the rest of a command.
    pub fn after_printing(error: impl std::fmt::Display) -> Self {
        console::error(error);
        Self::Error
    }

    pub fn status(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Error => 2,
            Self::Interrupted => 130,
            Self::Terminated => 143,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.status())
    }
}
