//! `nano import commit`: reads commits, checks their tasks if asked to, and writes them.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::check;
use super::checker::Checker;
use super::console::{self, BAD, DIM, GOOD, Stream};
use super::exit::{CommandResult, Exit};
use super::flags::{CacheFlags, SandboxFlags};
use super::runtime::cpus;
use super::trajectory::quoted;
use crate::check::{CheckOptions, CheckReport, FindingKind, Soundness};
use crate::import::{CommitFlags, CommitTask, Commits, Destination, SkippedCommit};
use crate::record::{self, Failure, FailureKind};
use crate::report::figures::duration;
use crate::sandbox::Scratch;
use crate::text::{count, escape_for_log, one_line};

/// In a longer range, skipped commits are only counted.
const MAX_LISTED_COMMITS: usize = 20;
/// The most tasks that wait in memory to be checked.
const MAX_BATCH: usize = 64;
const HINT_FOR_NONE_SOUND: &str =
    ". If the commands are wrong for this project, give --setup and --oracle";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano import commit main~200..main bench --verify --limit 30
  nano import commit 1a2b3c4 bench --setup 'make deps' --oracle 'pytest {tests}'")]
pub struct Args {
    /// A revision, or a range such as v1.0..main
    #[arg(value_name = "SRC")]
    revisions: String,
    /// The folder for the tasks
    pub dest: PathBuf,
    #[command(flatten)]
    commands: CommitFlags,
    /// Check each task as `nano check` does, and keep only the sound ones
    #[arg(long)]
    verify: bool,
    /// Stop at N tasks, from the newest commit back; those that DEST already has count too
    #[arg(long, value_name = "N")]
    limit: Option<NonZero<usize>>,
    /// Tasks checked at once [default: the number of CPUs]
    #[arg(short, long, value_name = "N", requires = "verify")]
    jobs: Option<NonZero<usize>>,
    /// Name every skipped commit, and show the output of every dropped task
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    cache: CacheFlags,
}

pub fn main(args: &Args, destination: &mut Destination<'_>) -> CommandResult {
    let started = Instant::now();
    let mut commits = Commits::list(&args.revisions, &args.commands, destination)?;
    let width = args.jobs.map_or_else(cpus, NonZero::get).min(MAX_BATCH);
    let checker = args.verify.then(|| Checker::start(&args.sandbox, &args.cache, None, width));
    let checker = checker.transpose()?;
    let mut import = Import {
        args,
        lists_skipped: args.verbose || commits.left() <= MAX_LISTED_COMMITS,
        room: args.limit.map_or(usize::MAX, NonZero::get),
        skipped: BTreeMap::new(),
        written: 0,
        existing: 0,
        dropped: 0,
        shown: HashSet::new(),
    };
    let is_interrupted = || checker.as_ref().is_some_and(Checker::is_interrupted);
    while import.room > 0 && commits.left() > 0 && !is_interrupted() {
        let batch = import.next_batch(&mut commits, destination)?;
        match &checker {
            Some(checker) => import.verify(batch, checker, destination)?,
            None => batch.into_iter().try_for_each(|task| import.keep(task, destination))?,
        }
    }
    import.count_skipped();
    if import.room == 0 && commits.left() > 0 {
        let left = count(commits.left(), "older commit");
        Stream::Out.line(format_args!("stopped at --limit, with {left} not read"));
    }
    let exit = checker.map_or(Exit::Success, |checker| checker.finish(Exit::Success));
    let mut summary = import.summary();
    if args.verify {
        summary += &format!(" ({})", duration(record::millis(started.elapsed())));
    }
    if exit != Exit::Success {
        console::note(format_args!("{summary}. Interrupted; the same command continues"));
    } else if import.written == 0 && import.existing == 0 {
        let hint = if import.dropped > 0 { HINT_FOR_NONE_SOUND } else { "" };
        return Err(format!("{summary}{hint}").into());
    } else {
        if import.written == 0 {
            summary +=
                &format!(". Nothing is new: it already has {}", count(import.existing, "task"));
        }
        let command = if args.verify { "run" } else { "check" };
        let next = next_command(command, &args.dest, Some(commits.repository()))?;
        Stream::Out.line(escape_for_log(&format!("{summary}. Next: {next}")));
    }
    Ok(exit)
}

/// An import that is under way.
struct Import<'a> {
    args: &'a Args,
    lists_skipped: bool,
    /// How many more tasks `--limit` allows.
    room: usize,
    /// The number of commits for each reason.
    skipped: BTreeMap<&'static str, usize>,
    written: usize,
    /// The tasks that DEST already had.
    existing: usize,
    dropped: usize,
    /// The choices, and the kinds of failure, whose details have been printed.
    shown: HashSet<String>,
}

