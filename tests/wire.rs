//! Replies as real servers write them: the captures, and the known quirks of Chat Completions.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Answers the first request with `response`. Gives the result, and the requests.
fn receive(protocol: Protocol, response: Value) -> (Value, Vec<Request>) {
    let server = Server::start(&[json!({"fault": response}), say("Done.")]);
    let run =
        server.run_as(protocol, &Project::with_task("oracle: 'true'"), &["--retry-time", "0"]);
    (run.result(), server.requests())
}

fn calls(turn: &Value) -> Value {
    let calls = turn["calls"].as_array().unwrap_or_else(|| panic!("no turn")).iter();
    calls
        .map(|call| json!([call["tool"], call.get("malformed").unwrap_or(&call["input"])]))
        .collect()
}

/// The relevant fields of a result, in the form of the table below.
fn summarize(result: &Value) -> Value {
    let Some(turn) = result["transcript"].get(0) else {
        return json!([result["stopReason"], result["error"]["fatal"] == true]);
    };
    let usage =
        ["inputTokens", "cacheReadTokens", "outputTokens"].map(|count| &turn["usage"][count]);
    let usage = if result["warnings"] == json!([]) { json!(usage) } else { json!("estimated") };
    json!([turn["text"], calls(turn), turn["finish"], usage])
}

#[test]
fn every_capture_parses_whole_and_split_at_every_byte() {
    let edit = json!([["edit_file", {"path": "sum.js", "old": "a - b", "new": "a + b"}]]);
    let read = json!([["read_file", {"path": "sum.js"}]]);
    let cut = json!([["edit_file", "{\"path\": \"sum.js"]]);
    let expected = json!({
        "anthropic-text-end-turn.sse": ["Done.", [], "complete", [1, 27, 3]],
        "anthropic-tool-call.sse": ["", edit, "complete", [1, 308, 49]],
        "anthropic-truncated-tool-call.sse": ["", cut, "max_tokens", [1, 308, 24]],
        "openai-after-tool-result.sse": ["", edit, "complete", [17, 357, 49]],
        "openai-read-file.sse": ["", read, "complete", [317, 0, 32]],
        "openai-text-end-turn.sse": ["Done.", [], "complete", "estimated"],
        "openai-text.sse": ["The given question lacks the necessary format for a tool call.", [], "complete", [278, 0, 13]],
        "openai-tool-call.sse": ["", edit, "complete", [309, 0, 49]],
        "openai-truncated-tool-call.sse": ["", cut, "max_tokens", [1, 308, 24]],
        "responses-tool-call.sse": ["", read, "complete", [10, 284, 33]],
        "anthropic-error-context-overflow.400.json": ["error", false],
        "anthropic-error-malformed-json.500.json": ["error", false],
        "anthropic-error-no-messages.500.json": ["error", false],
        "anthropic-error-wrong-key.401.json": ["error", true],
        "openai-error-bad-arguments-in-history.500.json": ["error", false],
        "openai-error-context-overflow.400.json": ["error", false],
        "openai-error-malformed-json.500.json": ["error", false],
        "openai-error-no-messages.400.json": ["error", false],
        "openai-error-wrong-key.401.json": ["error", true],
    });
    let captures = walkdir::WalkDir::new(shipped("fixtures/wire")).min_depth(2);
    let captures: Vec<_> = captures.into_iter().map(Result::unwrap).collect();
    assert_eq!(captures.len(), expected.as_object().unwrap().len());
    for capture in captures {
        let name = capture.file_name().to_str().unwrap();
        let body = fs::read_to_string(capture.path()).unwrap();
        let protocol = match name.split('-').next().unwrap() {
            "anthropic" => Protocol::Anthropic,
            "responses" => Protocol::Responses,
            _ => Protocol::Chat,
        };
        let status: u16 = name.split('.').nth(1).unwrap().parse().unwrap_or(200);
        for bytewise in [false, true] {
            let (result, _) =
                receive(protocol, json!({"status": status, "body": body, "bytewise": bytewise}));
            assert_eq!(summarize(&result), expected[name], "{name}: {result}");
            if let Some(error) = result["error"]["message"].as_str() {
                let sent: Value = serde_json::from_str(&body).unwrap();
                assert!(error.contains(sent["error"]["message"].as_str().unwrap()), "{error}");
                assert_eq!(error.contains("is too large"), name.contains("overflow"), "{error}");
            }
        }
    }
}

#[test]
fn every_spelling_of_an_event_stream_reads_the_same() {
    let capture = shipped("fixtures/wire/llama-cpp/anthropic-text-end-turn.sse");
    let clean = fs::read_to_string(capture).unwrap().replace("Done", "Fertig é€😀");
    for body in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace("data: ", "data:"),
        clean.replace("event: ", ": keep-alive\nid: 1\nunknown: field\nevent: "),
        clean.replace("\n\n", "\n\nevent: future\ndata: {\"type\": \"future\"}\n\n"),
        clean.trim_end().to_owned(),
        format!("\u{feff}\n\n{clean}"),
        format!("\r\n\r\n\u{feff}{clean}"),
    ] {
        for bytewise in [true, false] {
            let response = json!({"body": body, "bytewise": bytewise});
            let (result, _) = receive(Protocol::Anthropic, response);
            assert_eq!(result["finalMessage"], "Fertig é€😀.", "{body}\n{result}");
        }
    }
}

fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
}

fn stream(chunks: &[Value]) -> Value {
    let frames: String =
        chunks.iter().map(|chunk| format!(": PROCESSING\n\ndata: {chunk}\n\n")).collect();
    json!({"body": frames + "data: [DONE]\n\n"})
}

/// One delta of a call, without the fields that are null.
fn piece(
    index: Option<u32>,
    id: Option<&str>,
    name: Option<&str>,
    arguments: impl Into<Value>,
) -> Value {
    let mut function = json!({"name": name, "arguments": arguments.into()});
    function.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let mut call = json!({"index": index, "id": id, "function": function});
    call.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    chunk(json!({"role": "assistant", "tool_calls": [call]}), None)
}

#[test]
fn calls_are_assembled_whatever_the_server_does_with_indices_ids_and_names() {
    let x = Some("x");
    let y = Some("y");
    let f = Some("f");
    let zero = Some(0);
    let one = Some(1);
    let two = Some(2);
    let empty = Some("");
    let head = "{\"n\":";
    let tail = "1}";
    let second = "{\"n\":2}";
    for (quirk, pieces) in [
        ("no index", [(None, x, f, head), (None, None, None, tail), (None, y, f, second)]),
        ("index always 0", [(zero, x, f, head), (zero, None, None, tail), (zero, y, f, second)]),
        ("first index 1", [(one, x, f, head), (one, None, None, tail), (two, y, f, second)]),
        ("interleaved", [(zero, x, f, head), (one, y, f, second), (zero, None, None, tail)]),
        ("no id", [(zero, None, f, head), (zero, None, None, tail), (one, None, f, second)]),
        (
            "empty id, no index",
            [(None, empty, f, head), (None, empty, empty, tail), (None, empty, f, second)],
        ),
        ("one id for all", [(zero, x, f, head), (zero, x, None, tail), (one, x, f, second)]),
        ("id and name repeated", [(zero, x, f, head), (zero, x, f, tail), (one, y, f, second)]),
        (
            "a new id for each piece",
            [(zero, x, f, head), (zero, Some("z"), None, tail), (one, y, f, second)],
        ),
    ] {
        let mut chunks: Vec<_> =
            pieces.map(|(index, id, name, text)| piece(index, id, name, text)).into();
        chunks.push(chunk(json!({}), Some("stop")));
        let (result, _) = receive(Protocol::Chat, stream(&chunks));
        assert_eq!(
            calls(&result["transcript"][0]),
            json!([["f", {"n": 1}], ["f", {"n": 2}]]),
            "{quirk}"
        );
        assert_eq!(result["turns"], 2, "{quirk}");
    }
}

#[test]
fn arguments_and_endings_are_taken_as_servers_send_them() {
    let call = |arguments: Value| piece(Some(0), Some("x"), Some("f"), arguments);
    let end = chunk(json!({}), Some("tool_calls"));
    let last = chunk(
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "1}"}}]}),
        Some("tool_calls"),
    );
    let legacy = chunk(
        json!({"function_call": {"name": "f", "arguments": "{\"n\":1}"}}),
        Some("function_call"),
    );
    for (quirk, chunks, input) in [
        ("an object", vec![call(json!({"n": 1})), end.clone()], json!({"n": 1})),
        ("no arguments", vec![call(json!("")), end.clone()], json!({})),
        ("hidden truncation", vec![call(json!("{\"n\":")), end], json!("{\"n\":")),
        ("finish with the last data", vec![call(json!("{\"n\":")), last], json!({"n": 1})),
        ("no finish reason", vec![call(json!("{\"n\":1}"))], json!({"n": 1})),
        ("the legacy field", vec![legacy], json!({"n": 1})),
    ] {
        let (result, _) = receive(Protocol::Chat, stream(&chunks));
        assert_eq!(calls(&result["transcript"][0]), json!([["f", input]]), "{quirk}");
    }
}

