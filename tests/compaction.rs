//! Long tasks: a summary, then a fresh history.

use serde_json::{Value, json};

use crate::support::*;

const TASK: &str = "oracle: test -e done\nlimits: {turns: 400}";

/// A to-do list, many cheap turns, and the fix.
fn long_work(turns: usize) -> Vec<Value> {
    let todo =
        json!({"content": "Count to the end", "activeForm": "Counting", "status": "pending"});
    let step = |n| call("Write", json!({"file_path": "count", "content": format!("{n}\n")}));
    let mut script = vec![call("TodoWrite", json!({"todos": [todo]}))];
    script.extend((3..turns).map(step));
    script.extend([bash("touch done"), say("Done.")]);
    script
}

fn compactions(result: &Value) -> Vec<usize> {
    let turns = result["transcript"].as_array().unwrap().iter().enumerate();
    turns.filter(|(_, turn)| turn["compaction"].is_object()).map(|(number, _)| number).collect()
}

#[test]
fn a_task_of_300_turns_compacts_several_times_passes_and_replays_the_same() {
    let server = Server::start(&long_work(300)).with_window(5000);
    let project = Project::with_task(TASK);
    let live = server.run(&project, &["--context-window", "5000", "--record"]).exits(0).result();
    assert_eq!(live["turns"], 300);
    assert!(compactions(&live).len() >= 3);
    let requests = server.requests();
    assert_eq!(requests.len(), 300 + compactions(&live).len(), "no request overflowed");
    let fresh = requests.iter().rfind(|request| request.history().len() == 1).unwrap();
    for part in ["Do the task.", "Scripted summary", "Count to the end"] {
        assert!(fresh.user_texts()[0].contains(part), "{part}");
    }
    let replayed = project.nano(&["run", "t", "--replay", "--json"]).exits(0).result();
    assert_eq!(replayed["trajectory"], live["trajectory"]);
    assert_eq!(compactions(&replayed), compactions(&live));
}

#[test]
fn a_window_that_nobody_stated_is_found_by_overflow() {
    Protocol::each(|protocol| {
        let server = Server::start(&long_work(80)).with_window(3000);
        let result = server.run_as(protocol, &Project::with_task(TASK), &[]).exits(0).result();
        assert_eq!(result["turns"], 80);
        assert!(compactions(&result).len() > 1);
        if protocol == Protocol::Anthropic {
            let overflows = server.requests().into_iter().filter(|it| it.text.len() / 4 > 3000);
            assert_eq!(overflows.count(), 1, "the error named the window");
        }
    });
}

#[test]
fn what_does_not_fit_after_a_summary_is_context_full_and_the_oracle_still_runs() {
    let server = Server::start(&[bash("touch done"), say("Done.").with("fault", "overflow")]);
    let result = server.run(&Project::with_task(TASK), &[]).exits(0).result();
    assert_eq!(result["stopReason"], "context_full");
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_first_request_that_does_not_fit_is_an_error() {
    let server = Server::start(&[say("Done.")]).with_window(100);
    let run = server.run(&Project::with_task(TASK), &[]).exits(2);
    run.says("101 tokens > 100 maximum").says("shorten the prompt, instructions and tools");
}

#[test]
fn nano_serve_keeps_its_place_through_compactions() {
    let project = Project::with_task(TASK);
    let mut turns = long_work(80);
    turns.iter_mut().for_each(|turn| turn["summary"] = "As the cassette has it.".into());
    project.script("t", &turns);
    let served = Served::start(&project, &["t"]);
    Protocol::each(|protocol| {
        let result =
            served.run(protocol, &project, &["--context-window", "3000"]).exits(0).result();
        assert_eq!(result["turns"], 80);
        let summary = &result["transcript"][compactions(&result)[1]]["compaction"]["summary"];
        assert!(summary.as_str().unwrap().starts_with("As the cassette has it."));
    });
}
