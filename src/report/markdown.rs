//! `summary.md`, and the same in a GitHub job's summary.
//!
//! Text from a task or a model goes in code spans, where nothing is markup, a link or a mention,
//! and never in a table, whose cells end at a `|` even there.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use super::comparison::{Comparison, TaskChange};
use super::run::Run;
use super::setback::setbacks;
use super::summary::Summary;
use crate::record::Verdict;
use crate::text::{count, one_line};

/// GitHub drops a step's summary that is any larger.
const STEP_SUMMARY_LIMIT: u64 = 1 << 20;
const LIST_LENGTH: usize = 50;
const SPAN_WIDTH: usize = 300;

pub(super) fn render(run: &Run, summary: &Summary<'_>) -> String {
    render_with(run, summary, LIST_LENGTH)
}

/// Appends to `$GITHUB_STEP_SUMMARY`, with lists as long as the room left in it allows.
pub fn append_step_summary(run: &Run, summary: &Summary<'_>, path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    let room = STEP_SUMMARY_LIMIT.saturating_sub(file.metadata()?.len());
    let text = [LIST_LENGTH, 10, 0]
        .into_iter()
        .map(|length| format!("\n{}", render_with(run, summary, length)))
        .find(|text| text.len() as u64 <= room)
        .ok_or_else(|| io::Error::other("it is too near GitHub's limit of 1 MiB"))?;
    file.write_all(text.as_bytes())
}

fn render_with(run: &Run, summary: &Summary<'_>, length: usize) -> String {
    let replayed = if run.has_replays() { ", replayed" } else { "" };
    let mut blocks = vec![
        format!("## nano: {} ({})", summary.verdict, summary.tally()),
        format!(
            "{} with {}{replayed}, in the sandbox tier {}. Run {}.",
            count(summary.tasks.len(), "task"),
            code(&summary.model.id),
            code(&summary.sandbox_tier),
            code(summary.run_id),
        ),
        table(summary.facts()),
    ];
    let gates = summary.gates.iter();
    let gates = gates.map(|gate| format!("**{}** `{}`: {}", gate.verdict, gate.name, gate.message));
    blocks.push(list(
        gates.chain(summary.notes().iter().map(|note| format!("Note: {note}"))),
        LIST_LENGTH,
    ));
    let failures = setbacks(run).map(|setback| {
        let (verdict, extent, command) = (setback.verdict(), setback.extent(), setback.command());
        let (task, reason) = (code(setback.task()), code(setback.reason()));
        let fence = "`".repeat(longest_backticks(&command).max(2) + 1);
        format!("**{verdict}** {task}{extent}: {reason}\n  {fence}sh\n  {command}\n  {fence}")
    });
    blocks.push(section("What did not pass", list(failures, length)));
    let flaky = run.tasks.iter().filter(|task| task.is_flaky());
    let flaky = flaky.map(|task| {
        let passed = task.count(Verdict::Pass);
        format!("{} passed {passed} of {}", code(&task.id), task.trials.len())
    });
    blocks.push(section("Flaky tasks", list(flaky, length)));
    blocks.extend(summary.comparison.iter().map(|comparison| baseline(comparison, length)));
    join(blocks) + "\n"
}

fn baseline(comparison: &Comparison, length: usize) -> String {
    let warnings = comparison.warnings.iter().map(|warning| format!("Warning: {}", code(warning)));
    let changed = comparison.changed.iter();
    let changed =
        changed.map(|TaskChange { task, base, new }| format!("{} {base} to {new}", code(task)));
    let blocks =
        vec![table(comparison.facts()), list(warnings, LIST_LENGTH), list(changed, length)];
    section("Against the baseline", join(blocks))
}

fn join(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("### {title}\n\n{body}") }
}

fn table(facts: Vec<(String, String)>) -> String {
    // GitHub reads what stands between two dollar signs as mathematics.
    let row =
        |(label, text): (String, String)| format!("\n| {label} | {} |", text.replace('$', "\\$"));
    let rows = String::from_iter(facts.into_iter().map(row));
    if rows.is_empty() { rows } else { format!("| Figure | Value |\n|---|---|{rows}") }
}

fn list(mut items: impl Iterator<Item = String>, length: usize) -> String {
    let mut lines = Vec::from_iter(items.by_ref().take(length).map(|item| format!("- {item}")));
    if let more @ 1.. = items.count() {
        lines.push(format!("- and {more} more, in {}", super::PAGE));
    }
    lines.join("\n")
}

fn code(text: &str) -> String {
    let line = one_line(text, SPAN_WIDTH);
    let fence = "`".repeat(longest_backticks(&line) + 1);
    let padding = if line.is_empty() || fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{line}{padding}{fence}")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
