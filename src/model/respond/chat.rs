//! Writes a cassette turn as a response of OpenAI's Chat Completions API.

use serde_json::{Value, json};

use super::answer::{Answer, arguments, unix_time, with_fields};
use crate::json::list;
use crate::record::Finish;

pub fn response_body(answer: &Answer<'_>) -> Value {
    let turn = answer.turn;
    let content = (!turn.text.is_empty() || turn.calls.is_empty()).then_some(&turn.text);
    let mut message = json!({"role": "assistant", "content": content});
    if !turn.calls.is_empty() {
        let calls = answer.calls().map(|(id, call)| {
            let function = json!({"name": call.tool, "arguments": arguments(call)});
            json!({"id": id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    let finish_reason = match turn.finish {
        Finish::MaxTokens | Finish::ContextFull => "length",
        Finish::Refusal => "content_filter",
        _ if turn.calls.is_empty() => "stop",
        _ => "tool_calls",
    };
    json!({
        "id": format!("chatcmpl-{}", answer.id),
        "object": "chat.completion",
        "created": unix_time(),
        "model": answer.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": answer.input_tokens(),
            "completion_tokens": answer.output_tokens(),
            "total_tokens": answer.total_tokens(),
        },
    })
}

pub fn stream(completion: Value, include_usage: bool) -> String {
    let choice = &completion["choices"][0];
    let bare = with_fields(
        &completion,
        json!({"object": "chat.completion.chunk", "choices": [], "usage": null}),
    );
    let chunk = |delta: Value, finish_reason: &Value| {
        with_fields(
            &bare,
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}),
        )
    };
    let text = json!({"role": "assistant", "content": choice["message"]["content"]});
    let calls = list(&choice["message"]["tool_calls"]).iter().enumerate();
    let calls = calls
        .map(|(index, call)| json!({"tool_calls": [with_fields(call, json!({"index": index}))]}));
    let deltas = [text].into_iter().chain(calls).map(|delta| chunk(delta, &Value::Null));
    let usage = include_usage.then(|| with_fields(&bare, json!({"usage": completion["usage"]})));
    let chunks = deltas.chain([chunk(json!({}), &choice["finish_reason"])]).chain(usage);
    chunks.map(|chunk| format!("data: {chunk}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
}
