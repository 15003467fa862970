//! Normalizes the tool calls that a model sends, so that they can be run and sent back to the API.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::message::{Message, ToolCall};

/// The deepest nesting of a tool input. Records that contain one must stay within the limits of
/// JSON and YAML parsers.
pub(super) const MAX_INPUT_DEPTH: usize = 64;
const MAX_NAME_LENGTH: usize = 64;

/// Collects the tool calls of one reply, and gives each an id that is unique in the conversation.
pub struct CallCollector<'a> {
    history: &'a [Message],
    calls: Vec<ToolCall>,
}

impl<'a> CallCollector<'a> {
    pub fn after(history: &'a [Message]) -> Self {
        Self { history, calls: Vec::new() }
    }

    /// `arguments` are JSON text, or the object itself. A missing or used id is replaced.
    pub(super) fn add(&mut self, id: &str, name: &str, arguments: Value) -> &ToolCall {
        let earlier = self.history.iter().flat_map(|message| match message {
            Message::Assistant(turn) => &turn.calls[..],
            _ => &[],
        });
        let used = earlier.chain(&self.calls).any(|call| call.id == id);
        let id = if id.is_empty() || used {
            // Nine letters and digits, which is all that the strictest servers take.
            std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
        } else {
            id.to_owned()
        };
        let (input, malformed) = match parse(arguments) {
            Ok(input) => (input, None),
            Err(sent) => (Map::new().into(), Some(sent)),
        };
        self.calls.push_mut(ToolCall { id, name: name.to_owned(), input, malformed })
    }

    pub(super) fn into_vec(self) -> Vec<ToolCall> {
        self.calls
    }
}

/// Parses arguments into an object, or returns them as sent. It never repairs them, because
/// truncated arguments would then run as if they were complete.
fn parse(arguments: Value) -> Result<Value, String> {
    let fits = |input: &Value| input.is_object() && depth(input) <= MAX_INPUT_DEPTH;
    match arguments {
        Value::Null => Ok(Map::new().into()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new().into()),
        Value::String(text) => serde_json::from_str(&text).ok().filter(fits).ok_or(text),
        input if fits(&input) => Ok(input),
        other => Err(other.to_string()),
    }
}

pub(super) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Turns a name or an id into one that the APIs accept. A model can invent a tool name that they
/// would refuse in the next request.
pub(super) fn identifier(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name.len() {
        0 => "unnamed".into(),
        ..=MAX_NAME_LENGTH if name.chars().all(allowed) => name.into(),
        _ => name.chars().map(|c| if allowed(c) { c } else { '_' }).take(MAX_NAME_LENGTH).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_fit_what_the_apis_accept() {
        for (name, expected) in [("Read-2_x", "Read-2_x"), ("a.b é", "a_b__"), ("", "unnamed")] {
            assert_eq!(identifier(name), expected);
        }
        assert_eq!(identifier(&"x".repeat(65)), "x".repeat(64));
    }
}
