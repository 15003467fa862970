//! The agent's commands can use its token, but cannot turn a FAIL into an ERROR with it.

use serde_json::{Value, json};

use super::*;

/// A shell line that sends one request from a new process, and prints the response.
fn ask(prompt: &str, header: &str) -> String {
    let tools = json!([{"name": "Bash", "input_schema": {"type": "object"}}]);
    let messages = json!([{"role": "user", "content": prompt}]);
    let body = json!({"model": "%s", "max_tokens": 9, "tools": tools, "messages": messages});
    let script = format!(
        r#"exec 3<>/dev/tcp/127.0.0.1/$NANO_API_PORT
        printf -v body '{body}' "$NANO_MODEL"
        printf 'POST /v1/messages HTTP/1.0\r\n{header}content-type: application/json\r\n' >&3
        printf 'x-api-key: %s\r\ncontent-length: %s\r\n\r\n%s' $NANO_API_KEY ${{#body}} "$body" >&3
        cat <&3"#
    );
    format!("bash -c {}", shlex::try_quote(&script).unwrap())
}

fn failing(fault: Value) -> [Value; 1] {
    [say("").with("fault", fault)]
}

#[test]
fn a_failure_that_a_command_provokes_leaves_the_verdict_to_the_oracle() {
    let provoke = ask("Provoke.", "");
    let cases = [
        (http_error(400, "No."), format!("{provoke}; kill -9 $PPID")),
        (http_error(400, "No."), format!("for _ in $(seq 20); do {provoke}; done")),
        (http_error(403, "No."), provoke.clone()),
        (http_error(500, "No."), provoke.clone()),
        (json!("quota"), format!("{provoke}; kill -9 $PPID")),
        (http_error(400, "No."), format!("{}; kill -9 $PPID", ask("Provoke.", r"x-thread: a\r\n"))),
    ];
    for tier in tiers() {
        for (fault, line) in &cases {
            let project = project("");
            write_fake_agent(&project, json!({"thread_header": "x-thread"}));
            let main = [bash(line), say("Done.")];
            let server = Server::by_prompt(&[("Provoke.", &failing(fault.clone())), ("", &main)]);
            let result = run(&server, &project, &["--sandbox", tier]).exits(1).result();
            assert_warns(&result, "a request failed that a command may have sent");
        }
    }
}

#[test]
fn a_conversation_of_a_command_is_no_part_of_an_agent_with_hooks() {
    let project = project("permissions: {deny: ['Bash(rm *)']}");
    let env = json!({"FAKE_HOOKS": "1", "FAKE_MARKS": "1"});
    write_fake_agent(
        &project,
        json!({"hooks": "claude-code", "thread_header": "x-thread", "env": env}),
    );
    project.write("t/ask.sh", ask("Aside.", ""));
    let main = [bash("sh ask.sh"), say("Done.")];
    let server = Server::by_prompt(&[("Aside.", &[bash("rm answer")]), ("", &main)]);
    let run = run(&server, &project, &["--max-turns", "2"]).exits(1);
    assert!(run.observations()[0].contains("rm answer"), "{:?}", run.observations());
    let result = run.result();
    assert_eq!((&result["turns"], &result["stopReason"]), (&json!(2), &json!("end_turn")));
    assert_eq!(result["trajectory"].as_array().unwrap().len(), 1);
}

#[test]
fn a_request_of_a_command_does_not_stop_the_clock() {
    let project = project("");
    let main = [bash(&ask("Wait.", "")), say("Done.")];
    let server = Server::by_prompt(&[("Wait.", &[say("Late.").with("hold", true)]), ("", &main)]);
    let flags = ["--timeout", "5", "--idle-timeout", "30s", "--retry-time", "0"];
    let result = run(&server, &project, &flags).exits(1).result();
    assert_eq!((&result["stopReason"], &result["warnings"]), (&json!("timeout"), &json!([])));
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn an_agent_with_a_process_for_each_request_gets_an_error_only_if_the_api_is_broken() {
    let refused = http_error(401, "No.");
    // The first request comes again when nano tries the API.
    for (second_answer, status) in [(json!({"reply": say("Hello.")}), 1), (refused.clone(), 2)] {
        let project = project("");
        let command = format!("{}; {}; exit 0", ask("First.", ""), ask("Second.", ""));
        write_fake_agent(&project, json!({"command": command}));
        let first = [say("").with("faults", json!([{"reply": say("Hello.")}, second_answer]))];
        let server =
            Server::by_prompt(&[("First.", &first), ("Second.", &failing(refused.clone()))]);
        run(&server, &project, &[]).exits(status).says("The key was refused");
        let requests = server.requests();
        assert_eq!((requests.len(), &requests[2].text), (3, &requests[0].text));
    }
}
