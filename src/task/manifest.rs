//! The keys of a manifest, as they are deserialized. The doc comments here are the descriptions in
//! its JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::setup::StatedSetup;
use super::values::{
    Command, Count, Dollars, ExitStatus, Flag, List, Number, Regex, Score, Shorthand, Size, Text,
    TimeLimit, Weight,
};
use crate::policy::Mode;
use crate::record::Grading;

/// A nano task. It needs `prompt` (or `prompt_file`) and `oracle` or `graders`, which `extends`
/// may supply.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "nano task")]
pub struct Manifest {
    /// The version of this format: 1.
    pub version: Option<Count>,
    /// A manifest to start from. Maps merge; rules, hooks, graders, `protect` and `exclude` add up.
    pub extends: Option<Text>,
    /// What the agent is asked to do.
    pub prompt: Option<Text>,
    /// A file that holds the prompt.
    pub prompt_file: Option<Text>,
    /// Extra instructions for the system prompt.
    pub system: Option<Text>,
    /// Labels for `--tag`.
    pub tags: Option<List>,
    /// The folder that the agent gets, or a commit of a local repository. Default: the task folder.
    pub workspace: Option<Shorthand<Commit>>,
    /// Paths of the project root, as they are today, that replace the workspace's.
    pub overlay: Option<List>,
    /// Paths that are not copied, in gitignore syntax.
    pub exclude: Option<List>,
    /// Paths that are copied although git ignores them.
    pub include: Option<List>,
    /// The container image to run in: a name such as `python:3.13-slim`, a Dockerfile or an archive.
    pub image: Option<Shorthand<StatedImage>>,
    /// Where the workspace is in the image. Default: /workspace.
    pub workdir: Option<Text>,
    /// What the oracle sees of the agent's work in an image. Default: clean.
    pub grading: Option<Grading>,
    /// Programs that must be on PATH in the sandbox.
    pub requires: Option<List>,
    /// A command, or a list of them, that runs first, with the network on. What it leaves is
    /// the starting state.
    pub setup: Option<StatedSetup>,
    /// Environment variables for every command.
    pub env: Option<BTreeMap<String, Text>>,
    /// Whether the agent and the oracle reach the network. Default: false.
    pub network: Option<Flag>,
    /// Lets commands use unix sockets in the landlock tier, which cannot confine them. Default: false.
    pub unix_sockets: Option<Flag>,
    /// Whether no other trial may run beside this one. Default: false.
    pub serial: Option<Flag>,
    /// The command that the agent's RunTests tool runs.
    pub test: Option<Command>,
    /// Which tool calls may run, in Claude Code's rule grammar.
    pub permissions: Option<Permissions>,
    /// Hooks, as in Claude Code's settings.json.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    pub hooks: Option<serde_json::Value>,
    /// The command that decides the verdict. PASS is exit 0 and every stated condition.
    pub oracle: Option<Shorthand<Oracle>>,
    /// Checks that each give a score from 0 to 1. With these, `oracle` is optional.
    pub graders: Option<Vec<Grader>>,
    /// The least weighted mean of the graders' scores that is a PASS. Default: 1.
    pub pass_score: Option<Score>,
    /// A command that is part of the reference solution. It runs in the agent's place.
    pub solve: Option<Command>,
    /// Paths that are put back before the oracle, besides the defaults. "!pattern" lifts one.
    pub protect: Option<List>,
    /// If given, every change elsewhere is undone before the oracle.
    pub writable: Option<List>,
    /// Files whose text goes into the result. Default: the changed files.
    pub report: Option<List>,
    /// Replays the cassette when no model and no key is given. Default: false.
    pub replay_without_key: Option<Flag>,
    /// The limits of one trial, its subagents included.
    pub limits: Option<Limits>,
}

/// A commit of a local git repository, used as the workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    /// The repository's folder.
    pub git: Option<Text>,
    /// A commit, tag or branch. Default: HEAD.
    pub rev: Option<Text>,
}

/// An image that comes from a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Image")]
pub struct StatedImage {
    /// A Dockerfile. Its folder is the build context.
    pub dockerfile: Option<Text>,
    /// An OCI or Docker archive.
    pub archive: Option<Text>,
    /// The time for all `RUN` steps of a build. Default: 30m.
    pub timeout: Option<TimeLimit>,
}

/// The rules that decide which tool calls may run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Permissions {
    /// Default: `default` if there is an allow list, else `bypassPermissions`.
    pub mode: Option<Mode>,
    /// Calls that may run, such as "Bash(node *)".
    pub allow: Option<List>,
    /// Calls that never run.
    pub deny: Option<List>,
    /// Calls that need a person's approval, and so are denied in a run.
    pub ask: Option<List>,
}

