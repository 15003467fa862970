//! An agent that takes one prompt after another, with its conversation stored as it goes.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use crate::agent::{Agent, History, estimate_tokens};
use crate::digest::digest;
use crate::message::Message;
use crate::meter::Stop;
use crate::policy::Mode;
use crate::record::{Event, Failure, Usage};
use crate::trial::ReadyAgent;

/// An agent that takes one prompt after another, and stores its conversation.
pub struct Session<'a> {
    ready: ReadyAgent<'a>,
    conversation: Rc<Conversation>,
}

/// What fills the context window, in tokens.
pub struct ContextUse {
    pub system: u64,
    pub tools: u64,
    pub history: u64,
    pub window: Option<u64>,
}

impl<'a> Session<'a> {
    pub(super) fn new(mut ready: ReadyAgent<'a>, mut conversation: Conversation) -> Self {
        let journal = ready.trial.journal;
        let agent = &mut ready.agent;
        let tools = serde_json::to_string(agent.tools()).unwrap_or_default();
        let messages =
            conversation.take_messages(&digest([&agent.model().info().id, agent.system(), &tools]));
        agent.begin_session(if messages.is_empty() { "startup" } else { "resume" });
        let conversation = Rc::new(conversation);
        let store = Rc::clone(&conversation);
        agent.resume(History::resume(messages, move |change| {
            store.store(change).unwrap_or_else(|warning| journal.warn(warning));
        }));
        let mut session = Self { ready, conversation };
        if session.mode() == Mode::Plan && session.is_interactive() {
            session.set_mode(Mode::Plan);
        }
        session
    }

    fn is_interactive(&self) -> bool {
        self.ready.trial.prompt().is_empty()
    }

    /// Works on one prompt. The limits start again, and `interrupt` ends only this prompt's work.
    pub fn send(&mut self, prompt: &str, interrupt: &CancellationToken) -> Stop {
        if let Err(failure) = self.ready.env.renew_guard() {
            return failure.into();
        }
        if self.is_interactive() {
            self.ready.trial.journal.emit(0, Event::Told { text: prompt.to_owned() });
        }
        let meter = self.ready.meter(interrupt);
        self.ready.trial.context.block_on(self.ready.agent.run(prompt, &meter))
    }

    /// `Ok(false)` if there is nothing to summarise.
    pub fn compact(&mut self, interrupt: &CancellationToken) -> Result<bool, Stop> {
        if !self.ready.agent.history().can_shrink() {
            return Ok(false);
        }
        self.ready.env.renew_guard()?;
        let meter = self.ready.meter(interrupt);
        self.ready.trial.context.block_on(self.ready.agent.compact(true, &meter)).map(|()| true)
    }

    /// Starts another conversation. The last one stays stored.
    pub fn clear(&mut self) {
        let agent = Agent::new(self.ready.env, self.ready.model.start());
        *self = Self::new(ReadyAgent { agent, ..self.ready }, self.conversation.next());
        self.ready.agent.begin_session("clear");
    }

    /// What a person changed while the agent was idle is theirs, and must not be put back.
    pub fn accept_outside_changes(&self) -> Result<(), Failure> {
        self.ready.env.renew_guard()
    }

    pub fn mode(&self) -> Mode {
        self.ready.env.policy().mode
    }

    pub fn set_mode(&mut self, mode: Mode) {
        self.ready.env.set_mode(mode);
        self.ready.agent.mention(match mode {
            Mode::Plan => "Plan mode is on: read, change nothing, and reply with a plan.",
            _ => "Plan mode is off: you may make changes.",
        });
    }

    /// Whether the model is offered a skill of this name.
    pub fn has_skill(&self, name: &str) -> bool {
        self.ready.project.skills.iter().any(|skill| skill.name == name && !skill.hidden)
    }

    pub fn usage(&self) -> Usage {
        self.ready.trial.journal.result().usage
    }

    pub fn context_use(&self) -> ContextUse {
        let system = estimate_tokens(self.ready.agent.system());
        let tools = estimate_tokens(self.ready.agent.tools());
        let history = self.ready.agent.context_tokens().saturating_sub(system + tools);
        ContextUse { system, tools, history, window: self.ready.agent.model().context_window() }
    }

    pub fn messages(&self) -> &[Message] {
        self.ready.agent.history().messages()
    }

    /// What `--resume=ID` takes, once there is something to resume.
    pub fn stored_id(&self) -> Option<&str> {
        self.conversation.is_stored().then_some(&self.conversation.id)
    }
}
