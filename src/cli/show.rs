//! `nano show`, which prints a stored trial.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::console::{BAD, BOLD, DIM, GOOD, Stream};
use super::exit::{CommandResult, Exit};
use super::trajectory::{self, indent, quoted};
use crate::problem::Problem;
use crate::record::{self, Journal, RunInfo, TrialResult, Turn, folder};
use crate::text::{self, escape_for_log, one_line};

const OUT: Stream = Stream::Out;
/// How much of an observation is shown without `--full`.
const MAX_OBSERVATION_BYTES: usize = 1200;
const MAX_PATCH_BYTES: u64 = 256 << 20;

/// Read a stored trial: its prompt, each turn and call, the diff and the verdict
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano show                                   The newest run in .nano/runs
  nano show out/trials/tasks/convert-bug/1    One trial
  nano show out --json                        Each result of a run, one a line")]
pub struct Args {
    /// A trial's folder, its result.json, or a run's folder [default: the newest run]
    path: Option<PathBuf>,
    /// Show every observation whole, and every trial of a run in full
    #[arg(long)]
    full: bool,
    /// Print the stored results, one a line
    #[arg(long, conflicts_with = "full")]
    json: bool,
}

pub fn main(args: Args) -> CommandResult {
    let path = args.path.map_or_else(newest_run, Ok)?;
    let trials = trial_folders(&path)?;
    for trial in &trials {
        let result = match trial.extension() {
            Some(extension) if extension == "json" && trial.is_file() => folder::read_json(trial)?,
            _ => load(trial)?,
        };
        if args.json {
            OUT.line(serde_json::to_string(&result)?);
        } else if trials.len() == 1 || args.full {
            let folder = if trial.is_file() { trial.parent().unwrap_or(trial) } else { trial };
            OUT.line(page(&result, folder, args.full));
        } else {
            let location = OUT.paint(DIM, escape_for_log(&trial.display().to_string()));
            OUT.line(format_args!("{}\n  {location}", trajectory::verdict_line(OUT, &result)));
        }
    }
    Ok(Exit::Success)
}

fn newest_run() -> Result<PathBuf, Problem> {
    let here = std::env::current_dir().unwrap_or_default();
    let runs = here.ancestors().map(|folder| folder.join(".nano/runs")).find(|runs| runs.is_dir());
    let started =
        |run: &PathBuf| run.join(folder::RUN).metadata().and_then(|file| file.modified()).ok();
    let entries = runs.and_then(|runs| runs.read_dir().ok()).into_iter().flatten().flatten();
    let newest =
        entries.map(|entry| entry.path()).filter_map(|run| Some((started(&run)?, run))).max();
    newest
        .map(|(_, run)| run)
        .ok_or_else(|| Problem::new(".nano/runs", "holds no run; name a run's or a trial's folder"))
}

fn trial_folders(path: &Path) -> Result<Vec<PathBuf>, Problem> {
    let has_trial = |folder: &Path| {
        [folder::RESULT, folder::EVENTS].iter().any(|name| folder.join(name).is_file())
    };
    let trials: Vec<PathBuf> = if path.is_file() || has_trial(path) {
        vec![path.to_owned()]
    } else if path.join(folder::RUN).is_file() {
        let run: RunInfo = folder::read_json(&path.join(folder::RUN))?;
        let folders = run
            .tasks
            .iter()
            .flat_map(|task| (1..=task.trials).map(|number| folder::trial(path, &task.id, number)));
        folders.filter(|folder| has_trial(folder)).collect()
    } else {
        (1..)
            .map(|number: u32| path.join(number.to_string()))
            .take_while(|folder| has_trial(folder))
            .collect()
    };
    if trials.is_empty() {
        let what = if path.exists() { "holds no trial" } else { "does not exist" };
        return Err(Problem::new(
            path,
            format!("{what}; name a run's folder, or a folder below its trials/"),
        ));
    }
    Ok(trials)
}

