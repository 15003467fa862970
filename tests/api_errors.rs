//! When the API fails: what is retried, for how long, what stops a run, and what is reported.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

fn always_failing(fault: impl Into<Value>) -> Server {
    Server::start(&[say("Never said.").with("fault", fault)])
}

#[test]
fn a_refused_key_an_unknown_model_and_spent_quota_stop_the_run_at_the_first_request() {
    let coded = |status: u16, code: &str| json!({"status": status, "body": {"error": {"code": code, "message": "No."}}});
    for (fault, advice) in [
        (http_error(401, "invalid x-api-key"), "check ANTHROPIC_API_KEY"),
        (http_error(403, "Forbidden."), "check ANTHROPIC_API_KEY"),
        (http_error(404, "model: claude-haiku-5-5"), "Check the model `claude-haiku-5-5`"),
        (coded(400, "model_not_found"), "Check the model"),
        (http_error(402, "Pay."), "quota is spent"),
        (http_error(400, "Your credit balance is too low."), "quota is spent"),
        (json!("quota"), "quota is spent"),
        (coded(429, "project_spend_limit_exceeded"), "quota is spent"),
        (
            http_error(400, "Function tools with reasoning_effort are not supported."),
            "--model openai/",
        ),
    ] {
        let server = always_failing(fault);
        let run =
            Run::of(&mut server.command(&project(), &["run", "t", "--repeat", "3", "--jobs", "1"]));
        run.exits(2).says("ERROR").says(advice);
        assert_eq!(server.requests().len(), 1, "{advice}");
    }
}

#[test]
fn the_cause_of_an_api_error_is_on_stderr_also_with_json() {
    let run = always_failing(http_error(401, "invalid x-api-key")).run(&project(), &[]).exits(2);
    assert!(run.stderr.contains("invalid x-api-key"), "{run:?}");
}

#[test]
fn rate_limits_and_overload_for_ever_are_an_error_and_no_fail() {
    for status in [429, 503, 529] {
        let server = always_failing(http_error(status, "Busy."));
        let result = server
            .run(&Project::with_task("oracle: 'false'"), &["--retry-time", "100ms"])
            .exits(2)
            .says("--retry-time")
            .result();
        assert_eq!(
            [&result["verdict"], &result["stopReason"], &result["error"]["kind"]],
            ["error", "error", "model"]
        );
        assert_eq!(result["oracleExit"], Value::Null);
        assert!(server.requests().len() > 1);
    }
}

#[test]
fn each_kind_of_failure_gets_its_number_of_attempts() {
    let told = |status, retry| {
        http_error(status, "No.")
            .with("headers", json!({"x-should-retry": retry, "retry-after-ms": "1"}))
    };
    let wait = |time| http_error(429, "No.").with("headers", json!({"retry-after": time}));
    for (fault, attempts) in [
        (http_error(400, "No."), 1),
        (http_error(408, "No."), 5),
        (http_error(409, "No."), 5),
        (http_error(500, "No."), 5),
        (told(503, "false"), 1),
        (told(400, "true"), 5),
        (wait("3600"), 1),
        (wait("1e300"), 1),
        (wait("Fri, 01 Jan 2100 00:00:00 GMT"), 1),
    ] {
        let server = always_failing(fault.clone());
        let result = server.run(&project(), &[]).exits(2).result();
        assert_eq!(server.requests().len(), attempts, "{fault}");
        assert_ne!(result["error"]["fatal"], true, "{fault}");
    }
}

#[test]
fn a_long_overload_is_outlasted() {
    let server = Server::start(&[say("Done.").with("faults", vec![http_error(529, "Busy."); 20])]);
    server.run(&project(), &[]).exits(0);
    assert_eq!(server.requests().len(), 21);
}

#[test]
fn a_server_whose_every_reply_is_garbled_is_an_error_and_no_fail() {
    let result = always_failing("garbled")
        .run(&Project::with_task("oracle: 'false'"), &[])
        .exits(2)
        .result();
    assert_eq!(result["error"]["kind"], "model");
}

