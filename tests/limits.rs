//! The loop: its limits, its stop reasons, and what it does with calls that cannot run.

use serde_json::{Value, json};

use crate::support::*;

fn task(limits: &str) -> Project {
    Project::with_task(&format!("oracle: test -f done\nlimits: {{{limits}}}"))
}

fn busy_turns(turns: usize) -> Vec<Value> {
    (0..turns).map(|turn| bash(&format!("touch done; echo {turn}"))).collect()
}

fn outcomes(turn: &Value) -> Vec<&str> {
    turn["calls"].as_array().unwrap().iter().map(|call| call["outcome"].as_str().unwrap()).collect()
}

#[test]
fn the_oracle_still_decides_after_the_turn_limit() {
    let result = task("turns: 2").play(&busy_turns(5), &[]).exits(0).result();
    assert_eq!(result["stopReason"], "max_turns");
    assert_eq!(result["turns"], 2);
    assert_eq!(result["verdict"], "pass");
}

#[test]
fn a_flag_replaces_the_default_and_caps_what_the_task_states() {
    for (stated, flag, turns) in [("", "55", 55), ("turns: 3", "55", 3), ("turns: 9", "2", 2)] {
        let script: Vec<Value> =
            (0..60).map(|n| call("LS", json!({"path": format!("p{n}")}))).collect();
        let result = task(stated).play(&script, &["--max-turns", flag]).result();
        assert_eq!(result["turns"], turns, "{stated} under {flag}");
    }
}

#[test]
fn tokens_and_cost_are_checked_before_each_call_of_the_model() {
    for (limit, reason) in [("tokens: 250000", "token_limit"), ("cost: 0.25", "max_cost")] {
        let usage = json!({"input": 100_000, "output": 0});
        let turns: Vec<Value> =
            busy_turns(6).into_iter().map(|turn| turn.with("usage", usage.clone())).collect();
        let server = Server::start(&turns);
        let result = server.run(&task(limit), &["--price", "1,1"]).result();
        assert_eq!(result["stopReason"], reason);
        assert_eq!(server.requests().len(), 3);
    }
}

#[test]
fn the_time_limit_ends_a_running_command_and_the_calls_after_it_get_results() {
    let calls = [json!({"command": "echo started; sleep 600"}), json!({"command": "touch done"})];
    let turn = json!({"calls": calls.map(|input| json!({"tool": "Bash", "input": input}))});
    let result = task("time: 2s").play(&[turn], &[]).exits(1).result();
    assert_eq!(result["stopReason"], "timeout");
    assert_eq!(outcomes(&result["transcript"][0]), ["error", "skipped"]);
    assert_eq!(result["oracleExit"], 1);
}

#[test]
fn the_time_limit_ends_a_reply_that_is_still_arriving() {
    Protocol::each(|protocol| {
        let thought = match protocol {
            Protocol::Anthropic => {
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}})
            }
            Protocol::Responses => json!({"type": "response.reasoning_text.delta", "delta": "Hm."}),
            Protocol::Chat => json!({"choices": [{"delta": {"reasoning_content": "Hm."}}]}),
        };
        let endless = json!({"filler": format!("data: {thought}\n\n"), "before": 2});
        let server = Server::start(&[say("Late.").with("fault", endless)]);
        let result = server.run_as(protocol, &task("time: 1s"), &[]).exits(1).result();
        assert_eq!(result["stopReason"], "timeout");
    });
}

#[test]
fn a_request_that_hangs_across_the_time_limit_is_retried_and_not_the_agents_time() {
    let server = Server::start(&[say("Done.").with("faults", json!(["stall"]))]);
    let result = server.run(&task("time: 3s"), &["--idle-timeout", "4s"]).result();
    assert_eq!((&result["stopReason"], server.requests().len()), (&json!("end_turn"), 2));
}

#[test]
fn a_silent_request_that_is_answered_after_the_time_limit_is_a_timeout() {
    let project = task("time: 2s");
    let server = Server::start(&[say("Late.").with("hold", true)]);
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            server.wait_for_requests(1);
            std::thread::sleep(std::time::Duration::from_secs(2));
            server.release();
        });
        server.run(&project, &["--idle-timeout", "15s"]).exits(1).result()
    });
    assert_eq!((&result["stopReason"], &result["turns"]), (&json!("timeout"), &json!(0)));
}

