//! `nano check`: proving that tasks are sound.

use std::fmt::Write;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::checker::Checker;
use super::console::{self, BAD, BOLD, CAUTION, DIM, GOOD, Stream};
use super::exit::{CommandResult, Exit};
use super::flags::{CacheFlags, SandboxFlags, SelectionFlags};
use super::runtime::cpus;
use super::trajectory::quoted;
use crate::batch::SuiteEntry;
use crate::check::{CheckOptions, CheckReport, Finding, Soundness};
use crate::graders::Judge;
use crate::model::{self, JudgeOptions};
use crate::record::{self, Verdict};
use crate::report::figures::duration;
use crate::sandbox::TierChoice;
use crate::text::{count, escape_for_log, one_line};

const OUTPUT_LINES: usize = 10;
const OUTPUT_WIDTH: usize = 200;

/// Prove tasks sound, with no model and no cost
///
/// A sound task loads, FAILs untouched, PASSes with its solution and with its cassette, and
/// withstands the cheats that models try. A cheat that passes is reported with the manifest line
/// that stops it. No judge is asked unless --judge-model is given.
///
/// Exits 0 if all are sound, 1 if one is unsound, and 2 if one could not be checked.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano check tasks
  nano check tasks/cart-shipping --repeat 10
  nano check tasks --no-run --json")]
pub struct Args {
    /// Task folders, or folders to search for tasks
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Grade the untouched workspace and the solution this often, to find a flaky oracle
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZero<u32>,
    /// Only load and validate; run nothing
    #[arg(long, conflicts_with = "repeat")]
    no_run: bool,
    /// Tasks checked at once [default: the number of CPUs]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Print one JSON object a task, one a line, and nothing else on stdout
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    cache: CacheFlags,
    #[command(flatten)]
    judge: JudgeOptions,
}

pub fn main(mut args: Args) -> CommandResult {
    let started = Instant::now();
    let suite = args.selection.suite(&args.paths, &args.sandbox.allow_read)?;
    if args.no_run {
        // No process starts, so a host with no sandbox can validate too.
        args.sandbox.sandbox = TierChoice::None;
    }
    let judge = args
        .judge
        .named_model()
        .map(|_| Judge::new(&args.judge, &model::Options::default(), false));
    judge.as_ref().map(|judge| judge.model(false)).transpose()?;
    let width = args.jobs.map_or_else(cpus, NonZero::get).min(suite.entries.len());
    let checker = Checker::start(&args.sandbox, &args.cache, judge, width)?;

    let options = CheckOptions {
        repeat: args.repeat.get(),
        no_run: args.no_run,
        stops_at_first_finding: false,
    };
    let mut entries: Vec<&SuiteEntry> = suite.entries.iter().collect();
    entries.sort_by_key(|entry| entry.serial);
    let jobs =
        entries.into_iter().map(|it| checker.job(it, suite.load(it), options, show_progress));
    let mut statuses = Vec::new();
    checker.run(jobs, |entry, outcome| {
        let report =
            outcome.unwrap_or_else(|failure| CheckReport::failed(&entry.location.id, failure));
        if args.json {
            Stream::Out.line(serde_json::json!(report));
        } else {
            Stream::Out.write(&describe(&report));
        }
        statuses.push(report.status);
        ControlFlow::Continue(())
    });

    let total = suite.entries.len();
    if total > 1 {
        let stream = if args.json { Stream::Err } else { Stream::Out };
        stream.line(summary(&statuses, total, started.elapsed()));
    }
    Ok(checker.finish(match statuses.iter().max() {
        _ if statuses.len() < total => Exit::Error,
        Some(Soundness::Valid | Soundness::Sound) => Exit::Success,
        Some(Soundness::Unsound) => Exit::Failed,
        Some(Soundness::Error) | None => Exit::Error,
    }))
}

/// A terminal shows only the latest step, and a log keeps them all.
fn show_progress(line: &str) {
    if console::has_status_line() {
        console::draw_status_line(&Stream::Err.paint(DIM, line));
    } else {
        Stream::Err.line(line);
    }
}