#[test]
fn reasoning_goes_back_in_the_fields_that_it_came_in() {
    let signature = json!({"google": {"thought_signature": "abc"}});
    let detail = |fields: Value| {
        chunk(
            json!({"reasoning_details": [fields.with("type", "reasoning.text").with("index", 0)]}),
            None,
        )
    };
    let call = json!({"id": "x", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": signature});
    let (_, requests) = receive(
        Protocol::Chat,
        stream(&[
            chunk(json!({"reasoning_content": "One ", "reasoning": "Two "}), None),
            chunk(json!({"reasoning_content": "more.", "reasoning": "more."}), None),
            detail(json!({"text": "Three "})),
            detail(json!({"text": "more.", "signature": "s"})),
            chunk(json!({"tool_calls": [call]}), Some("tool_calls")),
        ]),
    );
    let expected = json!({
        "role": "assistant",
        "content": null,
        "tool_calls": [call],
        "reasoning_content": "One more.",
        "reasoning": "Two more.",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Three more.", "signature": "s"}],
    });
    assert_eq!(requests[1].history()[2], expected);
}

#[test]
fn what_nests_too_deeply_to_be_stored_does_not_go_back() {
    for (levels, goes_back) in [(60, true), (100, false)] {
        let extra = (0..levels).fold(json!("core"), |inner, _| json!([inner]));
        let function = json!({"name": "f", "arguments": "{}"});
        let call = json!({"id": "x", "function": function, "extra_content": extra});
        let block = json!({"type": "tool_use", "id": "x", "name": "f", "input": {}, "more": extra});
        let item = json!({"type": "function_call", "call_id": "x", "name": "f", "more": extra});
        for (protocol, body) in [
            (Protocol::Chat, json!({"choices": [{"message": {"tool_calls": [call]}}]})),
            (Protocol::Anthropic, json!({"content": [block], "stop_reason": "tool_use"})),
            (Protocol::Responses, json!({"output": [item], "status": "completed"})),
        ] {
            let (result, requests) = receive(protocol, json!({"body": body}));
            assert_eq!(result["finalMessage"], "Done.", "{result}");
            assert_eq!(requests[1].text.contains(r#"["core"]"#), goes_back, "{body}");
        }
    }
}

#[test]
fn redacted_thinking_goes_back_unchanged() {
    let content = json!([{"type": "redacted_thinking", "data": "opaque"}, {"type": "tool_use", "id": "x", "name": "f", "input": {}, "caller": {"type": "direct"}}]);
    let (_, requests) = receive(
        Protocol::Anthropic,
        json!({"body": {"content": content, "stop_reason": "tool_use"}}),
    );
    assert_eq!(requests[1].history()[1]["content"], content);
}

#[test]
fn overflow_is_recognised_as_each_server_words_it() {
    let in_stream = |event: Value| json!({"body": format!("data: {event}\n\n")});
    let error = |status: u16, body: Value| json!({"status": status, "body": body});
    for (protocol, response) in [
        (
            Protocol::Anthropic,
            json!({"status": 413, "body": "<html>Request Entity Too Large</html>"}),
        ),
        (
            Protocol::Chat,
            error(
                400,
                json!({"error": {"message": "Input tokens exceed the configured limit of 272000 tokens."}}),
            ),
        ),
        (
            Protocol::Chat,
            error(
                400,
                json!({"object": "error", "message": "This model's maximum context length is 4096 tokens.", "code": 400}),
            ),
        ),
        (
            Protocol::Chat,
            error(
                400,
                json!([{"error": {"code": 400, "message": "The input token count (1200000) exceeds the maximum number of tokens allowed (1048575)."}}]),
            ),
        ),
        (
            Protocol::Chat,
            error(
                400,
                json!({"object": "error", "message": "The input (40000 tokens) is longer than the model's context length (32768 tokens)."}),
            ),
        ),
        (
            Protocol::Responses,
            in_stream(
                json!({"type": "error", "code": "context_length_exceeded", "message": "Too long."}),
            ),
        ),
        (
            Protocol::Responses,
            in_stream(
                json!({"type": "response.failed", "response": {"error": {"message": "Your input exceeds the context window of this model."}}}),
            ),
        ),
    ] {
        let server = Server::start(&[bash("true"), say("Done.").with("faults", json!([response]))]);
        let result = server.run_as(protocol, &Project::with_task("oracle: 'true'"), &[]).result();
        assert!(result["transcript"][1]["compaction"].is_object(), "{response}");
    }
}

#[test]
fn json_of_any_shape_causes_no_panic() {
    let shapes = [
        json!(null),
        json!(7),
        json!("x"),
        json!([7]),
        json!([{"type": 7}]),
        json!({"type": "tool_use", "name": 7}),
    ];
    let kinds = [
        "content_block_start",
        "content_block_delta",
        "message_delta",
        "response.output_item.done",
        "message_stop",
        "response.completed",
    ];
    Protocol::each(|protocol| {
        for odd in &shapes {
            let inner = json!({"content": odd, "tool_calls": odd, "output": odd, "usage": odd, "reasoning_details": odd});
            let event = json!({"index": 0, "content_block": odd, "delta": odd, "item": odd, "response": inner, "usage": odd, "choices": [{"delta": inner, "finish_reason": "stop"}]});
            let (result, _) =
                receive(protocol, stream(&kinds.map(|kind| event.clone().with("type", kind))));
            assert!(result["error"].is_null() || result["error"]["kind"] == "model", "{result}");
        }
    });
}
