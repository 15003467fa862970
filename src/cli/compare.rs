//! `nano compare`, which tests whether one run is better or worse than another.

use std::path::PathBuf;

use super::console::Stream;
use super::exit::CommandResult;
use super::{gates, run_summary};
use crate::record::Verdict;
use crate::report::{Comparison, Gate, Run};

/// Test whether a run is better or worse than another, in passes or in scores
///
/// Each task is compared with itself. Exits 1 only on a drop that luck does not explain (a
/// one-sided test at 5% for each), and 2 if the runs share no task or NEW has ERRORs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano compare runs/main runs/branch
  nano compare runs/main runs/branch --max-errors 2 --json")]
pub struct Args {
    /// The folder of the earlier run
    base: PathBuf,

    /// The folder of the run to judge
    new: PathBuf,

    /// Forgive up to this many ERRORs in NEW
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_errors: u32,

    /// Fail if a trial costs this much more than in BASE: 20% or 0.2
    #[arg(long, value_name = "RATE", value_parser = gates::parse_increase)]
    max_cost_increase: Option<f64>,

    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> CommandResult {
    let comparison = Comparison::of(&Run::load(&args.base)?, &Run::load(&args.new)?);
    let errors = Gate::errors(&comparison.new.trials, args.max_errors);
    let cost = args.max_cost_increase.map(|max| Gate::cost(&comparison, max));
    let verdict = cost
        .iter()
        .map(|gate| gate.verdict)
        .fold(comparison.verdict().max(errors.verdict), Verdict::max);
    let stream = if args.json { Stream::Err } else { Stream::Out };
    if args.json {
        Stream::Out.line(serde_json::to_string(&comparison)?);
    } else {
        run_summary::print_comparison(&comparison, stream);
        stream.line("");
    }
    if comparison.new.trials.errors > 0 {
        run_summary::print_gate(&errors, stream);
    }
    cost.iter().for_each(|gate| run_summary::print_gate(gate, stream));
    let word = stream.paint_verdict(verdict);
    let caveat = if errors.verdict == Verdict::Error {
        "the new run has ERRORs; apart from them, "
    } else if cost.is_some_and(|gate| gate.verdict != Verdict::Pass) {
        "the cost gate is broken; apart from it, "
    } else {
        ""
    };
    stream.line(format_args!("{word} {caveat}{}", comparison.conclusion()));
    Ok(verdict.into())
}
