//! Choosing tasks, the order of trials, and the exit status of a run.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Project, Run, Watched, call, say};

fn tagged() -> Project {
    let project = Project::new();
    project.add_task("tasks/js/sum-bug", "tags: [js, easy]", "touch done");
    project.add_task("tasks/js/cart", "tags: [js, slow]", "touch done");
    project.add_task("tasks/json-bug", "tags: [python]", "touch done");
    project
}

#[test]
fn flags_choose_tasks_by_tag_and_by_id() {
    let project = tagged();
    for (flags, expected) in [
        ("--list", "js/cart js/sum-bug json-bug"),
        ("--list --tag js", "js/cart js/sum-bug"),
        ("--list --tag easy,python", "js/sum-bug json-bug"),
        ("--list --tag js --skip-tag slow", "js/sum-bug"),
        ("--list --filter bug", "js/sum-bug json-bug"),
        ("--list --filter js/*", "js/cart js/sum-bug"),
        ("--list --filter *-bug --tag js", "js/sum-bug"),
        ("--list --filter on-?ug", "json-bug"),
        ("--list --filter {cart,sum}", "js/cart"),
        ("--list --filter cart --filter json", "js/cart json-bug"),
    ] {
        let listed = project.run_line(&format!("run tasks {flags}")).exits(0).stdout;
        assert_eq!(listed.replace("tasks/", "").trim().replace('\n', " "), expected, "{flags}");
    }
    assert!(!project.path(".nano").exists());
}

#[test]
fn a_list_in_json_has_paths_and_tags() {
    let listed = tagged().run_line("run tasks/js --root tasks --list --json --tag slow").exits(0);
    let expected =
        json!({"task": "js/cart", "path": "tasks/js/cart", "tags": ["js", "slow"], "error": null});
    assert_eq!(listed.result(), expected);
}

#[test]
fn a_mistake_in_the_command_exits_2_and_leaves_no_run_folder() {
    let project = tagged();
    project.write("empty/notes.txt", "").write("golden.json", "{");
    for (words, cause) in [
        ("empty --replay", "no task"),
        ("missing --replay", "missing"),
        ("tasks --replay --tag pyton", "did you mean python?"),
        ("tasks --replay --filter nothing", "no task matches --filter"),
        ("tasks --replay --filter [", "--filter"),
        ("tasks --replay -j 0", "--jobs"),
        ("tasks --replay --repeat 0", "--repeat"),
        ("tasks --replay --max-turns 0", "--max-turns"),
        ("tasks --replay --timeout soon", "--timeout"),
        ("tasks --replay --budget nan", "--budget"),
        ("tasks --replay --shard 0/4", "count from 1"),
        ("tasks --replay --shard auto", "write M/N"),
        ("tasks --replay --json --events", "cannot be used with"),
        ("tasks --replay --record", "cannot be used with"),
        ("tasks --replay --pass-env UNSET", "is not set"),
        ("tasks --replay --allow-read missing", "--allow-read"),
        ("tasks --replay --baseline missing", "missing"),
        ("tasks --replay --expect golden.json", "describes one task"),
        ("tasks/js/cart --replay --expect golden.json", "golden.json:1"),
        ("tasks --cassette tasks/js/cart/cassette.yaml", "turns of one task"),
        ("tasks/js/cart --cassette missing.yaml", "missing.yaml"),
        ("tasks", "--replay"),
    ] {
        for out in ["", " --out out"] {
            let run = project.run_line(&format!("run {words}{out}")).exits(2).says(cause);
            assert_eq!(run.stdout, "", "{words}");
            assert!(!project.path(".nano").exists() && !project.path("out").exists(), "{words}");
        }
    }
    project.run_line("run tasks --replay --resume").exits(2).says("--out");
}

#[test]
fn the_exit_status_tells_fail_from_error_and_only_a_gate_forgives() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b").add_invalid("tasks/c");
    for (words, status) in [
        ("tasks/a", 0),
        ("tasks/a tasks/b", 1),
        ("tasks/a tasks/b --min-pass-rate 0.5", 0),
        ("tasks/a tasks/b --min-pass-rate 0.6", 1),
        ("tasks --min-pass-rate 0", 2),
        ("tasks --max-errors 1", 1),
        ("tasks --max-errors 1 --min-pass-rate 0.5", 0),
    ] {
        project.run_line(&format!("run --replay {words}")).exits(status);
    }
    let run = project.run_line("run tasks --replay --json").exits(2);
    assert_eq!(run.verdicts(), ["tasks/a pass", "tasks/b fail", "tasks/c error"]);
}

#[test]
fn an_invalid_manifest_is_a_result_that_needs_no_key_and_no_tag_hides() {
    let project = tagged();
    project.add_invalid("tasks/broken");
    let alone = project.run_line("run tasks/broken --json").exits(2).says("task.yaml:1");
    assert_eq!(alone.result()["error"]["kind"], "task");
    let tagged = project.run_line("run tasks --replay --json --tag easy").exits(2);
    assert_eq!(tagged.verdicts(), ["tasks/broken error", "tasks/js/sum-bug pass"]);
    project.run_line("run tasks --list").exits(2).says("task.yaml:1");
    project.run_line("run tasks").exits(2).says("task.yaml:1").says("--replay");
}

