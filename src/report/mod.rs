//! Views of stored records: statistics, gates, and a report in each format.
//!
//! A [`Run`] keeps a few figures of each trial. A report that shows more reads the trials again,
//! one at a time, so memory does not grow with their transcripts.

mod atif;
mod comparison;
mod excerpt;
pub mod figures;
mod gates;
mod html;
mod junit;
mod markdown;
mod merge;
mod run;
mod setback;
pub mod stats;
mod summary;

use std::io;

pub use atif::write_atif;
pub use comparison::{Comparison, TaskChange};
pub use gates::{Gate, Gates};
pub use junit::write_junit;
pub use markdown::append_step_summary;
pub use merge::Shards;
pub use run::Run;
pub use setback::{Setback, setbacks};
pub use summary::{Counts, Summary};

use crate::record::folder;

pub const PAGE: &str = "report.html";

/// Writes the reports into the run's folder. One that fails does not keep the others from it.
pub fn write_all(run: &Run, summary: &Summary<'_>) -> io::Result<()> {
    let path = |name| run.folder.join(name);
    [
        folder::write_json(&path("summary.json"), summary),
        folder::write(&path("summary.md"), markdown::render(run, summary).as_bytes()),
        write_junit(run, &path("junit.xml")),
        folder::write_with(&path(PAGE), |file| html::write(run, summary, file)),
    ]
    .into_iter()
    .collect()
}
