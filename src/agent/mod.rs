//! The loop, the path of one call, and subagents.

mod approver;
mod call;
mod compact;
mod env;
mod history;
mod prompt;
mod subagent;
mod turn;

pub use approver::{Answer, Approver, DenyAll, Question};
pub use compact::SUMMARY_REQUEST;
pub use env::{AgentConfig, AgentEnv, restore};
pub use history::{History, HistoryChange, estimate_tokens};
pub use prompt::PromptContext;

use std::cell::RefCell;
use std::collections::HashSet;

use self::subagent::Role;
use self::turn::Repeats;
use crate::hooks::{Caller, HookTrigger, Response};
use crate::message::{Message, ToolSpec};
use crate::meter::{Meter, Stop};
use crate::model::{Fingerprint, Model};
use crate::record::{Event, Failure, FailureKind, Finish, StopReason};
use crate::tools::Toolbox;

/// A Stop hook that never relents must not keep the loop going.
const MOST_STOP_BLOCKS: u32 = 8;

/// How a message from Stop hooks starts.
pub const STOP_FEEDBACK: &str = "Stop hook feedback:";

/// So many replies running that cannot be used are the API's fault, not the agent's.
const MOST_DISCARDED: u32 = 5;

/// One conversation with a model: the main one, or a subagent's.
pub struct Agent<'a> {
    env: &'a AgentEnv<'a>,
    model: Model,
    /// `None` in the main loop.
    role: Option<Role<'a>>,
    toolbox: Toolbox<'a>,
    /// Neither changes once the first request is out: caching and thinking signatures depend on it.
    system: String,
    tools: Vec<ToolSpec>,
    history: History<'a>,
    /// The request being worked on, which outlives a compaction.
    prompt: String,
    /// What hooks want the model to know, which goes with the next message.
    context: Vec<String>,
    /// The rules with `paths` that this history has been shown.
    shown_rules: RefCell<HashSet<&'a str>>,
    /// Set while the SessionStart hooks have yet to run.
    session_source: Option<&'static str>,
}

impl<'a> Agent<'a> {
    pub fn new(env: &'a AgentEnv<'a>, model: Model) -> Self {
        Self::with_role(env, model, None)
    }

