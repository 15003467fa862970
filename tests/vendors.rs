//! What single vendors and gateways need in a request, and how they word a reply.

use serde_json::{Value, json};

use crate::support::*;

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

/// The body of the first request to this model.
fn first_request(protocol: Protocol, flags: &[&str]) -> Value {
    let server = Server::start(&[say("Done.")]);
    server.run_as(protocol, &project(), flags).exits(0);
    server.requests().remove(0).body
}

/// A workspace with a rule for `sub/`, and a hook that comments on each Read.
fn project_with_notes() -> Project {
    let project = Project::with_files("", &[("sub/CLAUDE.md", "Use tabs."), ("sub/a", "text")]);
    project.hooks(&[("PostToolUse", "Read", json!("echo 'Lint failed.' >&2; exit 2"))]);
    project
}

fn read() -> Value {
    call("Read", json!({"file_path": "sub/a"}))
}

#[test]
fn hook_feedback_and_a_folders_instructions_follow_the_last_result_as_text() {
    Protocol::each(|protocol| {
        let both = json!({"calls": [read()["calls"][0], bash("true")["calls"][0]]});
        let server = Server::start(&[both, say("Done.")]);
        let run = server.run_as(protocol, &project_with_notes(), &[]).exits(0);
        let request = &server.requests()[1];
        let notes = ["Lint failed.", "Use tabs."];
        assert_contains(request.user_texts().last().unwrap(), &["call 1 of 2", notes[0], notes[1]]);
        assert_eq!(request.text.matches(notes[1]).count(), 1);
        assert_contains(&run.observations()[0], &notes);
    });
}

#[test]
fn other_chat_models_get_the_notes_inside_the_result() {
    let server = Server::start(&[read(), say("Done.")]);
    server.run_as(Protocol::Chat, &project_with_notes(), &["--model", "openai-chat/mistral"]);
    let last = server.requests()[1].history().last().unwrap().clone();
    assert_eq!(last["role"], "tool");
    assert_contains(last["content"].as_str().unwrap(), &["text", "Lint failed.", "Use tabs."]);
}

#[test]
fn an_empty_reply_to_notes_gets_one_more_message_and_replays_the_same() {
    let project = project_with_notes();
    let server = Server::start(&[read(), say(""), say("")]);
    let result = server.run(&project, &["--out", "out"]).exits(0).result();
    assert_eq!((&result["stopReason"], &result["turns"]), (&json!("end_turn"), &json!(3)));
    let replay = ["run", "t", "--json", "--cassette", "out/trials/t/1/cassette.yaml"];
    assert_eq!(project.nano(&replay).exits(0).result()["turns"], 3);
    // An older cassette ends at the first empty reply.
    project.script("t", &[read(), say("")]);
    assert_eq!(project.nano(&["run", "t", "--json", "--replay"]).exits(0).result()["turns"], 2);
}

#[test]
fn the_output_cap_is_what_the_model_allows() {
    for (model, cap) in [
        ("claude-haiku-5-5", 128_000),
        ("us.anthropic.claude-opus-5-5", 128_000),
        ("claude-haiku-4-5-20251001", 64_000),
        ("local", 32_000),
    ] {
        assert_eq!(first_request(Protocol::Anthropic, &["--model", model])["max_tokens"], cap);
    }
}

#[test]
fn claude_through_openrouter_is_asked_to_cache() {
    let claude = ["--model", "openai-chat/anthropic/claude-haiku-5.5"];
    let marker = |flags: &[&str]| first_request(Protocol::Chat, flags)["cache_control"].clone();
    assert_eq!(marker(&claude), json!({"type": "ephemeral"}));
    assert_eq!(marker(&[&claude[..], &["--no-prompt-cache"]].concat()), Value::Null);
    assert_eq!(marker(&["--model", "openai-chat/qwen/qwen3"]), Value::Null);
}

