//! The built-in tools that work on the workspace.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::message::{ToolOutput, ToolSpec};
use crate::policy::{Place, Policy};
use crate::record::Failure;
use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

#[derive(Clone)]
pub struct Context<'a> {
    pub workspace: &'a Workspace,
    pub sandbox: &'a Sandbox,
    /// What RunTests runs.
    pub test: Option<&'a str>,
    pub command_timeout: Duration,
    /// Paths in the workspace that Write and Edit refuse, also through a symlink.
    pub read_only: &'a [PathBuf],
    /// A file of `export` lines that each Bash call loads first.
    pub env_file: Option<String>,
}

/// One agent's tools, with its working folder and its to-do list.
pub struct Toolbox<'a> {
    context: Context<'a>,
}

/// A call whose input fits its tool.
pub struct Builtin {}

impl Builtin {
    /// `None` if this is no built-in tool. `Err` tells the model what is wrong with the input.
    pub fn parse(tool: &str, input: &Value) -> Option<Result<Self, String>> {
        todo!()
    }
}

impl<'a> Toolbox<'a> {
    pub fn new(context: Context<'a>) -> Self {
        todo!()
    }
    /// Leaves out RunTests where the task has no `test`.
    pub fn specs(&self) -> Vec<ToolSpec> {
        todo!()
    }
    /// `policy` keeps denied files out of searches and listings. `cancel` fires at the trial's time
    /// limit or an interrupt, from another thread. `Err` only if the sandbox is lost.
    pub async fn run(
        &self,
        call: Builtin,
        policy: &Policy,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, Failure> {
        todo!()
    }
    /// The diff that a Write or an Edit would make, for a person to approve.
    pub fn diff(&self, call: &Builtin) -> Option<String> {
        todo!()
    }
    /// The to-do list as text; empty if there is none.
    pub fn todos(&self) -> String {
        todo!()
    }
}

impl Place for Toolbox<'_> {
    fn cwd(&self) -> String {
        todo!()
    }
    fn resolve(&self, path: &str) -> String {
        todo!()
    }
}
