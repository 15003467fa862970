//! The messages between the runner and a supervisor.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Termination;
use super::image::{ImagePlan, Owners};
use super::view::FileView;

/// The mechanism that confines a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tier {
    Namespaces,
    /// The `namespaces` tier, with an image as the root.
    Image,
    Landlock,
    None,
}

impl Tier {
    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Namespaces | Self::Image)
    }
}

/// What a supervisor knows before it gets its plan.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct SupervisorKind {
    pub tier: Tier,
    pub network: bool,
    /// A spare first tests what the host allows, and reports that with a [`Ready`] of its own.
    pub is_spare: bool,
}

/// Everything that a supervisor needs to set up its sandbox. It is the first message, and the reply
/// is [`Ready`]. All paths are host paths. Its descriptor, if it has one, is a network to join.
#[derive(Serialize, Deserialize)]
pub(super) struct SandboxPlan {
    pub landlock_abi: i32,
    pub workspace: PathBuf,
    /// Whether the workspace is the user's own folder, whose real path its files may mention.
    pub in_place: bool,
    pub home: PathBuf,
    pub tmp: PathBuf,
    pub published: PathBuf,
    pub view: FileView,
    /// Relative to the workspace.
    pub read_only: Vec<PathBuf>,
    pub network: bool,
    pub unix_sockets: bool,
    pub memory: u64,
    pub env: BTreeMap<String, String>,
    pub image: Option<ImagePlan>,
}

/// A supervisor's report on its setup. `Err` names the step that failed.
pub(super) type Ready = Result<(), String>;

/// A request from the runner to a supervisor. Its first descriptor is a new channel for the reply.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Runs a command, with the packet's bytes as its input. Closing the reply channel cancels it.
    /// The replies are [`Progress`] messages.
    Run(ProcessSpec, RunOptions),
    /// Starts a service, with three more descriptors as its standard streams. The reply is `()`.
    Serve(ProcessSpec),
    /// Looks for a program on the PATH. The reply is a `bool`.
    Find(String),
    /// Opens a loopback listener. The reply is [`Ready`], with the listener as its descriptor.
    Listen,
    /// Looks for the client of a TCP connection. The reply is `ConnectionOwners`.
    ConnectionOwners { client: SocketAddrV4, server: SocketAddrV4 },
    /// The reply lists what the broker has refused.
    Refusals,
    /// Gives files of the workspace to their accounts. The reply is `()`.
    SetOwners(Owners),
    /// Suspends every process. The reply is [`Owners`], with the network as its descriptor.
    Pause,
    /// Lets the processes go on. There is no reply.
    Resume,
    /// Ends every process. The reply is [`Stopped`], or `None` if one could not be killed.
    Stop,
}

/// What is known of a sandbox once all its processes are gone.
#[derive(Default, Serialize, Deserialize)]
pub struct Stopped {
    /// The CPU time that all its commands used.
    pub cpu_time: Duration,
    pub owners: Owners,
}

/// The program, working folder and extra variables of a process to start.
#[derive(Serialize, Deserialize)]
pub(super) struct ProcessSpec {
    pub program: Invocation,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
}

/// The owned form of a [`Program`](super::Program), as it is sent to a supervisor.
#[derive(Serialize, Deserialize)]
pub(super) enum Invocation {
    Shell { line: String, track_cwd: bool },
    Exec(Vec<String>),
}

/// The time limit of a command, and how its input and output are handled.
#[derive(Serialize, Deserialize)]
pub(super) struct RunOptions {
    pub has_input: bool,
    pub timeout: Duration,
    pub split_stderr: bool,
    /// How many bytes of each stream to keep.
    pub keep: usize,
    /// Whether to send stdout to the runner as it arrives.
    pub stream_stdout: bool,
}

/// A supervisor's message about a running command.
#[derive(Serialize, Deserialize)]
pub(super) enum Progress {
    /// The packet's bytes are the next chunk of a streamed stdout.
    Stdout,
    Finished(Finished),
}

/// The result of a command, as the supervisor reports it. The packet's bytes are what was kept of
/// stdout, followed by what was kept of stderr.
#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    pub termination: Termination,
    pub cwd: Option<String>,
    pub stdout_kept: usize,
    pub stdout_size: u64,
    pub stderr_size: u64,
}
