//! Writes the conversation so far as the JSON lines that hooks expect at `transcript_path`.

use std::cell::Cell;

use serde_json::{Value, json};

use super::run::Hooks;
use crate::record::{CallOutcome, Failure, Turn};

const MAIN: &str = "transcript.jsonl";

/// Tracks how much of the main conversation has been appended to the transcript file.
#[derive(Default)]
pub struct Transcript(Cell<Option<Written>>);

/// A position in the conversation: the number of turns begun, and of calls in the last turn.
#[derive(Clone, Copy, Default)]
struct Written {
    turns: usize,
    calls: usize,
}

impl Hooks<'_> {
    /// Brings the main transcript up to date, and gives its path.
    pub(super) fn main_transcript(&self) -> Result<String, Failure> {
        let so_far = self.journal.peek();
        let turns = &so_far.transcript;
        let now =
            Written { turns: turns.len(), calls: turns.last().map_or(0, |it| it.calls.len()) };
        let before = self.transcript.0.take();
        let prompt = before.is_none().then_some(&*so_far.prompt);
        let lines = lines(prompt, turns, before.unwrap_or_default(), self.session_id);
        let path = match before {
            None => self.sandbox.publish(MAIN, lines.as_bytes())?,
            Some(_) => self.sandbox.append_published(MAIN, lines.as_bytes())?,
        };
        self.transcript.0.set(Some(now));
        Ok(path)
    }

    /// Writes the transcript of the subagent that is running, and gives its path.
    pub(super) fn subagent_transcript(&self) -> Result<String, Failure> {
        let lines =
            lines(None, &self.journal.subagent_turns(), Written::default(), self.session_id);
        self.sandbox.publish("subagent.jsonl", lines.as_bytes())
    }
}

fn lines(prompt: Option<&str>, turns: &[Turn], written: Written, session_id: &str) -> String {
    let mut lines = String::new();
    let mut add = |role: &str, content: Value| {
        let message = json!({"role": role, "content": content});
        lines += &json!({"type": role, "sessionId": session_id, "message": message}).to_string();
        lines.push('\n');
    };
    if let Some(prompt) = prompt {
        add("user", prompt.into());
    }
    for (index, turn) in turns.iter().enumerate().skip(written.turns.saturating_sub(1)) {
        let is_new = index >= written.turns;
        if is_new && let Some(told) = &turn.told {
            add("user", told.as_str().into());
        }
        if is_new && !turn.text.is_empty() {
            add("assistant", json!([{"type": "text", "text": turn.text}]));
        }
        for call in turn.calls.iter().skip(if is_new { 0 } else { written.calls }) {
            let id = &call.id;
            let name = &call.tool;
            let input = call.final_input();
            add("assistant", json!([{"type": "tool_use", "id": id, "name": name, "input": input}]));
            let result = json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": call.observation,
                "is_error": call.outcome != CallOutcome::Ok,
            });
            add("user", json!([result]));
        }
    }
    lines
}
