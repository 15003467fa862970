//! `context.json`: what the model was shown and the hooks that ran, also in ATIF and on the page.

use serde_json::{Value, json};

use crate::support::*;

const TRIAL: &str = "run/trials/t/1";

fn read(path: &str) -> Value {
    call("Read", json!({"file_path": path}))
}

fn at(thread: usize, turn: u32, in_result: bool) -> Value {
    json!({"thread": thread, "turn": turn, "inResult": in_result})
}

fn played(project: &Project, turns: &[Value]) -> Value {
    project.play(turns, &["--out", "run"]).exits(0);
    project.read_json(&format!("{TRIAL}/context.json"))
}

#[test]
fn it_says_which_instructions_and_skills_reached_each_thread_and_when() {
    let skill = "---\ndescription: Ships it.\n---\nShip $ARGUMENTS now.\nThen tag it.\n";
    let project = Project::with_files(
        "system: Answer in Latin.",
        &[
            ("CLAUDE.md", "\u{feff}# Rules\r\n<!-- private -->\r\nUse tabs.\r\n"),
            ("AGENTS.md", "Use spaces.\n"),
            ("GEMINI.md", "Use both.\n"),
            ("api/CLAUDE.md", "Version every route.\n"),
            ("api/a.txt", "a\n"),
            ("web/CLAUDE.md", "No inline styles.\n"),
            (".claude/skills/ship/SKILL.md", skill),
            (".claude/skills/undo/SKILL.md", "---\ndescription: Undoes it.\n---\nRoll back.\n"),
        ],
    );
    let input = json!({"prompt": "Look.", "subagent_type": "Explore"});
    let delegate = json!({"calls": [{"tool": "Task", "input": input, "turns": [say("Seen.")]}]});
    let ship = call("Skill", json!({"skill": "ship", "args": "v2"}));
    let context = played(&project, &[read("api/a.txt"), ship, read("GEMINI.md"), delegate]);

    assert_eq!((&context["schemaVersion"], &context["complete"]), (&json!(1), &json!(true)));
    let instructions = json!([
        {"path": "CLAUDE.md", "shown": [at(0, 1, false), at(1, 1, false)]},
        {"path": "api/CLAUDE.md", "shown": [at(0, 2, false)]},
        {"path": "web/CLAUDE.md", "shown": []},
        {"path": "AGENTS.md", "shown": []},
        {"path": "GEMINI.md", "shown": [at(0, 4, true)]},
    ]);
    assert_eq!(context["instructions"], instructions);
    let skills = json!([
        {"name": "ship", "listed": [at(0, 1, false)], "loaded": [at(0, 3, true)]},
        {"name": "undo", "listed": [at(0, 1, false)], "loaded": []},
    ]);
    assert_eq!(context["skills"], skills);
    let texts = context["threads"][0]["texts"].as_array().unwrap();
    let roles = Vec::from_iter(texts.iter().map(|text| json!([text["turn"], text["role"]])));
    assert_eq!(json!(roles), json!([[1, "system"], [1, "user"], [2, "user"]]));
    assert!(texts[0]["text"].as_str().unwrap().ends_with("Answer in Latin."));
    assert_eq!(context["threads"][1]["tools"].as_array().unwrap().len(), 4);

    let atif = project.read_json(&format!("{TRIAL}/trajectory.atif.json"));
    assert_eq!(atif["extra"]["context"]["instructions"], instructions);
    for (index, trajectory) in [&atif, &atif["subagent_trajectories"][0]].into_iter().enumerate() {
        let thread = &context["threads"][index];
        assert_eq!(trajectory["agent"]["extra"]["texts"], thread["texts"]);
        let function = &trajectory["agent"]["tool_definitions"][0]["function"];
        assert_eq!(function["parameters"], thread["tools"][0]["inputSchema"]);
        assert_eq!(function["parameters"]["type"], "object");
    }
}

