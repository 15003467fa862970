//! One task from start to result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::agent::Budget;
use crate::model::{Cassette, Client};
use crate::policy::Mode;
use crate::record::{Failure, Observer, TrialResult};
use crate::sandbox::Host;
use crate::secrets::Secrets;
use crate::task::{Location, StatedLimits, Task};
use crate::workspace::Workspace;

/// What all the trials of a run share.
pub struct Context {
    /// Drives sockets and timers. Each trial blocks a thread of its own, with 8 MiB of stack.
    pub runtime: tokio::runtime::Handle,
    pub host: Host,
    pub run_id: String,
    pub settings_hash: String,
    pub mode: Option<Mode>,
    pub caps: StatedLimits,
    pub pass_env: Vec<PassedVariable>,
    pub offline: bool,
    /// `--keep`.
    pub keep: bool,
    /// `--record`.
    pub record: bool,
    /// Invisible from inside, besides the task's folder and project root: the run's folder, say.
    pub hidden: Vec<PathBuf>,
    /// The keys and the values of `pass_env`.
    pub secrets: Secrets,
    pub budget: Option<Budget>,
    pub interrupt: CancellationToken,
}

/// `--pass-env [setup:|oracle:]NAME`, with the host's value.
#[derive(Clone, Debug)]
pub struct PassedVariable {
    pub name: String,
    pub value: String,
}

impl std::str::FromStr for PassedVariable {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        todo!()
    }
}

/// Where a trial's turns come from.
#[derive(Clone)]
pub enum Turns {
    Live(Arc<Client>),
    /// The task's own cassette.
    Replay,
    /// `--cassette FILE`.
    Cassette(Arc<Cassette>),
}

/// A task with what its trials share: its digest, its file list, what setup left. Cheap until the
/// first trial; drop it after the last.
pub struct Prepared {
    pub task: Task,
}

impl Prepared {
    pub fn new(task: Task) -> Self {
        todo!()
    }
    /// The result's `taskHash`, computed once.
    pub fn digest(&self) -> Result<String, Failure> {
        todo!()
    }
}

/// Which trial this is, and where its files go.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub number: u32,
    pub folder: &'a Path,
    pub turns: &'a Turns,
}

/// Runs a trial and writes its folder, `result.json` last. A failure to write is in the result.
pub fn run(
    context: &Context,
    prepared: &Prepared,
    slot: Slot<'_>,
    observer: &dyn Observer,
) -> TrialResult {
    todo!()
}

/// Writes the result of a trial that could not run: an invalid task, a panic, a spent budget.
pub fn fail(
    context: &Context,
    location: &Location,
    slot: Slot<'_>,
    observer: &dyn Observer,
    failure: Failure,
) -> TrialResult {
    todo!()
}

/// A trial in which `edit` stands in for the agent. It writes no files.
pub fn grade(
    context: &Context,
    prepared: &Prepared,
    edit: &dyn Fn(&Workspace) -> Result<(), Failure>,
) -> TrialResult {
    todo!()
}

/// Loads the configuration in the task's workspace, and runs nothing. Gives its warnings.
pub fn validate(context: &Context, prepared: &Prepared) -> Result<Vec<String>, Failure> {
    todo!()
}
