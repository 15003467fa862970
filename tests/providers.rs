//! One table of scenarios against all three providers, and what each of their requests must be.

use serde_json::{Value, json};

use crate::support::*;

/// Leaves a line in `log` each time that it runs.
fn logged_call() -> Value {
    bash("echo ran >> log")
}

fn two_logged_calls() -> Value {
    json!({"calls": [logged_call()["calls"][0], bash("echo too >> log")["calls"][0]]})
}

struct Scenario {
    turns: Vec<Value>,
    flags: &'static [&'static str],
    stop: &'static str,
    log: Value,
    outcomes: &'static [&'static str],
    /// What the error must say, or else the event of the retry.
    cause: &'static str,
}

impl Scenario {
    fn new(turn: Value) -> Self {
        let turns = vec![turn, say("Done.")];
        let log = json!("ran\n");
        Self { turns, flags: &[], stop: "end_turn", log, outcomes: &["ok"], cause: "" }
    }

    fn retried(fault: impl Into<Value>, cause: &'static str) -> Self {
        Self { cause, ..Self::new(logged_call().with("faults", vec![fault.into()])) }
    }

    fn stopped(turn: Value, stop: &'static str, outcomes: &'static [&'static str]) -> Self {
        Self { stop, log: Value::Null, outcomes, ..Self::new(turn) }
    }

    fn check(&self, protocol: Protocol) {
        let project = Project::with_task("oracle: 'true'\nreport: [log]");
        let server = Server::start(&self.turns);
        let run = server.run_as(protocol, &project, &[self.flags, &["--out", "out"]].concat());
        let result = run.exits(if self.stop == "error" { 2 } else { 0 }).result();
        assert_eq!(result["stopReason"], self.stop, "{result}");
        assert_eq!(result["files"]["log"], self.log, "{result}");
        let calls = result["transcript"].as_array().unwrap().iter();
        let calls = calls.flat_map(|turn| turn["calls"].as_array().unwrap());
        assert_eq!(calls.map(|call| &call["outcome"]).collect::<Vec<_>>(), self.outcomes);
        let events = project.read("out/trials/t/1/events.jsonl");
        let telling = if self.stop == "error" { "trial_finished" } else { "\"retry\"" };
        let told = events.lines().any(|line| line.contains(telling) && line.contains(self.cause));
        assert!(told || self.cause.is_empty(), "no {:?} in\n{events}", self.cause);
    }
}

macro_rules! scenarios {
    ($($name:ident: $scenario:expr;)*) => {$(
        #[test]
        fn $name() {
            let scenario = $scenario;
            Protocol::each(|protocol| scenario.check(protocol));
        }
    )*};
}

const PAGE: &str = "<html><head><title>Bad Gateway</title></head><body>nginx</body></html>";

scenarios! {
    parallel_calls_run_in_order: Scenario {
        log: json!("ran\ntoo\n"),
        outcomes: &["ok", "ok"],
        ..Scenario::new(two_logged_calls().with("text", "Both.").with("thinking", "Two at once."))
    };
    a_plain_json_reply_is_accepted: Scenario {
        log: json!("ran\ntoo\n"),
        outcomes: &["ok", "ok"],
        ..Scenario::new(two_logged_calls().with("plain", true).with("thinking", "Hm."))
    };
    malformed_arguments_never_run_and_the_history_stays_valid: Scenario {
        outcomes: &["invalid", "invalid", "invalid", "ok"],
        ..Scenario::new(json!({"calls": [
            {"tool": "Bash", "arguments": "{\"command\": \"echo cut >> log"},
            {"tool": "Bash", "arguments": "[\"echo list >> log\"]"},
            {"tool": "Bash", "arguments": format!("{{\"a\":{}{}}}", "[".repeat(120), "]".repeat(120))},
            logged_call()["calls"][0],
        ]}))
    };
    a_made_up_tool_name_does_not_corrupt_the_history: Scenario {
        outcomes: &["invalid", "invalid", "ok"],
        ..Scenario::new(json!({"calls": [{"tool": "a b.é".repeat(20)}, {"tool": ""}, logged_call()["calls"][0]]}))
    };
    a_cut_stream_is_retried_and_its_call_runs_once: Scenario::retried("cut", "the connection broke");
    an_error_inside_a_200_is_retried: Scenario::retried("stream_error", "Overloaded");
    a_stalled_stream_is_retried: Scenario {
        flags: &["--idle-timeout", "1s"],
        ..Scenario::retried("stall", "sent nothing for 1s")
    };
    a_429_waits_as_long_as_retry_after_says: Scenario::retried(
        http_error(429, "Slow down.").with("headers", json!({"retry-after": "0.05"})),
        "\"waitMs\":50,",
    );
    an_html_error_page_is_retried_and_named_by_its_title:
        Scenario::retried(json!({"status": 502, "body": PAGE}), "HTTP 502: Bad Gateway\"");
    an_html_page_under_a_200_is_no_reply:
        Scenario::retried(json!({"body": PAGE}), "not a model's: Bad Gateway");
    an_empty_body_is_no_reply: Scenario::retried(json!({"body": ""}), "the reply is empty");
    a_reply_with_a_garbled_event_runs_nothing:
        Scenario::new(logged_call().with("faults", json!(["garbled"])));
    spent_quota_is_an_error: Scenario {
        cause: "quota is spent",
        ..Scenario::stopped(logged_call().with("faults", json!(["quota"])), "error", &[])
    };
    an_overflow_compacts_and_goes_on: Scenario {
        turns: vec![logged_call(), say("Done.").with("faults", json!(["overflow"]))],
        ..Scenario::new(logged_call())
    };
    an_overflow_of_the_first_request_is_an_error: Scenario {
        cause: "The request is too large",
        ..Scenario::stopped(logged_call().with("fault", "overflow"), "error", &[])
    };
    a_refusal_runs_nothing:
        Scenario::stopped(logged_call().with("text", "No.").with("finish", "refusal"), "refusal", &["skipped"]);
    a_call_of_a_cut_reply_is_kept_and_never_runs:
        Scenario::stopped(logged_call().with("finish", "max_tokens"), "max_tokens", &["skipped"]);
    an_empty_reply_after_work_ends_the_turn:
        Scenario { turns: vec![logged_call(), say("")], ..Scenario::new(logged_call()) };
    an_empty_first_reply_is_asked_for_again:
        Scenario::new(logged_call().with("faults", json!([{"reply": say(" ")}])));
}

#[test]
fn the_history_stays_valid_after_an_empty_reply() {
    let hook = "test -e log || { echo 'Go on.' >&2; exit 2; }";
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": hook}]}]});
    Protocol::each(|protocol| {
        let project = Project::with_task(&format!("oracle: test -e log\nhooks: {hooks}"));
        let server = Server::start(&[say("Hm."), say(""), say(" \n"), logged_call(), say("Done.")]);
        assert_eq!(server.run_as(protocol, &project, &[]).exits(0).result()["turns"], 5);
    });
}

#[test]
fn every_anthropic_stop_reason_is_handled() {
    let discarded = |reason| json!([{"reply": logged_call().with("finish", reason)}]);
    for scenario in [
        Scenario::new(logged_call().with("finish", "end_turn")),
        Scenario::stopped(say("Enough").with("finish", "stop_sequence"), "end_turn", &[]),
        Scenario::stopped(say("No call.").with("finish", "tool_use"), "end_turn", &[]),
        Scenario::stopped(
            logged_call().with("finish", "model_context_window_exceeded"),
            "context_full",
            &["skipped"],
        ),
        Scenario {
            turns: vec![
                say("Searching.").with("finish", "pause_turn"),
                logged_call(),
                say("Done."),
            ],
            ..Scenario::new(logged_call())
        },
        Scenario {
            outcomes: &["skipped", "ok"],
            ..Scenario::new(logged_call().with("faults", discarded("schema_enforcement_failed")))
        },
        Scenario {
            outcomes: &["skipped", "ok"],
            ..Scenario::new(logged_call().with("faults", discarded("not_yet_invented")))
        },
    ] {
        scenario.check(Protocol::Anthropic);
    }
}

#[test]
fn each_request_extends_the_last_byte_for_byte_on_one_connection() {
    Protocol::each(|protocol| {
        let turns = [
            two_logged_calls().with("thinking", "Both."),
            bash("false"),
            logged_call(),
            say("Done."),
        ];
        let server = Server::start(&turns);
        server.run_as(protocol, &Project::with_task("oracle: 'true'"), &[]).exits(0);
        let requests = server.requests();
        assert_eq!((requests.len(), server.connections()), (4, 1));
        for [earlier, later] in requests.array_windows() {
            assert!(later.text.starts_with(earlier.text.strip_suffix("]}").unwrap()));
        }
        let failure = requests[2].history().last().unwrap().to_string();
        assert!(failure.contains("\"is_error\":true") || failure.contains("\"Error"), "{failure}");
    });
}

#[test]
fn flags_reach_each_api_under_its_own_names_and_are_otherwise_left_out() {
    use Protocol::{Anthropic, Chat, Responses};
    let cached = json!({"type": "ephemeral"});
    for (protocol, flags, expected) in [
        (
            Anthropic,
            "",
            json!({"model": "claude-haiku-5-5", "cache_control": cached, "thinking": null, "output_config": null, "stream": true}),
        ),
        (
            Anthropic,
            "--effort xhigh --thinking adaptive --no-prompt-cache",
            json!({"output_config": {"effort": "xhigh"}, "thinking": {"type": "adaptive"}, "cache_control": null}),
        ),
        (
            Anthropic,
            "--thinking 100k --model claude-haiku-4-5",
            json!({"thinking": {"type": "enabled", "budget_tokens": 100_000}, "max_tokens": 108_192}),
        ),
        (
            Anthropic,
            "--model anthropic/org/local --context-window 20k",
            json!({"model": "org/local", "max_tokens": 4000}),
        ),
        (
            Responses,
            "",
            json!({"model": "gpt-6-luna", "store": false, "reasoning": null, "max_output_tokens": null}),
        ),
        (
            Responses,
            "--effort low --max-output-tokens 900",
            json!({"reasoning": {"effort": "low"}, "max_output_tokens": 900}),
        ),
        (
            Chat,
            "--thinking off --max-output-tokens 900",
            json!({"reasoning_effort": "none", "max_completion_tokens": 900}),
        ),
        (
            Chat,
            "--model openai-chat/gpt-oss:20b",
            json!({"model": "gpt-oss:20b", "reasoning_effort": null}),
        ),
        (
            Chat,
            "--model openai-chat/qwen --max-output-tokens 900",
            json!({"max_tokens": 900, "max_completion_tokens": null}),
        ),
    ] {
        let server = Server::start(&[say("Done.")]);
        let flags: Vec<_> = flags.split_whitespace().collect();
        server.run_as(protocol, &Project::with_task("oracle: 'true'"), &flags).exits(0);
        let body = &server.requests()[0].body;
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&body[field], value, "{field} with {flags:?}");
        }
    }
}

