//! The reports of an experiment: several runs of the same tasks, of which the first is the baseline.

mod finding;
mod html;
mod junit;
mod markdown;
mod merge;
mod runs;
mod summary;
mod wording;

use std::io;
use std::path::Path;

pub use self::finding::Finding;
pub use self::markdown::append_step_summary;
pub use self::merge::ExperimentShards;
pub use self::runs::Experiment;
pub use self::summary::ExperimentSummary;
use super::file_names::{EXPERIMENT, JUNIT, MARKDOWN, PAGE};
use super::gates::Gates;
use super::summary::Summary;
use crate::record::{Verdict, folder};

/// Writes the reports of each variant and of the whole, and a copy of the JUnit report to `junit`.
/// If one cannot be written, the later ones report an ERROR. `experiment.json` is written last.
pub fn write_all(
    experiment: &Experiment,
    gates: &Gates,
    junit: Option<&Path>,
) -> (ExperimentSummary, Vec<io::Error>) {
    let mut errors = Vec::new();
    let mut of_runs = Vec::new();
    for run in &experiment.runs {
        let mut summary = Summary::of(run, gates);
        errors.extend(super::write_all(run, &mut summary, None));
        of_runs.push(summary);
    }
    let mut summary = ExperimentSummary::of(experiment, of_runs, gates);
    if !errors.is_empty() {
        summary.verdict = Verdict::Error;
    }
    let mut attempt = |write: &dyn Fn(&ExperimentSummary) -> io::Result<()>| {
        if let Err(error) = write(&summary) {
            summary.verdict = Verdict::Error;
            errors.push(error);
        }
    };
    let path = |name| experiment.folder.join(name);
    for file in [&*path(JUNIT)].into_iter().chain(junit) {
        // If this fails, so does the write, with an error that names the file.
        let _ = file.parent().map(std::fs::create_dir_all);
        attempt(&|summary| folder::write(file, junit::render(summary).as_bytes()));
    }
    attempt(&|it| folder::write_with(&path(PAGE), |file| html::write(experiment, it, file)));
    attempt(&|summary| folder::write(&path(MARKDOWN), markdown::render(summary).as_bytes()));
    attempt(&|summary| folder::write_json(&path(EXPERIMENT), summary));
    (summary, errors)
}
