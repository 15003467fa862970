//! `--expect`: results against golden files.

use serde_json::{Value, json};

use crate::support::Project;

fn project() -> Project {
    let project = Project::new();
    project.add_task("t", "", "echo yes > done");
    project
}

fn step(command: &str) -> Value {
    json!({"tool": "Bash", "input": {"command": command}})
}

#[test]
fn a_whole_result_or_any_of_the_four_fields_serves_as_a_golden_file() {
    let project = project();
    let whole = project.run_line("run t --replay --json").stdout;
    for golden in [
        whole.as_str(),
        r#"{"oracleExit": 0.0, "turns": 99}"#,
        r#"{"trajectory": [{"input": {"command": "echo yes > done"}, "tool": "Bash"}]}"#,
        "\u{feff}{\r\n\"files\": {\"done\": \"yes\\n\"},\r\n\"stopReason\": \"end_turn\"}\r\n",
    ] {
        project
            .write("golden.json", golden)
            .run_line("run t --replay --expect golden.json")
            .exits(0);
    }
}

#[test]
fn a_mismatch_prints_its_path_and_both_values_and_no_gate_forgives_it() {
    let project = project();
    let ran = step("echo yes > done");
    for (golden, path, expected, actual) in [
        (json!({"oracleExit": null}), "$.oracleExit", "null", "0"),
        (json!({"stopReason": "stalled"}), "$.stopReason", "\"stalled\"", "\"end_turn\""),
        (json!({"files": {}}), "$.files.done", "nothing", r#""yes\n""#),
        (json!({"files": {"a.js": "x"}}), r#"$.files["a.js"]"#, "\"x\"", "nothing"),
        (json!({"trajectory": [step("ls")]}), "$.trajectory[0].input.command", "\"ls\"", "\"echo"),
        (json!({"trajectory": [ran, 7]}), "$.trajectory[1]", "7", "nothing"),
    ] {
        project.write("golden.json", golden.to_string());
        let run = project.run_line("run t --replay --json --min-pass-rate 0 --expect golden.json");
        let run = run
            .exits(1)
            .says(&format!("{path} differs\n  expected: {expected}\n  actual:   {actual}"));
        assert_eq!(run.result()["verdict"], "pass");
    }
}

#[test]
fn of_long_values_the_place_where_they_differ_is_shown() {
    let project = Project::new();
    let long = "é".repeat(5000);
    project.add_task("t", "", &format!("printf {long}new{long} > done"));
    project
        .write("golden.json", json!({"files": {"done": format!("{long}old{long}")}}).to_string());
    let run = project.run_line("run t --replay --expect golden.json").exits(1);
    let run = run.says("éoldé").says("énewé");
    assert!(run.stderr.len() < 3000 && run.stdout.lines().last().unwrap().starts_with("FAIL"));
}

#[test]
fn a_golden_file_that_would_check_less_than_it_seems_to_is_refused() {
    let project = project();
    for (golden, cause) in [
        ("{}", "nothing to compare"),
        ("[]", "must be a JSON object"),
        ("", "golden.json"),
        (r#"{"oracleExit": 0, "stop_reason": "x"}"#, "did you mean stopReason?"),
        ("{\n\"oracleExit\": 0\n\"files\": {}}", "golden.json:3"),
        (&"[".repeat(100_000), "golden.json"),
    ] {
        project.write("golden.json", golden);
        project.run_line("run t --replay --expect golden.json").exits(2).says(cause);
    }
}

#[test]
fn without_a_file_each_task_is_held_to_its_own_expected_json() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b", "tasks/c"]);
    project.run_line("run tasks --replay --expect").exits(2).says("no chosen task has");
    project.write("tasks/a/expected.json", r#"{"oracleExit": 0}"#);
    project.run_line("run tasks --replay --expect").exits(0);
    project.write("tasks/b/expected.json", r#"{"oracleExit": 1}"#);
    project.run_line("run tasks --replay --out out").exits(0);
    for words in ["run --replay --expect tasks", "run tasks --replay --expect --out out --resume"] {
        project
            .run_line(words)
            .exits(1)
            .says("tasks/b/expected.json")
            .says("1 trial did not match");
    }
}

#[test]
fn a_tasks_golden_file_cannot_lead_out_of_the_project() {
    let project = project();
    let outside = project.tmp().join("private.json");
    std::fs::write(&outside, r#"{"files": "private"}"#).unwrap();
    std::os::unix::fs::symlink(outside, project.path("t/expected.json")).unwrap();
    project.run_line("run t --replay --expect").exits(2).says("project root");
}

#[test]
fn a_mismatch_is_in_every_report_and_survives_a_merge_until_it_is_fixed() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]);
    project.write("tasks/b/expected.json", r#"{"oracleExit": 1}"#);
    let words = "run tasks --replay --expect --shard 1/1 --out out --resume";
    let run = project.run_line(words).exits(1).says("FAIL  tasks/b");
    assert!(run.stdout.lines().last().unwrap().starts_with("FAIL"), "{run:?}");
    project.run_line("report out --out all --min-pass-rate 0").exits(1);
    for folder in ["out", "all"] {
        let summary = project.record(&format!("{folder}/summary.json"));
        assert_eq!((&summary["verdict"], &summary["passRate"]), (&json!("fail"), &json!(1.0)));
        let xml = project.read(&format!("{folder}/junit.xml"));
        assert!(xml.contains(r#"failures="1""#) && xml.contains("<failure "), "{xml}");
    }
    assert!(project.read("all/trials/tasks/b/1/mismatch.txt").contains("$.oracleExit"));
    project.write("tasks/b/expected.json", r#"{"oracleExit": 0}"#).run_line(words).exits(0);
}
