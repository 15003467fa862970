//! Writes a cassette turn as a response of OpenAI's Responses API.

use serde_json::{Value, json};

use super::answer::{Answer, arguments, unix_time, with_fields};
use crate::json::list;
use crate::record::Finish;

pub fn response_body(answer: &Answer<'_>) -> Value {
    let turn = answer.turn;
    let message =
        (!turn.text.is_empty() || (turn.calls.is_empty() && turn.items.is_empty())).then(|| {
            json!({
                "type": "message",
                "id": format!("msg_{}", answer.id),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": turn.text, "annotations": []}],
            })
        });
    let calls = answer.calls().map(|(id, call)| {
        let mut item = if call.freeform {
            json!({"type": "custom_tool_call", "id": format!("ctc_{id}"), "input": call.input.get("input")})
        } else {
            json!({"type": "function_call", "id": format!("fc_{id}"), "arguments": arguments(call)})
        };
        if let Some(namespace) = &call.namespace {
            item["namespace"] = json!(namespace);
        }
        with_fields(&item, json!({"call_id": id, "name": call.tool, "status": "completed"}))
    });
    let cut_by = match turn.finish {
        Finish::MaxTokens | Finish::ContextFull => Some("max_output_tokens"),
        Finish::Refusal => Some("content_filter"),
        Finish::Complete | Finish::Paused | Finish::Discarded => None,
    };
    json!({
        "id": format!("resp_{}", answer.id),
        "object": "response",
        "created_at": unix_time(),
        "model": answer.model,
        "status": if cut_by.is_some() { "incomplete" } else { "completed" },
        "incomplete_details": cut_by.map(|reason| json!({"reason": reason})),
        "error": null,
        "output": turn.items.iter().cloned().chain(message).chain(calls).collect::<Value>(),
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens(),
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens(),
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.total_tokens(),
        },
    })
}

pub fn events(response: Value) -> Vec<Value> {
    let mut events = Vec::new();
    let mut emit = |kind: &str, fields: Value| {
        let head = json!({"type": format!("response.{kind}"), "sequence_number": events.len()});
        events.push(with_fields(&head, fields));
    };
    let begun =
        json!({"status": "in_progress", "incomplete_details": null, "output": [], "usage": null});
    emit("created", json!({"response": with_fields(&response, begun)}));
    for (index, item) in list(&response["output"]).iter().enumerate() {
        let of_item = json!({"item_id": item["id"], "output_index": index});
        let added = |emptied: Value| {
            let item = with_fields(&with_fields(item, emptied), json!({"status": "in_progress"}));
            json!({"output_index": index, "item": item})
        };
        if let [part] = list(&item["content"]) {
            let of_part =
                |fields| with_fields(&with_fields(&of_item, json!({"content_index": 0})), fields);
            emit("output_item.added", added(json!({"content": []})));
            emit(
                "content_part.added",
                of_part(json!({"part": with_fields(part, json!({"text": ""}))})),
            );
            emit("output_text.delta", of_part(json!({"delta": part["text"], "logprobs": []})));
            emit("output_text.done", of_part(json!({"text": part["text"], "logprobs": []})));
            emit("content_part.done", of_part(json!({"part": part})));
        } else if item["type"] != "function_call" {
            emit("output_item.added", added(json!({})));
        } else {
            let done = json!({"name": item["name"], "arguments": item["arguments"]});
            emit("output_item.added", added(json!({"arguments": ""})));
            emit(
                "function_call_arguments.delta",
                with_fields(&of_item, json!({"delta": item["arguments"]})),
            );
            emit("function_call_arguments.done", with_fields(&of_item, done));
        }
        emit("output_item.done", json!({"output_index": index, "item": item}));
    }
    emit(response["status"].as_str().unwrap_or_default(), json!({"response": response}));
    events
}
