//! Suites against a model server: repeats, the budget, totals, and a refused key.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Project, Protocol, Run, Scripted, Server, Watched, bash, http_error, say};

/// With this, an input token costs a cent.
const PRICE: &str = "--price 10000,0";

fn live(server: &Server, project: &Project, words: &str) -> Command {
    let mut command = project.line(words);
    server.point(&mut command, Protocol::Anthropic);
    command
}

fn billed(turn: Value, tokens: u64) -> Value {
    turn.with("usage", json!({"input": tokens, "output": 0}))
}

fn solving() -> [Value; 2] {
    [billed(bash("touch done"), 100), billed(say("Done."), 100)]
}

fn total(project: &Project) -> Value {
    project.record("out/summary.json")["usage"]["inputTokens"].clone()
}

#[test]
fn every_task_has_its_first_repeat_before_any_has_its_second_and_each_asks_the_model() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_passing(&["tasks/a", "tasks/b"]).add_invalid("tasks/c");
    let words = "run tasks --repeat 3 -j 1 --events --out out";
    let run = Run::of(&mut live(&server, &project, words)).exits(2);
    assert_eq!(run.started().join(" ").replace("tasks/", ""), "c a b a b a b");
    assert_eq!(server.requests().len(), 12);
    for trial in 1..=3 {
        assert!(
            project.read(&format!("out/trials/tasks/a/{trial}/cassette.yaml")).contains("recorded")
        );
    }
}

#[test]
fn a_resume_with_more_repeats_adds_trials_and_another_model_replaces_them() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_passing(&["t"]);
    let started = |flags: &str| {
        let words = format!("run t --events --out out --resume {flags}");
        Run::of(&mut live(&server, &project, &words)).exits(0).started().len()
    };
    assert_eq!(started("--repeat 2"), 2);
    assert_eq!(started("--repeat 3"), 1);
    assert_eq!(started("--repeat 1"), 0);
    assert_eq!(started("--repeat 3 -j 2 --budget 9"), 0);
    assert_eq!(started("--repeat 3 --model claude-other"), 3);
}

#[test]
fn totals_carry_over_an_interrupt_and_a_kill_and_are_never_doubled() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = Project::new();
        project.add_passing(&["t"]);
        let words = "run t --events --out out --resume";
        let server =
            Server::start(&[billed(bash("touch done"), 100), say("Done.").with("hold", true)]);
        let mut nano = Watched::start(&mut live(&server, &project, words));
        server.wait_for_requests(2);
        nano.signal(signal).finish();

        let server = Server::start(&[billed(bash("touch done"), 30), billed(say("Done."), 20)]);
        for _ in 0..2 {
            Run::of(&mut live(&server, &project, words)).exits(0);
            assert_eq!(total(&project), 150);
        }
    }
}

#[test]
fn trials_that_a_resume_leaves_out_stay_in_the_bill() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_passing(&["tasks/a", "tasks/b"]);
    for flags in ["--repeat 2", "--repeat 1", "--repeat 2 --filter /a", "--repeat 2"] {
        let words = format!("run tasks --out out --resume {flags}");
        Run::of(&mut live(&server, &project, &words)).exits(0);
        assert_eq!(total(&project), 800, "{flags}");
    }
}

#[test]
fn the_budget_caps_parallel_trials_and_spans_a_resume() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_passing(&["t"]);
    let run = |budget: u32| {
        let words = format!(
            "run t --json --repeat 8 -j 8 --out out --resume {PRICE} --max-cost 9 --budget {budget}"
        );
        Run::of(&mut live(&server, &project, &words))
    };
    let results = run(5).exits(2).results();
    assert_eq!((results.len(), server.requests().len()), (8, 5));
    for result in results.iter().filter(|result| result["verdict"] != "pass") {
        assert_eq!(result["error"]["kind"], "budget", "{result}");
    }
    run(5).exits(2);
    assert_eq!((server.requests().len(), total(&project)), (5, json!(500)));
    run(99).exits(0);
    assert_eq!(total(&project), server.requests().len() * 100);
}

#[test]
fn a_budget_with_an_unknown_price_is_refused_before_any_call() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_passing(&["t"]);
    Run::of(&mut live(&server, &project, "run t --model home-made --budget 1"))
        .exits(2)
        .says("--price");
    assert!(server.requests().is_empty() && !project.path(".nano").exists());
}

#[test]
fn a_refused_key_ends_the_running_trials_starts_no_more_and_is_never_forgiven() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b", "tasks/c"]);
    let server = Server::by_prompt(&[
        ("tasks/b", &[say("").with("fault", http_error(401, "invalid x-api-key"))]),
        ("", &[bash("sleep 600")]),
    ]);
    let words = "run tasks -j 2 --json --max-errors 99 --out out";
    let run = Run::of(&mut live(&server, &project, words)).exits(2).says("invalid x-api-key");
    assert_eq!(run.verdicts(), ["tasks/a error", "tasks/b error"]);
    assert_eq!(project.record("out/summary.json")["verdict"], "error");
    project.run_line("report out --max-errors 99").exits(2).says("stops the whole run");
}

#[test]
fn a_live_failure_is_reproduced_with_no_key_by_the_printed_command() {
    let project = Project::new();
    let server = Server::start(&[bash("echo wrong"), say("Done.")]);
    project.add_passing(&["tasks/a", "tasks/b"]);
    let words = format!("run tasks --model claude-haiku-5-5 {PRICE} --max-turns 7 --offline");
    let run = Run::of(&mut live(&server, &project, &words)).exits(1);
    project.reproduce(&run.says("--offline --max-turns 7")).exits(1).says("echo wrong");
}

#[test]
fn record_stores_a_whole_cassette_although_repeats_finish_together() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_failing("t");
    Run::of(&mut live(&server, &project, "run t --record --repeat 8 -j 8")).exits(0);
    project.run_line("run t --replay").exits(0);
}

#[test]
fn repeated_shards_merge_although_one_holds_an_invalid_task() {
    let project = Project::new();
    let server = Server::start(&solving());
    project.add_invalid("tasks/a").add_passing(&["tasks/b"]);
    for shard in 1..=2 {
        let words = format!("run tasks --repeat 2 --shard {shard}/2 --out {shard} --max-errors 1");
        Run::of(&mut live(&server, &project, &words)).exits(0);
    }
    project.run_line("report 1 2 --max-errors 1").exits(0).says("2 passed, 0 failed, 1 error");
}
