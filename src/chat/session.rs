//! An agent that takes one prompt after another, with its conversation stored as it goes.

use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::place::Place;
use crate::agent::{Agent, AgentEnv, History, estimate_tokens};
use crate::batch::digest;
use crate::message::Message;
use crate::meter::{Meter, Stop};
use crate::model::{Fingerprint, Model};
use crate::policy::Mode;
use crate::record::{Event, Failure, Usage};

pub struct Session<'a> {
    place: &'a Place<'a>,
    env: &'a AgentEnv<'a>,
    agent: Agent<'a>,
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
    pub(super) fn new(
        place: &'a Place<'a>,
        env: &'a AgentEnv<'a>,
        model: Model,
        mut conversation: Conversation,
    ) -> Self {
        let mut agent = Agent::new(env, model);
        let tools = serde_json::to_string(agent.tools()).unwrap_or_default();
        let messages =
            conversation.take_messages(&digest([&agent.model().info().id, agent.system(), &tools]));
        agent.begin_session(if messages.is_empty() { "startup" } else { "resume" });
        let conversation = Rc::new(conversation);
        let store = Rc::clone(&conversation);
        agent.resume(History::resume(messages, move |entry| {
            store.store(entry).unwrap_or_else(|warning| place.journal.warn(warning));
        }));
        let mut session = Self { place, env, agent, conversation };
        if session.mode() == Mode::Plan && place.job.prompt.is_empty() {
            session.set_mode(Mode::Plan);
        }
        session
    }

    /// The limits apply to each prompt anew. `interrupt` ends this prompt's work and no more.
    pub fn send(&mut self, prompt: &str, interrupt: &CancellationToken) -> Stop {
        if let Err(failure) = self.env.renew_guard() {
            return failure.into();
        }
        if self.place.job.prompt.is_empty() {
            self.place.journal.emit(0, Event::Told { text: prompt.to_owned() });
        }
        let meter = self.meter(interrupt);
        self.place.context.runtime.block_on(self.agent.run(prompt, &meter))
    }

    /// `Ok(false)` if there is nothing to summarise.
    pub fn compact(&mut self, interrupt: &CancellationToken) -> Result<bool, Stop> {
        if !self.agent.history().can_shrink() {
            return Ok(false);
        }
        self.env.renew_guard()?;
        let meter = self.meter(interrupt);
        self.place.context.runtime.block_on(self.agent.compact(true, &meter)).map(|()| true)
    }

    /// Starts another conversation. The last one stays stored.
    pub fn clear(&mut self) -> Result<(), Failure> {
        let (model, _) = self.place.job.turns.model(None)?;
        let conversation = Conversation::new(self.place.job.state, self.place.job.folder);
        *self = Self::new(self.place, self.env, model, conversation);
        self.agent.begin_session("clear");
        Ok(())
    }

    /// What a person changed while the agent was idle is theirs, and must not be put back.
    pub fn accept_outside_changes(&self) -> Result<(), Failure> {
        self.env.renew_guard()
    }

    pub fn mode(&self) -> Mode {
        self.env.policy().mode
    }

    pub fn set_mode(&mut self, mode: Mode) {
        self.env.set_mode(mode);
        self.agent.mention(match mode {
            Mode::Plan => "Plan mode is on: read, change nothing, and reply with a plan.",
            _ => "Plan mode is off: you may make changes.",
        });
    }

    /// Whether the model is offered a skill of this name.
    pub fn has_skill(&self, name: &str) -> bool {
        self.place.project.skills.iter().any(|skill| skill.name == name && !skill.hidden)
    }

    pub fn usage(&self) -> Usage {
        self.place.journal.result().usage
    }

    pub fn context_use(&self) -> ContextUse {
        let (system, tools) =
            (estimate_tokens(self.agent.system()), estimate_tokens(self.agent.tools()));
        let history = self.agent.context_tokens().saturating_sub(system + tools);
        ContextUse { system, tools, history, window: self.agent.model().context_window() }
    }

    pub fn messages(&self) -> &[Message] {
        self.agent.history().messages()
    }

    /// What `--resume=ID` takes, once there is something to resume.
    pub fn stored_id(&self) -> Option<&str> {
        self.conversation.is_stored().then_some(&self.conversation.id)
    }

    pub(super) fn fingerprint(&self, prompt: &str) -> Fingerprint {
        self.agent.fingerprint(prompt)
    }

    fn meter(&self, interrupt: &CancellationToken) -> Meter<'a> {
        Meter::start(self.place.limits, None, interrupt)
    }
}
