//! The only spawner of a task's processes, and all `unsafe`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use crate::record::{Failure, SandboxInfo};

/// Where the workspace is, as the model and every record name it.
pub const WORKSPACE: &str = "/workspace";

/// `main` calls this before any thread starts. In a supervisor it never returns.
pub fn supervise_if_asked() {}

/// Readies the runner: not dumpable, a subreaper, the open-file limit raised.
pub fn harden_runner() {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    #[default]
    Auto,
    Namespaces,
    Landlock,
    None,
}

/// What this machine offers: the tier, and the folders that commands may read. One a run.
pub struct Host {}

impl Host {
    /// `allow_read` is `--allow-read`. Blocks; call it inside the runtime's context but not in a future.
    pub fn detect(choice: Choice, allow_read: &[PathBuf]) -> Result<Self, Failure> {
        todo!()
    }
    pub fn info(&self) -> SandboxInfo {
        todo!()
    }
    /// False with `--sandbox none`.
    pub fn confines(&self) -> bool {
        todo!()
    }
    /// Whether every sandbox has its workspace and HOME at the same paths, so that one setup serves all.
    pub fn has_stable_paths(&self) -> bool {
        todo!()
    }
}

/// A private folder on the host for one trial. Dropping it deletes it, off the critical path and
/// whatever modes are in it; so does the death of nano.
pub struct Scratch {}

impl Scratch {
    pub fn new() -> Result<Self, Failure> {
        todo!()
    }
    /// Empty at first. Callers put `workspace`, `home` and the like below it.
    pub fn path(&self) -> &Path {
        todo!()
    }
    /// Leaves the folder in place for good.
    pub fn keep(self) -> PathBuf {
        todo!()
    }
}

/// Waits until every dropped [`Scratch`] is gone. Called once, before nano exits.
pub fn finish_deleting() {}

/// What one sandbox holds. It makes its own empty temporary folder, below `scratch`.
#[derive(Clone)]
pub struct Spec<'a> {
    pub scratch: &'a Scratch,
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// Laid over the allow-listed environment.
    pub env: BTreeMap<String, String>,
    /// With it, commands also get the host's proxy, certificate and mirror settings.
    pub network: bool,
    pub memory: u64,
    /// Host paths that stay invisible even below a readable folder.
    pub hidden: &'a [PathBuf],
    /// Paths in the workspace that commands must not change. See [`Sandbox::enforces_read_only`].
    pub read_only: &'a [PathBuf],
    /// Lets commands make unix sockets where the tier cannot confine them.
    pub unix_sockets: bool,
}

pub struct Command<'a> {
    pub program: Program<'a>,
    /// As commands see it. Default, and where it no longer exists: the workspace.
    pub cwd: Option<&'a str>,
    pub env: Vec<(String, String)>,
    /// Written and then closed; a command that does not read it is no error. Default: `/dev/null`.
    pub stdin: Option<&'a [u8]>,
    pub timeout: Duration,
    /// Keep stderr apart; by default it is interleaved into `stdout`.
    pub split_stderr: bool,
    /// The bytes of each stream to keep, half from each end.
    pub keep: usize,
    /// Report the shell's last working folder in [`Output::cwd`].
    pub track_cwd: bool,
    /// Ends the command and its whole tree, as a time-out does.
    pub cancel: Option<&'a CancellationToken>,
}

pub enum Program<'a> {
    /// A line for bash, or for `sh` where there is none.
    Shell(&'a str),
    Exec(&'a str, &'a [String]),
}

impl<'a> Command<'a> {
    pub fn new(program: Program<'a>, timeout: Duration) -> Self {
        Self {
            program,
            cwd: None,
            env: Vec::new(),
            stdin: None,
            timeout,
            split_stderr: false,
            keep: 30_000,
            track_cwd: false,
            cancel: None,
        }
    }
}

pub struct Output {
    pub ending: Ending,
    pub stdout: Capture,
    pub stderr: Capture,
    pub cwd: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Death by a signal is 128 plus its number; a program that cannot start, 126 or 127.
    Exited(i32),
    TimedOut,
    Cancelled,
    /// Killed for the trial's memory or process limit.
    OverLimit,
}

/// Both ends of a stream, and its true size.
#[derive(Default)]
pub struct Capture {}

impl Capture {
    /// Valid UTF-8 with the workspace as `/workspace`. A cut and a replaced byte are each noted.
    pub fn text(&self) -> String {
        todo!()
    }
    pub fn size(&self) -> u64 {
        todo!()
    }
}

/// A long-lived process with pipes, such as an MCP server. It ends with the sandbox at the latest.
pub struct Service {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}

/// One supervisor and all that it has spawned. Commands may run side by side.
pub struct Sandbox {}

impl Sandbox {
    pub async fn start(host: &Host, spec: Spec<'_>) -> Result<Self, Failure> {
        todo!()
    }
    /// Returns when the command exits, whatever it left in the background. `/workspace` in the line,
    /// `cwd`, `env` and `stdin` means the workspace in every tier. `Err` only if the sandbox is lost.
    pub async fn run(&self, command: Command<'_>) -> Result<Output, Failure> {
        todo!()
    }
    /// Uses the command's `program`, `cwd` and `env`.
    pub async fn spawn(&self, command: Command<'_>) -> Result<Service, Failure> {
        todo!()
    }
    /// Whether a command would find this program on its PATH. Spawns nothing.
    pub async fn has_program(&self, name: &str) -> Result<bool, Failure> {
        todo!()
    }
    /// Stores a file that commands can read but not change, and gives its path as they see it.
    /// The same name again replaces it.
    pub fn publish(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        todo!()
    }
    /// The sandbox's temporary folder: on the host, and as commands see it.
    pub fn tmp(&self) -> (&Path, &str) {
        todo!()
    }
    /// False where the tier cannot take write access away below a writable folder.
    pub fn enforces_read_only(&self) -> bool {
        todo!()
    }
    /// Ends every process, and returns once none is left. Dropping ends them too, without the wait.
    pub async fn stop(self) -> Result<(), Failure> {
        todo!()
    }
}
