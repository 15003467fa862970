//! What earlier versions wrote, kept in `fixtures/formats`, is still read whole.

use serde_json::{Value, json};

use crate::exec::in_app;
use crate::support::*;

const PASSED_TRIAL: &str = "run/trials/tasks/mended/1";
const FAILED_TRIAL: &str = "run/trials/tasks/missed/1";

fn stored() -> Project {
    samples("1")
}

fn samples(folder: &str) -> Project {
    let project = Project::new();
    for (path, (_, content)) in snapshot(&shipped("fixtures/formats").join(folder)) {
        project.write(path.to_str().unwrap(), content);
    }
    project
}

/// Fields may have been added since, but none lost or changed.
#[track_caller]
fn assert_contains(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            for (name, value) in fields {
                let path = format!("{path}.{name}");
                assert_contains(now.get(name).unwrap_or_else(|| panic!("no {path}")), value, &path);
            }
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_contains(&now[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn show_reads_every_field_of_a_result() {
    let project = stored();
    let results = project.nano(&["show", "run", "--json"]).exits(0).results();
    let then = [PASSED_TRIAL, FAILED_TRIAL]
        .map(|trial| project.read_json(&format!("{trial}/result.json")));
    assert_contains(&json!(results), &json!(then), "results");
    project
        .nano(&["show", "run", "--full"])
        .exits(0)
        .says("    Read {\"file_path\":\"greeting.txt\"} -> ok")
        .says("Denied: deny rule Bash(rm *)")
        .says("which may not be removed")
        .says("  -goodbye\n  +hello")
        .says("Undone before the oracle");
}

#[test]
fn the_events_alone_give_the_whole_transcript() {
    let project = stored();
    let now = project.nano(&["show", &format!("{PASSED_TRIAL}/events.jsonl"), "--json"]).result();
    let then = project.read_json(&format!("{PASSED_TRIAL}/result.json"));
    for field in ["prompt", "verdict", "transcript", "trajectory", "denied", "warnings"] {
        assert_contains(&now[field], &then[field], field);
    }
}

#[test]
fn report_and_compare_come_to_the_same_figures() {
    let project = stored();
    let then = project.read_json("run/summary.json");
    std::fs::remove_file(project.path("run/summary.json")).unwrap();
    project.nano(&["report", "run"]).says("1 passed, 1 failed, 0 errors");
    assert_contains(&project.read_json("run/summary.json"), &then, "summary");
    assert!(project.read("run/report.html").contains("which may not be removed"));

    project.nano(&["run", "tasks", "--replay", "--out", "new"]).exits(1);
    project.nano(&["compare", "run", "new"]).exits(0).says("50% to 50% on 2 tasks");
}

#[test]
fn a_resumed_run_keeps_the_finished_trials() {
    let project = stored();
    let then = project.snapshot(PASSED_TRIAL);
    std::fs::remove_file(project.path(&format!("{FAILED_TRIAL}/result.json"))).unwrap();
    project
        .nano(&["run", "tasks", "--replay", "--resume", "--out", "run"])
        .exits(1)
        .says("1 of 2 trials finished already")
        .says("1 passed, 1 failed, 0 errors");
    assert!(project.snapshot(PASSED_TRIAL) == then);
}

#[test]
fn a_cassette_replays_to_the_same_result() {
    let project = stored();
    let cassette = format!("{PASSED_TRIAL}/cassette.yaml");
    let now =
        project.nano(&["run", "tasks/mended", "--cassette", &cassette, "--json"]).exits(0).result();
    let then = project.read_json(&format!("{PASSED_TRIAL}/result.json"));
    for field in ["trajectory", "files", "finalMessage", "turns", "drift"] {
        assert_eq!(now[field], then[field], "{field}");
    }
    for place in [
        "/denied/0/input",
        "/transcript/0/calls/0/subagent/1/text",
        "/transcript/2/compaction/summary",
    ] {
        assert_eq!(now.pointer(place).unwrap(), then.pointer(place).unwrap(), "{place}");
    }
}

#[test]
fn a_conversation_goes_on_with_all_since_its_compaction() {
    let project = stored();
    let file = "state/nano/conversations/any/old.jsonl";
    let then = project.read("conversation.jsonl");
    project.write(file, &then).touch("app/greeting.txt");
    let server = Server::start(&vec![say("Welcome back."); 5]);
    let run = Run::of(&mut in_app(&server, &project, &["exec", "--resume=old", "Go on."])).exits(0);
    assert_eq!(run.stdout, "Welcome back.\n");
    let request = &server.requests()[0];
    let said = [
        "The greeting is in greeting.txt.",
        "Remove it.",
        "rm greeting.txt",
        "goodbye",
        "the user said no: keep it",
        "I left it alone.",
        "Go on.",
    ];
    let places = said.map(|text| request.text.find(text).unwrap_or_else(|| panic!("no {text}")));
    assert!(places.is_sorted(), "{}", request.text);
    assert!(!request.text.contains("I'll have it found."), "what was compacted stays out");
    assert!(project.read(file).starts_with(&then), "it is only added to");
}

const EXTERNAL_TRIAL: &str = "experiment/external/trials/tasks/graded/1";

#[test]
fn an_experiment_with_graders_and_an_external_agent_is_read_whole() {
    let project = samples("1-additions");
    let now = project.nano(&["show", EXTERNAL_TRIAL, "--json"]).exits(0).result();
    assert_contains(&now, &project.read_json(&format!("{EXTERNAL_TRIAL}/result.json")), "result");

    let then = project.read_json("experiment/experiment.json");
    std::fs::remove_file(project.path("experiment/experiment.json")).unwrap();
    project.nano(&["report", "experiment"]).exits(0);
    assert_contains(&project.read_json("experiment/experiment.json"), &then, "experiment");
    assert!(project.read("experiment/external/report.html").contains("Be brief."));
}

#[test]
fn the_later_input_files_give_the_same_result() {
    let project = samples("1-additions");
    let then = project.read_json(&format!("{EXTERNAL_TRIAL}/result.json"));
    let cassette = format!("{EXTERNAL_TRIAL}/cassette.yaml");
    for command in [
        &["run", "tasks", "--agent", "agent.yaml", "--cassette", &cassette][..],
        &["grade", "experiment/external"],
    ] {
        let now = project.nano(&[command, &["--json"]].concat()).exits(0).result();
        for field in ["taskHash", "grades", "score", "files", "agent"] {
            assert_eq!(now[field], then[field], "{field}");
        }
    }
    let resume =
        ["run", "tasks", "--variants=variants.yaml", "--replay", "--resume", "--out=experiment"];
    let before = project.snapshot(EXTERNAL_TRIAL);
    project.nano(&resume).exits(0).says("inconclusive");
    assert!(project.snapshot(EXTERNAL_TRIAL) == before);
    project.nano(&["check", "--no-run", "image"]).exits(0);

    let server = Server::start(&[say("Done.")]);
    let flags = ["--model=anthropic/my-model", "--prices=prices.yaml", "--json"];
    let mut priced = project.command(&[&["run", "tasks"][..], &flags].concat());
    let result = Run::of(server.point(&mut priced, Protocol::Anthropic)).exits(1).result();
    assert!(result["usage"]["costUsd"].as_f64().unwrap() > 0.0, "{result}");
}
