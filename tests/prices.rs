//! Where a price comes from: the server, `--prices`, or the built-in catalog.

use serde_json::{Value, json};

use crate::support::*;

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

fn server() -> Server {
    let usage = json!({"input": 10_000, "cacheRead": 20_000, "output": 1000});
    Server::start(&[say("Done.").with("usage", usage)])
}

#[track_caller]
fn assert_costs(run: Run, dollars: f64) {
    let result = run.exits(0).result();
    let cost = result["usage"]["costUsd"].as_f64().unwrap();
    assert!((cost - dollars).abs() < 1e-9, "{cost} is not {dollars} for {}", result["model"]);
}

#[test]
fn the_active_models_can_run_under_a_budget() {
    for (model, dollars) in [
        ("claude-sonnet-5-6", 0.02 + 0.002 + 0.01),
        ("claude-opus-4-8", 0.05 + 0.01 + 0.025),
        ("claude-fable-5-1", 0.1 + 0.005 + 0.05),
        ("gpt-5.6-terra", 0.02 + 0.004 + 0.012),
        ("gpt-6-astra", 0.1 + 0.02 + 0.05),
        ("gemini-3.5-flash", 0.015 + 0.003 + 0.009),
        ("anthropic.claude-opus-4-6-v1", 0.085),
        ("eu.anthropic.claude-opus-4-6-v1", 0.085 * 1.1),
    ] {
        let flags = ["--model", &format!("anthropic/{model}"), "--budget", "1"];
        assert_costs(server().run(&project(), &flags), dollars);
    }
}

#[test]
fn a_price_file_comes_before_the_catalog_and_after_the_flag() {
    let project = project();
    project.write(
        "prices.yaml",
        "\u{feff}version: 1\r\nmodels:\r\n  # Ours.\r\n  \
         local: {input: $1, output: '2', contextWindow: 100k, maxOutputTokens: 9000}\r\n  \
         anthropic/claude-haiku-5-5: {input: 3, output: 4, cacheRead: 1,\r\n    \
         longPrompt: {above: 20k, inputFactor: 2, outputFactor: 3}}\r\n",
    );
    for (flags, dollars, max_tokens) in [
        ("--model local", 0.01 + 0.002 + 0.002, 9000),
        ("--model local --price 0,1", 0.001, 9000),
        ("--model claude-haiku-5-5", 0.1 + 0.012, 128_000),
        ("--model claude-haiku-4-5", 0.01 + 0.002 + 0.005, 64_000),
    ] {
        let server = server();
        let flags = format!("{flags} --prices prices.yaml --budget 1");
        assert_costs(server.run(&project, &Vec::from_iter(flags.split(' '))), dollars);
        assert_eq!(server.requests()[0].body["max_tokens"], max_tokens, "{flags}");
    }
}

#[test]
fn a_mistake_in_a_price_file_is_named_with_its_line_before_any_request() {
    let server = server();
    let project = project();
    for (text, line, message) in [
        ("version: 2\nmodels: {}", 1, "upgrade nano"),
        ("{\n// Ours.\n\"models\": {}}", 2, "start it with `#`"),
        ("models:\n  a: {input: 1}", 2, "output"),
        ("models:\n  a:\n    input: -1\n    output: 1", 3, "dollars for a million tokens"),
        ("models:\n  a:\n    input: 1\n    output: 1,5", 4, "such as 2.50"),
        ("models:\n  a: {input: 3.0e-6, output: 1}", 2, "not for one token"),
        ("models:\n  a: {input: 1, output: 1, cache_read: 1}", 2, "cacheRead"),
        ("models:\n  a: {input: 1, output: 1, contextWindow: 0}", 2, "above zero"),
    ] {
        project.write("prices.yaml", text);
        let run = server.run(&project, &["--prices", "prices.yaml"]).exits(2);
        run.says(&format!("prices.yaml:{line}:")).says(message);
    }
    server.run(&project, &["--prices", "absent"]).exits(2).says("absent: cannot be read");
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_price_file_is_among_the_flags_that_reproduce_a_run() {
    let project = project();
    project.write("p.json", r#"{"models": {}}"#);
    server().run(&project, &["--prices", "p.json", "--out", "out"]).exits(0);
    assert_eq!(project.read_json("out/run.json")["flags"], json!(["--prices", "p.json"]));
}

/// A plain reply with this `usage`, in a form that all three protocols can read.
fn reporting(usage: Value) -> Server {
    let body = json!({
        "content": [{"type": "text", "text": "Done."}],
        "output": [{"type": "message", "content": "Done."}],
        "choices": [{"message": {"content": "Done."}}],
        "usage": usage,
    });
    Server::start(&[json!({"fault": {"body": body}})])
}

#[test]
fn the_cost_that_a_server_reports_comes_first() {
    let upstream = json!({"upstream_inference_cost": 0.5});
    Protocol::each(|protocol| {
        for (usage, dollars) in [
            (json!({"cost": 0.25, "cost_details": upstream}), 0.25),
            (json!({"cost": 0.25, "cost_details": upstream, "is_byok": true}), 0.75),
            (json!({"cost": {"total_cost": 0.25}}), 0.25),
            (json!({"cost_in_usd_ticks": 2_500_000_000_u64}), 0.25),
            (json!({"cost": 0}), 0.001),
            (json!({"cost": -1}), 0.001),
            (json!({"cost": 1e300}), 0.001),
        ] {
            let server = reporting(usage.with("input_tokens", 1000).with("prompt_tokens", 1000));
            assert_costs(server.run_as(protocol, &project(), &["--price", "1,1"]), dollars);
        }
    });
    let unlisted = reporting(json!({"input_tokens": 1000, "cost": 0.25}));
    assert_costs(unlisted.run(&project(), &["--model", "local"]), 0.25);
}

#[test]
fn reasoning_tokens_outside_the_output_count_are_billed() {
    let usage = json!({"prompt_tokens": 500, "completion_tokens": 100, "total_tokens": 10_600});
    assert_costs(reporting(usage).run_as(Protocol::Chat, &project(), &["--price", "0,1"]), 0.0101);
}
