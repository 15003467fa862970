//! The built-in tools that work on the workspace.

mod bash;
mod edit;
mod files;
mod grep;
mod input;
mod list;
mod read;
mod specs;
mod splice;
mod todo;
mod walk;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::files::Files;
use self::input::Input;
pub use self::splice::{Mismatch, Spliced, splice};
use crate::message::{ToolOutput, ToolSpec};
use crate::policy::{PathResolver, Policy};
use crate::record::Failure;
use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

/// How many bytes of a command's output, a search or a listing the model gets at once.
const MAX_OUTPUT: usize = 30_000;

/// `Err` is a failed call, as the model reads it.
type ToolRun = Result<ToolOutput, String>;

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
    files: Files<'a>,
    shell: bash::Shell,
    todos: RefCell<todo::List>,
}

/// A call whose input fits its tool.
pub struct Builtin(Request);

enum Request {
    Read(read::Read),
    Change(edit::Change),
    Ls(list::Ls),
    Glob(list::Glob),
    Grep(Box<grep::Grep>),
    Bash(bash::Bash),
    RunTests,
    TodoWrite(todo::List),
}

impl Builtin {
    /// `None` if this is no built-in tool. `Err` tells the model what is wrong with the input.
    pub fn parse(tool: &str, input: &Value) -> Option<Result<Self, String>> {
        let input = Input(input);
        let request = match tool {
            "Read" => read::Read::parse(input).map(Request::Read),
            "Write" => edit::Change::parse_write(input).map(Request::Change),
            "Edit" => edit::Change::parse_edit(input).map(Request::Change),
            "LS" => list::Ls::parse(input).map(Request::Ls),
            "Glob" => list::Glob::parse(input).map(Request::Glob),
            "Grep" => grep::Grep::parse(input).map(Box::new).map(Request::Grep),
            "Bash" => bash::Bash::parse(input).map(Request::Bash),
            "RunTests" => Ok(Request::RunTests),
            "TodoWrite" => todo::List::parse(input).map(Request::TodoWrite),
            _ => return None,
        };
        Some(request.map(Self).map_err(|fault| format!("Invalid input for {tool}: {fault}.")))
    }
}

impl<'a> Toolbox<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let files = Files { workspace: context.workspace, read_only: context.read_only };
        Self { context, files, shell: bash::Shell::default(), todos: RefCell::default() }
    }

    /// Leaves out RunTests where the task has no `test`.
    pub fn specs(&self) -> Vec<ToolSpec> {
        specs::all(self.context.test.is_some(), self.context.command_timeout)
    }

    /// `policy` keeps denied files out of searches and listings. `cancel` fires at the trial's time
    /// limit or an interrupt, from another thread. `Err` only if the sandbox is lost.
    pub async fn run(
        &self,
        call: Builtin,
        policy: &Policy,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, Failure> {
        let view = walk::View { files: &self.files, policy, cancel };
        let outcome = match call.0 {
            Request::Bash(bash) => return self.bash(&bash, cancel).await,
            Request::RunTests => return self.run_tests(cancel).await,
            Request::Read(read) => read.run(&self.files, cancel),
            Request::Change(change) => change.run(&self.files),
            Request::Ls(ls) => ls.run(view),
            Request::Glob(glob) => glob.run(view),
            Request::Grep(grep) => grep.run(view),
            Request::TodoWrite(list) => Ok(self.todos.borrow_mut().replace(list)),
        };
        Ok(outcome.unwrap_or_else(ToolOutput::error))
    }

    /// The diff that a Write or an Edit would make, for a person to approve.
    pub fn diff(&self, call: &Builtin) -> Option<String> {
        match &call.0 {
            Request::Change(change) => change.diff(&self.files),
            _ => None,
        }
    }

    /// The to-do list as text; empty if there is none.
    pub fn todos(&self) -> String {
        self.todos.borrow().to_string()
    }
}

impl PathResolver for Toolbox<'_> {
    fn cwd(&self) -> String {
        self.shell.cwd(&self.files)
    }

    fn resolve(&self, path: &str) -> String {
        self.files.resolve(path)
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let folder = self.files.locate(folder).ok();
        let entries = folder.and_then(|it| self.files.entries(it.relative()).ok());
        entries.into_iter().flatten().map(|(name, _)| name.to_string_lossy().into_owned()).collect()
    }
}
