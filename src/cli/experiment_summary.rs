//! Prints an experiment's ERRORs, table and answer on the console.

use super::console::{BAD, BOLD, DIM, GOOD, Stream, escaped_path};
use super::run_summary::print_gate;
use crate::record::Verdict;
use crate::report::experiment::{Experiment, ExperimentSummary};
use crate::report::stats::Outcome;
use crate::report::{self, Gate, figures};
use crate::text::one_line;

/// For each variant.
const MAX_ERRORS: usize = 5;

pub fn print(experiment: &Experiment, summary: &ExperimentSummary, stream: Stream) {
    print_errors(experiment, stream);
    stream.line("");
    print_table(summary, stream);
    stream.line("");
    let label = |text: &str| stream.paint(DIM, format_args!("{text:6}"));
    for variant in summary.variants.iter().filter(|it| !it.changed_config.is_empty()) {
        let files = figures::some_of(&variant.changed_config);
        stream.line(format_args!("{}  {} differs in {files}", label("config"), variant.name));
    }
    stream.line(format_args!("{}  {}", label("ran"), summary.totals()));
    let page = escaped_path(&experiment.folder.join(report::PAGE));
    stream.line(format_args!("{}  {page}\n", label("report")));
    for note in &summary.notes {
        stream.line(format_args!("{} {note}", stream.paint(BOLD, "note:")));
    }
    for variant in &summary.variants {
        for gate in &variant.gates {
            let message = format!("{}: {}", variant.name, gate.message);
            print_gate(&Gate { name: gate.name, verdict: gate.verdict, message }, stream);
        }
    }
    let answer = match &summary.variants[..] {
        [_, only] => summary.conclusion(only),
        _ => summary.headline(),
    };
    let verdict = stream.paint_verdict(summary.verdict);
    stream.line(format_args!("{verdict} {answer}"));
}

/// A FAIL is what an experiment measures, and only an ERROR needs the reader's attention.
fn print_errors(experiment: &Experiment, stream: Stream) {
    for (name, run) in experiment.plan.variants.iter().zip(&experiment.runs) {
        let errors = report::failure_groups(run).filter(|group| group.verdict() == Verdict::Error);
        for group in errors.take(MAX_ERRORS) {
            stream.line(format_args!(
                "\n{} {name}: {}{}\n      {}",
                stream.paint_verdict(Verdict::Error),
                stream.paint(BOLD, one_line(group.task(), 200)),
                group.which_trials(),
                group.reason(),
            ));
        }
    }
}

fn print_table(summary: &ExperimentSummary, stream: Stream) {
    let rows = summary.table();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let outcomes = [None].into_iter().chain(summary.variants.iter().map(|it| Some(it.outcome)));
    for (row, outcome) in rows.iter().zip(outcomes) {
        let cell = |(column, text): (usize, &String)| {
            let width = width(column);
            let text =
                if column < 2 { format!("{text:width$}") } else { format!("{text:>width$}") };
            match (column, outcome) {
                (_, None) => stream.paint(DIM, text),
                (1, Some(Outcome::Better)) => stream.paint(GOOD, text),
                (1, Some(Outcome::Worse)) => stream.paint(BAD, text),
                _ => text,
            }
        };
        stream.line(Vec::from_iter(row.iter().enumerate().map(cell)).join("  "));
    }
}
