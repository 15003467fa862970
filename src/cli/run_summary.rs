//! Prints a run's failures, figures and verdict on the console.

use super::console::{self, BAD, BOLD, DIM, GOOD, Stream, escaped_path};
use crate::record::Verdict;
use crate::report::{self, Comparison, Gate, Run, Summary, figures};
use crate::text::{count, one_line};

const MAX_LIST_ITEMS: usize = 40;
const MAX_GRADERS: usize = 12;
const NAME_WIDTH: usize = 200;

/// Prints the failures with their reasons, the statistics, the gates, and last the run's verdict.
pub fn print_table(run: &Run, summary: &Summary<'_>, stream: Stream) {
    print_failures(run, stream);
    let mut rows = summary.figure_rows();
    if !summary.flaky.is_empty() {
        rows.push(("flaky".to_owned(), figures::some_of(&summary.flaky)));
    }
    rows.push(("report".to_owned(), escaped_path(&run.folder.join(report::PAGE))));
    stream.line("");
    print_rows(&rows, stream);
    print_graders(summary, stream);
    if let Some(comparison) = &summary.comparison {
        stream.line(format_args!("\n{}", stream.paint(BOLD, "Against the baseline")));
        print_comparison(comparison, stream);
    }
    stream.line("");
    for note in summary.notes() {
        stream.line(format_args!("{} {note}", stream.paint(BOLD, "note:")));
    }
    summary.gates.iter().for_each(|gate| print_gate(gate, stream));
    let verdict = stream.paint_verdict(summary.verdict);
    let replayed = if summary.trials.replayed > 0 { ", replayed" } else { "" };
    let tasks = count(summary.tasks.len(), "task");
    stream.line(format_args!("{verdict} {} ({tasks}{replayed})", summary.tally()));
}

/// Prints the short summary of a single trial: its folder, and anything else that decided the exit
/// status.
pub fn print_brief(run: &Run, summary: &Summary<'_>) {
    let stream = Stream::Err;
    if summary.trials.unfinished > 0 {
        console::error("the trial left no readable result");
    }
    summary.comparison.iter().flat_map(|found| &found.warnings).for_each(console::warning);
    summary.gates.iter().for_each(|gate| print_gate(gate, stream));
    stream.line(stream.paint(DIM, format_args!("results: {}", escaped_path(&run.folder))));
}

fn print_graders(summary: &Summary<'_>, stream: Stream) {
    if summary.graders.is_empty() {
        return;
    }
    stream.line(format_args!("\n{}", stream.paint(BOLD, "Graders")));
    let shown = summary.graders.iter().take(MAX_GRADERS);
    print_rows(&Vec::from_iter(shown.map(|it| (one_line(&it.name, 60), it.figures()))), stream);
    if let more @ 1.. = summary.graders.len().saturating_sub(MAX_GRADERS) {
        stream.line(format_args!("and {more} more, in {}", report::PAGE));
    }
}

fn print_failures(run: &Run, stream: Stream) {
    let mut groups = report::failure_groups(run);
    for group in groups.by_ref().take(MAX_LIST_ITEMS) {
        let verdict = group.verdict();
        let detail = group.oracle_detail().map(|detail| format!("\n      | {detail}"));
        stream.line(format_args!(
            "\n{} {}{}\n      {}{}\n      {}",
            stream.paint(console::verdict_style(verdict), format_args!("{verdict:5}")),
            stream.paint(BOLD, one_line(group.task(), NAME_WIDTH)),
            group.which_trials(),
            group.reason(),
            detail.unwrap_or_default(),
            stream.paint(DIM, format_args!("$ {}", group.command())),
        ));
    }
    if let more @ 1.. = groups.count() {
        stream.line(format_args!("\nand {more} more, in {}", report::PAGE));
    }
}

pub fn print_comparison(comparison: &Comparison, stream: Stream) {
    comparison.warnings.iter().for_each(console::warning);
    for changed in comparison.changed.iter().take(MAX_LIST_ITEMS) {
        let (style, word) = if changed.change() < 0.0 { (BAD, "worse ") } else { (GOOD, "better") };
        let word = stream.paint(style, word);
        let task = one_line(&changed.task, NAME_WIDTH);
        stream.line(format_args!("{word} {:>5} to {:<5} {task}", changed.base, changed.new));
    }
    for changed in comparison.changed_scores.iter().take(MAX_LIST_ITEMS) {
        let (style, word) =
            if changed.new < changed.base { (BAD, "worse ") } else { (GOOD, "better") };
        let task = one_line(&changed.task, NAME_WIDTH);
        stream.line(format_args!(
            "{} score {} {task}",
            stream.paint(style, word),
            changed.figures()
        ));
    }
    let lengths = [comparison.changed.len(), comparison.changed_scores.len()];
    if let more @ 1.. = lengths.iter().map(|all| all.saturating_sub(MAX_LIST_ITEMS)).sum::<usize>()
    {
        stream.line(format_args!("and {more} more, which `nano compare --json` lists"));
    }
    if lengths != [0, 0] {
        stream.line("");
    }
    print_rows(&comparison.figure_rows(), stream);
}

pub fn print_gate(Gate { name, verdict, message }: &Gate, stream: Stream) {
    let held = *verdict == Verdict::Pass;
    let word = if held { "gate held:" } else { "gate broken:" };
    let word = stream.paint(console::verdict_style(*verdict), word);
    stream.line(format_args!("{word} {name}: {message}"));
}

fn print_rows(rows: &[(String, String)], stream: Stream) {
    let width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    for (label, text) in rows {
        stream.line(format_args!("{}  {text}", stream.paint(DIM, format_args!("{label:width$}"))));
    }
}