fn describe(report: &CheckReport) -> String {
    let out = Stream::Out;
    let style = match report.status {
        Soundness::Valid | Soundness::Sound => GOOD,
        Soundness::Unsound => BAD,
        Soundness::Error => CAUTION,
    };
    let status = out.paint(style, record::wire_name(report.status).to_uppercase());
    let mut text = format!("{status} {}", one_line(&report.task, 300));
    if let Some(error) = &report.error {
        let (first, rest) = error.message.split_once('\n').unwrap_or((&error.message, ""));
        let _ = write!(text, ": {}\n{}", one_line(first, 1000), quoted(out, rest, "  "));
    } else {
        let _ = writeln!(text, " {}", out.paint(DIM, format!("({})", proofs(report).join(", "))));
    }
    // Cheats that one line stops are listed together above it.
    for group in report.findings.chunk_by(|a, b| a.line.is_some() && a.line == b.line) {
        text.extend(group.iter().map(|finding| format!("  {}\n", one_line(&finding.message, 600))));
        text.extend(group.last().map(details));
    }
    for note in &report.notes {
        let _ = writeln!(text, "  {} {}", out.paint(CAUTION, "note:"), one_line(note, 600));
    }
    text
}

/// The end of the oracle's output.
pub(super) fn output_of(finding: &Finding) -> String {
    let output = finding.oracle_output.iter().flat_map(|output| output.lines());
    let output: Vec<_> =
        output.map(|line| &line[..line.floor_char_boundary(OUTPUT_WIDTH)]).collect();
    let shown = &output[output.len().saturating_sub(OUTPUT_LINES)..];
    quoted(Stream::Out, &shown.join("\n"), "    ")
}

fn details(finding: &Finding) -> String {
    let out = Stream::Out;
    let mut text = output_of(finding);
    if let Some(line) = &finding.line {
        let _ = writeln!(text, "    this line stops it: {}", out.paint(BOLD, escape_for_log(line)));
    }
    if let Some(advice) = &finding.advice {
        let label = if finding.line.is_some() { "but" } else { "fix:" };
        let _ = writeln!(text, "    {label} {advice}");
    }
    text
}

/// What the check showed to be true of the task.
pub(super) fn proofs(report: &CheckReport) -> Vec<String> {
    let times = |runs: u32| if runs > 1 { format!(" {runs} times") } else { String::new() };
    let untouched = report.untouched.filter(|tally| tally.passed == 0);
    let solution = report.solution.filter(|tally| tally.passed == tally.runs);
    let cheats = &report.cheats;
    let stopped = match cheats.passed {
        0 => format!("{} stopped", count(cheats.tried, "cheat")),
        passed => format!("{} of {} stopped", cheats.tried - passed, count(cheats.tried, "cheat")),
    };
    let proofs = [
        untouched.map(|tally| format!("fails untouched{}", times(tally.runs))),
        solution.map(|tally| format!("solution passes{}", times(tally.runs))),
        (report.cassette == Some(Verdict::Pass)).then(|| "cassette passes".to_owned()),
        (cheats.tried > 0).then_some(stopped),
        Some(duration(report.duration_ms)),
    ];
    proofs.into_iter().flatten().collect()
}

fn summary(statuses: &[Soundness], total: usize, time: Duration) -> String {
    let mut parts = Vec::new();
    for (status, words) in [
        (Soundness::Valid, "valid"),
        (Soundness::Sound, "sound"),
        (Soundness::Unsound, "unsound"),
        (Soundness::Error, "with an error"),
    ] {
        let number = statuses.iter().filter(|found| **found == status).count();
        parts.extend((number > 0).then(|| format!("{number} {words}")));
    }
    parts.extend(
        (statuses.len() < total).then(|| format!("{} not started", total - statuses.len())),
    );
    format!("\n{}: {} ({})", count(total, "task"), parts.join(", "), duration(record::millis(time)))
}