impl Import<'_> {
    /// Takes no more tasks than there is room for, so that the newest sound ones are kept, however
    /// long each check takes.
    fn next_batch(
        &mut self,
        commits: &mut Commits<'_>,
        destination: &Destination<'_>,
    ) -> Result<Vec<CommitTask>, String> {
        let mut batch = Vec::new();
        while batch.len() < self.room.min(MAX_BATCH) {
            match commits.read()? {
                None => break,
                Some(Err(skipped)) => self.skip(skipped),
                Some(Ok(task)) if task.exists_in(destination) => {
                    self.room -= 1;
                    self.existing += 1;
                    let why = "its folder exists, and import overwrites nothing";
                    self.skip(SkippedCommit { what: task.name, why });
                }
                Some(Ok(task)) => {
                    self.show_choice(&task);
                    batch.push(task);
                }
            }
        }
        Ok(batch)
    }

    fn skip(&mut self, SkippedCommit { what, why }: SkippedCommit) {
        *self.skipped.entry(why).or_default() += 1;
        if self.lists_skipped {
            Stream::Out.line(format_args!("skipped {}: {why}", one_line(&what, 100)));
        }
    }

    fn count_skipped(&self) {
        for (why, number) in self.skipped.iter().filter(|_| !self.lists_skipped) {
            Stream::Out.line(format_args!("skipped {}: {why}", count(*number, "commit")));
        }
    }

    fn summary(&self) -> String {
        let dest = self.args.dest.display();
        let mut summary = format!("{} written to {dest}", count(self.written, "task"));
        for (number, what) in [(self.skipped.values().sum(), "skipped"), (self.dropped, "dropped")]
        {
            summary.extend((number > 0).then(|| format!(", {number} {what}")));
        }
        summary
    }

    fn show_choice(&mut self, task: &CommitTask) {
        let Some(choice) = &task.choice else { return };
        let lines =
            choice.commands.iter().map(|(key, run)| format!("  {key:6}  {}\n", one_line(run, 600)));
        let commands: String = lines.collect();
        if self.shown.insert(commands.clone()) {
            let project = escape_for_log(&choice.project);
            Stream::Out
                .write(&format!("found {project} at {:.7}, and chose:\n{commands}", task.name));
        }
    }

    fn keep(&mut self, task: CommitTask, destination: &mut Destination<'_>) -> CommandResult<()> {
        if !task.added_names.is_empty() {
            let names = one_line(&task.added_names.join("`, `"), 400);
            console::note(format_args!(
                "{}: the hidden tests use `{names}`, which neither the message nor the parent has; \
                 the prompt now says so",
                task.name
            ));
        }
        self.room -= 1;
        self.written += 1;
        Ok(task.write(destination)?)
    }

    fn verify(
        &mut self,
        batch: Vec<CommitTask>,
        checker: &Checker,
        destination: &mut Destination<'_>,
    ) -> CommandResult<()> {
        let options = CheckOptions { repeat: 1, no_run: false, stops_at_first_finding: true };
        let allow_read = &self.args.sandbox.allow_read;
        let jobs = batch.into_iter().map(|task| {
            let scratch = Scratch::new();
            let loaded = scratch.as_ref().map_err(Failure::clone).and_then(|scratch| {
                let copy = task.load_copy(scratch.path(), allow_read);
                copy.map_err(|problem| Failure::new(FailureKind::Task, problem))
            });
            checker.job((task, scratch), loaded, options, show_progress)
        });
        let mut written = Ok(());
        checker.run(jobs, |(task, _scratch), outcome| {
            let report = outcome.unwrap_or_else(|failure| CheckReport::failed(&task.name, failure));
            if report.status == Soundness::Sound {
                let proofs =
                    Stream::Out.paint(DIM, format!("({})", check::proofs(&report).join(", ")));
                Stream::Out.line(format_args!(
                    "{} {} {proofs}",
                    Stream::Out.paint(GOOD, "kept"),
                    task.name
                ));
                if written.is_ok() {
                    written = self.keep(task, destination);
                }
            } else if !checker.is_interrupted() {
                self.show_dropped(&report);
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written
    }

    /// Old commits often fail for one reason, so only the first of a kind shows its output.
    fn show_dropped(&mut self, report: &CheckReport) {
        self.dropped += 1;
        let out = Stream::Out;
        let (kind, why, details) = match (&report.error, report.findings.first()) {
            (Some(error), _) => {
                let (why, rest) = error.message.split_once('\n').unwrap_or((&error.message, ""));
                (record::wire_name(error.kind), why, quoted(out, rest, "    "))
            }
            (None, Some(finding)) => {
                (record::wire_name(finding.kind), &*finding.message, check::output_of(finding))
            }
            (None, None) => return,
        };
        // The output of an oracle that passed explains nothing.
        let oracle_passed = kind == record::wire_name(FindingKind::PassesUntouched);
        out.line(format_args!(
            "{} {}: {}",
            out.paint(BAD, "dropped"),
            report.task,
            one_line(why, 600)
        ));
        if self.args.verbose || (!oracle_passed && self.shown.insert(kind)) {
            out.write(&details);
        }
    }
}

/// A log gets one line for each task, and none for its steps.
fn show_progress(line: &str) {
    if console::has_status_line() {
        console::draw_status_line(&Stream::Err.paint(DIM, line));
    }
}

/// The line that gives the imported tasks to a command of nano.
pub fn next_command(
    command: &str,
    dest: &Path,
    repositories: Option<&Path>,
) -> CommandResult<String> {
    let mut words = vec!["nano".into(), command.into(), dest.to_string_lossy()];
    if let Some(repositories) = repositories {
        let resolved = repositories.canonicalize()?;
        let tasks = crate::task::discover(&[dest.to_owned()], None).unwrap_or_default();
        if tasks.iter().any(|task| !resolved.starts_with(&task.root)) {
            words.extend(["--allow-read".into(), repositories.to_string_lossy()]);
        }
    }
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))?)
}
