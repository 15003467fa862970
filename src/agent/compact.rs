//! Making room: a summary, then a fresh history. Earlier messages are never trimmed in place,
//! because thinking signatures are bound to everything before them.

use std::fmt::Write;

use super::Agent;
use super::history::estimate_tokens;
use crate::hooks::HookTrigger;
use crate::message::Message;
use crate::meter::{Meter, Stop};
use crate::model::{Reply, Request};
use crate::record::{Compaction, Event, Finish, StopReason, Usage};
use crate::text;

/// How every request for a summary ends.
pub const SUMMARY_REQUEST: &str = "The context window is nearly full. Summarise the work so far for \
    whoever continues it with no other record: what was asked, what was found and changed (with \
    paths), what failed, and what is left to do. Reply with the summary alone, and call no tool.";

const DIGEST_SYSTEM: &str = "You summarise the log of a coding agent's work.";

/// With less of the log than this, a summary would be a guess.
const SMALLEST_DIGEST: usize = 1000;

/// How much of one call's input or result goes into a digest.
const DIGEST_ITEM: usize = 2000;

impl Agent<'_> {
    pub fn context_tokens(&self) -> u64 {
        self.history.tokens(|| estimate_tokens(&self.system) + estimate_tokens(&self.tools))
    }

    /// Asks within the conversation, whose prefix is cached; failing that, over a digest.
    pub async fn compact(&mut self, manual: bool, meter: &Meter<'_>) -> Result<(), Stop> {
        self.fire(HookTrigger::PreCompact { manual }, meter).await?;
        let asking = Message::User { text: SUMMARY_REQUEST.to_owned() };
        let messages = [self.history.messages(), &[asking]].concat();
        let request = Request { messages: &messages, summary: true, ..self.request() };
        let mut usage = Usage::default();
        let summary = match usable(self.ask(request, meter).await?, &mut usage) {
            Some(summary) => summary,
            None => self.summarise_digest(&mut usage, meter).await?,
        };
        self.start_afresh(summary, usage, meter).await
    }

    /// The conversation no longer fits, so it cannot be asked about as it is.
    pub(super) async fn compact_overflowed(&mut self, meter: &Meter<'_>) -> Result<(), Stop> {
        self.fire(HookTrigger::PreCompact { manual: false }, meter).await?;
        let mut usage = Usage::default();
        let summary = self.summarise_digest(&mut usage, meter).await?;
        self.start_afresh(summary, usage, meter).await
    }

    /// Offers the log as plain text, and half as much each time that it does not fit.
    async fn summarise_digest(&self, usage: &mut Usage, meter: &Meter<'_>) -> Result<String, Stop> {
        let log = digest(self.history.messages());
        let window = self.model.context_window().and_then(|tokens| usize::try_from(tokens).ok());
        let mut room = window.map_or(log.len(), |tokens| log.len().min(tokens.saturating_mul(2)));
        loop {
            let text = format!("<log>\n{}</log>\n\n{SUMMARY_REQUEST}", text::clip(&log, room));
            let messages = [Message::User { text }];
            let request =
                Request { system: DIGEST_SYSTEM, tools: &[], messages: &messages, summary: true };
            if let Some(summary) = usable(self.ask(request, meter).await?, usage) {
                return Ok(summary);
            }
            room /= 2;
            if room < SMALLEST_DIGEST {
                return Err(StopReason::ContextFull.into());
            }
        }
    }

    async fn start_afresh(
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
        let going =
            if self.role.is_none() { self.start_session("compact", meter).await } else { Ok(()) };
        self.history.clear();
        self.shown_rules.get_mut().clear();
        self.say(text.trim_start().to_owned());
        going
    }
}

/// The summary in a reply, if it holds one. One that was cut at the output limit will do.
fn usable(reply: Option<Reply>, usage: &mut Usage) -> Option<String> {
    let Reply { turn, finish, usage: used } = reply?;
    *usage += used;
    let summarised =
        matches!(finish, Finish::Complete | Finish::MaxTokens) && turn.calls.is_empty();
    Some(turn.text).filter(|text| summarised && !text.trim().is_empty())
}

fn digest(messages: &[Message]) -> String {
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
                    line(&call.name, &text::clip(&call.input.to_string(), DIGEST_ITEM));
                }
            }
            Message::Results { results } => {
                results
                    .iter()
                    .for_each(|result| line("Result", &text::clip(&result.text, DIGEST_ITEM)));
            }
        }
    }
    log
}
