//! The proxy: what it passes on, what it bills, where it stops an agent, and the result it builds.

use serde_json::{Value, json};

use super::upstream::{Upstream, in_each_protocol_and_tier};
use super::*;

fn costing(turn: Value) -> Value {
    turn.with("usage", json!({"input": 1000, "cacheRead": 10_000, "output": 500}))
}

#[test]
fn an_agent_is_graded_billed_and_recorded_in_every_protocol() {
    in_each_protocol_and_tier(|provider, tier| {
        for env in [json!({}), json!({"FAKE_PLAIN": "1"})] {
            let project = project("");
            write_fake_agent(&project, json!({"env": env, "failed_result": "^Failed"}));
            let helper = [bash("echo inner"), say("Found it.")].map(costing);
            let turns = [
                bash("pwd"),
                bash("false"),
                delegate("Look around.", &helper),
                bash(FIX),
                say("Done."),
            ];
            let upstream = Upstream::start(provider, &turns.map(costing));
            let run = upstream.run(command(&project, &["--sandbox", tier])).exits(0);

            let result = run.result();
            assert_eq!(result["agent"], json!({"name": "fake", "version": "1.2.3"}));
            assert_eq!(result["warnings"], json!([]));
            assert_eq!((&result["stopReason"], &result["turns"]), (&json!("end_turn"), &json!(5)));
            assert_eq!(result["finalMessage"], "Done.");
            assert_eq!(result["trajectory"][3], json!({"tool": "Bash", "input": {"command": FIX}}));
            assert_eq!(run.observations(), ["/workspace\n", "Failed: ", "Found it.", ""]);
            assert_eq!(result["transcript"][1]["calls"][0]["outcome"], "error");
            let subagent = &result["transcript"][2]["calls"][0]["subagent"];
            assert_eq!(subagent[0]["calls"][0]["observation"], "inner\n");
            assert_eq!(subagent[1]["text"], "Found it.");
            let usage = &result["usage"];
            let tokens = ["inputTokens", "cacheReadTokens", "outputTokens"].map(|it| &usage[it]);
            assert_eq!(tokens, [7000, 70_000, 3500]);
            assert!((usage["costUsd"].as_f64().unwrap() - 0.021).abs() < 1e-9, "{usage}");
            assert!(trial_file(&project, &result, "agent.log").contains(r#"ended: Ok("Done.")"#));
            let atif: Value =
                serde_json::from_str(&trial_file(&project, &result, "trajectory.atif.json"))
                    .unwrap();
            assert_eq!([&atif["agent"]["name"], &atif["agent"]["version"]], ["fake", "1.2.3"]);
            assert_eq!(atif["subagent_trajectories"].as_array().unwrap().len(), 1);
        }
    });
}

#[test]
fn the_key_goes_only_to_the_api_and_the_request_goes_there_unchanged() {
    in_each_protocol_and_tier(|provider, tier| {
        let project = project("");
        // This pattern matches the key, and not the command line that holds the pattern.
        let pattern = format!("[s]{}", &KEY[1..]);
        let search = format!(
            "echo $NANO_API_KEY; {{ env; cat /proc/*/environ /proc/*/cmdline; \
             find \"$HOME\" \"$TMPDIR\" . -type f -exec cat {{}} +; }} 2>/dev/null | grep -ac '{pattern}'; {FIX}"
        );
        let upstream = Upstream::start(provider, &[bash(&search), say("Done.")]);
        let run = upstream.run(command(&project, &["--sandbox", tier])).exits(0);

        let observations = run.observations();
        let (token, matches) = observations[0].split_once('\n').unwrap();
        assert_eq!(matches, "0\n");
        let request = &upstream.requests()[0];
        let headers = json!(request.headers).to_string();
        assert!(token.len() > 30 && !headers.contains(token) && headers.contains(KEY), "{headers}");
        assert!(request.text.starts_with("  {") && request.text.ends_with("}  "));
        assert_eq!(request.headers["anthropic-beta"], "fake-1");
        assert!(!request.headers.contains_key("cookie"));
    });
}

#[test]
fn each_limit_stops_the_agent_and_then_the_oracle_decides() {
    for (manifest, flags, reason, requests) in [
        ("", &["--max-turns", "2"][..], "max_turns", 2),
        ("", &["--max-cost", "0.005", "--price", "1,2"], "max_cost", 2),
        ("limits: {tokens: 30000}", &[], "token_limit", 3),
    ] {
        let project = project(manifest);
        write_fake_agent(&project, json!({"env": {"FAKE_ATTEMPTS": "1000000", "FAKE_EXIT": "0"}}));
        let turns = [bash(FIX), bash("echo 2"), bash("echo 3"), bash("echo 4"), say("Done.")];
        let server = Server::start(&turns.map(costing));
        let run = run(&server, &project, flags).exits(0);
        assert_eq!(run.result()["stopReason"], reason);
        assert_eq!(run.observations()[1], "2\n");
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn the_budget_of_a_run_stops_an_agent_with_an_error() {
    let project = project("");
    let server = Server::start(&[bash(FIX), bash("true"), say("Done.")].map(costing));
    let result = run(&server, &project, &["--budget", "0.002", "--price", "1,2"]).exits(2).result();
    assert_eq!(result["error"]["kind"], "budget");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_side_call_is_no_turn_and_is_billed_at_its_own_price() {
    let project = project("");
    let aside = |model| {
        let body = json!({"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "A title?"}]});
        json!({"path": "/v1/messages", "body": body})
    };
    let first = json!([aside("claude-haiku-4-5"), aside("mystery")]).to_string();
    write_fake_agent(&project, json!({"env": {"FAKE_FIRST": first}}));
    let million = |turn: Value| turn.with("usage", json!({"input": 100_000}));
    let server =
        Server::by_prompt(&[("A title?", &[million(say("Fix"))]), ("", &[million(say("No."))])]);
    let result = run(&server, &project, &["--price", "7,0", "--max-turns", "1"]).exits(1).result();
    assert_eq!((&result["turns"], &result["stopReason"]), (&json!(1), &json!("end_turn")));
    assert!((result["usage"]["costUsd"].as_f64().unwrap() - 1.5).abs() < 1e-9, "{result}");
    assert_warns(&result, "the price of mystery is unknown");
}

#[test]
fn the_proxy_retries_a_rate_limit_so_that_the_agent_never_sees_it() {
    let project = project("");
    let limited = json!([http_error(429, "Slow down."), http_error(529, "Busy.")]);
    let server = Server::start(&[bash(FIX).with("faults", limited), say("Done.")]);
    let result = run(&server, &project, &[]).exits(0).result();
    assert_eq!(
        trial_file(&project, &result, "events.jsonl").matches(r#""type":"retry""#).count(),
        2
    );
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_refused_key_is_an_error_even_if_the_agent_exits_with_zero() {
    in_each_protocol_and_tier(|provider, tier| {
        let project = project("");
        write_fake_agent(&project, json!({"env": {"FAKE_EXIT": "0"}}));
        let refused = say("").with("fault", http_error(401, &format!("{KEY} is wrong.")));
        let upstream = Upstream::start(provider, &[bash(FIX), refused]);
        let run = upstream
            .run(command(&project, &["--sandbox", tier]))
            .exits(2)
            .says("The key was refused");
        assert_eq!(run.result()["error"]["kind"], "model");
        assert!(!run.stdout.contains(KEY));
    });
}

#[test]
fn a_failed_request_is_an_error_only_if_the_agent_does_not_get_past_it() {
    for fault in [http_error(400, &format!("No {KEY}.")), json!("cut"), json!("stream_error")] {
        for (attempts, status) in [("2", 0), ("1", 2)] {
            let project = project("");
            write_fake_agent(
                &project,
                json!({"env": {"FAKE_ATTEMPTS": attempts, "FAKE_EXIT": "0"}}),
            );
            let server = Server::start(&[bash(FIX), say("Done.").with("faults", json!([fault]))]);
            let result = run(&server, &project, &["--max-turns", "2"]).exits(status).result();
            assert_eq!(
                result["error"]["kind"],
                if status == 0 { json!(null) } else { json!("model") }
            );
            assert_eq!(result["turns"], 2 - status / 2);
        }
    }
}

#[test]
fn an_error_that_quotes_the_key_reaches_the_agent_without_it() {
    let project = project("");
    // nano would mask the key in the log too, so the log gets a changed spelling.
    let command =
        format!("{} | tr s S", project.read_json("fake.yaml")["command"].as_str().unwrap());
    write_fake_agent(&project, json!({"command": command}));
    let server = Server::start(&[say("").with("fault", http_error(400, &format!("No {KEY}.")))]);
    let result = run(&server, &project, &[]).exits(2).result();
    assert!(trial_file(&project, &result, "agent.log").contains("No ***."));
}

#[test]
fn an_agent_that_retries_a_failure_without_end_is_stopped() {
    let project = project("");
    write_fake_agent(&project, json!({"env": {"FAKE_ATTEMPTS": "1000000"}}));
    let server = Server::start(&[say("").with("fault", http_error(400, "No."))]);
    assert_eq!(run(&server, &project, &[]).exits(2).result()["error"]["kind"], "model");
    assert_eq!(server.requests().len(), 12);
}

#[test]
fn the_retries_of_an_agent_share_the_retry_time() {
    let keep_alives = json!({"filler": ": PROCESSING\n\n", "before": 2});
    for (fault, cause, requests) in
        [(keep_alives, "only keep-alives for 6s", 1), (json!("stall"), "nothing for 2s", 2)]
    {
        let project = project("");
        write_fake_agent(&project, json!({"env": {"FAKE_ATTEMPTS": "1000000"}}));
        let server = Server::start(&[bash(FIX).with("fault", fault)]);
        let flags = ["--idle-timeout", "2s", "--retry-time", "1900ms"];
        assert_eq!(
            run(&server, &project, &flags).exits(2).says(cause).result()["error"]["kind"],
            "model"
        );
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn a_full_context_window_is_the_agents_own_limit() {
    let project = project("");
    let server = Server::start(&[bash(FIX), say("").with("fault", "overflow")]);
    assert_eq!(run(&server, &project, &[]).exits(0).result()["stopReason"], "context_full");
}

#[test]
fn a_reply_reaches_the_agent_before_it_has_ended() {
    let project = project("");
    let body = json!({"model": "m", "max_tokens": 9, "stream": true, "messages": [{"role": "user", "content": "Hi"}]});
    let script = format!(
        r#"exec 3<>/dev/tcp/127.0.0.1/$NANO_API_PORT
        body='{body}'
        printf 'POST /v1/messages HTTP/1.0\r\nx-api-key: %s\r\ncontent-length: %s\r\n\r\n%s' $NANO_API_KEY ${{#body}} "$body" >&3
        grep -m1 -q message_start <&3 && {FIX}"#
    );
    write_fake_agent(&project, json!({"command": script}));
    let server = Server::start(&[say("Never ends.").with("fault", "stall")]);
    let result = run(&server, &project, &[]).exits(0).result();
    assert!(result["usage"]["inputTokens"].as_u64() > Some(0), "{result}");
}

#[test]
fn exec_runs_an_agent_on_real_files_only_when_told_that_it_may() {
    let project = project("");
    let server = Server::start(&[bash(FIX), say("Done.")]);
    let exec = |flags: &[&str]| {
        let args = [&["exec", "Fix it.", "--dir", "t", "--agent", "fake.yaml"], flags].concat();
        Run::of(server.command(&project, &args).env("XDG_STATE_HOME", project.path("state")))
    };
    exec(&[]).exits(2).says("cannot enforce the permission mode `default`");
    exec(&["--yolo", "--resume"]).exits(2).says("drop --resume or --agent");
    assert_eq!(exec(&["--yolo"]).exits(0).stdout, "Done.\n");
    assert_eq!(project.read("t/answer"), "fixed\n");
}