/// The command that decides the verdict, with the conditions that its results must meet.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oracle {
    /// The command.
    pub run: Option<Command>,
    /// The time limit. Exceeding it is a FAIL. Default: 10m.
    pub timeout: Option<TimeLimit>,
    /// A regular expression that the output must match. `^` and `$` match at each line.
    pub output: Option<Regex>,
    /// A path or glob of JUnit XML that the command writes: a test must have run, and none failed.
    pub junit: Option<Text>,
    /// Tests that must pass: in the JUnit XML, or else in the results of a known test runner.
    pub must_pass: Option<List>,
    /// Exit statuses by which the oracle says that it is itself broken: an ERROR.
    pub error_exit: Option<List<ExitStatus>>,
    /// False for an oracle that is costly or has side effects: it then runs exactly once in each
    /// trial, with no control run. Default: true.
    pub control: Option<Flag>,
}

/// One check of a trial. It has exactly one of `run`, `match`, `file`, `tool` and `judge`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a grader, such as `{name: lint, run: ruff check .}`")]
pub struct Grader {
    /// Its name in reports. Default: its kind and its number, such as `match-2`.
    pub name: Option<Text>,
    /// Its share of the score. With 0 it only informs. Default: 1.
    pub weight: Option<Weight>,
    /// A command that runs as the oracle does. It may write its own score to the file $NANO_SCORE.
    pub run: Option<Command>,
    /// For `run`, as for the oracle.
    pub timeout: Option<TimeLimit>,
    /// For `run`, as for the oracle.
    pub output: Option<Regex>,
    /// For `run`, as for the oracle.
    pub junit: Option<Text>,
    /// For `run`, as for the oracle.
    pub must_pass: Option<List>,
    /// For `run`, as for the oracle.
    pub error_exit: Option<List<ExitStatus>>,
    /// For `run`, as for the oracle.
    pub control: Option<Flag>,
    /// For `run`: the score is the share of its tests that pass. Default: false.
    pub partial: Option<Flag>,
    /// A regular expression that a text must match. `^` and `$` match at each line.
    #[serde(rename = "match")]
    pub pattern: Option<Regex>,
    /// For `match`: `reply` (the final message), `diff` or `{file: PATH}`. Default: reply.
    #[serde(rename = "in")]
    pub text: Option<Shorthand<MatchedFile>>,
    /// A path or a glob that must exist in the workspace.
    pub file: Option<Text>,
    /// For `match`, `file` and `tool`: it must not be found. Default: false.
    pub absent: Option<Flag>,
    /// A tool that the agent or a subagent must call. `Edit|Write` names several.
    pub tool: Option<Text>,
    /// For `tool`: a regular expression that a call's input must match.
    pub input: Option<Regex>,
    /// For `tool`: the fewest calls. Default: 1, or 0 if `max` is stated.
    pub min: Option<Number>,
    /// For `tool`: the most calls.
    pub max: Option<Number>,
    /// For `tool`: only calls before the first call of this tool count.
    pub before: Option<Shorthand<Calls>>,
    /// For `tool`: only calls after the last call of this tool count.
    pub after: Option<Shorthand<Calls>>,
    /// A statement about the work, which a model must accept.
    pub judge: Option<Text>,
    /// For `judge`: a right answer, or other facts that the judge should know.
    pub reference: Option<Text>,
    /// For `judge`: how many verdicts to take the majority of. Default: 1.
    pub votes: Option<Number>,
}

/// The file that a `match` grader searches.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchedFile {
    /// A path or a glob in the workspace.
    pub file: Text,
}

/// Some calls of a tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calls {
    /// The tool's name.
    pub tool: Text,
    /// A regular expression that a call's input must match.
    pub input: Option<Regex>,
}

/// The limits of one trial.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Replies of the model. Default: 50.
    pub turns: Option<Count>,
    /// The agent's time, not counting setup, queueing and waits between retries. Default: 15m.
    pub time: Option<TimeLimit>,
    /// Default: 5000000.
    pub tokens: Option<Count>,
    /// In dollars. Default: 2.00.
    pub cost: Option<Dollars>,
    /// The time for one command of the agent. Default: 2m.
    pub command: Option<TimeLimit>,
    /// Best effort. Default: 4GiB.
    pub memory: Option<Size>,
}

impl From<Shorthand<Oracle>> for Oracle {
    fn from(short: Shorthand<Self>) -> Self {
        match short {
            Shorthand::Text(run) => Self { run: Some(Command(run)), ..Self::default() },
            Shorthand::Full(oracle) => oracle,
        }
    }
}
