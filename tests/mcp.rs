//! MCP servers over stdio, each a shell script.

use serde_json::{Value, json};

use crate::support::*;

/// `on_call` is shell that may use `$request`, `$tool`, `answer RESULT` and `say TEXT`.
fn script(tools: &Value, on_call: &str) -> String {
    let hello = json!({
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "test", "version": "1"},
        "instructions": "Ask nicely.",
    });
    format!(
        r#"reply() {{ id=${{request#*'"id":'}}; printf '{{"jsonrpc":"2.0","id":%s,"%s":%s}}\n' "${{id%%[!0-9]*}}" "$1" "$2"; }}
answer() {{ reply result "$1"; }}
say() {{ answer '{{"content":[{{"type":"text","text":"'"$1"'"}}]}}'; }}
echo "A banner, which is no JSON"
while read -r request; do case $request in
*'"method":"initialize"'*) answer '{hello}' ;;
*'"method":"tools/list"'*) answer '{{"tools":{tools}}}' ;;
*'"method":"tools/call"'*) tool=${{request#*'"name":"'}}; tool=${{tool%%'"'*}}; {on_call} ;;
esac; done
"#
    )
}

fn tools(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect()
}

fn with_entry(manifest: &str, entry: Value) -> Project {
    Project::with_files(
        manifest,
        &[(".mcp.json", &json!({"mcpServers": {"s": entry}}).to_string())],
    )
}

fn with_server(manifest: &str, script: &str) -> Project {
    let project = with_entry(manifest, json!({"command": "sh", "args": ["server.sh"]}));
    project.write("t/server.sh", script);
    project
}

fn use_tool(name: &str) -> Value {
    call(&format!("mcp__s__{name}"), json!({}))
}

#[test]
fn every_kind_of_result_becomes_text_for_the_model() {
    let on_call = r#"case $tool in
        plain) say hello ;;
        failed) answer '{"content":[{"type":"text","text":"no luck"}],"isError":true}' ;;
        refused) reply error '{"code":-32602,"message":"bad input"}' ;;
        image) answer '{"content":[{"type":"image","data":"AAAA","mimeType":"image/png"}]}' ;;
        data) answer '{"content":[],"structuredContent":{"n":1}}' ;;
        file) answer '{"content":[{"type":"resource","resource":{"uri":"a://b","text":"inside"}}]}' ;;
        odd) answer '{"content":7}' ;;
        esac"#;
    let cases = [
        ("plain", "ok", "hello"),
        ("failed", "error", "no luck"),
        ("refused", "error", "error -32602: bad input"),
        ("image", "ok", "[image/png left out"),
        ("data", "ok", r#"{"n":1}"#),
        ("file", "ok", "[resource a://b]\ninside"),
        ("odd", "error", "MCP server `s` failed"),
    ];
    let names = cases.map(|case| case.0);
    let run = with_server("", &script(&tools(&names), on_call)).play(&names.map(use_tool), &[]);
    assert_eq!(run.call_outcomes(), cases.map(|case| case.1), "{run:?}");
    for (seen, (.., text)) in run.observations().iter().zip(cases) {
        assert_contains(seen, &[text]);
    }
}

#[test]
fn structured_content_is_kept_beside_a_summary_and_is_not_repeated() {
    let on_call = r#"case $tool in
        summary) answer '{"content":[{"type":"text","text":"One row."}],"structuredContent":{"n":1}}' ;;
        same) answer '{"content":[{"type":"text","text":"{ \"n\": 1 }"}],"structuredContent":{"n":1}}' ;;
        wrapped) answer '{"content":[{"type":"text","text":"hi"}],"structuredContent":{"result":"hi"}}' ;;
        esac"#;
    let names = ["summary", "same", "wrapped"];
    let run = with_server("", &script(&tools(&names), on_call)).play(&names.map(use_tool), &[]);
    assert_eq!(run.observations(), ["One row.\n{\"n\":1}", "{ \"n\": 1 }", "hi"]);
}

