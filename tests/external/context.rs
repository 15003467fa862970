//! What an external agent showed its model, as its requests tell it.

use serde_json::{Value, json};

use super::upstream::{Upstream, in_each_protocol_and_tier};
use super::*;

fn context_of(project: &Project, result: &Value) -> Value {
    serde_json::from_str(&trial_file(project, result, "context.json")).unwrap()
}

/// The context after a replay in which the agent sends only these requests.
fn after_requests(project: &Project, path: &str, bodies: &[Value]) -> Value {
    let requests = Vec::from_iter(bodies.iter().map(|body| json!({"path": path, "body": body})));
    project.write("t/requests.json", json!(requests).to_string());
    write_fake_agent(project, json!({"env": {"FAKE_ONLY": "requests.json"}}));
    project.script("t", &vec![say("Done."); bodies.len()]);
    context_of(project, &Run::of(&mut command(project, &["--replay"])).exits(1).result())
}

#[test]
fn texts_and_tools_are_read_in_every_protocol() {
    let schema = json!({"type": "object"});
    let tool = |key: &str| json!({"name": "Bash", "description": "Runs.", key: schema});
    let parts = json!([{"type": "text", "text": "<rules>Use tabs.</rules>"}]);
    let user = json!({"role": "user", "content": parts});
    let system = |role: &str| json!({"role": role, "content": "Be brief."});
    let namespace = json!({"type": "namespace", "name": "all", "tools": [tool("parameters")]});
    let more_tools = json!({"type": "additional_tools", "role": "developer", "tools": [namespace]});
    let function = json!({"type": "function", "function": tool("parameters")});
    let gemini = json!({
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": parts}],
        "tools": [{"functionDeclarations": [tool("parametersJsonSchema")]}],
    });
    let blocks = json!([{"type": "text", "text": "Be brief."}]);
    for (path, body) in [
        (
            "/v1/messages",
            json!({"system": blocks, "messages": [user], "tools": [tool("input_schema")]}),
        ),
        (
            "/v1/responses",
            json!({"instructions": "Be brief.", "input": [user], "tools": [tool("parameters")]}),
        ),
        ("/v1/responses", json!({"input": [more_tools, system("developer"), user]})),
        (
            "/v1/chat/completions",
            json!({"messages": [system("system"), user], "tools": [function]}),
        ),
        ("/v1beta/models/scripted:generateContent", gemini),
    ] {
        let project = project("");
        project.write("t/CLAUDE.md", "Use spaces.\n").write("t/AGENTS.md", "Use tabs.\n");
        let context = after_requests(&project, path, &[body.with("model", "scripted")]);
        let texts = json!([
            {"turn": 1, "role": "system", "text": "Be brief."},
            {"turn": 1, "role": "user", "text": "<rules>Use tabs.</rules>"},
        ]);
        let tools = json!([tool("inputSchema").with("turn", 1)]);
        assert_eq!(
            context["threads"],
            json!([{"callId": null, "texts": texts, "tools": tools}]),
            "{path}"
        );
        let instructions = json!([
            {"path": "CLAUDE.md", "shown": []},
            {"path": "AGENTS.md", "shown": [{"thread": 0, "turn": 1, "inResult": false}]},
        ]);
        assert_eq!(context["instructions"], instructions, "{path}");
    }
}

#[test]
fn a_subagent_has_its_own_thread_and_a_file_that_it_reads_counts() {
    in_each_protocol_and_tier(|provider, tier| {
        let project = project("");
        project.write("t/CLAUDE.md", "Use tabs.\n");
        let helper = delegate("Look.", &[bash("cat CLAUDE.md"), say("Seen.")]);
        let upstream = Upstream::start(provider, &[helper, bash(FIX), say("Done.")]);
        let result = upstream.run(command(&project, &["--sandbox", tier])).exits(0).result();
        let context = context_of(&project, &result);
        let shown = json!([{"thread": 1, "turn": 2, "inResult": true}]);
        assert_eq!(context["instructions"][0]["shown"], shown);
        let subagent = &context["threads"][1];
        assert_eq!(subagent["callId"], result["transcript"][0]["calls"][0]["id"]);
        assert_eq!(subagent["texts"], json!([{"turn": 1, "role": "user", "text": "Look."}]));
        assert_eq!(context["threads"][0]["tools"].as_array().unwrap().len(), 2);
    });
}

#[test]
fn past_its_limit_the_record_says_so_and_still_finds_the_instructions() {
    let project = project("");
    project.write("t/CLAUDE.md", "Use tabs.\n");
    let flood = (0..40_000).map(|number| number.to_string()).chain(["Use tabs.".to_owned()]);
    let content = Vec::from_iter(flood.map(|text| json!({"text": text})));
    let body = json!({"model": "scripted", "messages": [{"role": "user", "content": content}]});
    let context = after_requests(&project, "/v1/messages", &[body]);
    assert_eq!(context["complete"], false);
    assert_eq!(context["threads"][0]["texts"].as_array().unwrap().len(), 32_768);
    assert_eq!(context["instructions"][0]["shown"][0]["turn"], 1);
}

#[test]
fn the_hooks_that_claude_code_reports_follow_those_that_nano_ran() {
    let reported = |name: &str, exit: i32, stdout: &str| {
        json!({
            "type": "system", "subtype": "hook_response", "hook_name": name,
            "hook_event": name.split(':').next(), "stdout": stdout, "stderr": "", "exit_code": exit,
            "outcome": if matches!(exit, 0 | 200) { "success" } else { "error" },
        })
        .to_string()
    };
    let lines = [
        reported("PreToolUse:Read", 200, "{}"),
        reported("PreToolUse:Read", 0, r#"{"hookSpecificOutput": {"permissionDecision": "deny"}}"#),
        reported("PostToolUse:Bash", 1, ""),
        reported("Stop", 0, ""),
    ];
    let project = project("hooks: {SessionStart: [{hooks: [{type: command, command: 'true'}]}]}");
    project.write("t/output", lines.join("\n")).script("t", &[say("Done.")]);
    write_fake_agent(&project, json!({"command": "cat output", "hooks": "claude-code"}));
    let result = Run::of(&mut command(&project, &["--replay"])).exits(1).result();
    let context = context_of(&project, &result);
    let hooks = context["hooks"].as_array().unwrap().iter();
    let hooks = hooks.map(|it| json!([it["event"], it["subject"], it["command"], it["outcome"]]));
    let expected = json!([
        ["SessionStart", "startup", "true", "ok"],
        ["PreToolUse", "Read", null, "blocked"],
        ["PostToolUse", "Bash", null, "failed"],
        ["Stop", "", null, "ok"],
    ]);
    assert_eq!(json!(Vec::from_iter(hooks)), expected);
}
