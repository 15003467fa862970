//! A scripted turn as each API would send it.

use serde_json::{Value, json};

use super::http::Response;
use super::rules::{Conversation, list, sign, text};
use super::{Protocol, Request, Scripted};

pub struct Reply<'a> {
    pub request: &'a Request,
    pub conversation: &'a Conversation,
    pub turn: &'a Value,
    pub id: String,
}

struct Call<'a> {
    id: String,
    name: &'a Value,
    arguments: String,
}

impl Reply<'_> {
    pub fn response(&self) -> Response {
        let (whole, events) = match self.request.protocol() {
            Protocol::Anthropic => self.anthropic(),
            Protocol::Responses => self.responses(),
            Protocol::Chat => self.chat(),
        };
        if self.turn["plain"] == true || self.request.body["stream"] != true {
            return Response::new(200, "application/json", [whole.to_string()]);
        }
        Response::new(200, "text/event-stream", events.iter().map(frame))
    }

    fn calls(&self) -> Vec<Call<'_>> {
        let calls = list(&self.turn["calls"]).iter().enumerate();
        let calls = calls.map(|(index, call)| {
            let input = || call.get("input").map_or("{}".into(), Value::to_string);
            let raw = call.get("arguments").or(call.get("malformed"));
            let arguments = raw.map_or_else(input, |raw| text(raw).to_owned());
            Call { id: format!("{}x{index}", self.id), name: &call["tool"], arguments }
        });
        calls.collect()
    }

    /// Uncached input, cache reads, cache writes and output.
    fn usage(&self) -> Option<[u64; 4]> {
        match self.turn.get("usage") {
            None => Some([self.request.text.len() as u64 / 4, 0, 0, 10]),
            Some(Value::Null) => None,
            Some(usage) => Some(
                ["input", "cacheRead", "cacheWrite", "output"]
                    .map(|name| usage[name].as_u64().unwrap_or(0)),
            ),
        }
    }

    fn openai_usage(&self, input_name: &str, output_name: &str) -> Value {
        let Some([fresh, read, written, output]) = self.usage() else { return Value::Null };
        json!({
            format!("{input_name}_tokens"): fresh + read + written,
            format!("{input_name}_tokens_details"): {"cached_tokens": read, "cache_write_tokens": written},
            format!("{output_name}_tokens"): output,
        })
    }

    fn anthropic(&self) -> (Value, Vec<Value>) {
        let said = text(&self.turn["text"]);
        let thinking = text(&self.turn["thinking"]);
        let calls = self.calls();
        let signature = sign(&self.conversation.prefix, thinking);
        let mut content = Vec::new();
        let mut events = Vec::new();
        let mut add = |whole: Value, start: Value, deltas: Vec<Value>| {
            let at = |kind: &str| json!({"type": kind, "index": content.len()});
            events.push(at("content_block_start").with("content_block", start));
            events.extend(
                deltas.into_iter().map(|delta| at("content_block_delta").with("delta", delta)),
            );
            events.extend([json!({"type": "ping"}), at("content_block_stop")]);
            content.push(whole);
        };
        let deltas = |kind: &str, field: &str, all: &str| -> Vec<Value> {
            pieces(all).map(|piece| json!({"type": kind, field: piece})).collect()
        };
        let mut thought = deltas("thinking_delta", "thinking", thinking);
        thought.push(json!({"type": "signature_delta", "signature": signature}));
        add(
            json!({"type": "thinking", "thinking": thinking, "signature": signature}),
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            thought,
        );
        // The API does send empty text blocks, which it then refuses to take back.
        let start = json!({"type": "text", "text": ""});
        add(start.clone().with("text", said), start, deltas("text_delta", "text", said));
        for Call { id, name, arguments } in &calls {
            let start =
                json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}});
            let input: Value = serde_json::from_str(arguments).unwrap_or(arguments.as_str().into());
            add(
                start.clone().with("input", input),
                start,
                deltas("input_json_delta", "partial_json", arguments),
            );
        }
        let stop = self.turn["finish"].as_str().unwrap_or(if calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        });
        if stop == "pause_turn" {
            let search =
                json!({"type": "server_tool_use", "id": "srv", "name": "search", "input": {}});
            add(search.clone(), search, Vec::new());
        }
        let usage = self.usage().map_or(json!({}), |[input, read, written, output]| {
            json!({"input_tokens": input, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": output})
        });
        let message = json!({"id": "msg", "type": "message", "role": "assistant", "content": [], "stop_reason": null});
        let so_far = usage
            .clone()
            .with("output_tokens", usage["output_tokens"].as_u64().map(|all| all.min(1)));
        events.insert(
            0,
            json!({"type": "message_start", "message": message.clone().with("usage", so_far)}),
        );
        let last = json!({"input_tokens": null, "output_tokens": usage["output_tokens"]});
        events
            .push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last}));
        events.push(json!({"type": "message_stop"}));
        (message.with("content", content).with("stop_reason", stop).with("usage", usage), events)
    }

    fn responses(&self) -> (Value, Vec<Value>) {
        let said = text(&self.turn["text"]);
        let thinking = text(&self.turn["thinking"]);
        let finish = text(&self.turn["finish"]);
        let mut output = vec![json!({
            "type": "reasoning",
            "id": format!("rs_{}", self.id),
            "summary": [{"type": "summary_text", "text": thinking}],
            "encrypted_content": sign(&self.conversation.prefix, thinking),
        })];
        let part = match finish {
            "refusal" => json!({"type": "refusal", "refusal": said}),
            _ => json!({"type": "output_text", "text": said, "annotations": []}),
        };
        if !said.is_empty() || finish == "refusal" {
            output.push(json!({"type": "message", "id": "msg", "role": "assistant", "phase": "commentary", "content": [part]}));
        }
        output.extend(self.calls().iter().map(|Call { id, name, arguments }| {
            json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"), "name": name, "arguments": arguments})
        }));
        let mut events = vec![
            json!({"type": "response.created", "response": {"status": "in_progress", "error": null}}),
        ];
        for item in &output {
            events.push(
                json!({"type": "response.output_item.added", "item": {"type": item["type"]}}),
            );
            for (kind, all) in [
                ("output_text", &item["content"][0]["text"]),
                ("function_call_arguments", &item["arguments"]),
            ] {
                events.extend(pieces(text(all)).map(
                    |piece| json!({"type": format!("response.{kind}.delta"), "delta": piece}),
                ));
            }
            events.push(json!({"type": "response.output_item.done", "item": item}));
        }
        let (status, details) = match finish {
            "" | "refusal" => ("completed", Value::Null),
            "max_tokens" => ("incomplete", json!({"reason": "max_output_tokens"})),
            reason => ("incomplete", json!({"reason": reason})),
        };
        let usage = self.openai_usage("input", "output");
        let response = json!({"status": status, "error": null, "incomplete_details": details, "output": output, "usage": usage});
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        (response, events)
    }

    fn chat(&self) -> (Value, Vec<Value>) {
        let thinking = text(&self.turn["thinking"]);
        let finish = text(&self.turn["finish"]);
        let field = if finish == "refusal" { "refusal" } else { "content" };
        let mut message = json!({"role": "assistant", "content": null});
        let mut deltas = vec![message.clone()];
        for (field, all) in [("reasoning_content", thinking), (field, text(&self.turn["text"]))] {
            message[field] = Some(all).filter(|all| !all.is_empty()).into();
            deltas.extend(pieces(all).map(|piece| json!({field: piece})));
        }
        let mut calls = Vec::new();
        for (index, Call { id, name, arguments }) in self.calls().into_iter().enumerate() {
            let id = format!("call_{id}{}", if thinking.is_empty() { "" } else { "_reasoned" });
            let call = |arguments: &str| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            deltas.push(json!({"tool_calls": [call("").with("index", index)]}));
            deltas.extend(pieces(&arguments).map(
                |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
            ));
            calls.push(call(&arguments));
        }
        let reason = match finish {
            "" if !calls.is_empty() => "tool_calls",
            "" | "refusal" => "stop",
            "max_tokens" => "length",
            other => other,
        };
        let chunk = |delta, reason: Option<&str>| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": null});
        let mut events: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
        let usage = self.openai_usage("prompt", "completion");
        let wanted = self.request.body["stream_options"]["include_usage"] == true;
        events.extend([
            chunk(json!({}), Some(reason)),
            json!({"choices": [], "usage": wanted.then_some(&usage)}),
            json!("[DONE]"),
        ]);
        let choice = json!({"index": 0, "message": message.with("tool_calls", calls), "finish_reason": reason});
        (json!({"choices": [choice], "usage": usage}), events)
    }
}

/// Splits a text into two halves, and leaves out an empty half.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let halves: [&str; 2] = text.split_at(text.floor_char_boundary(text.len() / 2)).into();
    halves.into_iter().filter(|half| !half.is_empty())
}

fn frame(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        _ => format!("data: {event}\n\n"),
    }
}

pub fn stream_error(protocol: Protocol) -> String {
    frame(&match protocol {
        Protocol::Anthropic => {
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        }
        Protocol::Responses => {
            json!({"type": "response.failed", "response": {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}})
        }
        Protocol::Chat => json!({"error": {"code": 502, "message": "Overloaded"}}),
    })
}

pub fn error(protocol: Protocol, status: u16, code: Option<&str>, message: &str) -> Response {
    let kind = match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let error = json!({"type": kind, "message": message});
    let body = match protocol {
        Protocol::Anthropic => {
            json!({"type": "error", "error": error.with("details", json!({"error_code": code}))})
        }
        _ => json!({"error": error.with("param", Value::Null).with("code", code)}),
    };
    Response::new(status, "application/json", [body.to_string()])
}
