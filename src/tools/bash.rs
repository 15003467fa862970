//! The Bash and RunTests tools, which run commands in the sandbox and describe how they ended.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::files::Files;
use super::input::Input;
use super::output::MAX_OUTPUT;
use crate::message::ToolOutput;
use crate::record::Failure;
use crate::sandbox::{Command, Output, Program, Termination, WORKSPACE};

/// The validated input of a Bash call.
pub struct Bash {
    command: String,
    timeout: Option<Duration>,
    in_background: bool,
}

impl Bash {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        let timeout = input.number("timeout")?.filter(|ms| *ms > 0);
        Ok(Self {
            command: input.nonempty_text("command")?,
            timeout: timeout.map(|ms| Duration::from_millis(ms as u64)),
            in_background: input.flag("run_in_background")?.unwrap_or(false),
        })
    }
}

/// The shell state that is kept from one Bash call to the next.
#[derive(Default)]
pub struct Shell {
    cwd: RefCell<String>,
    background_jobs: Cell<usize>,
}

impl Shell {
    /// The current folder, or the workspace if that folder no longer exists.
    pub fn cwd(&self, files: &Files<'_>) -> String {
        let folder = files.locate(&self.cwd.borrow()).ok();
        let folder = folder.filter(|folder| files.is_folder(folder.relative()));
        folder.map_or_else(|| WORKSPACE.to_owned(), |folder| folder.absolute)
    }

    fn in_background(&self, command: &str) -> String {
        self.background_jobs.update(|jobs| jobs + 1);
        let log = format!("$TMPDIR/background-{}.log", self.background_jobs.get());
        format!("( {command}\n) >\"{log}\" 2>&1 & echo 'Started. Its output goes to {log}'")
    }
}

/// Runs the commands of Bash and RunTests in the sandbox.
pub struct CommandRunner<'a> {
    pub context: &'a Context<'a>,
    pub files: &'a Files<'a>,
    pub shell: &'a Shell,
}

impl CommandRunner<'_> {
    pub(super) async fn bash(
        &self,
        call: &Bash,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, Failure> {
        let limit = self.context.command_timeout;
        let timeout = call.timeout.map_or(limit, |timeout| timeout.min(limit));
        let line = match call.in_background {
            true => self.shell.in_background(&call.command),
            false => call.command.clone(),
        };
        let cwd = self.shell.cwd(self.files);
        let output = self.run_line(&line, Some(&cwd), timeout, cancel).await?;
        let mut result = describe(&output, timeout);
        if let Some(folder) = output.cwd {
            let inside = self.files.locate(&folder).ok().map(|folder| folder.absolute);
            if inside.is_none() {
                result.text.push_str("\n[The next command starts in the workspace again.]");
            }
            self.shell.cwd.replace(inside.unwrap_or_default());
        }
        Ok(result)
    }

    pub(super) async fn run_tests(
        &self,
        cancel: &CancellationToken,
    ) -> Result<ToolOutput, Failure> {
        let Some(test) = self.context.test else {
            return Ok(ToolOutput::error("This task has no test command."));
        };
        let timeout = self.context.command_timeout;
        let output = self.run_line(test, None, timeout, cancel).await?;
        let mut result = describe(&output, timeout);
        if !result.is_error {
            result.text.insert_str(0, "Tests passed.\n");
        }
        Ok(result)
    }

    async fn run_line(
        &self,
        line: &str,
        cwd: Option<&str>,
        timeout: Duration,
        cancel: &CancellationToken,
    ) -> Result<Output, Failure> {
        // On the same line, so that the shell's messages count lines as the model does.
        let line = match self.context.env_file.as_deref().map(shlex::try_quote) {
            Some(Ok(file)) => format!("[ ! -f {file} ] || . {file}; {line}"),
            _ => line.to_owned(),
        };
        let command = Command {
            cwd,
            keep: MAX_OUTPUT,
            track_cwd: cwd.is_some(),
            cancel: Some(cancel),
            ..Command::new(Program::Shell(&line), timeout)
        };
        self.context.sandbox.run(command).await
    }
}

fn describe(output: &Output, timeout: Duration) -> ToolOutput {
    let printed = output.stdout.text();
    let printed = printed.trim_end_matches('\n');
    let heading = match output.termination {
        Termination::Exited(0) => None,
        Termination::Exited(status) => Some(format!("Exit code {status}")),
        Termination::TimedOut => Some(format!(
            "The command timed out after {} and was killed.",
            humantime::format_duration(timeout)
        )),
        Termination::Cancelled => Some("The command was stopped before it finished.".to_owned()),
        Termination::OverLimit => {
            Some("The command was killed: it passed the memory or process limit.".to_owned())
        }
    };
    let result = match (heading, printed) {
        (None, "") => ToolOutput::ok("(no output)"),
        (None, _) => ToolOutput::ok(printed),
        (Some(heading), "") => ToolOutput::error(heading),
        (Some(heading), _) => ToolOutput::error(format!("{heading}\n{printed}")),
    };
    let interrupted = !matches!(output.termination, Termination::Exited(_));
    result.with_response(json!({"stdout": printed, "stderr": "", "interrupted": interrupted}))
}
