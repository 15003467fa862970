//! An API that answers, but with nothing of use, gives an ERROR. An honest slow one does not.

use serde_json::{Value, json};

use crate::support::*;

const COMMENT: &str = ": PROCESSING\n\n";

/// A task that the agent passes only if `fix()` runs.
fn task(limits: &str) -> Project {
    Project::with_task(&format!("oracle: test -e fixed\nlimits: {{{limits}}}"))
}

fn fix() -> Value {
    bash("touch fixed")
}

#[track_caller]
fn assert_api_error(run: Run, cause: &str) {
    let result = run.exits(2).says(cause).result();
    assert_eq!([&result["verdict"], &result["error"]["kind"]], ["error", "model"], "{result}");
}

/// The event with which a server of this protocol keeps a connection open.
fn keep_alive(protocol: Protocol) -> String {
    let event = match protocol {
        Protocol::Anthropic => json!({"type": "ping"}),
        Protocol::Responses => json!({"type": "response.in_progress", "response": {"id": "r"}}),
        Protocol::Chat => json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]}),
    };
    format!("data: {event}\n\n")
}

#[test]
fn a_stream_of_only_keep_alives_is_an_error_also_past_the_time_limit() {
    Protocol::each(|protocol| {
        let fillers = [(keep_alive(protocol), 0), (COMMENT.into(), 2), (" \n".into(), 0)];
        std::thread::scope(|scope| {
            for (filler, before) in fillers {
                scope.spawn(move || {
                    let fault = json!({"filler": filler, "before": before});
                    let server = Server::start(&[fix().with("fault", fault)]);
                    let flags = ["--idle-timeout", "1s", "--retry-time", "2s"];
                    let run = server.run_as(protocol, &task("time: 2s"), &flags);
                    assert_api_error(run, "only keep-alives for 3s");
                    assert_eq!(server.requests().len(), 1, "the wait used up --retry-time");
                });
            }
        });
    });
}

#[test]
fn a_model_may_think_behind_keep_alives_for_longer_than_the_idle_timeout() {
    Protocol::each(|protocol| {
        let thinking = json!({"filler": keep_alive(protocol), "before": 2, "seconds": 3});
        let server = Server::start(&[fix().with("fault", thinking), say("Done.")]);
        server.run_as(protocol, &task(""), &["--idle-timeout", "2500ms"]).exits(0);
        assert_eq!(server.requests().len(), 2);
    });
}

#[test]
fn thinking_behind_keep_alives_counts_against_the_time_limit() {
    Protocol::each(|protocol| {
        let thinking = json!({"filler": keep_alive(protocol), "before": 2, "seconds": 2});
        let server = Server::start(&[fix().with("fault", thinking), say("Done.")]);
        let result = server.run_as(protocol, &task("time: 1s"), &[]).exits(1).result();
        assert_eq!(result["stopReason"], "timeout");
    });
}

#[test]
fn a_hang_in_the_last_moments_of_the_time_limit_is_no_timeout() {
    // The whole limit is less than a tenth of the idle timeout, and the server fails
    // only after the limit.
    Protocol::each(|protocol| {
        let server =
            Server::start(&[fix().with("hold", true).with("fault", http_error(500, "No."))]);
        let run = std::thread::scope(|scope| {
            scope.spawn(|| {
                server.wait_for_requests(1);
                std::thread::sleep(std::time::Duration::from_secs(3));
                server.release();
            });
            server.run_as(protocol, &task("time: 2s"), &[])
        });
        assert_api_error(run, "after 5 attempts");
    });
}

#[test]
fn a_stream_that_stays_open_after_a_complete_reply_costs_the_agent_no_time() {
    let open = json!({"filler": COMMENT, "before": -1});
    let server = Server::start(&[say("Done.").with("fault", open)]);
    let run = server.run_as(Protocol::Chat, &task("time: 2s"), &["--idle-timeout", "3s"]);
    assert_eq!(run.result()["stopReason"], "end_turn");
}

#[test]
fn a_first_request_that_a_proxy_refuses_is_an_error_of_that_trial_alone() {
    Protocol::each(|protocol| {
        let server = Server::start(&[fix().with("fault", json!({"status": 413, "body": "nginx"}))]);
        let run = server.run_as(protocol, &task(""), &[]);
        assert_ne!(run.result()["error"]["fatal"], true);
        assert_api_error(run, "HTTP 413: nginx");
    });
}

#[test]
fn a_server_that_refuses_even_the_shortest_summary_is_an_error() {
    let server = Server::start(&[bash("true").with("hold", true)]);
    let run = std::thread::scope(|scope| {
        scope.spawn(|| {
            server.wait_for_requests(1);
            server.set_window(1);
            server.release();
        });
        server.run(&task(""), &[])
    });
    assert_api_error(run, "prompt is too long");
}

#[test]
fn empty_summaries_are_an_error_and_no_full_context() {
    Protocol::each(|protocol| {
        let turns = [bash("true"), fix().with("fault", "overflow").with("summary", say(""))];
        assert_api_error(Server::start(&turns).run_as(protocol, &task(""), &[]), "5 replies in a");
    });
}

#[test]
fn replies_with_no_content_are_an_error_whatever_the_turn_limit() {
    Protocol::each(|protocol| {
        for turn in [say(""), say("\n").with("plain", true), say("").with("usage", Value::Null)] {
            let server = Server::start(&[turn]);
            assert_api_error(server.run_as(protocol, &task("turns: 2"), &[]), "5 replies in a row");
        }
    });
}

#[test]
fn after_work_an_empty_reply_that_no_model_gave_is_asked_for_again() {
    Protocol::each(|protocol| {
        let no_call = match protocol {
            Protocol::Anthropic => "tool_use",
            Protocol::Responses => "steered",
            Protocol::Chat => "tool_calls",
        };
        for empty in [say("").with("usage", json!({})), say("").with("finish", no_call)] {
            let turns = [bash("true"), fix().with("faults", json!([{"reply": empty}])), say("")];
            Server::start(&turns).run_as(protocol, &task("turns: 3"), &[]).exits(0);
        }
    });
}

#[test]
fn a_subagents_empty_replies_are_an_error_too() {
    let input = json!({"prompt": "Look."});
    let turn = json!({"calls": [{"tool": "Task", "input": input, "turns": [say("")]}]});
    assert_api_error(Server::start(&[turn]).run(&task(""), &[]), "5 replies in a row");
}

#[test]
fn endless_pauses_are_an_error_and_a_few_use_up_no_turn() {
    let pauses = |count| vec![say("Searching.").with("finish", "pause_turn"); count];
    Protocol::each(|protocol| {
        let run = Server::start(&pauses(20)).run_as(protocol, &task("turns: 3"), &[]);
        assert_api_error(run, "replies in a row");
    });
    let costly = Server::start(&pauses(20)).run(&task("tokens: 100"), &[]);
    assert_api_error(costly, "token_limit forbids another");
    let turns = [pauses(6), vec![fix(), say("Done.")]].concat();
    let result = Server::start(&turns).run(&task("turns: 2"), &[]).exits(0).result();
    assert_eq!(result["stopReason"], "end_turn");
}

#[test]
fn a_cassette_may_hold_an_agent_that_says_nothing() {
    let project = task("");
    let run = project.script("t", &[say("")]).nano(&["run", "t", "--replay", "--json"]);
    assert_eq!(run.exits(1).result()["stopReason"], "end_turn");
}
