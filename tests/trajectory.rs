//! What a person reads: the text of `run`, and `show`.

use serde_json::json;

use crate::support::*;

fn played(oracle: &str, turns: &[serde_json::Value]) -> (Project, Run) {
    let project = Project::with_task(&format!("oracle: {oracle}"));
    project.write("t/a.txt", "old\n").script("t", turns);
    let run = project.nano(&["run", "t", "--replay"]);
    (project, run)
}

fn edit() -> serde_json::Value {
    call("Edit", json!({"file_path": "a.txt", "old_string": "old", "new_string": "new"}))
}

#[test]
fn a_run_prints_a_line_a_call_and_ends_on_the_verdict() {
    let (_project, run) = played("grep -q new a.txt", &[bash("seq 500"), edit(), say("Edited.")]);
    let lines: Vec<&str> = run.stdout.lines().collect();
    assert_eq!(lines.len(), 4, "{run:?}");
    assert!(
        lines[0].starts_with("  Bash      seq 500 -> 1 2 3") && lines[0].ends_with("(500 lines)")
    );
    assert!(lines[1].starts_with("  Edit      a.txt -> "));
    assert_eq!(lines[2], "  agent: Edited.");
    assert!(lines[3].starts_with("PASS t (replayed, 3 turns, "));
}

#[test]
fn a_fail_shows_the_end_of_the_oracles_output() {
    let (_project, run) = played("echo expected 5; exit 4", &[say("No.")]);
    let run = run.exits(1).says("  | expected 5\nFAIL t (");
    assert!(run.stdout.lines().last().unwrap().contains('4'));
}

#[test]
fn text_from_a_task_cannot_steer_a_terminal_or_a_ci_log_or_pass_for_a_verdict() {
    let hostile =
        r"printf '\033[2J\033]0;x\a\r\n::error::x\nPASS t\n##[group]\n\302\233\342\200\256'";
    let words = "\u{1b}[31m\n::error::y\nPASS t";
    let (project, run) = played(
        &format!("|\n  {hostile} | tee out; exit 1"),
        &[bash(&format!("{hostile} | tee a.txt")), say(words)],
    );
    for run in [run.exits(1), project.nano(&["show", "--full"]).exits(0)] {
        let all = run.stdout + &run.stderr;
        assert!(all.contains(r"\u{1b}[2J"), "{all}");
        assert!(!all.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{all:?}");
        assert!(!all.contains("##["), "{all}");
        assert!(
            !all.lines()
                .any(|line| line.trim_start().starts_with("::") || line.starts_with("PASS")),
            "{all}"
        );
    }
}

#[test]
fn show_reads_a_run_a_trial_or_a_result_file() {
    let (project, _) = played("grep new a.txt", &[edit().with("text", "Editing."), say("Edited.")]);
    let result = project.nano(&["show", "--json"]).exits(0).result();
    let folder = result["folder"].as_str().unwrap();
    for path in [
        folder.to_owned(),
        format!("{folder}/result.json"),
        format!("{folder}/.."),
        format!("{folder}/../../.."),
    ] {
        let page = project.nano(&["show", &path]).exits(0);
        page.says("| Do the task.")
            .says("| Editing.")
            .says("  -old\n  +new")
            .says("\nPASS t (replayed");
    }
}

#[test]
fn show_reads_a_killed_trial_from_its_events() {
    let (project, _) = played("'true'", &[edit(), say("Edited.")]);
    let folder = project.nano(&["show", "--json"]).result()["folder"].as_str().unwrap().to_owned();
    std::fs::remove_file(project.path(&folder).join("result.json")).unwrap();
    let events = project.read(&format!("{folder}/events.jsonl"));
    project
        .write(&format!("{folder}/events.jsonl"), &events[..events.find("agent_stopped").unwrap()]);
    project
        .nano(&["show", &folder])
        .exits(0)
        .says("Edit {")
        .says("ERROR t")
        .says("nano was killed");
}

#[test]
fn show_says_what_is_wrong_with_a_path() {
    let project = Project::new();
    project.write("new/result.json", r#"{"schemaVersion": 99}"#).write("bad/result.json", "{");
    project.nano(&["show"]).exits(2).says("holds no run");
    project.nano(&["show", "nowhere"]).exits(2).says("nowhere: does not exist");
    project.nano(&["show", "new"]).exits(2).says("upgrade nano");
    project.nano(&["show", "bad"]).exits(2).says("bad/result.json:1:");
}
