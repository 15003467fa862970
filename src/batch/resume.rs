//! Finds the results that a resumed run keeps, and what it has already spent.
//!
//! Nothing is deleted. An attempt that must be run again moves to `earlier/`, and totals are
//! recomputed from there each time, so a kill at any point can neither lose nor double them.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::record::{self, TrialResult, Usage, Verdict, folder};

/// Returns the result stored in a trial's folder, if it is a PASS or FAIL with these settings.
pub fn verdict_in(trial: &Path, settings_hash: &str) -> Option<TrialResult> {
    let result: TrialResult = folder::read_json(&trial.join(folder::RESULT)).ok()?;
    (result.verdict != Verdict::Error && result.settings_hash == settings_hash).then_some(result)
}

/// The folder `earlier/N`, into which this invocation moves the attempts that it runs again.
pub struct ReplacedAttempts(PathBuf);

impl ReplacedAttempts {
    /// Chooses the first `N` that is not in use.
    pub fn next(run: &Path) -> Self {
        let mut number = 1;
        let path = |number: u32| run.join(folder::EARLIER).join(number.to_string());
        while path(number).exists() {
            number += 1;
        }
        Self(path(number))
    }

    /// Moves a trial's files here. Folders stay, because one in `trials/a/1` belongs to the task
    /// `a/1`.
    pub fn move_in(&self, trial: &Path, task_id: &str, number: u32) -> io::Result<()> {
        let Ok(entries) = fs::read_dir(trial) else { return Ok(()) };
        let mut names = Vec::new();
        for entry in entries {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                names.push(entry.file_name());
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        // The result is moved first, so that a half-moved trial never looks complete.
        names.sort_by_key(|name| name != folder::RESULT);
        let place = self.0.join(task_id).join(number.to_string());
        fs::create_dir_all(&place)?;
        names.iter().try_for_each(|name| fs::rename(trial.join(name), place.join(name)))
    }
}

/// Adds up what was billed for all attempts outside the `kept` folders: the replaced ones, and
/// those that this invocation leaves out.
pub fn earlier_usage(run: &Path, kept: &HashSet<PathBuf>) -> Usage {
    let mut usage = Usage::default();
    let places = [folder::EARLIER, folder::TRIALS].map(|name| WalkDir::new(run.join(name)));
    for entry in places.into_iter().flatten().flatten() {
        if entry.file_name() == folder::EVENTS
            && let Some(attempt) = entry.path().parent().filter(|it| !kept.contains(*it))
        {
            usage += record::billed(attempt);
        }
    }
    usage
}
