//! An agent that crashes, hangs, floods its output or sends bad requests costs one trial.

use serde_json::json;

use super::*;

#[test]
fn a_crash_is_an_error_before_the_first_request_and_the_agents_own_afterwards() {
    let project = project("");
    let server = Server::start(&[bash(FIX), bash("kill -9 $PPID")]);
    let result = run(&server, &project, &[]).exits(0).result();
    assert_eq!(result["stopReason"], "agent_exit");
    assert_warns(&result, "fake exited with status 137");

    write_fake_agent(&project, json!({"command": "echo no such flag >&2; exit 3"}));
    let results = run(&server, &project, &["--repeat", "2"]).exits(2).results();
    assert_eq!(results.len(), 2);
    assert_eq!(results[0]["error"]["kind"], "agent");
    let message = results[0]["error"]["message"].as_str().unwrap();
    assert!(message.contains("status 3") && message.ends_with("no such flag"), "{message}");
}

#[test]
fn an_agent_that_hangs_is_ended_with_all_its_processes() {
    for tier in tiers() {
        let project = project("");
        let sleeper = Sleeper::new();
        write_fake_agent(
            &project,
            json!({"command": format!("trap '' TERM; {sleeper} & {sleeper}")}),
        );
        let flags = ["--timeout", "1", "--sandbox", tier];
        let result = run(&Server::start(&[]), &project, &flags).exits(1).result();
        assert_eq!(result["stopReason"], "timeout");
        assert_warns(&result, "never asked a model");
        assert_eq!(sleeper.count(), 0);
    }
}

#[test]
fn only_both_ends_of_a_flood_of_output_are_kept() {
    let project = project("");
    let flood = format!("echo first; yes | head -c 100000000; echo last; {FIX}");
    write_fake_agent(&project, json!({"command": flood}));
    let result = run(&Server::start(&[]), &project, &[]).exits(0).result();
    let log = trial_file(&project, &result, "agent.log");
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.len() < 5 << 20);
    assert_warns(&result, "ended without asking a model");
}

#[test]
fn a_bad_request_is_refused_and_never_reaches_the_api() {
    let good = json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]});
    let search =
        good.clone().with("tools", json!([{"type": "web_search_20250305", "name": "web_search"}]));
    let to_model = |body: serde_json::Value| json!({"path": "/v1/messages", "body": body});
    let cases = [
        (to_model(good.clone()).with("key", "guess"), "401"),
        (to_model(good.clone()).with("path", "/v1/files"), "404"),
        (to_model(good.clone()).with("path", "/v1/chat/completions"), "404"),
        (to_model(good.clone()).with("path", "/nano/hook"), "404"),
        (to_model(json!("{\"model\": ")), "400"),
        (to_model(json!("[".repeat(10_000))), "400"),
        (to_model(json!([1])), "400"),
        (to_model(json!({"model": "m"})), "400"),
        (to_model(search), "400"),
        // The connection may close before the agent has sent all of this one.
        (to_model(good).with("pad", 33 << 20), ""),
    ];
    let project = project("");
    let first = json!(Vec::from_iter(cases.iter().map(|(request, _)| request))).to_string();
    write_fake_agent(&project, json!({"env": {"FAKE_FIRST": first}}));
    let server = Server::start(&[bash(FIX), say("Done.")]);
    let result = run(&server, &project, &[]).exits(0).result();

    assert_eq!(server.requests().len(), 2);
    let log = trial_file(&project, &result, "agent.log");
    let responses =
        Vec::from_iter(log.lines().filter_map(|line| Some(line.split_once("response: ")?.1)));
    assert_eq!(responses.len(), cases.len(), "{log}");
    for ((request, status), response) in cases.iter().zip(responses) {
        assert!(
            response.starts_with(&format!("Err(\"{status}")),
            "{}: {response}",
            request["path"]
        );
    }
    assert_warns(&result, "POST /v1/files is not served");
    assert_warns(&result, "the tool web_search_20250305 would reach the internet");
}

#[test]
fn a_flood_of_bad_requests_gives_only_a_few_warnings() {
    let project = project("");
    let first = (0..200).map(|number| json!({"path": format!("/{number}"), "body": ""}));
    write_fake_agent(
        &project,
        json!({"env": {"FAKE_FIRST": json!(Vec::from_iter(first)).to_string()}}),
    );
    let result = run(&Server::start(&[say("No.")]), &project, &[]).exits(1).result();
    assert_eq!(result["warnings"].as_array().unwrap().len(), 8);
}

#[test]
fn requests_without_tools_for_another_model_are_turns_after_the_first_two() {
    let body =
        json!({"model": "alias", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]});
    let first = json!(vec![json!({"path": "/v1/messages", "body": body}); 9]).to_string();
    let project = project("");
    write_fake_agent(&project, json!({"env": {"FAKE_FIRST": first}}));
    let server = Server::start(&vec![say("Hello."); 9]);
    let result = run(&server, &project, &["--max-turns", "2"]).exits(1).result();
    assert_eq!(result["stopReason"], "max_turns");
    assert_eq!(server.requests().len(), 2 + 2);
}