/// Reads a trial's result. If the trial is still running or was killed, rebuilds it from the
/// events.
fn load(trial: &Path) -> Result<TrialResult, Problem> {
    let result = trial.join(folder::RESULT);
    match trial.is_file() {
        true => Journal::read(trial),
        false if result.exists() => folder::read_json(&result),
        false => Journal::read(&trial.join(folder::EVENTS)),
    }
}

fn page(result: &TrialResult, trial: &Path, full: bool) -> String {
    let heading = |text: &str| format!("\n{}\n", OUT.paint(BOLD, text));
    let header = format!(
        "trial {} of {}, {}, {}, sandbox {}",
        result.trial, result.task, result.started_at, result.model.id, result.sandbox.tier
    );
    let mut page = OUT.paint(DIM, one_line(&header, 500)) + "\n";
    // A chat has its prompts in the transcript.
    if !result.prompt.is_empty() {
        page += &(heading("Prompt") + &quoted(OUT, &result.prompt, "  "));
    }
    if !result.transcript.is_empty() {
        page += &heading("Transcript");
        turns(&mut page, &result.transcript, 0, full);
    }
    for (name, title) in
        [(folder::CHANGES, "Changes"), (folder::TAMPERED, "Undone before the oracle")]
    {
        if let Some(patch) = read_lossily(&trial.join(name)).filter(|patch| !patch.is_empty()) {
            page += &(heading(title) + &diff(OUT, &patch));
        }
    }
    if result.verdict == record::Verdict::Pass && !result.oracle.output_tail.trim().is_empty() {
        page += &(heading("Oracle") + &quoted(OUT, &result.oracle.output_tail, "  "));
    }
    page += &heading("Result");
    for warning in &result.warnings {
        let _ = writeln!(page, "  warning: {}", one_line(warning, 1000));
    }
    page + &trajectory::findings(OUT, result) + &trajectory::verdict_line(OUT, result)
}

fn read_lossily(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_PATCH_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

fn turns(page: &mut String, transcript: &[Turn], depth: usize, full: bool) {
    let margin = indent(depth);
    let deeper = indent(depth + 1);
    let limit = if full { usize::MAX } else { MAX_OBSERVATION_BYTES };
    for (turn, number) in transcript.iter().zip(1..) {
        let summary =
            turn.compaction.as_ref().map(|compaction| ("compacted to", &compaction.summary));
        for (label, text) in
            summary.into_iter().chain(turn.told.as_ref().map(|told| ("told", told)))
        {
            let _ = write!(
                page,
                "{margin}{}\n{}",
                OUT.paint(DIM, label),
                quoted(OUT, &text::clip(text, limit), &deeper)
            );
        }
        let _ = write!(
            page,
            "{margin}{}\n{}",
            OUT.paint(DIM, format!("turn {number}")),
            quoted(OUT, &turn.text, &margin)
        );
        for call in &turn.calls {
            let tool = OUT.paint(BOLD, one_line(&call.tool, 100));
            let input = call.final_input().to_string();
            let input = one_line(&text::clip(&input, limit), usize::MAX);
            let _ = writeln!(page, "{margin}{tool} {input} -> {}", record::wire_name(call.outcome));
            turns(page, &call.subagent, depth + 1, full);
            page.push_str(&quoted(OUT, &text::clip(&call.observation, limit), &deeper));
        }
    }
}

/// Indents and colours a patch.
pub fn diff(stream: Stream, patch: &str) -> String {
    let line = |line: &str| {
        let safe = escape_for_log(line);
        match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@' | b'd' | b'i', ..] => {
                stream.paint(DIM, safe)
            }
            [b'+', ..] => stream.paint(GOOD, safe),
            [b'-', ..] => stream.paint(BAD, safe),
            _ => safe.into_owned(),
        }
    };
    patch.lines().map(|text| format!("  {}\n", line(text))).collect()
}
