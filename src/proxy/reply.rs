//! A reply that an agent was given, in the form that a cassette stores.

use serde_json::{Map, Value};

use crate::json::{list, text_of};
use crate::message::ToolCall;
use crate::model::{Reply, ReportedTokens, ScriptedCall, ScriptedTurn};
use crate::record::Usage;

/// The blocks and items that a replay writes from a turn's text and calls, or does not need.
const REBUILT_OR_DROPPED: &str =
    "text tool_use message function_call custom_tool_call thinking redacted_thinking reasoning";

/// One reply, with the paths and handles of this run.
pub(super) struct GivenReply {
    pub turn: ScriptedTurn,
    /// The id of each of the turn's calls.
    pub call_ids: Vec<String>,
    /// What it cost, which is nothing in a replay.
    pub usage: Usage,
}

impl From<Reply> for GivenReply {
    fn from(Reply { turn, finish, usage }: Reply) -> Self {
        let items = turn.native.as_ref().map(|native| list(&native.content)).unwrap_or_default();
        let mut calls: Vec<_> = turn.calls.into_iter().map(|call| json_call(call, items)).collect();
        // The built-in agent has no tool that takes plain text, so its reader leaves those calls out.
        calls.extend(items.iter().filter(|item| item["type"] == "custom_tool_call").map(text_call));
        calls.sort_by_key(|(id, _)| items.iter().position(|item| item["call_id"] == **id));
        let (call_ids, calls) = calls.into_iter().unzip();
        let is_kept =
            |item: &&Value| !REBUILT_OR_DROPPED.split(' ').any(|kind| item["type"] == kind);
        let turn = ScriptedTurn {
            text: turn.text,
            calls,
            finish,
            items: items.iter().filter(is_kept).cloned().collect(),
            tokens: Some(ReportedTokens {
                input: usage.prompt_tokens(),
                output: usage.output_tokens,
            }),
            ..ScriptedTurn::default()
        };
        Self { turn, call_ids, usage }
    }
}

fn json_call(call: ToolCall, items: &[Value]) -> (String, ScriptedCall) {
    let item = items.iter().find(|item| item["call_id"] == *call.id);
    let scripted = ScriptedCall {
        tool: call.name,
        namespace: item.and_then(namespace_of),
        input: if let Value::Object(input) = call.input { input } else { Map::new() },
        malformed: call.malformed,
        ..ScriptedCall::default()
    };
    (call.id, scripted)
}

fn text_call(item: &Value) -> (String, ScriptedCall) {
    let scripted = ScriptedCall {
        tool: text_of(&item["name"]).to_owned(),
        namespace: namespace_of(item),
        freeform: true,
        input: Map::from_iter([("input".to_owned(), text_of(&item["input"]).into())]),
        ..ScriptedCall::default()
    };
    (text_of(&item["call_id"]).to_owned(), scripted)
}

fn namespace_of(item: &Value) -> Option<String> {
    item["namespace"].as_str().map(str::to_owned)
}
