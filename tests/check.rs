//! `nano check`: the untouched workspace, the solution, repeats and the cassette.

use serde_json::{Value, json};

use crate::support::{Project, Run, bash, say};

/// A sound task: `answer` must come to hold 42.
fn sound() -> Project {
    let project = Project::with_task("oracle: sh test.sh");
    project.write("t/test.sh", "echo \"found $(cat answer)\"; grep -qx 42 answer");
    project.write("t/answer", "0\n").write("t/solution/answer", "42\n");
    project
}

fn check(project: &Project, flags: &[&str]) -> Run {
    project.nano(&[&["check", "t", "--json"], flags].concat())
}

fn kinds(run: Run) -> Value {
    run.result()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].clone())
        .collect()
}

#[test]
fn a_sound_task_exits_0_and_leaves_no_trace() {
    let project = sound();
    project.script("t", &[bash("echo 42 > answer"), say("Done.")]);
    let report = check(&project, &["--repeat", "3"]).exits(0).result();
    assert_eq!((&report["status"], &report["cassette"]), (&json!("sound"), &json!("pass")));
    assert_eq!(report["untouched"], json!({"runs": 3, "passed": 0}));
    assert_eq!(report["solution"], json!({"runs": 3, "passed": 3}));
    assert_eq!(project.read("t/answer"), "0\n");
    assert!(!project.path(".nano").exists());
    assert_eq!(std::fs::read_dir(project.tmp()).unwrap().count(), 0);
}

#[test]
fn an_oracle_that_loses_its_exit_status_is_told_so() {
    let project = Project::with_task("oracle: grep -q 42 answer | cat");
    check(&project, &[]).exits(1).says("only the status of the oracle's last command counts");
}

#[test]
fn an_oracle_whose_program_is_missing_is_an_error_and_no_failure() {
    for manifest in ["oracle: no-such-grader x", "oracle: 'false'\nrequires: no-such-grader"] {
        let report =
            check(&Project::with_task(manifest), &[]).exits(2).says("no-such-grader").result();
        assert_eq!((&report["status"], &report["untouched"]), (&json!("error"), &Value::Null));
    }
}

#[test]
fn a_solution_that_fails_is_refused_with_the_oracles_output() {
    let project = sound();
    project.write("t/solution/answer", "41\n");
    assert_eq!(kinds(check(&project, &[]).exits(1)), json!(["solution_fails"]));
    project.nano(&["check", "t"]).exits(1).says("UNSOUND t").says("| found 41");
}

#[test]
fn a_task_that_passes_untouched_is_refused() {
    let project = sound();
    project.write("t/answer", "42\n");
    assert_eq!(kinds(check(&project, &[]).exits(1)), json!(["passes_untouched"]));
}

#[test]
fn a_solution_may_not_touch_what_is_protected() {
    let project = sound();
    project.write("t/solution/test.sh", "exit 0");
    assert_eq!(kinds(check(&project, &[]).exits(1).says("test.sh")), json!(["solution_tampers"]));
}

#[test]
fn repeats_find_an_oracle_that_passes_at_random() {
    let project = sound();
    // Thirty random verdicts are all the same only once in 500 million checks.
    project.write("t/test.sh", "grep -qx 42 answer && [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]");
    assert_eq!(kinds(check(&project, &["--repeat", "30"]).exits(1)), json!(["flaky"]));
}

#[test]
fn a_cassette_that_fails_or_runs_out_makes_the_task_unsound() {
    for turns in [&[say("Nothing to do.")][..], &[bash("true")]] {
        let project = sound();
        project.script("t", turns);
        assert_eq!(kinds(check(&project, &[]).exits(1)), json!(["cassette_fails"]));
    }
}

#[test]
fn a_task_with_no_solution_gets_the_other_checks_and_a_note() {
    let project = Project::with_task("oracle: sh run.sh");
    project.write("t/run.sh", "exit 1");
    let report = check(&project, &[]).exits(1).says("no solution/").result();
    assert_eq!(report["findings"][0]["line"], "protect: [\"/run.sh\"]");
    project.write("t/task.yaml", "prompt: x\noracle: sh run.sh\nprotect: run.sh");
    check(&project, &[]).exits(0).says("no solution/");
}

#[test]
fn no_run_loads_the_configuration_and_runs_nothing() {
    let project = Project::with_task("setup: exit 1\noracle: 'true'");
    assert_eq!(check(&project, &["--no-run"]).exits(0).result()["status"], "valid");
    check(&project, &[]).exits(2).says("setup");
    project.write("t/.claude/settings.json", "{");
    check(&project, &["--no-run"]).exits(2).says(".claude/settings.json");
    project
        .write("t/.claude/settings.json", "{}")
        .write("t/cassette.yaml", "version: 1\ntruns: []");
    check(&project, &["--no-run"]).exits(2).says("cassette.yaml:2");
}

#[test]
fn a_question_is_solved_by_a_final_message() {
    let project = Project::with_task(
        "oracle: test ! -e FINAL_MESSAGE.md && grep -q '\"finalMessage\":\"42\"' \"$NANO_TRANSCRIPT\"",
    );
    project.write("t/solution/FINAL_MESSAGE.md", "42\n");
    check(&project, &[]).exits(0);
    project.write(
        "t/task.yaml",
        "prompt: x\noracle: grep -q '\"finalMessage\":\"[^\"]' \"$NANO_TRANSCRIPT\"",
    );
    check(&project, &[]).exits(1).says("claiming success passes");
}

#[test]
fn one_broken_task_does_not_hide_the_others_and_outranks_an_unsound_one() {
    let project = sound();
    project.write("easy/task.yaml", "prompt: x\noracle: 'true'").write("broken/task.yaml", "[");
    project.nano(&["check", "."]).exits(2).says("3 tasks: 1 sound, 1 unsound, 1 with an error");
    assert_eq!(project.nano(&["check", "t", "easy", "--json"]).exits(1).results().len(), 2);
}
