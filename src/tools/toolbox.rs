//! Parses a call to a built-in tool and passes it to that tool.

use std::cell::RefCell;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::files::Files;
use super::input::Input;
use super::{bash, edit, grep, list, read, specs, todo, walk};
use crate::message::{ToolOutput, ToolSpec};
use crate::policy::{PathResolver, Policy};
use crate::record::Failure;

/// One agent's tools, with its working folder and its to-do list.
pub struct Toolbox<'a> {
    context: Context<'a>,
    files: Files<'a>,
    shell: bash::Shell,
    todos: RefCell<todo::TodoList>,
}

/// A call to a built-in tool whose input has been validated.
pub struct Builtin(Request);

enum Request {
    Read(read::Read),
    FileChange(edit::FileChange),
    Ls(list::Ls),
    Glob(list::Glob),
    Grep(Box<grep::Grep>),
    Bash(bash::Bash),
    RunTests,
    TodoWrite(todo::TodoList),
}

impl Builtin {
    /// `None` if this is no built-in tool. `Err` tells the model what is wrong with the input.
    pub fn parse(tool: &str, input: &Value) -> Option<Result<Self, String>> {
        let input = Input(input);
        let request = match tool {
            "Read" => read::Read::parse(input).map(Request::Read),
            "Write" => edit::FileChange::parse_write(input).map(Request::FileChange),
            "Edit" => edit::FileChange::parse_edit(input).map(Request::FileChange),
            "LS" => list::Ls::parse(input).map(Request::Ls),
            "Glob" => list::Glob::parse(input).map(Request::Glob),
            "Grep" => grep::Grep::parse(input).map(Box::new).map(Request::Grep),
            "Bash" => bash::Bash::parse(input).map(Request::Bash),
            "RunTests" => Ok(Request::RunTests),
            "TodoWrite" => todo::TodoList::parse(input).map(Request::TodoWrite),
            _ => return None,
        };
        Some(request.map(Self).map_err(|fault| format!("Invalid input for {tool}: {fault}.")))
    }
}

impl<'a> Toolbox<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let files = Files {
            workspace: context.workspace,
            read_only: context.read_only,
            workdir: context.sandbox.image_workdir(),
        };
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
        let view = walk::SearchView { files: &self.files, policy, cancel };
        let runner =
            bash::CommandRunner { context: &self.context, files: &self.files, shell: &self.shell };
        let outcome = match call.0 {
            Request::Bash(bash) => return runner.bash(&bash, cancel).await,
            Request::RunTests => return runner.run_tests(cancel).await,
            Request::Read(read) => read.run(&self.files, cancel),
            Request::FileChange(change) => change.run(&self.files),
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
            Request::FileChange(change) => change.diff(&self.files),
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
