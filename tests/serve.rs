//! `nano serve`. The official SDKs drive it too, in `ci/support/interop/checks/sdks`.

use serde_json::{Value, json};

use crate::support::*;

fn delegate(prompt: &str, turns: &[Value]) -> Value {
    let input =
        json!({"description": "Help", "subagent_type": "general-purpose", "prompt": prompt});
    json!({"tool": "Task", "input": input, "turns": turns})
}

#[test]
fn many_clients_share_it_in_all_three_protocols() {
    let hook = "test -e second || { echo 'Go on.' >&2; exit 2; }";
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": hook}]}]});
    let project = Project::with_task(&format!("oracle: 'true'\nreport: [log]\nhooks: {hooks}"));
    project.write("t/CLAUDE.md", "Be brief.").script("t", &[
        say("Not yet."),
        json!({"calls": [{"tool": "Bash", "malformed": "{\"comm"}, bash("echo main >> log")["calls"][0]]}),
        bash("echo discarded >> log").with("finish", "discarded"),
        json!({"calls": [
            delegate("Look.", &[bash("echo one >> log"), say("Looked.")]),
            delegate("Then\nLook.", &[bash("echo two >> log"), say("Looked again.")]),
        ]}),
        say(""),
        bash("touch second"),
        say("Done."),
    ]);
    let served = Served::start(&project, &["t/cassette.yaml"]);
    Protocol::each(|protocol| {
        let results =
            served.run(protocol, &project, &["--repeat", "3", "--jobs", "3"]).exits(0).results();
        assert_eq!(results.len(), 3);
        for result in results {
            assert_eq!(
                [&result["files"]["log"], &result["finalMessage"]],
                ["main\none\ntwo\n", "Done."]
            );
            assert_eq!(result["transcript"][1]["calls"][0]["malformed"], "{\"comm");
            assert_eq!(result["warnings"], json!([]));
        }
    });
}

#[test]
fn a_reply_ends_as_the_cassette_says() {
    for finish in ["max_tokens", "refusal"] {
        let project = Project::with_task("oracle: test ! -e ran");
        project.script("t", &[bash("touch ran").with("finish", finish)]);
        let served = Served::start(&project, &["t"]);
        Protocol::each(|protocol| {
            assert_eq!(served.run(protocol, &project, &[]).exits(0).result()["stopReason"], finish)
        });
    }
}

#[test]
fn a_request_that_is_not_streamed_gets_plain_json() {
    let project = Project::new();
    project.script("t", &[bash("ls").with("text", "Looking.")]);
    let served = Served::start(&project, &["t", "--delay", "10ms"]);
    let messages = json!({"model": "m", "messages": [{"role": "user", "content": "Hi."}]});
    let arguments = json!("{\"command\":\"ls\"}");
    for (path, request, pointer, expected) in [
        ("/v1/messages?beta=true", &messages, "/content/1/input", &json!({"command": "ls"})),
        (
            "/v1/responses",
            &json!({"model": "m", "input": "Hi."}),
            "/output/1/arguments",
            &arguments,
        ),
        (
            "/chat/completions",
            &messages,
            "/choices/0/message/tool_calls/0/function/arguments",
            &arguments,
        ),
    ] {
        let (status, body) = post(&format!("{}{path}", served.url), &request.to_string());
        let body: Value = serde_json::from_str(&body).unwrap();
        assert_eq!((status, body.pointer(pointer)), (200, Some(expected)), "{body}");
    }
}

#[test]
fn a_freeform_call_in_the_history_leads_to_the_next_turn() {
    let project = Project::new();
    let call = json!({"tool": "apply_patch", "freeform": true, "input": {"input": "x"}});
    project.script("t", &[json!({"calls": [call]}), say("Done.")]);
    let served = Served::start(&project, &["t"]);
    let reply_to = |input: Value| {
        let request = json!({"model": "m", "input": input}).to_string();
        let (_, body) = post(&format!("{}/v1/responses", served.url), &request);
        serde_json::from_str::<Value>(&body).unwrap()["output"][0].take()
    };
    let prompt = json!({"role": "user", "content": "Hi."});
    let call = reply_to(json!([prompt]));
    assert_eq!(call["type"], "custom_tool_call");
    let result = json!({"type": "custom_tool_call_output", "call_id": call["call_id"]});
    assert_eq!(reply_to(json!([prompt, call, result]))["content"][0]["text"], "Done.");
}

#[test]
fn a_request_that_it_cannot_answer_is_told_why() {
    let project = Project::with_task("oracle: 'true'");
    project.script("t", &[bash("true")]);
    let served = Served::start(&project, &["t"]);
    served
        .run(Protocol::Anthropic, &project, &[])
        .exits(2)
        .says("the cassette ran out: the agent needs turn 2");
    let far = json!({"messages": [{"role": "assistant", "content": [{"id": format!("call_{}_1", usize::MAX)}]}]});
    for (path, body, status, message) in [
        ("/v1/messages", "{", 400, "not valid JSON"),
        ("/v1/messages", "[]", 400, "`messages` must be a list"),
        ("/v1/messages", &far.to_string(), 400, "ran out"),
        (
            "/v1/responses",
            r#"{"input": "Hi.", "previous_response_id": "r"}"#,
            400,
            "stores no response",
        ),
        ("/v1/embeddings", "{}", 404, "POST /v1/messages"),
    ] {
        let answer = post(&format!("{}{path}", served.url), body);
        assert!(answer.0 == status && answer.1.contains(message), "{answer:?}");
    }
}

#[test]
fn trouble_at_the_start_is_named() {
    let project = Project::new();
    project.nano(&["serve", "missing.yaml"]).exits(2).says("missing.yaml: cannot be read");
    let twins = [delegate("Look.", &[say("One.")]), delegate("Look.", &[say("Two.")])];
    project.script("t", &[json!({"calls": twins})]);
    let served = Served::start(&project, &["t"]);
    assert!(project.read("serve.log").contains("two subagents have the prompt \"Look.\""));
    let port = served.url.rsplit(':').next().unwrap();
    project.nano(&["serve", "t", "--port", port]).exits(2).says("leave out --port");
}
