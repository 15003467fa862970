//! What callers ask a sandbox to run, and what they get back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::Capture;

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
    /// Sees all of stdout as it comes, before any of it is cut. Other commands wait for it.
    pub tap: Option<Tap<'a>>,
}

pub type Tap<'a> = &'a dyn Fn(&[u8]);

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
            tap: None,
        }
    }
}

pub struct Output {
    pub termination: Termination,
    pub stdout: Capture,
    pub stderr: Capture,
    pub cwd: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Termination {
    /// Death by a signal is 128 plus its number; a program that cannot start, 126 or 127.
    Exited(i32),
    TimedOut,
    Cancelled,
    /// Killed for the trial's memory or process limit.
    OverLimit,
}

/// A long-lived process with pipes, such as an MCP server. It ends with the sandbox at the latest.
pub struct Service {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
}
