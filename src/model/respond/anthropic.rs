//! Writes a cassette turn as a response of Anthropic's Messages API.

use serde_json::{Value, json};

use super::answer::{Answer, arguments, with_fields};
use crate::json::list;
use crate::record::Finish;

pub fn response_body(answer: &Answer<'_>) -> Value {
    let turn = answer.turn;
    let text = (!turn.text.is_empty()).then(|| json!({"type": "text", "text": turn.text}));
    let calls = answer.calls().map(|(id, call)| {
        let input = call.malformed.as_ref().map_or_else(|| json!(call.input), |raw| json!(raw));
        json!({"type": "tool_use", "id": id, "name": call.tool, "input": input})
    });
    let stop_reason = match turn.finish {
        Finish::Complete if turn.calls.is_empty() => "end_turn",
        Finish::Complete => "tool_use",
        Finish::MaxTokens => "max_tokens",
        Finish::ContextFull => "model_context_window_exceeded",
        Finish::Refusal => "refusal",
        Finish::Paused => "pause_turn",
        Finish::Discarded => "schema_enforcement_failed",
    };
    json!({
        "id": format!("msg_{}", answer.id),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": turn.items.iter().cloned().chain(text).chain(calls).collect::<Value>(),
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {
            "input_tokens": answer.input_tokens(),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": answer.output_tokens(),
        },
    })
}

pub fn events(answer: &Answer<'_>, message: Value) -> Vec<Value> {
    let usage = with_fields(&message["usage"], json!({"output_tokens": 0}));
    let empty = with_fields(&message, json!({"content": [], "stop_reason": null, "usage": usage}));
    let mut events = vec![json!({"type": "message_start", "message": empty})];
    let mut inputs = answer.turn.calls.iter().map(arguments);
    for (index, block) in list(&message["content"]).iter().enumerate() {
        if index < answer.turn.items.len() {
            events.extend([
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_stop", "index": index}),
            ]);
            continue;
        }
        let (emptied, delta) = if block["type"] == "text" {
            (json!({"text": ""}), json!({"type": "text_delta", "text": block["text"]}))
        } else {
            (
                json!({"input": {}}),
                json!({"type": "input_json_delta", "partial_json": inputs.next()}),
            )
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": with_fields(block, emptied)}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    let delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": message["usage"]}));
    events.push(json!({"type": "message_stop"}));
    events
}
