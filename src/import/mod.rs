//! Creates task folders from a starter template, from git commits, and from public benchmarks.

mod commands;
mod commit;
mod destination;
mod ecosystems;
mod exercism;
mod git;
mod harbor;
mod humaneval;
mod records;
mod selection;
mod skill_evals;
mod starter;
mod swe_bench;
mod writable;

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::Path;

pub use self::commands::Commands;
pub use self::commit::{CommitFlags, CommitTask, Commits, SkippedCommit};
pub use self::destination::{Destination, ImportEvent};
pub use self::exercism::exercism;
pub use self::harbor::harbor;
pub use self::humaneval::humaneval;
pub use self::skill_evals::skill_evals;
pub use self::starter::starter;
pub use self::swe_bench::{swe_bench, swe_bench_in_images};
use crate::problem::Problem;

fn unwalkable(top: &Path, error: impl Error + Send + Sync + 'static) -> Problem {
    Problem::unreadable(top, io::Error::other(error))
}

fn unwritable(path: &Path, error: impl Display) -> Problem {
    Problem::new(path, format!("cannot be written: {error}"))
}
