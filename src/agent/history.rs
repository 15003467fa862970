//! The messages of one conversation. They are only appended to, or dropped all at once.

use crate::message::Message;
use crate::model;

/// A change to a history, for whoever stores it.
#[derive(Clone, Copy)]
pub enum HistoryChange<'a> {
    Appended(&'a Message),
    Cleared,
}

type Listener<'a> = Box<dyn Fn(HistoryChange<'_>) + 'a>;

#[derive(Default)]
pub struct History<'a> {
    messages: Vec<Message>,
    /// The size of a request that ended with the last reply, as its provider counted it.
    measured: Option<u64>,
    /// An estimate for the messages that `measured` does not cover.
    unmeasured: u64,
    listener: Option<Listener<'a>>,
}

/// A rough count for a value, from the size of its JSON.
pub fn estimate_tokens(value: &(impl serde::Serialize + ?Sized)) -> u64 {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut bytes = Counter(0);
    serde_json::to_writer(&mut bytes, value).map_or(0, |()| model::estimate_tokens(bytes.0))
}

impl<'a> History<'a> {
    /// Goes on from stored messages, and tells `listener` of each later change.
    pub fn resume(messages: Vec<Message>, listener: impl Fn(HistoryChange<'_>) + 'a) -> Self {
        let unmeasured = estimate_tokens(&messages);
        Self { messages, measured: None, unmeasured, listener: Some(Box::new(listener)) }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn push(&mut self, message: Message) {
        self.unmeasured += estimate_tokens(&message);
        self.tell(HistoryChange::Appended(&message));
        self.messages.push(message);
    }

    pub(super) fn clear(&mut self) {
        self.tell(HistoryChange::Cleared);
        *self = Self { listener: self.listener.take(), ..Self::default() };
    }

    fn tell(&self, entry: HistoryChange<'_>) {
        if let Some(listener) = &self.listener {
            listener(entry);
        }
    }

    /// Some servers report no usage; then the estimate stands.
    pub(super) fn measure(&mut self, tokens: u64) {
        if tokens > 0 {
            (self.measured, self.unmeasured) = (Some(tokens), 0);
        }
    }

    /// The size of the next request, given that of the system prompt and the tools.
    pub(super) fn tokens(&self, fixed: impl FnOnce() -> u64) -> u64 {
        self.measured.unwrap_or_else(fixed).saturating_add(self.unmeasured)
    }

    /// A lone prompt has nothing to summarise.
    pub fn can_shrink(&self) -> bool {
        self.messages.len() > 1
    }
}
