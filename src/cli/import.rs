//! `nano import`, which makes tasks from commits or benchmarks.

use std::path::PathBuf;

use super::console::{self, Stream};
use super::exit::{CommandResult, Exit};
use super::import_commit::{self as commit, next_command};
use crate::import::{self, Commands, Destination, ImportEvent};
use crate::record::Grading;
use crate::text::{count, escape_for_log, one_line};

/// Make task folders from commits, a public benchmark or a skill's evals
///
/// Nothing is overwritten. Prove the tasks with `nano check DEST`, or with `commit --verify`.
/// Exits 2 if a record is bad or no task was written, unless `commit` finds its tasks in DEST.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano import commit main~200..main bench --verify
  nano import humaneval HumanEval.jsonl.gz tasks/humaneval
  nano import exercism polyglot-benchmark/python tasks/polyglot
  nano import harbor terminal-bench-2 tasks/terminal-bench
  nano import skill-evals skills/deploy tasks")]
#[command(subcommand_value_name = "FORMAT", subcommand_help_heading = "Formats")]
pub struct Args {
    #[command(subcommand)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Format {
    /// Commits of the current repository: the parent is the workspace, the test changes are hidden
    Commit(commit::Args),
    /// HumanEval problems
    Humaneval {
        /// A .jsonl or .jsonl.gz file
        src: PathBuf,
        /// The folder for the tasks
        dest: PathBuf,
    },
    /// Exercism exercises in Python, Rust and JavaScript, as in Aider's polyglot benchmark
    Exercism {
        /// An exercise, or any folder above some
        src: PathBuf,
        /// The folder for the tasks
        dest: PathBuf,
    },
    /// The cases of a skill's evals.json and trigger sets, as tasks with graders
    SkillEvals {
        /// A skill's folder, a folder above several, or an evals.json
        src: PathBuf,
        /// The folder for the tasks
        dest: PathBuf,
        /// The folder of the skill, if it is not found beside its evals
        #[arg(long, value_name = "DIR")]
        skill: Option<PathBuf>,
    },
    /// Harbor tasks, such as those of Terminal-Bench, as tasks that run in an image
    Harbor {
        /// A task, or any folder above some
        src: PathBuf,
        /// The folder for the tasks
        dest: PathBuf,
        /// What the tests see of the agent's work
        #[arg(long, value_name = "MODE", default_value = "clean")]
        grading: Grading,
    },
    /// SWE-bench instances, on local clones of their repositories or in the published images
    SweBench {
        /// A JSON or JSON Lines file
        src: PathBuf,
        /// The folder for the tasks
        dest: PathBuf,
        /// The folder that holds the clones, as OWNER__NAME, OWNER/NAME or NAME
        #[arg(long, value_name = "DIR", required_unless_present = "images")]
        repos: Option<PathBuf>,
        /// Run each task in its published image, which needs no clone and no setup
        #[arg(long, conflicts_with = "repos")]
        images: bool,
        #[command(flatten)]
        commands: Commands,
    },
}

pub fn main(args: Args) -> CommandResult {
    let (Format::Commit(commit::Args { dest, .. })
    | Format::Humaneval { dest, .. }
    | Format::Exercism { dest, .. }
    | Format::SkillEvals { dest, .. }
    | Format::Harbor { dest, .. }
    | Format::SweBench { dest, .. }) = &args.format;
    let mut written = 0;
    let mut skipped = 0;
    let mut bad = 0;
    let mut listen = |entry: ImportEvent<'_>| match entry {
        ImportEvent::Written => written += 1,
        ImportEvent::Skipped { number, what, why } => {
            skipped += number;
            Stream::Out.line(format_args!(
                "skipped {}: {}",
                one_line(what, 100),
                one_line(why, 400)
            ));
        }
        ImportEvent::Warning(message) => console::warning(one_line(message, 2000)),
        ImportEvent::Invalid(problem) => {
            bad += 1;
            console::error(one_line(&problem.to_string(), 600));
        }
    };
    let mut destination = Destination::new(dest, &mut listen)?;
    let mut repositories = None;
    match &args.format {
        Format::Commit(args) => return commit::main(args, &mut destination),
        Format::Humaneval { src, .. } => import::humaneval(src, &mut destination)?,
        Format::Exercism { src, .. } => import::exercism(src, &mut destination)?,
        Format::SkillEvals { src, skill, .. } => {
            import::skill_evals(src, skill.as_deref(), &mut destination)?;
        }
        Format::Harbor { src, grading, .. } => import::harbor(src, *grading, &mut destination)?,
        Format::SweBench { src, repos: None, commands, .. } => {
            import::swe_bench_in_images(src, commands, &mut destination)?;
        }
        Format::SweBench { src, repos: Some(repos), commands, .. } => {
            import::swe_bench(src, repos, commands, &mut destination)?;
            repositories = Some(repos.clone());
        }
    }
    let mut summary = format!("{} written to {}", count(written, "task"), dest.display());
    summary.extend((skipped > 0).then(|| format!(", {skipped} skipped")));
    summary.extend((bad > 0).then(|| format!(", {}", count(bad, "bad record"))));
    if written == 0 {
        return Err(summary.into());
    }
    let next = next_command("check", dest, repositories.as_deref())?;
    Stream::Out.line(escape_for_log(&format!("{summary}. Next: {next}")));
    Ok(if bad > 0 { Exit::Error } else { Exit::Success })
}