#[test]
fn the_same_call_with_the_same_result_eight_times_is_stalled() {
    let result = task("").play(&vec![bash("echo same"); 12], &[]).exits(1).result();
    assert_eq!((&result["stopReason"], &result["turns"]), (&json!("stalled"), &json!(8)));

    let polling = vec![bash("echo x >> log; wc -l log"); 12];
    assert_eq!(task("").play(&polling, &[]).result()["stopReason"], "end_turn");
}

#[test]
fn a_call_from_a_cut_or_refused_reply_never_runs() {
    for finish in ["max_tokens", "refusal"] {
        let server = Server::start(&[bash("touch done").with("finish", finish)]);
        let result = server.run(&task(""), &[]).exits(1).result();
        assert_eq!(result["stopReason"], finish);
        assert_eq!(result["trajectory"], json!([]));
    }
}

#[test]
fn unknown_and_ill_fitting_calls_are_in_the_transcript_alone() {
    let turns = [
        call("Browse", json!({})),
        call("Read", json!({})),
        call("RunTests", json!({})),
        bash("exit 3"),
    ];
    let run = task("").play(&turns, &[]);
    let result = run.result();
    let seen = run.observations();
    assert_eq!(result["trajectory"], json!([{"tool": "Bash", "input": {"command": "exit 3"}}]));
    assert_eq!(result["denied"], json!([]));
    assert!(seen[0].contains("no tool \"Browse\"") && seen[0].contains("Read, "), "{seen:?}");
    assert!(seen[1].contains("file_path"), "{seen:?}");
    assert!(seen[2].contains("no tool \"RunTests\""), "{seen:?}");
}

#[test]
fn a_tool_that_cannot_be_used_is_not_offered() {
    let offered = |manifest: &str| {
        let server = Server::start(&[say("Done.")]);
        server.run(&Project::with_task(&format!("oracle: 'true'\n{manifest}")), &[]).exits(0);
        server.requests()[0].tools().join(" ")
    };
    let usual = offered("");
    assert!(usual.contains("Bash") && usual.contains("Edit") && usual.contains("Task"), "{usual}");
    assert!(!usual.contains("RunTests") && !usual.contains("Skill"), "{usual}");
    assert!(offered("test: 'true'").contains("RunTests"));
    assert!(!offered("permissions: {deny: [Bash]}").contains("Bash"));
    assert!(!offered("permissions: {mode: plan}").contains("Edit"));
}

#[test]
fn the_system_prompt_names_what_will_be_put_back_and_carries_the_manifests_words() {
    let project =
        Project::with_task("oracle: sh test.sh\nsystem: Mind the gap.\nprotect: [golden/]");
    project.write("t/test.sh", "").write("t/golden/out.txt", "");
    let server = Server::start(&[say("Done.")]);
    server.run(&project, &[]).exits(0);
    let system = server.requests()[0].system().to_owned();
    for part in ["test.sh", "golden/", "Mind the gap."] {
        assert!(system.contains(part), "no {part} in {system}");
    }
}

#[test]
fn a_denial_that_only_the_lack_of_a_sandbox_caused_is_explained() {
    task("")
        .play(&busy_turns(1), &["--sandbox", "none"])
        .exits(1)
        .says("an unstated mode is `default`");
}

#[test]
fn an_unstated_mode_depends_on_the_sandbox_and_on_an_allow_list() {
    let cases: [(&str, &[&str], i32); 5] = [
        ("", &[], 0),
        ("", &["--sandbox", "none"], 1),
        ("permissions: {allow: ['Bash(ls)']}", &[], 1),
        ("permissions: {deny: ['Bash(ls)']}", &[], 0),
        ("permissions: {mode: plan}", &["--permission-mode", "acceptEdits"], 0),
    ];
    for (manifest, flags, status) in cases {
        Project::with_task(&format!("oracle: test -f done\n{manifest}"))
            .play(&busy_turns(1), flags)
            .exits(status);
    }
}
