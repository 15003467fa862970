//! The message history of one conversation.

use crate::message::Message;
use crate::model::{self, EncodedMessages};

/// A change to a [`History`], reported to the listener that stores the conversation.
#[derive(Clone, Copy)]
pub enum HistoryChange<'a> {
    Appended(&'a Message),
    Cleared,
}

type Listener<'a> = Box<dyn Fn(HistoryChange<'_>) + 'a>;

/// The messages of one conversation and their size in tokens. Messages are only appended, or
/// cleared all at once.
#[derive(Default)]
pub struct History<'a> {
    messages: Vec<Message>,
    pub(super) encoded: EncodedMessages,
    /// The size of a request that ended with the last reply, as its provider counted it.
    measured: Option<u64>,
    /// An estimate for the messages that `measured` does not cover.
    unmeasured: u64,
    listener: Option<Listener<'a>>,
}

/// Estimates the number of tokens in a value from the size of its JSON.
pub fn estimate_tokens(value: &(impl serde::Serialize + ?Sized)) -> u64 {
    serde_json::to_vec(value).map_or(0, |json| model::estimate_tokens(json.len()))
}

impl<'a> History<'a> {
    /// Continues from stored messages, and reports each later change to `listener`.
    pub fn resume(messages: Vec<Message>, listener: impl Fn(HistoryChange<'_>) + 'a) -> Self {
        let unmeasured = estimate_tokens(&messages);
        Self { messages, unmeasured, listener: Some(Box::new(listener)), ..Self::default() }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn push(&mut self, message: Message) {
        self.unmeasured += estimate_tokens(&message);
        self.notify(HistoryChange::Appended(&message));
        self.messages.push(message);
    }

    pub(super) fn clear(&mut self) {
        self.notify(HistoryChange::Cleared);
        *self = Self { listener: self.listener.take(), ..Self::default() };
    }

    fn notify(&self, entry: HistoryChange<'_>) {
        if let Some(listener) = &self.listener {
            listener(entry);
        }
    }

    /// Records the provider's token count. Some servers report 0, and then the estimate is kept.
    pub(super) fn measure(&mut self, tokens: u64) {
        if tokens > 0 {
            self.measured = Some(tokens);
            self.unmeasured = 0;
        }
    }

    /// The size of the next request, given that of the system prompt and the tools.
    pub(super) fn tokens(&self, fixed: impl FnOnce() -> u64) -> u64 {
        self.measured.unwrap_or_else(fixed).saturating_add(self.unmeasured)
    }

    /// Whether the last message holds results that come with notes.
    pub(super) fn ends_with_notes(&self) -> bool {
        matches!(self.messages.last(), Some(Message::Results { results })
            if results.iter().any(|result| !result.notes.is_empty()))
    }

    /// Whether there is anything to summarise, which takes more than the prompt alone.
    pub fn can_shrink(&self) -> bool {
        self.messages.len() > 1
    }
}
