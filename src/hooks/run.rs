//! Chooses the hooks that match an event, and runs them.

use std::fs::File;

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::input;
use super::reply;
use super::response::HookResponse;
use super::transcript::Transcript;
use super::trigger::{Caller, HookTrigger};
use crate::config::{Handler, HookEvent, HookSet};
use crate::policy::Mode;
use crate::record::{Failure, HookOutcome, HookRecord, Journal};
use crate::sandbox::{Command, Output, Program, Sandbox, Termination, WORKSPACE};
use crate::text;
use crate::workspace::{Guard, Workspace};

const MAX_PARALLEL_HOOKS: usize = 16;
/// How many bytes a hook may print, in addition to the room for a copy of its input.
const OUTPUT_LIMIT: usize = 1 << 20;

/// Runs the hooks that match an event. Their warnings are written to the journal.
pub struct Hooks<'a> {
    pub set: &'a HookSet,
    pub sandbox: &'a Sandbox,
    pub workspace: &'a Workspace,
    /// Restores `.claude/` before a hook runs, in case the sandbox could not keep it read-only.
    pub guard: Option<&'a Guard>,
    pub journal: &'a Journal<'a>,
    pub transcript: &'a Transcript,
    pub session_id: &'a str,
}

impl Hooks<'_> {
    /// Runs the matching hooks, if there are any. Fails only if the sandbox is lost.
    pub async fn fire(
        &self,
        trigger: HookTrigger<'_>,
        caller: Caller<'_>,
    ) -> Result<HookResponse, Failure> {
        let mut response = HookResponse::default();
        let handlers = self.handlers_for(&trigger, caller);
        if handlers.is_empty() {
            return Ok(response);
        }
        if let Err(failure) = self.restore_scripts() {
            // The agent may have written the scripts that are there now. They are not run, and a
            // tool call that they should have checked is blocked.
            let why = format!("hooks cannot run, since .claude/ cannot be put back: {failure}");
            self.journal.warn(&why);
            response.block = matches!(trigger, HookTrigger::PreToolUse { .. }).then_some(why);
            return Ok(response);
        }
        let stdin = input::for_hooks(self, &trigger, caller)?.to_string() + "\n";
        let runs = handlers.iter().map(|&(number, it)| self.run(number, it, &stdin, caller));
        // Outputs are taken in the order of the settings files, so that a replay decides the same.
        let outputs: Vec<_> = stream::iter(runs).buffered(MAX_PARALLEL_HOOKS).collect().await;
        for ((_, handler), output) in handlers.iter().zip(outputs) {
            let output = output?;
            let outcome = reply::add(&mut response, handler, &output, self.journal);
            self.journal.context().add_hook(record(handler, &trigger, caller, &output, outcome));
        }
        Ok(response)
    }

    /// Runs the SessionEnd hooks, even after an interrupt. A failure is only a warning.
    pub async fn end_session(&self, mode: Mode) {
        let caller = Caller { mode, subagent: None, cancel: &CancellationToken::new() };
        if let Err(failure) = self.fire(HookTrigger::SessionEnd, caller).await {
            self.journal.warn(format!("the SessionEnd hooks did not run: {failure}"));
        }
    }

    /// The file of `export` lines that SessionStart hooks may write and Bash calls load, if any.
    pub fn env_file(&self) -> Option<String> {
        // Each hook has a file of its own, since they run side by side and may write with `>`.
        let mut loader = String::new();
        for (number, _) in self.set.on(HookEvent::SessionStart) {
            let path = format!("{}/{}", self.sandbox.tmp().1, env_file_name(number));
            let path = shlex::try_quote(&path).ok()?;
            loader += &format!("if [ -f {path} ]; then . {path}; fi\n");
        }
        if loader.is_empty() {
            return None;
        }
        let published = self.sandbox.publish("hook-env.sh", loader.as_bytes());
        published.map_err(|why| self.journal.warn(format!("CLAUDE_ENV_FILE is lost: {why}"))).ok()
    }

    fn handlers_for(
        &self,
        trigger: &HookTrigger<'_>,
        caller: Caller<'_>,
    ) -> Vec<(usize, &Handler)> {
        let (event, subject) = trigger.event_and_subject(caller);
        let mut chosen: Vec<(usize, &Handler)> = Vec::new();
        for (number, handler) in self.set.on(event) {
            if handler.applies(subject, trigger.call())
                && !chosen.iter().any(|(_, earlier)| handler.repeats(earlier))
            {
                chosen.push((number, handler));
            }
        }
        chosen
    }

    fn restore_scripts(&self) -> Result<(), Failure> {
        let Some(guard) = self.guard else { return Ok(()) };
        let restored = guard.restore(self.workspace)?;
        if !restored.is_empty() {
            let paths = text::one_line(&restored.join(", "), 200);
            self.journal.warn(format!("put back before a hook ran: {paths}"));
        }
        Ok(())
    }

    async fn run(
        &self,
        number: usize,
        handler: &Handler,
        stdin: &str,
        caller: Caller<'_>,
    ) -> Result<Output, Failure> {
        let expand = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", WORKSPACE);
        let exec = handler
            .args
            .as_ref()
            .map(|args| (expand(&handler.command), args.iter().map(expand).collect::<Vec<_>>()));
        let program = match &exec {
            Some((program, args)) => Program::Exec(program, args),
            None => Program::Shell(&handler.command),
        };
        let mut env = vec![("CLAUDE_PROJECT_DIR".to_owned(), WORKSPACE.to_owned())];
        if handler.event == HookEvent::SessionStart {
            let (on_host, inside) = self.sandbox.tmp();
            let name = env_file_name(number);
            // `create_new` does not follow a link that the agent left here. A failure is harmless,
            // because a hook's `>>` creates the file too.
            let _ = File::create_new(on_host.join(&name));
            env.push(("CLAUDE_ENV_FILE".to_owned(), format!("{inside}/{name}")));
        }
        let command = Command {
            env,
            stdin: Some(stdin.as_bytes()),
            split_stderr: true,
            keep: OUTPUT_LIMIT + 4 * stdin.len(),
            cancel: Some(caller.cancel),
            ..Command::new(program, handler.timeout)
        };
        self.sandbox.run(command).await
    }
}

fn record(
    handler: &Handler,
    trigger: &HookTrigger<'_>,
    caller: Caller<'_>,
    output: &Output,
    outcome: HookOutcome,
) -> HookRecord {
    let (event, subject) = trigger.event_and_subject(caller);
    let words = [&handler.command].into_iter().chain(handler.args.iter().flatten());
    HookRecord {
        event: event.to_string(),
        subject: subject.to_owned(),
        call_id: match *trigger {
            HookTrigger::PreToolUse { id, .. } | HookTrigger::AfterTool { id, .. } => {
                Some(id.to_owned())
            }
            _ => None,
        },
        command: Some(Vec::from_iter(words.map(String::as_str)).join(" ")),
        source: handler.source.clone(),
        outcome,
        exit: match output.termination {
            Termination::Exited(status) => Some(status),
            _ => None,
        },
        output: format!("{}{}", output.stdout.text(), output.stderr.text()),
    }
}

fn env_file_name(handler: usize) -> String {
    format!("hook-env-{handler}.sh")
}
