//! Writes an experiment's `report.html`, which is built and protected like that of a run.

use std::io::{self, Write};

use serde_json::json;

use super::runs::Experiment;
use super::summary::ExperimentSummary;
use crate::report::block::write_block;
use crate::report::html::{Grid, MAX_TOTAL_EXCERPT_BYTES, write_excerpts, write_head};
use crate::report::shared_blocks::SharedBlocks;

const STYLE: &str =
    concat!(include_str!("../page/style.css"), include_str!("../page/experiment/style.css"));
const BODY: &str = include_str!("../page/experiment/body.html");
const SCRIPT: &str = concat!(
    include_str!("../page/common.js"),
    include_str!("../page/context.js"),
    include_str!("../page/trial.js"),
    include_str!("../page/experiment/ranking.js"),
    include_str!("../page/experiment/cost.js"),
    include_str!("../page/experiment/tasks.js"),
);

pub(super) fn write(
    experiment: &Experiment,
    summary: &ExperimentSummary,
    page: &mut dyn Write,
) -> io::Result<()> {
    let runs = &experiment.runs;
    write_head(page, &format!("{}: {}", summary.verdict, summary.headline()), STYLE, SCRIPT)?;
    page.write_all(BODY.as_bytes())?;
    write_block(page, "experiment", summary)?;
    let texts = json!({
        "headline": summary.headline(),
        "totals": summary.totals(),
        "outcomes": Vec::from_iter(summary.variants.iter().map(|it| summary.outcome(it))),
        "conclusions": Vec::from_iter(summary.variants.iter().map(|it| summary.conclusion(it))),
        "tasks": Vec::from_iter(runs[0].tasks.iter().map(|task| &task.id)),
    });
    write_block(page, "texts", &texts)?;
    write_block(page, "grids", &Vec::from_iter(runs.iter().map(Grid)))?;
    let mut shared = SharedBlocks::default();
    let bytes = MAX_TOTAL_EXCERPT_BYTES / runs.len();
    for (index, run) in runs.iter().enumerate() {
        write_excerpts(run, &format!("trial-{index}"), bytes, &mut shared, page)?;
    }
    writeln!(page, "<script>{SCRIPT}</script>\n</html>")
}