#[test]
fn a_call_that_gemini_dropped_is_asked_for_again() {
    for reason in ["function_call_filter: MALFORMED_FUNCTION_CALL", "MALFORMED_FUNCTION_CALL"] {
        let dropped = json!([{"reply": say("I will fix it.").with("finish", reason)}]);
        let server = Server::start(&[bash("touch fixed").with("faults", dropped), say("Done.")]);
        server.run_as(Protocol::Chat, &Project::with_task("oracle: test -e fixed"), &[]).exits(0);
    }
}

#[test]
fn a_policy_error_is_a_refusal_and_is_not_sent_again() {
    for code in ["misalignment_policy_violation", "bio_policy", "cyber_policy"] {
        let error = json!({"code": code, "message": "Blocked."});
        let response = json!({"status": "failed", "error": error, "usage": {"input_tokens": 7}});
        let event = json!({"type": "response.failed", "response": response});
        for (protocol, fault, tokens) in [
            (Protocol::Responses, json!({"body": format!("data: {event}\n\n")}), 7),
            (Protocol::Chat, json!({"status": 403, "body": {"error": error}}), 0),
        ] {
            let server = Server::start(&[say("Never said.").with("fault", fault)]);
            let result = server.run_as(protocol, &project(), &[]).exits(0).result();
            assert_eq!((&result["stopReason"], server.requests().len()), (&json!("refusal"), 1));
            assert_eq!(result["usage"]["inputTokens"], tokens);
            assert_contains(&result["transcript"][0]["text"].to_string(), &[code, "Blocked."]);
        }
    }
}

#[test]
fn a_400_stops_the_run_if_every_trial_would_get_it() {
    for (message, requests) in [
        ("\"thinking.type.disabled\" is not supported for this model.", 1),
        ("This model requires 30-day data retention.", 1),
        ("Something new is wrong.", 3),
        ("tools.9.name: mcp__thinking__a is not allowed.", 5),
    ] {
        let server = Server::start(&[say("Never said.").with("fault", http_error(400, message))]);
        server.run(&project(), &["--repeat", "5", "--jobs", "1"]).exits(2).says(message);
        assert_eq!(server.requests().len(), requests, "{message}");
    }
}

#[test]
fn a_400_after_a_reply_does_not_stop_the_run() {
    let refused = say("Never said.").with("fault", http_error(400, "Invalid thinking block."));
    let result = Server::start(&[bash("true"), refused]).run(&project(), &[]).exits(2).result();
    assert_ne!(result["error"]["fatal"], true);
}

#[test]
fn only_a_model_that_may_reason_is_asked_for_its_reasoning() {
    let include =
        |model| first_request(Protocol::Responses, &["--model", model])["include"].clone();
    assert_eq!(include("gpt-4.1"), Value::Null);
    assert_eq!(include("gpt-6-luna"), json!(["reasoning.encrypted_content"]));

    let error = json!({"message": "Not supported with this model.", "param": "include"});
    let refusal = json!({"status": 400, "body": {"error": error}});
    let server = Server::start(&[bash("true").with("faults", json!([refusal])), say("Done.")]);
    server.run_as(Protocol::Responses, &project(), &["--model", "openai/own"]).exits(0);
    let asked = server.requests().into_iter().map(|it| it.body.get("include").is_some());
    assert_eq!(Vec::from_iter(asked), [true, false, false]);

    let server = Server::start(&[say("Never said.").with("fault", refusal)]);
    server.run_as(Protocol::Responses, &project(), &[]).exits(2);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_key_in_openais_custom_headers_is_masked() {
    let server =
        Server::start(&[say("No.").with("fault", http_error(401, "Bad dummy-header-key"))]);
    let project = project();
    let mut command = project.command(&["run", "t"]);
    command.env("OPENAI_CUSTOM_HEADERS", "Api-Key: dummy-header-key");
    Run::of(server.point(&mut command, Protocol::Chat)).exits(2).says("Bad ***");
}