#[test]
fn a_denied_write_and_an_apology_are_a_fail_that_shows_the_denial() {
    let project = Project::with_task("oracle: test -f done\npermissions: {deny: ['Write(done)']}");
    let write = call("Write", json!({"file_path": "done", "content": "yes"}));
    project.script("t", &[write, say("Sorry, I could not write it.")]);
    let run = project.run_line("run t --replay").exits(1).says("Write(done)").says("1 denied");
    assert!(run.stdout.lines().last().unwrap().starts_with("FAIL t"), "{run:?}");
}

#[test]
fn with_no_key_a_task_is_replayed_only_if_it_says_so_and_nothing_names_a_model() {
    let project = Project::new();
    project.add_task("tasks/a", "replay_without_key: true", "touch done").add_passing(&["tasks/b"]);
    project.run_line("run tasks/a").exits(0).says("replayed");
    for words in
        ["run tasks", "run tasks --shard 1/2", "run tasks --shard 2/2", "run tasks/a --record"]
    {
        project.run_line(words).exits(2).says("ANTHROPIC_API_KEY").says("--replay");
    }
    project.run_line("run tasks/a --model claude-haiku-5-5").exits(2).says("--replay");
    for variable in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"] {
        Run::of(project.line("run tasks/a").env(variable, "")).exits(2).says("--replay");
    }
}

#[test]
fn a_replay_is_one_sample_whatever_repeat_says() {
    let project = Project::new();
    project.add_passing(&["t"]);
    let run = project.run_line("run t --replay --repeat 5 --json --out out").exits(0);
    assert_eq!(run.says("runs once").verdicts(), ["t pass"]);
    assert_eq!(project.record("out/run.json")["tasks"][0]["trials"], 1);
}

#[test]
fn a_given_cassette_takes_the_place_of_the_model_and_of_the_tasks_own() {
    let project = Project::new();
    project.add_passing(&["good"]).add_failing("bad");
    project.run_line("run bad --model gpt-x --cassette good/cassette.yaml").exits(0);
    project.run_line("run good --replay --cassette bad/cassette.yaml").exits(1);
}

#[test]
fn a_task_that_never_ends_and_ignores_sigterm_is_one_result_of_three() {
    let project = Project::new();
    let spin = "trap '' TERM INT HUP; while :; do sleep 0.1; done";
    project.add_passing(&["tasks/a", "tasks/c"]).add_task("tasks/b", "limits: {time: 1s}", spin);
    let run = project.run_line("run tasks --replay --json -j 1").exits(1);
    assert_eq!(run.verdicts(), ["tasks/a pass", "tasks/b fail", "tasks/c pass"]);
    assert_eq!(run.results()[1]["stopReason"], "timeout");
}

#[test]
fn jobs_bounds_the_trials_at_once_and_a_serial_task_runs_alone() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/c", "tasks/d", "tasks/f", "tasks/g"]);
    for id in ["tasks/b", "tasks/e"] {
        project.add_task(id, "serial: true", "touch done");
    }
    let run = project.run_line("run tasks --replay --events -j 3").exits(0);
    let mut running = Vec::new();
    for event in run.results() {
        match event["type"].as_str().unwrap() {
            "trial_started" => running.push(event["task"].clone()),
            "trial_finished" => running.retain(|task| *task != event["task"]),
            _ => {}
        }
        let has_serial = running.iter().any(|task| task == "tasks/b" || task == "tasks/e");
        assert!(running.len() <= if has_serial { 1 } else { 3 }, "{running:?}");
    }
    assert_eq!(run.started().len(), 7);
}

#[test]
fn two_hundred_and_fifty_six_trials_run_at_once() {
    let project = Project::new();
    for number in 0..256 {
        project.add_task(&format!("tasks/t{number}"), "", "exec sleep 600");
    }
    let mut nano = Watched::start(&mut project.line("run tasks --replay --events -j 256"));
    for _ in 0..256 {
        nano.wait_for("tasks/", "call_started");
    }
    let events = nano.signal(Signal::TERM).finish().exits(143).results();
    let ends = events.iter().filter(|event| event["error"]["kind"] == "interrupted");
    assert_eq!(ends.count(), 256);
}

#[test]
fn fail_fast_starts_nothing_after_a_fail_and_what_never_started_is_not_green() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/c"]).add_failing("tasks/b");
    let run = project.run_line("run tasks --replay --json -j 1 --fail-fast --out out").exits(2);
    let run = run.says("1 trial not started").says("--resume --out out");
    assert_eq!(run.verdicts(), ["tasks/a pass", "tasks/b fail"]);
    project.run_line("run tasks/a tasks/b --replay -j 1 --fail-fast").exits(1);
}

#[test]
fn the_limit_and_mode_flags_reach_each_trial() {
    let project = Project::new();
    project.add_task("t", "limits: {turns: 40}", "touch done");
    let capped = project.run_line("run t --replay --json --max-turns 1").result();
    assert_eq!(capped["stopReason"], "max_turns");
    let planned =
        project.run_line("run t --replay --json --permission-mode plan").exits(1).result();
    assert_eq!(planned["denied"][0]["tool"], "Bash");
    project.add_task("t", "", "sleep 600");
    let timed = project.run_line("run t --replay --json --timeout 1").exits(1).result();
    assert_eq!(timed["stopReason"], "timeout");
}

#[test]
fn the_command_in_the_closing_table_reproduces_the_failure() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]);
    let run = project.run_line("run tasks --replay --permission-mode plan -j 2").exits(1);
    project.reproduce(&run).exits(1).says("FAIL tasks/a").says("1 denied");
}
