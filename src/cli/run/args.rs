//! The flags of `nano run`.

use std::path::PathBuf;

use crate::batch::shard;
use crate::cli::flags::{AgentFlag, CacheFlags, LimitFlags, SandboxFlags, SelectionFlags};
use crate::cli::gates;
use crate::model;
use crate::policy::Mode;
use crate::record::Shard;
use crate::settings::RunSettings;
use crate::task;

const AFTER_HELP: &str = "\
Examples:
  nano run tasks/convert-bug                      one task, with its trajectory
  nano run tasks --agent claude-code              put another agent under test
  nano run tasks --replay --expect                no key: replay, and compare with expected.json
  nano run tasks --repeat 3 --budget 5 --out run  a live suite, for $5
  nano run tasks --repeat 3 --out run --resume    only what is missing, changed or an ERROR
  nano run tasks --shard 2/4 --out shard-2        a quarter of it; merge with `nano report`
  nano run tasks --against main --repeat 10       did my change to CLAUDE.md help?

Exit status:
  0 all passed, 1 FAIL, 2 ERROR or bad usage, 130 after SIGINT, 143 after SIGTERM";

const TURNS: &str = "Record and replay";
const SUITE: &str = "Many trials";
const EXPERIMENT: &str = "Experiments";
const NOT_IN_EXPERIMENTS: [&str; 4] = ["baseline", "expect", "fail_fast", "record"];
const OUTPUT: &str = "Output";

/// Run tasks, and report PASS, FAIL or ERROR for each trial
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, disable_help_flag = true)]
pub struct Args {
    /// Task folders, or folders to search for tasks
    #[arg(value_name = "PATH", required_unless_present = "expect")]
    pub paths: Vec<PathBuf>,
    // The long form would take three lines for each flag.
    /// Print help
    #[arg(short, long, action = clap::ArgAction::HelpShort)]
    pub help: Option<bool>,

    #[command(flatten)]
    pub selection: SelectionFlags,
    /// Print the ids of the chosen tasks, and run nothing
    #[arg(long, conflicts_with = "events")]
    pub list: bool,
    /// Only part M of N, from 1; auto reads Slurm's, GitLab's or Kubernetes' variables
    #[arg(long, value_name = "M/N|auto", value_parser = shard::parse)]
    pub shard: Option<Shard>,

    #[command(flatten)]
    pub agent: AgentFlag,
    #[command(flatten, next_help_heading = "Model")]
    pub model: model::Options,

    #[command(flatten)]
    pub judge: model::JudgeOptions,

    /// Take the model's turns from each task's cassette; all else runs for real
    #[arg(long, help_heading = TURNS)]
    pub replay: bool,
    /// Replay this cassette, such as that of a trial from CI, in one task
    #[arg(long, value_name = "FILE", help_heading = TURNS)]
    pub cassette: Option<PathBuf>,
    /// Store the cassette of a trial that passes in its task's folder
    #[arg(long, conflicts_with = "replay", help_heading = TURNS)]
    pub record: bool,

    #[command(flatten)]
    pub sandbox: SandboxFlags,
    /// Overrides each task's mode
    #[arg(long, value_name = "MODE")]
    pub permission_mode: Option<Mode>,

    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub cache: CacheFlags,

    /// Trials at once [default: the CPU count for a replay, more for a live model]
    #[arg(short, long, value_name = "N", help_heading = SUITE)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub jobs: Option<u16>,
    /// Trials of each task; a replay runs once
    #[arg(long, value_name = "N", default_value = "1", help_heading = SUITE)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub repeat: u32,
    /// Start no more trials after one that does not pass
    #[arg(long, help_heading = SUITE)]
    pub fail_fast: bool,
    /// What the whole run may cost; trials that it cuts are ERRORs
    #[arg(long, value_name = "DOLLARS", value_parser = task::parse_dollars, help_heading = SUITE)]
    pub budget: Option<f64>,
    /// Go on with the run in --out: only trials that are missing, changed or an ERROR
    #[arg(long, requires = "out", help_heading = SUITE)]
    pub resume: bool,

    /// Replace each workspace's CLAUDE.md, .claude/ and the like: a revision, a folder, . or none
    #[arg(long, value_name = "SOURCE", conflicts_with = "against", help_heading = EXPERIMENT)]
    pub config: Option<String>,
    /// Compare the working tree's agent configuration with that of this revision
    #[arg(long, value_name = "REV", group = "experiment", help_heading = EXPERIMENT)]
    #[arg(conflicts_with_all = NOT_IN_EXPERIMENTS)]
    pub against: Option<String>,
    /// Compare the sets of flags in this YAML file with the first of them
    #[arg(long, value_name = "FILE", group = "experiment", help_heading = EXPERIMENT)]
    #[arg(conflicts_with_all = NOT_IN_EXPERIMENTS)]
    pub variants: Option<PathBuf>,
    /// Make --repeat a maximum: stop a variant after the round that settles its outcome
    #[arg(long, requires = "experiment", help_heading = EXPERIMENT)]
    pub stop_early: bool,

    /// The run's folder, new or empty [default: .nano/runs/ID]
    #[arg(long, value_name = "DIR", help_heading = OUTPUT)]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
    /// Keep each trial's workspace, and print its path
    #[arg(long, help_heading = OUTPUT)]
    pub keep: bool,

    #[command(flatten, next_help_heading = "Gates")]
    pub gates: gates::Args,
    /// Compare the result with FILE; without FILE, each task's with its own expected.json
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    pub expect: Option<Option<PathBuf>>,
}

/// The flags that choose JSON output.
#[derive(Clone, Copy, clap::Args)]
#[group(multiple = false)]
pub struct Format {
    /// Print one result a trial, one a line, and nothing else on stdout
    #[arg(long, help_heading = OUTPUT)]
    pub json: bool,
    /// Print each event as it happens, one a line, and nothing else on stdout
    #[arg(long, help_heading = OUTPUT)]
    pub events: bool,
}

impl Args {
    /// In `--expect tasks/` the folder is a PATH: a golden file is never a folder.
    pub fn resolve_paths(&mut self) -> Result<(), &'static str> {
        if let Some(file) = &mut self.expect {
            self.paths.extend(file.take_if(|file| file.is_dir()));
        }
        if self.paths.is_empty() {
            return Err("name a task folder, or a folder of tasks: nano run PATH --expect [FILE]");
        }
        Ok(())
    }

    /// `live` says whether a live model takes the turns. If not, the model's flags have no effect.
    pub fn settings(&self, live: bool) -> RunSettings {
        RunSettings {
            root: self.selection.root.clone(),
            agent: self.agent.agent.clone(),
            model: live.then(|| self.model.clone()),
            permission_mode: self.permission_mode,
            ..self.limits.apply(self.sandbox.settings())
        }
    }
}
