//! The [`Agent`] type, with the basic operations on which the loop and the tool calls are built.

use std::cell::RefCell;
use std::collections::HashSet;

use super::env::AgentEnv;
use super::history::History;
use super::prompt;
use super::role::Role;
use crate::hooks::{Caller, HookResponse, HookTrigger};
use crate::message::{Message, ToolSpec};
use crate::meter::{Meter, Stop};
use crate::model::{Fingerprint, Model};
use crate::record::Event;
use crate::tools::Toolbox;

/// One conversation with a model, either the main one or a subagent's.
pub struct Agent<'a> {
    pub(super) env: &'a AgentEnv<'a>,
    pub(super) model: Model,
    /// `None` in the main loop.
    pub(super) role: Option<Role<'a>>,
    pub(super) toolbox: Toolbox<'a>,
    /// The system prompt. It and `tools` never change after the first request, because prompt
    /// caching and thinking signatures depend on them.
    pub(super) system: String,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) history: History<'a>,
    /// The prompt that the agent is working on. It is repeated after a compaction.
    pub(super) prompt: String,
    /// Notes for the model, mostly from hooks, that are sent with the next user message.
    pub(super) context: Vec<String>,
    /// The names of the project rules with `paths` that are already in the history.
    pub(super) shown_rules: RefCell<HashSet<&'a str>>,
    /// Set while the SessionStart hooks have yet to run.
    pub(super) session_source: Option<&'static str>,
}

impl<'a> Agent<'a> {
    pub fn new(env: &'a AgentEnv<'a>, model: Model) -> Self {
        Self::with_role(env, model, None)
    }

    pub(super) fn with_role(env: &'a AgentEnv<'a>, model: Model, role: Option<Role<'a>>) -> Self {
        let toolbox = env.toolbox();
        Self {
            system: prompt::system(env, role.as_ref()),
            tools: prompt::tools(env, &toolbox, role.as_ref()),
            history: History::default(),
            prompt: String::new(),
            context: Vec::new(),
            shown_rules: RefCell::default(),
            session_source: None,
            env,
            model,
            role,
            toolbox,
        }
    }

    /// Makes the SessionStart hooks run before the next prompt. `source` is `startup`, `resume` or
    /// `clear`.
    pub fn begin_session(&mut self, source: &'static str) {
        self.session_source = Some(source);
    }

    pub(super) async fn start_session(
        &mut self,
        source: &str,
        meter: &Meter<'_>,
    ) -> Result<(), Stop> {
        let response = self.fire(HookTrigger::SessionStart { source }, meter).await?;
        self.context.extend(response.context);
        Ok(())
    }

    /// Adds a user message. The first message of a history also carries the project's instructions.
    pub(super) fn push_user_message(&mut self, text: String) {
        let instructions =
            if self.history.messages().is_empty() { self.env.instructions() } else { "" };
        let text = prompt::user_message(instructions, &std::mem::take(&mut self.context), &text);
        self.history.push(Message::User { text: self.env.journal().secrets().masked(text) });
    }

    /// Runs the hooks for `trigger`. Fails if one of them ends the run, or if time ran out.
    pub(super) async fn fire(
        &self,
        trigger: HookTrigger<'_>,
        meter: &Meter<'_>,
    ) -> Result<HookResponse, Stop> {
        let response = self.env.fire(trigger, self.caller(meter)).await?;
        meter.check_clock()?;
        response.check_halt(self.env.journal())?;
        Ok(response)
    }

    pub(super) fn caller<'b>(&'b self, meter: &'b Meter<'_>) -> Caller<'b> {
        Caller {
            mode: self.env.policy().mode,
            subagent: self.role.as_ref().map(Role::identity),
            cancel: meter.cancel(),
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.role.as_ref().map_or(0, |role| role.depth)
    }

    pub(super) fn emit(&self, event: Event) {
        self.env.journal().emit(self.depth(), event);
    }

    /// Returns a fingerprint of what the model is shown in the first request.
    pub fn fingerprint(&self, prompt: &str) -> Fingerprint {
        let prompt_context = self.env.prompt_context();
        let instructions =
            format!("{}\n{}", prompt_context.extra.unwrap_or_default(), self.env.instructions());
        Fingerprint::new(prompt, &instructions, &self.tools)
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub fn history(&self) -> &History<'a> {
        &self.history
    }

    /// Replaces the history, to continue a stored conversation.
    pub fn resume(&mut self, history: History<'a>) {
        self.history = history;
    }

    /// Adds a note for the model, which is sent with the next prompt.
    pub fn mention(&mut self, note: &str) {
        self.context.push(note.to_owned());
    }
}
