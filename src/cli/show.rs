//! `nano show`, which prints a stored trial.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::console::{self, BAD, BOLD, DIM, GOOD, Stream};
use super::exit::{CommandResult, Exit};
use super::trajectory::{self, indent, quoted};
use crate::problem::Problem;
use crate::record::{self, Journal, RunInfo, TrialResult, Turn, folder};
use crate::report;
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

/// A trial that was found on disk.
struct StoredTrial {
    /// Its folder, or the file that the user named.
    path: PathBuf,
    /// Its task and number in the plan, if it was found through a run's `run.json`.
    planned: Option<(String, u32)>,
}

pub fn main(args: Args) -> CommandResult {
    let path = args.path.map_or_else(newest_run, Ok)?;
    // For an experiment, `read_run_info` fails with advice to name one of its runs.
    let is_run = plan_written_at(&path).is_some() && !has_trial(&path);
    let run = is_run.then(|| report::read_run_info(&path)).transpose()?;
    let trials = find_trials(&path, run.as_ref())?;
    let mut exit = Exit::Success;
    for stored in &trials {
        let result = match load(stored, &path, run.as_ref()) {
            Ok(result) => result,
            Err(problem) => {
                console::error(problem);
                exit = Exit::Error;
                continue;
            }
        };
        let trial = &stored.path;
        if args.json {
            OUT.line(serde_json::to_string(&result)?);
        } else if trials.len() == 1 || args.full {
            let folder = if trial.is_file() { trial.parent().unwrap_or(trial) } else { trial };
            OUT.line(page(&result, folder, args.full));
        } else {
            let location = OUT.paint(DIM, console::escaped_path(trial));
            OUT.line(format_args!("{}\n  {location}", trajectory::verdict_line(OUT, &result)));
        }
    }
    Ok(exit)
}

fn newest_run() -> Result<PathBuf, Problem> {
    let here = std::env::current_dir().unwrap_or_default();
    let runs = here.ancestors().map(|folder| folder.join(".nano/runs")).find(|runs| runs.is_dir());
    let entries = runs.and_then(|runs| runs.read_dir().ok()).into_iter().flatten().flatten();
    let newest = entries
        .map(|entry| entry.path())
        .filter_map(|run| Some((plan_written_at(&run)?, run)))
        .max();
    newest
        .map(|(_, run)| run)
        .ok_or_else(|| Problem::new(".nano/runs", "holds no run; name a run's or a trial's folder"))
}

/// When the plan of a run or an experiment was written. `None` if the folder holds neither.
fn plan_written_at(run: &Path) -> Option<SystemTime> {
    let modified = |name| run.join(name).metadata().and_then(|file| file.modified()).ok();
    modified(folder::RUN).or_else(|| modified(folder::VARIANTS))
}

fn has_trial(folder: &Path) -> bool {
    [folder::RESULT, folder::EVENTS].iter().any(|name| folder.join(name).is_file())
}

fn find_trials(path: &Path, run: Option<&RunInfo>) -> Result<Vec<StoredTrial>, Problem> {
    let unplanned = |path| StoredTrial { path, planned: None };
    let trials: Vec<StoredTrial> = if let Some(run) = run {
        let planned = run.tasks.iter().flat_map(|task| {
            (1..=task.trials).map(|number| StoredTrial {
                path: folder::trial(path, &task.id, number),
                planned: Some((task.id.clone(), number)),
            })
        });
        planned.filter(|trial| has_trial(&trial.path)).collect()
    } else if path.is_file() || has_trial(path) {
        vec![unplanned(path.to_owned())]
    } else {
        (1..)
            .map(|number: u32| path.join(number.to_string()))
            .take_while(|folder| has_trial(folder))
            .map(unplanned)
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
/// events. Of all links, only the path that the user `named` may lead elsewhere.
fn load(trial: &StoredTrial, named: &Path, run: Option<&RunInfo>) -> Result<TrialResult, Problem> {
    let resolve =
        |path: &Path| path.canonicalize().map_err(|error| Problem::unreadable(path, error));
    let path = &trial.path;
    let real = resolve(path)?;
    if !real.starts_with(resolve(named)?) {
        return Err(Problem::new(path, "is a link to another place; name that place to show it"));
    }
    if real.is_file() {
        let file = if path.is_symlink() { &real } else { path };
        let is_result = path.extension().is_some_and(|extension| extension == "json");
        return if is_result { folder::read_json(file) } else { Journal::read(file) };
    }
    let result = path.join(folder::RESULT);
    match run.zip(trial.planned.as_ref()) {
        _ if !result.exists() => Journal::read(&path.join(folder::EVENTS)),
        Some((run, (task_id, number))) => report::read_result(named, run, task_id, *number),
        None => folder::read_json(&result),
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
    let mut file = folder::open(path).ok()?;
    file.metadata().ok().filter(|file| file.len() <= MAX_PATCH_BYTES)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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
