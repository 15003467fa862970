//! The settings that the built-in tools run with.

use std::path::PathBuf;
use std::time::Duration;

use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

/// The workspace, sandbox and settings that the built-in tools use.
#[derive(Clone)]
pub struct Context<'a> {
    pub workspace: &'a Workspace,
    pub sandbox: &'a Sandbox,
    /// The command that RunTests runs.
    pub test: Option<&'a str>,
    pub command_timeout: Duration,
    /// Paths in the workspace that Write and Edit refuse, also through a symlink.
    pub read_only: &'a [PathBuf],
    /// A file of `export` lines that each Bash call loads first.
    pub env_file: Option<String>,
}
