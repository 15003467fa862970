//! Views of stored records.

use std::io;
use std::path::Path;

use crate::problem::Problem;
use crate::record::TrialResult;

/// A run's folder, or several shards merged, with little of each trial in memory.
pub struct Run {}

impl Run {
    pub fn load(folder: &Path) -> Result<Self, Problem> {
        todo!()
    }
}

/// What `summary.json` holds.
pub struct Summary {}

/// Writes `summary.json`, `summary.md`, `junit.xml` and `report.html` into `out`.
pub fn write_all(run: &Run, out: &Path) -> io::Result<Summary> {
    todo!()
}

/// `trajectory.atif.json`.
pub fn write_atif(result: &TrialResult, path: &Path) -> io::Result<()> {
    todo!()
}