#[test]
fn a_429_holds_back_the_other_trials_and_the_wait_is_not_the_agents_time() {
    let limited = http_error(429, "Slow down.").with("headers", json!({"retry-after": "3"}));
    let server = Server::by_prompt(&[
        ("first", &[say("Done.").with("faults", vec![limited])]),
        ("second", &[json!({"calls": [{"tool": "LS"}], "hold": true}), say("Done.")]),
    ]);
    let project = Project::new();
    project.write("a/task.yaml", "prompt: The first.\noracle: 'true'\nlimits: {time: 3s}");
    project.write("b/task.yaml", "prompt: The second.\noracle: 'true'");
    let mut command = server.command(&project, &["run", "a", "b", "--jobs", "2", "--events"]);
    let mut nano = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut events = BufReader::new(nano.stdout.take().unwrap()).lines().map(Result::unwrap);
    events.find(|line| line.contains("\"retry\"")).unwrap();
    server.release();
    assert!(events.all(|line| !line.contains("\"timeout\"")));
    assert!(nano.wait().unwrap().success());
    let requests = server.requests();
    let refused = requests.iter().find(|request| request.text.contains("The first.")).unwrap();
    let next = requests.iter().find(|request| request.history().len() > 1).unwrap();
    assert!(next.at - refused.at >= Duration::from_secs(3));
}

#[test]
fn a_refused_connection_is_retried_and_then_stops_the_run() {
    // A port that is bound and not listening refuses, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let run = project().nano(&["run", "t", "--json", "--api-base", &url, "--retry-time", "0.6"]);
    let result = run.exits(2).says("after 2 attempts: cannot connect").says("--api-base").result();
    assert_eq!(result["error"]["fatal"], true);
}

#[test]
fn a_trial_that_the_api_fails_keeps_its_trajectory_and_its_patch() {
    let server = Server::start(&[
        bash("echo kept > new.txt"),
        say("").with("fault", http_error(500, "Down.")),
    ]);
    let project = project();
    let result = server.run(&project, &["--out", "out"]).exits(2).result();
    assert_eq!(result["trajectory"][0]["tool"], "Bash");
    assert!(project.read("out/trials/t/1/changes.patch").contains("+kept"));
    assert!(project.read("out/trials/t/1/cassette.yaml").contains("echo kept"));
}

#[test]
fn no_credential_reaches_a_command_or_any_output() {
    let password = "dummy-url-password";
    let token = "dummy-query-token";
    // The key straddles the point at which a long cause is cut.
    let echo = format!("Bad: {KEY} {password} {token} {}", format!("{KEY} ").repeat(200));
    Protocol::each(|protocol| {
        let faults = vec![http_error(500, &echo), http_error(401, &echo)];
        let server =
            Server::start(&[bash("env; cat /proc/*/environ"), say(KEY).with("faults", faults)]);
        let base = if protocol == Protocol::Anthropic { "" } else { "/v1" };
        let url =
            server.url().replace("//", &format!("//user:{password}@")) + base + "?key=" + token;
        let project = project();
        let run = server
            .run_as(protocol, &project, &["--out", "out", "--api-base", &url])
            .exits(2)
            .says("Bad: ***");
        let files = walkdir::WalkDir::new(project.path("out")).into_iter().map(Result::unwrap);
        let files = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
        let bodies = server.requests().into_iter().map(|request| request.text);
        for output in files.chain(bodies).chain([run.stdout, run.stderr]) {
            assert!(
                ![&KEY[..8], password, token].iter().any(|secret| output.contains(secret)),
                "{output}"
            );
        }
        assert!(server.requests()[0].path.ends_with(&format!("?key={token}")));
    });
}

#[test]
fn a_redirect_is_never_followed() {
    let elsewhere = Server::start(&[say("Done.")]);
    let location = format!("{}/v1/messages", elsewhere.url());
    let server =
        always_failing(json!({"status": 307, "body": "", "headers": {"location": location}}));
    server.run(&project(), &[]).exits(2).says(&format!("a redirect to {location}"));
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn an_oversized_reply_or_error_is_cut_off() {
    let endless = format!(": {}\n", "x".repeat(1 << 20)).repeat(65);
    always_failing(json!({"body": endless}))
        .run(&project(), &[])
        .exits(2)
        .says("larger than 64 MiB");
    let result = always_failing(json!({"status": 400, "body": "x".repeat(1 << 20)}))
        .run(&project(), &[])
        .exits(2)
        .result();
    assert!(result["error"]["message"].as_str().unwrap().len() < 1000);
}
