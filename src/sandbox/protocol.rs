//! What the runner and a supervisor say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Termination;
use super::view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tier {
    Namespaces,
    Landlock,
    None,
}

/// The first message to a supervisor, which answers with [`Ready`]. Paths are the host's.
#[derive(Serialize, Deserialize)]
pub(super) struct SandboxPlan {
    pub landlock_abi: i32,
    pub workspace: PathBuf,
    /// The workspace is the user's own folder, whose real path its files may mention.
    pub in_place: bool,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub published: PathBuf,
    pub view: View,
    /// Relative to the workspace.
    pub read_only: Vec<PathBuf>,
    pub network: bool,
    pub unix_sockets: bool,
    pub memory: u64,
    pub env: BTreeMap<String, String>,
}

/// `Err` names the step that failed.
pub(super) type Ready = Result<(), String>;

/// Each comes with a channel of its own for the answer, as its first descriptor.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The packet's bytes are the input. Hanging up cancels it. Answered with [`Progress`].
    Run(Launch, Terms),
    /// Three more descriptors are its standard streams. Answered with `()`.
    Serve(Launch),
    /// Answered with a `bool`.
    Find(String),
    /// Answered with a `bool`: whether every process is gone.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub program: Invocation,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Invocation {
    Shell { line: String, track_cwd: bool },
    Exec(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    pub has_input: bool,
    pub timeout: Duration,
    pub split_stderr: bool,
    pub keep: usize,
    pub tapped: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Progress {
    /// The packet's bytes are the next piece of a tapped stdout.
    Printed,
    Finished(Finished),
}

/// The packet's bytes are what was kept of stdout, and then of stderr.
#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    pub termination: Termination,
    pub cwd: Option<String>,
    pub stdout_kept: usize,
    pub stdout_size: u64,
    pub stderr_size: u64,
}