/// The test server is useful only if it rejects invalid requests.
#[test]
fn the_test_server_rejects_what_the_real_api_rejects() {
    let server = Server::start(&[logged_call().with("thinking", "Hm."), say("Done.")]);
    server.run(&Project::with_task("oracle: 'true'"), &[]).exits(0);
    let valid = server.requests()[1].body.clone();
    for (pointer, value, reason) in [
        ("/messages/2/content/0/tool_use_id", json!("other"), "no call before it"),
        ("/messages/2/content", json!("Never mind."), "no result directly after"),
        ("/messages/0/content/0/text", json!(""), "must be non-empty"),
        ("/messages/1/content/0/thinking", json!("Ha."), "thinking is changed"),
        ("/messages/1/content/0", json!({"type": "text", "text": "Hm."}), "thinking is missing"),
        ("/messages/0/content/0/text", json!("Trimmed."), "bound to a different conversation"),
        ("/system/0/text", json!("Other."), "bound to a different conversation"),
        ("/tools/0/name", json!("a.b"), "does not match"),
    ] {
        let mut body = valid.clone();
        *body.pointer_mut(pointer).unwrap() = value;
        let (status, _) = post(&format!("{}/v1/messages", server.url()), &body.to_string());
        let rejections = server.take_rejections();
        assert!(status == 400 && rejections[0].contains(reason), "{pointer}: {rejections:?}");
    }
}

