//! The commands that a sandbox runs, and their results.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::Capture;
use crate::record::Failure;

/// A command to run in a sandbox, with its input and its limits.
pub struct Command<'a> {
    pub program: Program<'a>,
    /// The working folder, as commands see it. The workspace is used if this is `None` or the
    /// folder no longer exists.
    pub cwd: Option<&'a str>,
    pub env: Vec<(String, String)>,
    /// The input, which is written and then closed. A command need not read it. The default is
    /// `/dev/null`.
    pub stdin: Option<&'a [u8]>,
    pub timeout: Duration,
    /// Keep stderr apart; by default it is interleaved into `stdout`.
    pub split_stderr: bool,
    /// How many bytes of each stream to keep, half from each end.
    pub keep: usize,
    /// Report the shell's last working folder in [`Output::cwd`].
    pub track_cwd: bool,
    /// Cancelling this kills the command and all its descendants, as a time-out does.
    pub cancel: Option<&'a CancellationToken>,
    /// Receives all of stdout as it arrives, before any is cut. Other commands wait while it runs.
    pub tap: Option<StdoutCallback<'a>>,
}

/// A callback that receives each chunk of a command's stdout.
pub type StdoutCallback<'a> = &'a dyn Fn(&[u8]);

/// What a command executes: a shell line, or a program with arguments.
pub enum Program<'a> {
    /// A line for bash, or for `sh` where there is none.
    Shell(&'a str),
    /// A program and its arguments, run without a shell.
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
            tap: None,
        }
    }
}

/// The result of a command that has ended.
pub struct Output {
    pub termination: Termination,
    pub stdout: Capture,
    pub stderr: Capture,
    /// The shell's last working folder, if [`Command::track_cwd`] was set.
    pub cwd: Option<String>,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Termination {
    /// The exit status. It is 128 plus the signal's number after a signal, and 126 or 127 if the
    /// program could not start.
    Exited(i32),
    TimedOut,
    Cancelled,
    /// The command was killed for exceeding the trial's memory or process limit.
    OverLimit,
}

impl Termination {
    /// How a command that was to succeed ended instead, as the rest of a sentence about it.
    /// `timed_out` words its time limit. An interrupt is an error.
    pub fn fault(self, timed_out: &str) -> Result<Option<String>, Failure> {
        Ok(match self {
            Self::Exited(0) => None,
            Self::Exited(status) => Some(format!("exited {status}")),
            Self::TimedOut => Some(timed_out.to_owned()),
            Self::OverLimit => {
                Some("went over its memory or process limit (raise limits.memory)".to_owned())
            }
            Self::Cancelled => return Err(Failure::interrupted()),
        })
    }
}

/// A long-lived process with pipes, such as an MCP server. It ends with the sandbox at the latest.
pub struct Service {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}
