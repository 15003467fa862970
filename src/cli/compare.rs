//! `nano compare`, which tests whether the pass rate or the mean score dropped between two runs.

use std::path::PathBuf;

use super::console::{self, Stream};
use super::exit::CommandResult;
use super::run_summary;
use crate::record::Verdict;
use crate::report::{Comparison, Gate, Run};

/// Test whether the pass rate or the mean score dropped between two runs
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

    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> CommandResult {
    let comparison = Comparison::of(&Run::load(&args.base)?, &Run::load(&args.new)?);
    let errors = Gate::errors(&comparison.new.trials, args.max_errors);
    let verdict = comparison.verdict().max(errors.verdict);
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
    let word = stream.paint(console::verdict_style(verdict), verdict);
    let caveat = if errors.verdict == Verdict::Error {
        "the new run has ERRORs; apart from them, "
    } else {
        ""
    };
    stream.line(format_args!("{word} {caveat}{}", comparison.conclusion()));
    Ok(verdict.into())
}
