//! Writes `summary.md`, and appends the same text to a GitHub job's summary.
//!
//! Text from a task or a model goes in code spans, where nothing is markup, a link or a mention,
//! and never in a table, whose cells end at a `|` even there.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use super::comparison::{Comparison, ScoreChange, TaskChange};
use super::failure_group::{FailureGroup, failure_groups};
use super::figures::truncated_line;
use super::file_names::PAGE;
use super::gates::Gate;
use super::graders::GraderSummary;
use super::run::{Run, Task};
use super::summary::Summary;
use crate::record::Verdict;
use crate::text::count;

/// GitHub drops a step's summary that is any larger.
const STEP_SUMMARY_LIMIT: u64 = 1 << 20;
const MAX_LIST_ITEMS: usize = 50;
const SPAN_WIDTH: usize = 300;

pub(super) fn render(run: &Run, summary: &Summary<'_>) -> String {
    render_with(run, summary, MAX_LIST_ITEMS)
}

/// Appends to `$GITHUB_STEP_SUMMARY`, with shorter lists if the file is near its size limit.
pub fn append_step_summary(run: &Run, summary: &Summary<'_>, path: &Path) -> io::Result<()> {
    append_within_limit(path, |length| render_with(run, summary, length))
}

/// Appends the longest text that fits. `render` takes the length of its lists.
pub(super) fn append_within_limit(path: &Path, render: impl Fn(usize) -> String) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    let bytes_left = STEP_SUMMARY_LIMIT.saturating_sub(file.metadata()?.len());
    let text = [MAX_LIST_ITEMS, 10, 0]
        .into_iter()
        .map(|length| format!("\n{}", render(length)))
        .find(|text| text.len() as u64 <= bytes_left)
        .ok_or_else(|| io::Error::other("it is too near GitHub's limit of 1 MiB"))?;
    file.write_all(text.as_bytes())
}

fn render_with(run: &Run, summary: &Summary<'_>, length: usize) -> String {
    let replayed = if run.has_replays() { ", replayed" } else { "" };
    let agent = summary.agent.map(|name| format!("{} and ", code(name))).unwrap_or_default();
    let mut blocks = vec![
        format!("## nano: {} ({})", summary.verdict, summary.tally()),
        format!(
            "{} with {agent}{}{replayed}, in the sandbox tier {}. Run {}.",
            count(summary.tasks.len(), "task"),
            code(&summary.model.id),
            code(&summary.sandbox_tier),
            code(summary.run_id),
        ),
        table(summary.figure_rows()),
    ];
    let gate = |gate: &Gate| format!("**{}** `{}`: {}", gate.verdict, gate.name, gate.message);
    blocks.push(list(summary.gates.iter(), MAX_LIST_ITEMS, gate));
    blocks.push(list(summary.notes().iter(), MAX_LIST_ITEMS, |note| format!("Note: {note}")));
    let failure = |failure_group: FailureGroup<'_>| {
        let verdict = failure_group.verdict();
        let which_trials = failure_group.which_trials();
        let command = failure_group.command();
        let task = code(failure_group.task());
        let reason = code(failure_group.reason());
        let fence = "`".repeat(longest_backticks(&command).max(2) + 1);
        let oracle_detail = failure_group
            .oracle_detail()
            .map(|oracle_detail| format!(": {}", code(&oracle_detail)))
            .unwrap_or_default();
        format!(
            "**{verdict}** {task}{which_trials}: {reason}{oracle_detail}\n  {fence}sh\n  {command}\n  {fence}"
        )
    };
    blocks.push(section("What did not pass", list(failure_groups(run), length, failure)));
    let grader = |grader: &GraderSummary| format!("{}: {}", code(&grader.name), grader.figures());
    blocks.push(section("Graders", list(summary.graders.iter(), length, grader)));
    let flaky = run.tasks.iter().filter(|task| task.is_flaky());
    let record = |task: &Task| {
        let passed = task.count(Verdict::Pass);
        format!("{} passed {passed} of {}", code(&task.id), passed + task.count(Verdict::Fail))
    };
    blocks.push(section("Flaky tasks", list(flaky, length, record)));
    blocks.extend(summary.comparison.iter().map(|comparison| baseline(comparison, length)));
    join(blocks) + "\n"
}

fn baseline(comparison: &Comparison, length: usize) -> String {
    let change = |TaskChange { task, base, new }: &_| format!("{} {base} to {new}", code(task));
    let scores = |it: &ScoreChange| format!("{} score {}", code(&it.task), it.figures());
    let blocks = vec![
        table(comparison.figure_rows()),
        list(comparison.warnings.iter(), MAX_LIST_ITEMS, |text| format!("Warning: {}", code(text))),
        list(comparison.changed.iter(), length, change),
        list(comparison.changed_scores.iter(), length, scores),
    ];
    section("Against the baseline", join(blocks))
}

pub(super) fn join(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("### {title}\n\n{body}") }
}

fn table(rows: Vec<(String, String)>) -> String {
    let row =
        |(label, text): (String, String)| format!("\n| {label} | {} |", escape_dollars(&text));
    let body = String::from_iter(rows.into_iter().map(row));
    if body.is_empty() { body } else { format!("| Figure | Value |\n|---|---|{body}") }
}

pub(super) fn list<T>(
    mut items: impl Iterator<Item = T>,
    length: usize,
    show: impl Fn(T) -> String,
) -> String {
    let shown = items.by_ref().take(length).map(|item| format!("- {}", show(item)));
    let mut lines = Vec::from_iter(shown);
    if let more @ 1.. = items.count() {
        lines.push(format!("- and {more} more, in {PAGE}"));
    }
    lines.join("\n")
}

/// Puts text in a code span that it cannot break out of.
pub(super) fn code(text: &str) -> String {
    let line = truncated_line(text, SPAN_WIDTH);
    let fence = "`".repeat(longest_backticks(&line) + 1);
    let padding = if line.is_empty() || fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{line}{padding}{fence}")
}

/// GitHub reads what stands between two dollar signs as mathematics.
pub(super) fn escape_dollars(text: &str) -> String {
    text.replace('$', "\\$")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_end_its_code_span() {
        for (text, span) in
            [("a", "`a`"), ("", "`  `"), ("a``b`", "``` a``b` ```"), ("a\nb", "`a b`")]
        {
            assert_eq!(code(text), span);
        }
    }
}