#[test]
fn each_hook_is_recorded_with_what_came_of_it() {
    let specific = |key: &str, value: Value| {
        printing(json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", key: value}}))
    };
    let project = Project::with_files("", &[]);
    project.hooks(&[
        ("SessionStart", "", json!("echo Hello.")),
        ("PreToolUse", "Bash", specific("permissionDecision", json!("allow"))),
        ("PreToolUse", "Bash", specific("updatedInput", json!({"command": "true"}))),
        ("PreToolUse", "Read", json!("echo Not that. >&2; exit 2")),
        ("PostToolUse", "", json!("exit 7")),
        ("PostToolUse", "", json!({"type": "command", "command": "sleep 99", "timeout": 0.1})),
        ("Stop", "", json!("true")),
    ]);
    let context = played(&project, &[bash("false"), read("a")]);
    let hooks = context["hooks"].as_array().unwrap();
    let summary = |it: &Value| json!([it["event"], it["subject"], it["outcome"], it["exit"]]);
    let expected = json!([
        ["SessionStart", "startup", "added_context", 0],
        ["PreToolUse", "Bash", "allowed", 0],
        ["PreToolUse", "Bash", "rewrote", 0],
        ["PostToolUse", "Bash", "failed", 7],
        ["PostToolUse", "Bash", "timed_out", null],
        ["PreToolUse", "Read", "blocked", 2],
        ["Stop", "", "ok", 0],
    ]);
    assert_eq!(json!(Vec::from_iter(hooks.iter().map(summary))), expected);
    let result = project.read_json(&format!("{TRIAL}/result.json"));
    assert_eq!(hooks[5]["callId"], result["transcript"][1]["calls"][0]["id"]);
    assert_eq!([&hooks[5]["output"], &hooks[5]["source"]], ["Not that.", ".claude/settings.json"]);
    let atif = project.read_json(&format!("{TRIAL}/trajectory.atif.json"));
    assert_eq!(atif["extra"]["context"]["hooks"], context["hooks"]);
}

#[test]
fn a_grader_reads_it_in_a_run_and_when_the_run_is_graded_again() {
    let grader = |path: &str| {
        let run = format!(r#"grep -qF '"path":"{path}","shown":[{{' "$NANO_CONTEXT""#);
        json!({"name": path, "run": run, "control": false})
    };
    let manifest =
        format!("pass_score: 0.5\ngraders: {}", json!(["CLAUDE.md", "AGENTS.md"].map(grader)));
    let project =
        Project::with_files(&manifest, &[("CLAUDE.md", "Use tabs."), ("AGENTS.md", "Use spaces.")]);
    let context = played(&project, &[]);
    project.nano(&["grade", "run", "--out", "again"]).exits(0);
    for run in ["run", "again"] {
        let grades = &project.read_json(&format!("{run}/trials/t/1/result.json"))["grades"];
        assert_eq!([&grades[0]["score"], &grades[1]["score"]], [1.0, 0.0]);
    }
    assert_eq!(project.read_json("again/trials/t/1/context.json"), context);
}

#[test]
fn secrets_are_masked_and_the_page_stores_a_shared_text_once_and_inert() {
    let secret = "s3cret-value-0123";
    let rules = format!("Never print {secret}. </script><b>unique-rule</b>");
    let project = Project::with_files("", &[("CLAUDE.md", &rules)]);
    project.hooks(&[("Stop", "", json!("cut -d. -f1 CLAUDE.md"))]).script("t", &[say("Done.")]);
    for task in ["u", "v"] {
        project.write(&format!("{task}/task.yaml"), project.read("t/task.yaml"));
        project.write(&format!("{task}/CLAUDE.md"), &rules).script(task, &[say("Done.")]);
    }
    let flags = ["run", "t", "u", "v", "--replay", "--pass-env", "TOKEN", "--out", "run"];
    Run::of(project.command(&flags).env("TOKEN", secret)).exits(0);
    let context = project.read(&format!("{TRIAL}/context.json"));
    let page = project.read("run/report.html");
    for text in [&context, &page, &project.read(&format!("{TRIAL}/trajectory.atif.json"))] {
        assert!(text.contains("Never print ***.") && !text.contains(secret));
    }
    let context: Value = serde_json::from_str(&context).unwrap();
    assert_eq!(context["instructions"][0]["shown"], json!([at(0, 1, false)]));
    assert_eq!(page.matches("unique-rule").count(), 1);
    assert_eq!(page.matches(r#""context":""#).count(), 3);
    assert!(!page.contains("<b>unique-rule"));

    project.write(&format!("{TRIAL}/context.json"), "{");
    project.nano(&["report", "run"]).exits(0);
    assert_eq!(project.read("run/report.html").matches(r#""context":""#).count(), 2);
}
