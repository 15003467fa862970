//! Writes `report.html`, a single page that needs no other file.
//!
//! Records reach the page only as JSON in inert `<script>` blocks, which its script turns into
//! text nodes. Each trial has a block of its own, parsed when the trial is opened.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;

use super::block::write_block;
use super::excerpt::Excerpt;
use super::run::{Completion, Run, Task, Trial};
use super::shared_blocks::SharedBlocks;
use super::summary::Summary;
use crate::digest::Sha256;
use crate::record::{ModelContext, Verdict, folder};

const STYLE: &str = include_str!("page/style.css");
const BODY: &str = include_str!("page/body.html");
const SCRIPT: &str = concat!(
    include_str!("page/common.js"),
    include_str!("page/run.js"),
    include_str!("page/headline.js"),
    include_str!("page/plot.js"),
    include_str!("page/context.js"),
    include_str!("page/trial.js"),
    include_str!("page/grid.js"),
);

/// The size limit for the excerpts of all trials together.
pub(super) const MAX_TOTAL_EXCERPT_BYTES: usize = 24 << 20;
/// The size limit for the excerpt of one trial.
const MAX_EXCERPT_BYTES: usize = 1 << 20;

pub(super) fn write(run: &Run, summary: &Summary<'_>, page: &mut dyn Write) -> io::Result<()> {
    write_head(page, &format!("{}: {}", summary.verdict, summary.tally()), STYLE, SCRIPT)?;
    page.write_all(BODY.as_bytes())?;
    write_block(page, "summary", summary)?;
    let texts = json!({
        "notes": summary.notes(),
        "graders": Vec::from_iter(summary.graders.iter().map(|grader| grader.figures())),
        "gaps": run.info.sandbox.gaps,
        "baseline": summary.comparison.as_ref().map(|comparison| comparison.figure_rows()),
    });
    write_block(page, "texts", &texts)?;
    write_block(page, "grid", &Grid(run))?;
    write_excerpts(run, "trial", MAX_TOTAL_EXCERPT_BYTES, &mut SharedBlocks::default(), page)?;
    writeln!(page, "<script>{SCRIPT}</script>\n</html>")
}

/// Writes all that comes before the body. Its policy lets only this style and this script take
/// effect. `title` must hold no markup.
pub(super) fn write_head(
    page: &mut dyn Write,
    title: &str,
    style: &str,
    script: &str,
) -> io::Result<()> {
    let [style_hash, script_hash] =
        [style, script].map(|source| BASE64_STANDARD.encode(Sha256::digest(source)));
    writeln!(
        page,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; \
         style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; img-src data:; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\">\n\
         <title>{title} - nano</title>\n<style>{style}</style>\n\
         <noscript><p>{title}. The rest of this page needs JavaScript; \
         summary.md, beside it, does not.</p></noscript>"
    )
}

/// Writes each trial's excerpt within its share of the total size limit. A trial that did not pass
/// gets four times the share of one that did, and unused space goes to later trials.
pub(super) fn write_excerpts(
    run: &Run,
    prefix: &str,
    mut bytes_left: usize,
    shared: &mut SharedBlocks,
    page: &mut dyn Write,
) -> io::Result<()> {
    let shares = |trial: &Trial| match (trial.completion, trial.verdict) {
        (Completion::Finished, Verdict::Pass) => 1,
        (Completion::Finished, _) => 4,
        _ => 0,
    };
    let mut shares_left = run.trials().map(shares).sum::<usize>();
    for (index, task) in run.tasks.iter().enumerate() {
        for trial in task.trials.iter().filter(|trial| shares(trial) > 0) {
            let allowance = MAX_EXCERPT_BYTES.min(bytes_left / shares_left * shares(trial));
            shares_left -= shares(trial);
            let Some(excerpt) = Excerpt::read(run, task, trial) else { continue };
            let path = run.trial_folder(task, trial.number).join(folder::CONTEXT);
            let context = folder::read_json::<ModelContext>(&path).ok();
            let context = context.map(|it| shared.write_context(page, &it)).transpose()?;
            for mut version in excerpt.shorter_versions() {
                if let Some(id) = &context {
                    version["context"] = json!(id);
                }
                let mut block = Vec::new();
                write_block(&mut block, &format!("{prefix}-{index}-{}", trial.number), &version)?;
                if block.len() <= allowance {
                    bytes_left -= block.len();
                    page.write_all(&block)?;
                    break;
                }
            }
        }
    }
    Ok(())
}

/// The data of the page's grid: one row for each task in the summary. Rows are arrays, and
/// `page/run.js` names their positions.
pub(super) struct Grid<'a>(pub &'a Run);

impl Serialize for Grid<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.tasks.iter().map(row))
    }
}

fn row(task: &Task) -> impl Serialize {
    let cells = task.trials.iter().map(|trial| {
        let Trial { verdict, reason, turns, duration_ms, usage, .. } = trial;
        let marks = [trial.denied, trial.tampered, trial.drifted, trial.mismatched].map(u8::from);
        (verdict, reason, turns, duration_ms, usage.total_tokens(), usage.cost_usd, marks)
    });
    (&task.tags, Vec::from_iter(cells))
}
