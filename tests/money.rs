//! Usage, prices, and the limits that depend on them.

use serde_json::{Value, json};

use crate::support::*;

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

#[track_caller]
fn assert_costs(result: &Value, dollars: f64) {
    let cost = result["usage"]["costUsd"].as_f64().unwrap();
    assert!((cost - dollars).abs() < 1e-9, "{cost} is not {dollars}");
}

#[test]
fn usage_means_the_same_under_each_apis_convention() {
    let usage = json!({"input": 1000, "cacheRead": 20_000, "cacheWrite": 4000, "output": 500});
    Protocol::each(|protocol| {
        let turns = [bash("true").with("plain", true), say("Done.")];
        let server = Server::start(&turns.map(|turn| turn.with("usage", usage.clone())));
        let result = server.run_as(protocol, &project(), &["--price", "2,10"]).exits(0).result();
        let counts = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"];
        assert_eq!(counts.map(|count| &result["usage"][count]), [2000, 40_000, 8000, 1000]);
        assert_costs(&result, 2.0 * (0.002 + 0.004 + 0.01 + 0.005));
    });
}

#[test]
fn prices_come_from_the_catalog_or_the_flag() {
    for (flags, input, dollars) in [
        ("--model claude-haiku-5-5", 50_000, 0.005 + 0.0001 + 0.0005),
        ("--model claude-haiku-5-5", 100_000, 0.05 + 0.0005 + 0.0025),
        ("--model claude-haiku-4-5-20251001", 50_000, 0.05 + 0.001 + 0.005),
        ("--model anthropic/gpt-6.2-sol", 300_000, 1.2 + 0.002 + 0.015),
        ("--price $1,$2,0.5", 50_000, 0.05 + 0.005 + 0.002),
        ("--model local --price 0,0", 50_000, 0.0),
    ] {
        let usage = json!({"input": input, "cacheRead": 10_000, "output": 1000});
        let server = Server::start(&[say("Done.").with("usage", usage)]);
        let run = server.run(&project(), &flags.split(' ').collect::<Vec<_>>());
        assert_costs(&run.exits(0).result(), dollars);
    }
}

#[test]
fn replies_that_cannot_be_parsed_do_not_escape_the_budget() {
    let a_dollar = json!({"input": 1000});
    let malformed =
        |n| json!({"calls": [{"tool": "Bash", "arguments": format!("{{{n}")}], "usage": a_dollar});
    let garbled = vec![bash("true").with("usage", a_dollar.clone()).with("fault", "garbled")];
    // A garbled reply is the API's fault, and malformed arguments are the model's.
    for (turns, stop) in [(garbled, "error"), ((0..9).map(malformed).collect(), "max_cost")] {
        Protocol::each(|protocol| {
            let server = Server::start(&turns);
            let result = server
                .run_as(protocol, &project(), &["--price", "1000,0", "--max-cost", "2.50"])
                .result();
            assert_eq!((server.requests().len(), &result["stopReason"]), (3, &json!(stop)));
            assert_costs(&result, 3.0);
        });
    }
}

#[test]
fn an_attempt_that_broke_is_billed_too() {
    let turn = say("Done.").with("usage", json!({"input": 1000, "output": 50}));
    let server = Server::start(&[turn.with("faults", json!(["cut"]))]);
    let result = server.run(&project(), &[]).exits(0).result();
    assert_eq!([&result["usage"]["inputTokens"], &result["usage"]["outputTokens"]], [2000, 51]);
    assert_eq!(result["transcript"][0]["usage"]["inputTokens"], 1000);
}

#[test]
fn attempts_that_break_do_not_escape_the_budget() {
    let turn = say("Done.").with("usage", json!({"input": 1000})).with("fault", "cut");
    for (cap, kind) in [("--max-cost", "model"), ("--budget", "budget")] {
        let server = Server::start(std::slice::from_ref(&turn));
        let result = server.run(&project(), &["--price", "500,0", cap, "0.75"]).exits(2).result();
        assert_eq!((server.requests().len(), &result["error"]["kind"]), (2, &json!(kind)));
        assert_costs(&result, 1.0);
    }
}

#[test]
fn a_stated_cost_cap_needs_a_price() {
    let server = Server::start(&[]);
    server.run(&project(), &["--model", "local", "--max-cost", "1"]).exits(2).says("--price");
    let capped = Project::with_task("oracle: 'true'\nlimits: {cost: 1}");
    server.run(&capped, &["--model", "claude-haiku-5-5-turbo"]).exits(2).says("--price");
    assert_eq!(server.connections(), 0);
}

#[test]
fn under_the_default_cap_an_unknown_price_warns_and_the_token_limit_holds() {
    let server = Server::start(&vec![bash("true").with("usage", json!({"input": 600})); 5]);
    let project = Project::with_task("oracle: 'true'\nlimits: {tokens: 1000}");
    let result =
        server.run(&project, &["--model", "local"]).says("price of local is unknown").result();
    assert_eq!((&result["stopReason"], &result["turns"]), (&json!("token_limit"), &json!(2)));
    assert_eq!(result["usage"]["costUsd"], Value::Null);
}

#[test]
fn where_the_server_reports_no_usage_an_estimate_keeps_the_limits() {
    Protocol::each(|protocol| {
        let server = Server::start(&vec![bash("true").with("usage", Value::Null); 5]);
        let project = Project::with_task("oracle: 'true'\nlimits: {tokens: 100}");
        let result = server.run_as(protocol, &project, &[]).says("reports no usage").result();
        assert_eq!((&result["stopReason"], &result["turns"]), (&json!("token_limit"), &json!(1)));
    });
}
