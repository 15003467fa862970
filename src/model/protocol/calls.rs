//! Tool calls as models send them, made fit to run and to be sent back.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::message::{Message, ToolCall};

/// Leaves room for the records that hold an input, within what JSON and YAML readers take.
pub(super) const DEEPEST_INPUT: usize = 64;
const LONGEST_NAME: usize = 64;

/// The calls of one reply.
pub struct Calls<'a> {
    earlier_ids: HashSet<&'a str>,
    calls: Vec<ToolCall>,
}

impl<'a> Calls<'a> {
    pub fn after(history: &'a [Message]) -> Self {
        let calls = history.iter().flat_map(|message| match message {
            Message::Assistant(turn) => &turn.calls[..],
            _ => &[],
        });
        Self { earlier_ids: calls.map(|call| call.id.as_str()).collect(), calls: Vec::new() }
    }

    /// `arguments` are JSON text, or the object itself. A missing or used id is replaced.
    pub(super) fn add(&mut self, id: &str, name: &str, arguments: Value) -> &ToolCall {
        let used = self.earlier_ids.contains(id) || self.calls.iter().any(|call| call.id == id);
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

/// Never repairs: arguments that were cut short would be run as if they were whole.
fn parse(arguments: Value) -> Result<Value, String> {
    let fits = |input: &Value| input.is_object() && depth(input) <= DEEPEST_INPUT;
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

/// A name or an id as the APIs take it back. A model can make up a tool whose name they refuse.
pub(super) fn identifier(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name.len() {
        0 => "unnamed".into(),
        ..=LONGEST_NAME if name.chars().all(allowed) => name.into(),
        _ => name.chars().map(|c| if allowed(c) { c } else { '_' }).take(LONGEST_NAME).collect(),
    }
}
