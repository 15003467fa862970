//! Works out which turn of the cassette a request asks for.
//!
//! Call ids encode positions, so the id of the latest call gives the turn. Before any call, the first
//! message decides: it has a summary's bookmark or a subagent's prompt, or it starts the main loop.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use crate::agent::SUMMARY_REQUEST;
use crate::json::list;
use crate::model::respond::UNRECORDED_SUMMARY;
use crate::model::{Cassette, Position, Provider, ScriptedTurn};
use crate::proxy::is_from_model;
use crate::record::Finish;
use crate::text;

/// Ends each summary, followed by a position and `]`.
const BOOKMARK: &str = "[The cassette goes on at turn ";

/// A cassette, indexed so that the turn for any request can be found.
pub struct TurnIndex {
    cassette: Cassette,
    /// The first turn of each subagent, by its prompt.
    subagents: HashMap<String, Position>,
    pub warnings: Vec<String>,
}

impl TurnIndex {
    pub fn new(cassette: Cassette) -> Self {
        let mut subagents = HashMap::<_, Position>::new();
        let mut warnings = Vec::new();
        let mut scripts = vec![(Position::default(), &cassette.turns)];
        while let Some((start, turns)) = scripts.pop() {
            for (number, turn) in turns.iter().enumerate() {
                for (index, call) in
                    turn.calls.iter().enumerate().filter(|(_, call)| !call.turns.is_empty())
                {
                    let first = start.clone().after(number).subagent(index);
                    let prompt =
                        call.input.get("prompt").and_then(Value::as_str).unwrap_or_default().trim();
                    let known = subagents.entry(prompt.to_owned()).or_insert(first.clone());
                    if known.find(&cassette) != call.turns.first() {
                        warnings.push(format!(
                            "two subagents have the prompt \"{}\", so both get the turns of the \
                             first; give them different prompts",
                            text::one_line(prompt, 60)
                        ));
                    }
                    scripts.push((first, &call.turns));
                }
            }
        }
        Self { cassette, subagents, warnings }
    }

    /// Finds the turn that answers `request`. The error is a message for the client.
    pub fn turn_for(
        &self,
        provider: Provider,
        request: &Value,
    ) -> Result<(Position, Cow<'_, ScriptedTurn>), String> {
        let history = History::of(provider, request)?;
        let start =
            history.last_call.map_or_else(|| self.start(&history.opening), |turn| turn.after(1));
        let mut position = self.servable_from(start, provider);
        for _ in 0..history.replies_since {
            position = self.servable_from(position.after(1), provider);
        }
        let turn = position.find(&self.cassette);
        if history.wants_summary {
            let summary = turn.and_then(|turn| turn.summary.as_deref());
            let summary = summary.unwrap_or(UNRECORDED_SUMMARY);
            let text = format!("{summary}\n\n{BOOKMARK}{position}]");
            return Ok((position, Cow::Owned(ScriptedTurn { text, ..ScriptedTurn::default() })));
        }
        let turn = turn.ok_or_else(|| position.missing(&self.cassette))?;
        Ok((position, Cow::Borrowed(turn)))
    }

    fn start(&self, opening: &[&str]) -> Position {
        let bookmarked = opening.iter().rev().find_map(|text| {
            let (_, rest) = text.rsplit_once(BOOKMARK)?;
            Position::parse(rest.split_once(']')?.0)
        });
        // Clients put their own notes before a prompt, on lines of their own.
        let opens_with = |prompt: &str| {
            let mut preambles = opening.iter().filter_map(|text| text.trim().strip_suffix(prompt));
            preambles.any(|notes| notes.is_empty() || notes.trim_end_matches(' ').ends_with('\n'))
        };
        let subagent = || {
            let matching = self.subagents.iter().filter(|(prompt, _)| opens_with(prompt));
            matching.max_by_key(|(prompt, _)| prompt.len()).map(|(_, first)| first.clone())
        };
        bookmarked.or_else(subagent).unwrap_or_default()
    }

    /// Skips turns that cannot be served. A discarded reply never appears in a history, so it would
    /// be served forever. A paused reply exists only in Anthropic's API.
    fn servable_from(&self, mut position: Position, provider: Provider) -> Position {
        while position.find(&self.cassette).is_some_and(|turn| {
            turn.finish == Finish::Discarded
                || (turn.finish == Finish::Paused && provider != Provider::Anthropic)
        }) {
            position = position.after(1);
        }
        position
    }
}

/// The parts of the conversation in a request that determine its position in the cassette.
#[derive(Default)]
struct History<'a> {
    /// What the user said before the first reply.
    opening: Vec<&'a str>,
    /// The turn of the latest call that this server made.
    last_call: Option<Position>,
    /// Replies after that turn, or all of them if there is none.
    replies_since: usize,
    wants_summary: bool,
}

impl<'a> History<'a> {
    fn of(provider: Provider, request: &'a Value) -> Result<Self, String> {
        let field = if provider == Provider::OpenAi { "input" } else { "messages" };
        if !request["previous_response_id"].is_null() {
            return Err("nano serve stores no response; send the whole history in `input`".into());
        }
        let entries = match &request[field] {
            Value::Array(entries) if !entries.is_empty() => entries,
            Value::String(prompt) => return Ok(Self { opening: vec![prompt], ..Self::default() }),
            _ => return Err(format!("`{field}` must be a list of at least one message")),
        };
        let mut history = Self::default();
        let mut in_reply = false;
        for entry in entries {
            let from_model = is_from_model(entry);
            // In the Responses API, one reply is a run of items.
            let continues =
                std::mem::replace(&mut in_reply, from_model) && provider == Provider::OpenAi;
            if from_model {
                history.replies_since += usize::from(!continues);
                let calls = list(&entry["content"]).iter().chain(list(&entry["tool_calls"]));
                let mut ids = calls.map(|call| &call["id"]).chain([&entry["call_id"]]);
                if let Some((turn, _)) = ids.find_map(|id| Position::of_call(id.as_str()?)) {
                    history.last_call = Some(turn);
                    history.replies_since = 0;
                }
            } else if entry["role"] == "user"
                && history.last_call.is_none()
                && history.replies_since == 0
            {
                history.opening.extend(texts(entry));
            }
        }
        let last_text = entries
            .last()
            .filter(|entry| entry["role"] == "user")
            .and_then(|entry| texts(entry).last());
        history.wants_summary = last_text.is_some_and(|text| text.ends_with(SUMMARY_REQUEST));
        Ok(history)
    }
}

fn texts(message: &Value) -> impl Iterator<Item = &str> {
    let blocks = list(&message["content"]).iter().map(|block| &block["text"]);
    blocks.chain([&message["content"]]).filter_map(Value::as_str)
}