fn passes_through_the_api_and_fails_without_its_fix(task: &str) {
    let cassette = std::fs::read_to_string(shipped(task).join("cassette.yaml")).unwrap();
    let cassette: Value = serde_yaml::from_str(&cassette).unwrap();
    let mut turns = cassette["turns"].as_array().unwrap().clone();
    for (verdict, status) in [("pass", 0), ("fail", 1)] {
        let server = Server::start(&turns);
        let folder = shipped(task);
        let root = shipped("");
        let args = [
            "run",
            folder.to_str().unwrap(),
            "--root",
            root.to_str().unwrap(),
            "--json",
            "--out",
            "out",
        ];
        let result = Run::of(&mut server.command(&Project::new(), &args)).exits(status).result();
        assert_eq!(
            (&result["verdict"], &result["model"]["source"]),
            (&json!(verdict), &json!("live"))
        );
        turns.retain(|turn| turn["calls"][0]["tool"] != "Edit");
    }
}

#[test]
fn the_shell_task_passes_through_the_api_and_fails_without_its_fix() {
    passes_through_the_api_and_fails_without_its_fix("tasks/shell-sum");
}

#[test]
#[ignore = "needs node"]
fn the_node_tasks_pass_through_the_api_and_fail_without_their_fixes() {
    for task in ["tasks/convert-bug", "tasks/sum-bug", "tasks/cart-shipping"] {
        passes_through_the_api_and_fails_without_its_fix(task);
    }
}
