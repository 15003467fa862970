//! Computes statistics and gates from a run's stored records, and writes its reports.
//!
//! A [`Run`] keeps only a few figures for each trial. A report that shows more reads the trials again,
//! one at a time, so memory does not grow with their transcripts.

mod atif;
mod block;
mod comparison;
mod counts;
mod deprecated;
mod excerpt;
pub(crate) mod experiment;
mod failure_group;
pub mod figures;
mod file_names;
mod gates;
mod graders;
mod html;
mod junit;
mod markdown;
mod merge;
mod run;
mod shared_blocks;
pub mod stats;
mod summary;

use std::io;
use std::path::Path;

pub use atif::write_atif;
pub(crate) use atif::write_atif_with_context;
pub use comparison::{Comparison, ScoreChange, TaskChange};
pub use counts::Counts;
#[doc(hidden)]
pub use deprecated::*;
pub use failure_group::{FailureGroup, failure_groups};
pub use file_names::PAGE;
pub use gates::{Gate, Gates};
pub use graders::GraderSummary;
pub(crate) use graders::grade_line;
pub use markdown::append_step_summary;
pub use merge::Shards;
pub use run::Run;
pub(crate) use run::{read_result, read_run_info};
pub use summary::Summary;

use self::file_names::{EXPERIMENT, JUNIT, MARKDOWN, SUMMARY};
use crate::record::{Verdict, folder};

/// Removes a run's reports, which would be out of date once the run is resumed.
pub fn remove_all(run: &Path) -> io::Result<()> {
    let paths = [SUMMARY, EXPERIMENT, JUNIT, MARKDOWN, PAGE].map(|name| run.join(name));
    paths.iter().filter(|path| path.is_file()).try_for_each(std::fs::remove_file)
}

/// Writes the reports into the run's folder, and a copy of the JUnit report to `junit`. If one
/// cannot be written, the later ones report the run as an ERROR. `summary.json` is written last.
pub fn write_all(run: &Run, summary: &mut Summary<'_>, junit: Option<&Path>) -> Vec<io::Error> {
    let mut errors = Vec::new();
    let mut attempt = |write: &dyn Fn(&Summary<'_>) -> io::Result<()>| {
        if let Err(error) = write(summary) {
            summary.verdict = Verdict::Error;
            errors.push(error);
        }
    };
    let path = |name| run.folder.join(name);
    attempt(&|_| junit::write(run, &path(JUNIT)));
    if let Some(copy) = junit {
        // If this fails, so does the write, with an error that names the file.
        let _ = copy.parent().map(std::fs::create_dir_all);
        attempt(&|_| junit::write(run, copy));
    }
    attempt(&|summary| folder::write_with(&path(PAGE), |file| html::write(run, summary, file)));
    attempt(&|summary| folder::write(&path(MARKDOWN), markdown::render(run, summary).as_bytes()));
    attempt(&|summary| folder::write_json(&path(SUMMARY), summary));
    errors
}