    fn with_role(env: &'a AgentEnv<'a>, model: Model, role: Option<Role<'a>>) -> Self {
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

    /// Works on a prompt until the model ends its turn or something stops it. Whatever happens,
    /// the history stays valid for another prompt.
    pub async fn run(&mut self, prompt: &str, meter: &Meter<'_>) -> Stop {
        let stop = match self.work(prompt, meter).await {
            Ok(()) => StopReason::EndTurn.into(),
            Err(stop) => stop,
        };
        self.emit(Event::AgentStopped { stop_reason: stop.reason });
        stop
    }

    async fn work(&mut self, prompt: &str, meter: &Meter<'_>) -> Result<(), Stop> {
        self.take_prompt(prompt, meter).await?;
        let (mut repeats, mut stop_blocks, mut discarded) = (Repeats::default(), 0, 0);
        loop {
            self.count_own_turn()?;
            meter.start_turn()?;
            let reply = self.next_reply(meter).await?;
            self.answer_calls(&reply, &mut repeats, meter).await?;
            discarded = if reply.finish == Finish::Discarded { discarded + 1 } else { 0 };
            match reply.finish {
                Finish::MaxTokens => return Err(StopReason::MaxTokens.into()),
                Finish::ContextFull => return Err(StopReason::ContextFull.into()),
                Finish::Refusal => return Err(StopReason::Refusal.into()),
                Finish::Discarded if discarded == MOST_DISCARDED => {
                    let message =
                        format!("the API gave {discarded} replies running that could not be used");
                    return Err(Failure::new(FailureKind::Model, message).into());
                }
                Finish::Paused | Finish::Discarded => {}
                Finish::Complete if !reply.turn.calls.is_empty() => {}
                Finish::Complete => {
                    let Some(more) = self.more_to_do(&reply.turn.text, stop_blocks, meter).await?
                    else {
                        return Ok(());
                    };
                    stop_blocks += 1;
                    self.emit(Event::Told { text: more.clone() });
                    self.say(more);
                }
            }
        }
    }

    /// Has the SessionStart hooks run before the next prompt. `source` is `startup`, `resume` or `clear`.
    pub fn begin_session(&mut self, source: &'static str) {
        self.session_source = Some(source);
    }

    async fn start_session(&mut self, source: &str, meter: &Meter<'_>) -> Result<(), Stop> {
        let response = self.fire(HookTrigger::SessionStart { source }, meter).await?;
        self.context.extend(response.context);
        Ok(())
    }

    async fn take_prompt(&mut self, prompt: &str, meter: &Meter<'_>) -> Result<(), Stop> {
        if let Some(source) = self.session_source.take() {
            self.start_session(source, meter).await?;
        }
        let trigger = if self.role.is_some() {
            HookTrigger::SubagentStart
        } else {
            self.env.withdraw_grants();
            HookTrigger::UserPromptSubmit { prompt }
        };
        let response = self.fire(trigger, meter).await?;
        if let Some(reason) = response.block {
            self.env.journal().warn(format!("the prompt was rejected by {reason}"));
            return Err(StopReason::Hook.into());
        }
        self.context.extend(response.context);
        self.prompt = prompt.to_owned();
        self.say(prompt.to_owned());
        Ok(())
    }

    /// What Stop hooks want done before the agent may end, if anything.
    async fn more_to_do(
        &self,
        last_message: &str,
        blocks: u32,
        meter: &Meter<'_>,
    ) -> Result<Option<String>, Stop> {
        let response =
            self.fire(HookTrigger::Stop { active: blocks > 0, last_message }, meter).await?;
        let wishes: Vec<String> = response.block.into_iter().chain(response.context).collect();
        if wishes.is_empty() {
            return Ok(None);
        }
        if blocks == MOST_STOP_BLOCKS {
            let warning =
                format!("a Stop hook blocked {MOST_STOP_BLOCKS} times running, and was overruled");
            self.env.journal().warn(warning);
            return Ok(None);
        }
        Ok(Some(format!("{STOP_FEEDBACK}\n{}", wishes.join("\n"))))
    }

    /// Adds a user message. The first of a history carries the project's instructions.
    fn say(&mut self, text: String) {
        let instructions =
            if self.history.messages().is_empty() { self.env.instructions() } else { "" };
        let text = prompt::user_message(instructions, &std::mem::take(&mut self.context), &text);
        self.history.push(Message::User { text: self.env.journal().secrets().masked(text) });
    }

    /// Runs an occasion's hooks, and stops if one says so or time ran out meanwhile.
    async fn fire(&self, trigger: HookTrigger<'_>, meter: &Meter<'_>) -> Result<Response, Stop> {
        let response = self.env.fire(trigger, self.caller(meter)).await?;
        meter.check_clock()?;
        self.stop_if_halted(&response)?;
        Ok(response)
    }

    fn stop_if_halted(&self, response: &Response) -> Result<(), Stop> {
        let Some(reason) = &response.halt else { return Ok(()) };
        self.env.journal().warn(format!("the run was ended by {reason}"));
        Err(StopReason::Hook.into())
    }

    fn caller<'b>(&'b self, meter: &'b Meter<'_>) -> Caller<'b> {
        Caller {
            mode: self.env.policy().mode,
            subagent: self.role.as_ref().map(Role::identity),
            cancel: meter.cancel(),
        }
    }

    fn depth(&self) -> usize {
        self.role.as_ref().map_or(0, |role| role.depth)
    }

    fn emit(&self, event: Event) {
        self.env.journal().emit(self.depth(), event);
    }

    /// What the model is shown before it has done anything.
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

    pub fn resume(&mut self, history: History<'a>) {
        self.history = history;
    }

    /// Something for the model to know, which goes with the next prompt.
    pub fn mention(&mut self, note: &str) {
        self.context.push(note.to_owned());
    }
}