#[test]
fn a_denied_server_is_never_started() {
    let stdio = json!({"command": "false", "args": ["-x"]});
    let http = json!({"type": "http", "url": "http://127.0.0.1:1/Mcp/?a=b"});
    // Each of these servers makes the trial an ERROR unless it is left out.
    for (entry, denied, status) in [
        (&stdio, json!({"serverName": "s"}), 0),
        (&stdio, json!("s"), 0),
        (&stdio, json!({"serverName": "other"}), 2),
        (&stdio, json!({"serverCommand": ["false", "-x"]}), 0),
        (&stdio, json!({"serverCommand": ["false"]}), 2),
        (&http, json!({"serverUrl": "http://127.0.0.1:*/mcp"}), 0),
        (&http, json!({"serverUrl": "http://127.0.0.1:*/other/*"}), 2),
    ] {
        for file in ["t/settings.json", "t/.claude/settings.json"] {
            let project = with_entry("", entry.clone());
            project.write(file, json!({"deniedMcpServers": [denied]}).to_string());
            project.play(&[], &[]).exits(status);
        }
    }
    let project = with_entry("", stdio);
    project.write("t/settings.json", r#"{"deniedMcpServers": [{"servername": "s"}]}"#);
    project.play(&[], &[]).exits(2).says("did you mean `serverName`?");
}

#[test]
fn paths_in_arguments_and_results_mean_the_workspace_in_both_tiers() {
    let on_call =
        r#"path=${request#*'"path":"'}; touch "${path%%'"'*}"; say "$PWD $CLAUDE_PROJECT_DIR""#;
    for tier in tier_flags() {
        let project = with_server("", &script(&tools(&["t"]), on_call));
        let run = project.play(&[call("mcp__s__t", json!({"path": "/workspace/made"}))], &tier);
        assert_eq!(run.observations(), ["/workspace /workspace"]);
        assert_eq!(run.changed_file("made"), "");
    }
}

#[test]
fn rules_and_hooks_apply_to_mcp_tools() {
    let manifest = "permissions: {allow: [mcp__s__a, mcp__s__b], deny: [mcp__s__b]}";
    let project = with_server(manifest, &script(&tools(&["a", "b", "c"]), "say done"));
    project.hooks(&[("PostToolUse", "mcp__s__.*", "cat >seen".into())]);
    let run = project.play(&["a", "b", "c", "d"].map(use_tool), &[]);
    assert_eq!(run.call_outcomes(), ["ok", "denied", "denied", "invalid"]);
    assert_contains(
        &run.changed_file("seen"),
        &[r#""tool_response":[{"type":"text","text":"done"}]"#],
    );
}

#[test]
fn variables_come_only_from_the_task_and_pass_env() {
    let words = "${OWN} ${PASSED} ${HOST_ONLY} ${EMPTY:-fallback} [${UNSET:-}]";
    let project = with_entry(
        "env: {OWN: own, EMPTY: ''}",
        json!({"command": "sh", "args": ["server.sh"], "env": {"WORDS": words}}),
    );
    project.write("t/server.sh", script(&tools(&["t"]), r#"say "$WORDS""#));
    project.script("t", &[use_tool("t"), say("Done.")]);
    let mut command = project.command(&["run", "t", "--replay", "--json", "--pass-env", "PASSED"]);
    let run = Run::of(command.env("PASSED", "a-passed-secret").env("HOST_ONLY", "private"));
    assert_eq!(run.observations(), ["own *** ${HOST_ONLY} fallback []"]);
    assert_contains(&run.warning_lines(), &["neither `env` nor --pass-env sets: HOST_ONLY"]);
}

#[test]
fn a_server_that_cannot_start_is_an_error_that_names_the_cause() {
    let shell = |line: &str| json!({"command": "sh", "args": ["-c", line]});
    let cases = [
        (
            "env: {MCP_TIMEOUT: 100}",
            json!({"command": "sleep", "args": ["600"]}),
            "did not start within 100ms",
        ),
        ("", shell("echo no database >&2; exit 1"), "no database"),
        ("", shell("yes noise | head -c 300000 >&2; echo the end >&2"), "the end"),
        ("", json!({"command": "no-such-server"}), "there is no `no-such-server` on the PATH"),
        ("", json!({"command": "C:\\Tools\\node.exe"}), "node.exe` on the PATH"),
        ("", json!({"command": "./missing"}), "./missing"),
        ("", json!({"type": "http", "url": "http://127.0.0.1:1/"}), "set `network: true`"),
        ("network: true", json!({"type": "http", "url": "${BASE}/mcp"}), "sets: BASE"),
        (
            "",
            json!({"type": "sse", "url": "http://127.0.0.1:1/"}),
            ".mcp.json:1: server `s` has type `sse`",
        ),
        ("", json!({"url": "http://127.0.0.1:1/"}), "has a `url` and no type"),
        ("", json!({"args": []}), "needs a `command`"),
    ];
    for (manifest, entry, cause) in cases {
        let result = with_entry(manifest, entry).play(&[], &[]).exits(2).result();
        let message = result["error"]["message"].as_str().unwrap();
        assert_contains(message, &["server `s`", cause]);
        assert!(message.len() < 3000 && result["turns"] == 0, "{result}");
    }
}

#[test]
fn spaces_around_a_servers_command_do_no_harm() {
    let project = with_entry("", json!({"command": " sh ", "args": ["server.sh"]}));
    project.write("t/server.sh", script(&tools(&["t"]), "say hi"));
    assert_eq!(project.play(&[use_tool("t")], &[]).observations(), ["hi"]);
}

#[test]
fn a_server_that_is_switched_off_is_neither_checked_nor_started() {
    for file in ["t/settings.json", "t/.claude/settings.local.json"] {
        let project = with_entry("", json!({"type": "sse"}));
        project.write(file, r#"{"disabledMcpjsonServers": ["s"]}"#).play(&[], &[]).exits(0);
    }
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_is_told_to_stop_and_then_killed() {
    let stubborn = "trap 'touch told' TERM\n".to_owned()
        + &script(&tools(&["t"]), "say hi")
        + "while :; do sleep 600 & wait; done";
    for tier in tier_flags() {
        let run = with_server("", &stubborn).play(&[use_tool("t")], &tier).exits(0);
        assert_eq!(run.changed_file("told"), "");
    }
}

#[test]
fn a_server_that_dies_gives_error_results_and_the_run_goes_on() {
    let project = with_server("", &script(&tools(&["t"]), "echo out of luck >&2; exit 1"));
    let run = project.play(&[use_tool("t"), use_tool("t"), bash("true")], &[]).exits(0);
    assert_eq!(run.call_outcomes(), ["error", "error", "ok"]);
    for seen in &run.observations()[..2] {
        assert_contains(seen, &["`s` has exited", "out of luck"]);
    }
}

#[test]
fn a_call_with_no_answer_ends_at_its_time_out_or_at_the_trials() {
    let silent = script(&tools(&["t"]), ":");
    let run = with_server("env: {MCP_TOOL_TIMEOUT: 50}", &silent).play(&[use_tool("t")], &[]);
    assert_contains(&run.exits(0).observations()[0], &["no answer in 50ms"]);
    let run = with_server("limits: {time: 1s}", &silent).play(&[use_tool("t")], &[]);
    assert_eq!(run.result()["stopReason"], "timeout");
}

#[test]
fn a_long_result_is_cut_and_an_endless_one_refused_without_losing_the_server() {
    let on_call = r#"say "$(head -c "$tool" /dev/zero | tr '\0' x)""#;
    let sizes = ["5000", "9000000", "3"];
    let project =
        with_server("env: {MAX_MCP_OUTPUT_TOKENS: 100}", &script(&tools(&sizes), on_call));
    let run = project.play(&sizes.map(use_tool), &[]);
    assert_eq!(run.call_outcomes(), ["ok", "error", "ok"]);
    assert_contains(&run.observations()[0], &["4600 of 5000 bytes left out"]);
}

#[test]
fn a_server_of_the_protocol_without_a_handshake_works_too() {
    let found = json!({
        "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
        "ttlMs": 0, "cacheScope": "private",
    });
    let handshake = format!(
        r#"*'"method":"initialize"'*) reply error '{{"code":-32601,"message":"unknown"}}' ;;
*'"method":"server/discover"'*) answer '{found}' ;;
*'"method":"never"'*"#
    );
    let modern =
        script(&tools(&["t"]), "say modern").replace(r#"*'"method":"initialize"'*"#, &handshake);
    assert_eq!(
        with_server("", &modern).play(&[use_tool("t")], &[]).exits(0).observations(),
        ["modern"]
    );
}

#[test]
fn tool_names_are_made_valid_and_distinct_and_mapped_back() {
    let long = "x".repeat(70);
    let longer = "x".repeat(71);
    let own = ["a.b", "a_b", "a b", &long, &longer];
    let project = with_server("", &script(&tools(&own), r#"say "$tool""#));
    let server = Server::start(&[say("Done.")]);
    server.run(&project, &[]).exits(0);
    let request = server.requests().remove(0);
    let offered: Vec<_> =
        request.tools().into_iter().filter(|it| it.starts_with("mcp__s__")).collect();
    let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    assert!(offered.iter().all(|name| valid.is_match(name)), "{offered:?}");
    assert_eq!(offered[1], "mcp__s__a_b");

    let turns: Vec<_> = offered.iter().map(|name| call(name, json!({}))).collect();
    let run = project.play(&turns, &[]);
    assert_eq!(run.observations(), own);
    assert_contains(
        &run.warning_lines(),
        &[&format!("`a.b` of MCP server `s` is offered as {}", offered[0])],
    );
}

#[test]
fn a_servers_instructions_reach_the_model() {
    let server = Server::start(&[say("Done.")]);
    server.run(&with_server("", &script(&tools(&["t"]), ":")), &[]).exits(0);
    assert_contains(server.requests()[0].system(), &["MCP server `s`:\nAsk nicely."]);
}

#[test]
fn schemas_are_offered_in_a_form_that_the_apis_accept() {
    let branch = |tag: &str, field: &str| json!({"properties": {"kind": {"const": tag}, field: {"type": "string"}}, "required": ["kind", field]});
    let listed = json!([
        {"name": "bare", "inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#"}},
        {"name": "union", "inputSchema": {"oneOf": [branch("a", "x"), branch("b", "y")]}},
        {"name": "list", "inputSchema": {"properties": {"all": {"type": "array", "required": true}}}},
        {"name": "odd", "inputSchema": {"properties": {"a[]": {}}}},
    ]);
    let server = Server::start(&[say("Done.")]);
    let run = server.run(&with_server("", &script(&listed, ":")), &[]).exits(0);
    let request = server.requests().remove(0);
    let offered = request.body["tools"].as_array().unwrap().iter();
    let offered = offered.filter(|tool| tool["name"].as_str().unwrap().starts_with("mcp__"));
    let schemas: Value = offered.map(|tool| tool["input_schema"].clone()).collect();
    let kind = json!({"anyOf": [{"const": "a"}, {"const": "b"}]});
    let text = json!({"type": "string"});
    let expected = json!([
        {"type": "object", "properties": {}},
        {"type": "object", "properties": {"kind": kind, "x": text, "y": text}, "required": ["kind"]},
        {"type": "object", "properties": {"all": {"type": "array", "items": {}}}},
    ]);
    assert_eq!(schemas, expected);
    assert_contains(&run.warning_lines(), &["`odd` of MCP server `s` is not offered"]);
}
