//! Writes an experiment's `summary.md`, which is short enough for a comment on a pull request.

use std::io;
use std::path::Path;

use super::summary::{ExperimentSummary, VariantSummary};
use crate::record::Verdict;
use crate::report::comparison::TaskChange;
use crate::report::markdown::{append_within_limit, code, escape_dollars, join, list};
use crate::report::stats::Outcome;
use crate::text::count;

/// How many tasks and files are listed for all variants together. GitHub takes a comment of up to
/// 65,536 characters.
const MAX_LIST_ITEMS: usize = 40;

pub(super) fn render(summary: &ExperimentSummary) -> String {
    render_with(summary, MAX_LIST_ITEMS)
}

/// Appends to `$GITHUB_STEP_SUMMARY`, with shorter lists if the file is near its size limit.
pub fn append_step_summary(summary: &ExperimentSummary, path: &Path) -> io::Result<()> {
    append_within_limit(path, |length| render_with(summary, length.min(MAX_LIST_ITEMS)))
}

fn render_with(summary: &ExperimentSummary, length: usize) -> String {
    let others = || summary.variants.iter().skip(1);
    let length = length / others().count().max(1);
    let verdict = match summary.verdict {
        Verdict::Pass => String::new(),
        verdict => format!("{verdict}, "),
    };
    let conclusions = Vec::from_iter(others().map(|it| format!("{}.", summary.conclusion(it))));
    let mut remarks = Vec::from_iter(summary.variants.iter().filter_map(|it| settings(it, length)));
    for VariantSummary { name, gates, .. } in &summary.variants {
        remarks.extend(gates.iter().map(|gate| {
            let message = escape_dollars(&gate.message);
            format!("**{}** `{}` for {name}: {message}", gate.verdict, gate.name)
        }));
    }
    remarks.extend(summary.notes.iter().map(|note| format!("Note: {note}")));
    let mut blocks = vec![
        format!("## nano: {verdict}{}", summary.headline()),
        conclusions.join("\n\n"),
        table(&summary.table()),
        escape_dollars(&format!("{}.", summary.totals())),
        list(remarks.into_iter(), usize::MAX, |remark| remark),
    ];
    blocks.extend(others().map(|variant| changed_tasks(variant, length)));
    join(blocks) + "\n"
}

fn table(rows: &[Vec<String>]) -> String {
    let mut lines = Vec::new();
    for row in rows {
        let mut row = row.clone();
        if [Outcome::Better, Outcome::Worse].iter().any(|outcome| outcome.to_string() == row[1]) {
            row[1] = format!("**{}**", row[1]);
        }
        lines.push(format!("| {} |", escape_dollars(&row.join(" | "))));
        if lines.len() == 1 {
            lines.push(format!("|---|---|{}", "--:|".repeat(row.len() - 2)));
        }
    }
    lines.join("\n")
}

/// Says what sets a variant apart, if anything does.
fn settings(variant: &VariantSummary, length: usize) -> Option<String> {
    let flags = &variant.distinct_flags;
    let mut parts = Vec::from_iter((!flags.is_empty()).then(|| code(&flags.join(" "))));
    let files = &variant.changed_config;
    if !files.is_empty() {
        let mut names = Vec::from_iter(files.iter().take(length).map(|file| code(file)));
        if files.len() > length {
            names.push(count(files.len() - length, "more file"));
        }
        parts.push(format!("its configuration differs in {}", names.join(", ")));
    }
    (!parts.is_empty()).then(|| format!("{}: {}", variant.name, parts.join("; ")))
}

fn changed_tasks(variant: &VariantSummary, length: usize) -> String {
    if variant.changed.is_empty() {
        return String::new();
    }
    let mut changed = Vec::from_iter(&variant.changed);
    changed.sort_by(|a, b| b.change().abs().total_cmp(&a.change().abs()));
    let fell = changed.iter().filter(|task| task.change() < 0.0).count();
    let line = |task: &TaskChange| format!("{} {} to {}", code(&task.task), task.base, task.new);
    format!(
        "<details>\n<summary>{}: {} passed more often, and {fell} less often</summary>\n\n{}\n\n</details>",
        variant.name,
        count(changed.len() - fell, "task"),
        list(changed.iter().copied(), length, line),
    )
}
