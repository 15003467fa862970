//! Compaction: replacing a long history with a summary of it.
//!
//! Earlier messages are never trimmed in place, because a thinking signature is valid only if
//! everything before it is unchanged.

use std::fmt::Write;

use super::history::estimate_tokens;
use super::request::UnusableReplies;
use super::state::Agent;
use crate::hooks::HookTrigger;
use crate::message::Message;
use crate::meter::{Meter, Stop};
use crate::model::{Expected, Reply, Request};
use crate::record::{Compaction, Event, Finish, StopReason, Usage};
use crate::text;

/// The text at the end of every request for a summary.
pub const SUMMARY_REQUEST: &str = "The context window is nearly full. Summarise the work so far for \
    whoever continues it with no other record: what was asked, what was found and changed (with \
    paths), what failed, and what is left to do. Reply with the summary alone, and call no tool.";

const LOG_SYSTEM_PROMPT: &str = "You summarise the log of a coding agent's work.";

/// The fewest bytes of the log from which a useful summary can be made.
const MIN_LOG_BYTES: usize = 1000;

/// The most bytes of one call's input or result that go into the log.
const MAX_LOG_ITEM_BYTES: usize = 2000;

impl Agent<'_> {
    /// Estimates the size of the next request in tokens.
    pub fn context_tokens(&self) -> u64 {
        self.history.tokens(|| estimate_tokens(&self.system) + estimate_tokens(&self.tools))
    }

    /// Replaces the history with a summary. It first asks within the conversation, whose prefix is
    /// cached. If that fails, it sends a shortened plain-text log instead.
    pub async fn compact(&mut self, manual: bool, meter: &Meter<'_>) -> Result<(), Stop> {
        self.fire(HookTrigger::PreCompact { manual }, meter).await?;
        let asking = Message::User { text: SUMMARY_REQUEST.to_owned() };
        let messages = [self.history.messages(), &[asking]].concat();
        let request = Request { messages: &messages, summary: true, ..self.request() };
        // Here an empty reply is not an API error: the log is tried next.
        let expected = Expected::default();
        let mut usage = Usage::default();
        let summary = match self.ask_for_summary(request, expected, &mut usage, meter).await? {
            Some(summary) => summary,
            None => self.summarise_log(&mut usage, meter).await?,
        };
        self.restart_from_summary(summary, usage, meter).await
    }

    /// Compacts a conversation that no longer fits the context window, using only the log.
    pub(super) async fn compact_overflowed(&mut self, meter: &Meter<'_>) -> Result<(), Stop> {
        self.fire(HookTrigger::PreCompact { manual: false }, meter).await?;
        let mut usage = Usage::default();
        let summary = self.summarise_log(&mut usage, meter).await?;
        self.restart_from_summary(summary, usage, meter).await
    }

    /// Asks for a summary of the plain-text log, and halves the log after each failure.
    async fn summarise_log(&self, usage: &mut Usage, meter: &Meter<'_>) -> Result<String, Stop> {
        let log = plain_text_log(self.history.messages());
        let window = self.model.context_window().and_then(|tokens| usize::try_from(tokens).ok());
        let mut room = window.map_or(log.len(), |tokens| log.len().min(tokens.saturating_mul(2)));
        loop {
            let text = format!("<log>\n{}</log>\n\n{SUMMARY_REQUEST}", text::clip(&log, room));
            let messages = [Message::User { text }];
            let request = Request {
                system: LOG_SYSTEM_PROMPT,
                tools: &[],
                messages: &messages,
                summary: true,
            };
            room /= 2;
            // The shortest log is smaller than the first request, which the API took.
            let is_shortest = room < MIN_LOG_BYTES;
            let expected = Expected { fits: is_shortest, content: true };
            if let Some(summary) = self.ask_for_summary(request, expected, usage, meter).await? {
                return Ok(summary);
            }
            if is_shortest {
                return Err(StopReason::ContextFull.into());
            }
        }
    }

    /// Returns the model's summary if it gives one, and adds what that used to `usage`. A summary
    /// that was cut at the output limit is accepted.
    async fn ask_for_summary(
        &self,
        request: Request<'_>,
        expected: Expected,
        usage: &mut Usage,
        meter: &Meter<'_>,
    ) -> Result<Option<String>, Stop> {
        let mut unusable = UnusableReplies::default();
        while let Some(reply) = self.ask(request, expected, meter).await? {
            let Reply { turn, finish, usage: used } = reply;
            *usage += used;
            if !unusable.must_ask_again(finish, meter)? {
                let summarised = finish == Finish::Complete || finish == Finish::MaxTokens;
                let summarised = summarised && turn.calls.is_empty() && !turn.is_empty();
                return Ok(summarised.then_some(turn.text));
            }
        }
        Ok(None)
    }

    async fn restart_from_summary(
        &mut self,
        summary: String,
        usage: Usage,
        meter: &Meter<'_>,
    ) -> Result<(), Stop> {
        let mut text = format!(
            "{}\n\nThe work on this has begun. Go on from this summary of it:\n\n{summary}",
            self.prompt
        );
        let todos = self.toolbox.todos();
        if !todos.is_empty() {
            let _ = write!(text, "\n\nYour to-do list:\n{todos}");
        }
        let tokens_before = self.context_tokens();
        self.emit(Event::Compacted(Compaction { summary, tokens_before, usage }));
        let status =
            if self.role.is_none() { self.start_session("compact", meter).await } else { Ok(()) };
        self.history.clear();
        self.shown_rules.get_mut().clear();
        self.push_user_message(text.trim_start().to_owned());
        status
    }
}

/// Renders the messages as a plain-text log, with long inputs and results shortened.
fn plain_text_log(messages: &[Message]) -> String {
    let mut log = String::new();
    let mut line = |label: &str, text: &str| {
        let _ = writeln!(log, "{label}: {text}");
    };
    for message in messages {
        match message {
            Message::User { text } => line("User", text),
            Message::Assistant(turn) => {
                line("Agent", &turn.text);
                for call in &turn.calls {
                    line(&call.name, &text::clip(&call.input.to_string(), MAX_LOG_ITEM_BYTES));
                }
            }
            Message::Results { results } => {
                for result in results {
                    line("Result", &text::clip(&result.text, MAX_LOG_ITEM_BYTES));
                    if !result.notes.is_empty() {
                        line("Note", &text::clip(&result.notes, MAX_LOG_ITEM_BYTES));
                    }
                }
            }
        }
    }
    log
}
