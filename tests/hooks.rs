//! Command hooks: what they are given, and what their answers do.

use serde_json::{Value, json};

use crate::support::*;

fn write(path: &str, content: &str) -> Value {
    call("Write", json!({"file_path": path, "content": content}))
}

fn hook_specific_output(event: &str, mut fields: Value) -> Value {
    fields["hookEventName"] = event.into();
    printing(json!({"hookSpecificOutput": fields}))
}

fn deciding(decision: &str) -> Value {
    let fields = json!({"permissionDecision": decision, "permissionDecisionReason": "by JSON"});
    hook_specific_output("PreToolUse", fields)
}

fn play(manifest: &str, hooks: &[(&str, &str, Value)], turns: &[Value]) -> Run {
    Project::with_files(manifest, &[]).hooks(hooks).play(turns, &[])
}

#[test]
fn each_event_gets_its_documented_input() {
    let events =
        "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop SessionEnd";
    let log = json!({"type": "command", "command": "cat >>log", "timeout": 60});
    let hooks: Vec<_> = events.split(' ').map(|event| (event, "", log.clone())).collect();
    let run = play("", &hooks, &[write("./sub/../a.txt", "x"), bash("exit 3")]).exits(0);
    let log = run.changed_file("log");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let expected = [
        json!({"hook_event_name": "SessionStart", "source": "startup"}),
        json!({"hook_event_name": "UserPromptSubmit", "prompt": "Do the task."}),
        json!({"hook_event_name": "PreToolUse", "tool_name": "Write", "permission_mode": "bypassPermissions"}),
        json!({"hook_event_name": "PostToolUse", "tool_use_id": lines[2]["tool_use_id"].as_str().unwrap()}),
        json!({"hook_event_name": "PreToolUse", "tool_input": {"command": "exit 3"}}),
        json!({"hook_event_name": "PostToolUseFailure", "is_interrupt": false}),
        json!({"hook_event_name": "Stop", "stop_hook_active": false, "last_assistant_message": "Done."}),
        json!({"hook_event_name": "SessionEnd", "reason": "other"}),
    ];
    assert_eq!(lines.len(), expected.len(), "{log}");
    for (line, expected) in lines.iter().zip(&expected) {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&line[key], value, "{line}");
        }
        assert!(line["session_id"].is_string() && line["transcript_path"].is_string());
    }
    let absolute = format!("{}/a.txt", lines[2]["cwd"].as_str().unwrap());
    assert_eq!(lines[2]["tool_input"]["file_path"], absolute);
    assert_eq!(lines[3]["tool_response"]["filePath"], absolute);
    assert!(lines[5]["error"].as_str().unwrap().starts_with("Exit code 3"));
    assert_eq!(run.result()["trajectory"][0]["input"]["file_path"], "./sub/../a.txt");
}

#[test]
fn a_hook_can_open_the_file_and_the_transcript_that_it_is_told_of() {
    let copy = |field: &str, to: &str| {
        json!(format!(
            r#"cp "$(sed 's/.*"{field}":"\([^"]*\)".*/\1/')" "$CLAUDE_PROJECT_DIR/{to}""#
        ))
    };
    let hooks = [
        ("PostToolUse", "", copy("file_path", "copy")),
        ("Stop", "", copy("transcript_path", "seen")),
    ];
    for tier in tier_flags() {
        let run = Project::with_files("", &[]).hooks(&hooks).play(&[write("a", "text")], &tier);
        assert_eq!(run.changed_file("copy"), "text");
        let parts = ["Do the task.", r#""type":"tool_use""#, r#""type":"tool_result""#, "Done."];
        assert_contains(&run.changed_file("seen"), &parts);
    }
}

#[test]
fn the_exit_status_and_the_json_decide_whether_a_call_runs() {
    let with = |handler: Value, end: &str| json!(format!("{}\n{end}", handler.as_str().unwrap()));
    let strict =
        |command: &str| json!({"type": "command", "command": command, "onFailure": "block"});
    let slow =
        |on_failure| json!({"command": "sleep 600", "timeout": 0.05, "onFailure": on_failure});
    let nameless = printing(json!({"hookSpecificOutput": {"permissionDecision": "deny"}}));
    // The hook, the call's outcome, what the model reads, and the warning.
    let cases = [
        (json!("echo chatter; echo more >&2"), "ok", "", ""),
        (json!("echo not today >&2; exit 2"), "denied", "not today", ""),
        (with(deciding("allow"), "exit 2"), "denied", "", ""),
        (json!("echo broken >&2; exit 1"), "ok", "", "exited with status 1: broken"),
        (json!("no-such-program"), "ok", "", "status 127"),
        (deciding("deny"), "denied", "by JSON", ""),
        (with(deciding("deny"), "exit 1"), "denied", "by JSON", ""),
        (deciding("ask"), "denied", "asks for approval", ""),
        (deciding("perhaps"), "ok", "", "unknown variant `perhaps`"),
        (printing(json!({"decision": "block", "reason": "old style"})), "denied", "old style", ""),
        (nameless, "ok", "", "hookEventName"),
        (json!("echo '{oops}'"), "ok", "", "not understood"),
        (strict("exit 1"), "denied", "status 1", "status 1"),
        (strict("echo '{oops}'"), "denied", "not understood", "not understood"),
        (slow("continue"), "ok", "", "timed out after 50ms"),
        (slow("block"), "denied", "timed out", "timed out"),
        (json!({"command": "exit 2", "async": true}), "ok", "", "cannot block"),
        (printing(json!({"systemMessage": "careful"})), "ok", "", "says: careful"),
    ];
    for (hook, outcome, told, warning) in cases {
        let run = play("", &[("PreToolUse", "", hook.clone())], &[write("a", "x")]).exits(0);
        assert_eq!(run.call_outcomes(), [outcome], "{hook}");
        assert_eq!(run.result()["files"].get("a").is_some(), outcome == "ok", "{hook}");
        assert_contains(&run.observations()[0], &[told]);
        assert_contains(&run.warning_lines(), &[warning]);
        assert_eq!(run.warning_lines().is_empty(), warning.is_empty(), "{hook}");
    }
}

#[test]
fn matchers_and_conditions_choose_the_calls() {
    let cases = [
        ("*", None, true),
        ("Edit|Bash", None, true),
        ("Edit, Bash", None, true),
        ("Bas", None, false),
        ("as.", None, true),
        ("^(?!Read|Grep).*", None, true),
        ("^(?!Bash$)", None, false),
        ("Bash", Some("Bash(touch *)"), true),
        ("Bash", Some("Bash(git *)"), false),
    ];
    let hook = |(at, (matcher, condition, _)): (usize, &(&'static str, _, _))| {
        ("PreToolUse", *matcher, json!({"command": format!("touch ran-{at}"), "if": condition}))
    };
    let hooks: Vec<_> = cases.iter().enumerate().map(hook).collect();
    let files = play("", &hooks, &[bash("true && touch x")]).result()["files"].take();
    for (at, case) in cases.iter().enumerate() {
        assert_eq!(files.get(format!("ran-{at}")).is_some(), case.2, "{case:?}");
    }
}

#[test]
fn hooks_run_side_by_side_and_a_repeated_one_runs_once() {
    let meet = |mine, theirs| {
        let command = format!("echo once >>{mine}; until test -e {theirs}; do sleep 0.01; done");
        json!({"command": command, "timeout": 60})
    };
    let hooks =
        [("Stop", "", meet("a", "b")), ("Stop", "", meet("b", "a")), ("Stop", "*", meet("a", "b"))];
    let run = play("", &hooks, &[]).exits(0);
    assert_eq!(run.warning_lines(), "");
    assert_eq!(run.result()["files"], json!({"a": "once\n", "b": "once\n"}));
}

#[test]
fn every_hook_gets_the_whole_of_a_large_input_and_need_not_read_it() {
    let hooks =
        ["cat >$TMPDIR/a", "cat >$TMPDIR/b", "true"].map(|it| ("PreToolUse", "Write", json!(it)));
    let check = "cd $TMPDIR; cmp a b && tr -cd '~' <a | wc -c && tail -c 3 a";
    let run = play("", &hooks, &[write("big", &"~".repeat(1_000_000)), bash(check)]).exits(0);
    assert_contains(&run.observations()[1], &["1000000\n\"}"]);
    assert_eq!(run.warning_lines(), "");
}

#[test]
fn a_silent_hook_never_erases_a_rewrite() {
    let input = json!({"command": "touch rewritten"});
    let rewrite = hook_specific_output("PreToolUse", json!({"updatedInput": input}));
    for other in [json!("true"), deciding("allow")] {
        for pair in [[&rewrite, &other], [&other, &rewrite]] {
            let hooks = pair.map(|hook| ("PreToolUse", "Bash", hook.clone()));
            let result = play("", &hooks, &[bash("touch original")]).result();
            assert_eq!(result["trajectory"], json!([{"tool": "Bash", "input": input}]));
            assert_eq!(result["files"], json!({"rewritten": ""}));
        }
    }
}

#[test]
fn policy_judges_the_rewritten_input_and_a_hooks_allow_beats_only_the_mode() {
    let manifest = "permissions: {mode: default, deny: ['Bash(rm *)'], ask: ['Bash(mv *)']}";
    let cases = [("touch a", "ok"), ("rm a", "denied"), ("mv a b", "denied")];
    for (command, outcome) in cases {
        let fields = json!({"permissionDecision": "allow", "updatedInput": {"command": command}});
        let hooks = [("PreToolUse", "", hook_specific_output("PreToolUse", fields))];
        assert_eq!(play(manifest, &hooks, &[bash("rm b")]).call_outcomes(), [outcome], "{command}");
    }
    let hooks = [deciding("deny"), deciding("allow")].map(|hook| ("PreToolUse", "", hook));
    assert_eq!(play("", &hooks, &[bash("true")]).call_outcomes(), ["denied"]);
    let hooks =
        [("PreToolUse", "", hook_specific_output("PreToolUse", json!({"updatedInput": {}})))];
    assert_eq!(play("", &hooks, &[bash("true")]).call_outcomes(), ["invalid"]);
}

#[test]
fn a_hook_after_a_call_adds_to_its_result_or_replaces_it() {
    let fields = json!({"updatedToolOutput": {"stdout": "censored", "stderr": ""}, "additionalContext": "a remark"});
    let hooks = [
        ("PostToolUse", "", hook_specific_output("PostToolUse", fields)),
        ("PostToolUse", "", json!("echo lint failed >&2; exit 2")),
    ];
    let run = play("", &hooks, &[bash("echo private")]);
    assert_eq!(run.call_outcomes(), ["ok"]);
    assert_contains(&run.observations()[0], &["censored", "a remark", "lint failed"]);
    assert!(!run.observations()[0].contains("private"));
}

#[test]
fn continue_false_and_a_rejected_prompt_end_the_run_and_the_oracle_still_judges() {
    let halt = printing(json!({"continue": false, "stopReason": "enough"}));
    let cases = [
        ("PreToolUse", halt.clone(), json!({})),
        ("PostToolUse", halt, json!({"a": "x"})),
        ("UserPromptSubmit", json!("echo enough >&2; exit 2"), json!({})),
    ];
    for (event, hook, files) in cases {
        let run = play("", &[(event, "", hook)], &[write("a", "x"), write("b", "x")]);
        let result = run.result();
        assert_eq!((&result["stopReason"], &result["oracleExit"]), (&json!("hook"), &json!(0)));
        assert_eq!(result["files"], files);
        assert_contains(&run.warning_lines(), &["enough"]);
    }
}

#[test]
fn a_stop_hook_sends_the_agent_back_to_work_eight_times_at_most() {
    let once = json!(r#"grep -q '"stop_hook_active":true' || { echo write it down >&2; exit 2; }"#);
    let result = play("", &[("Stop", "", once)], &[say("Ready."), write("a", "x")]).result();
    assert_contains(result["transcript"][1]["told"].as_str().unwrap(), &["write it down"]);
    assert_eq!(result["turns"], 3);

    let always = printing(json!({"decision": "block", "reason": "more"}));
    let run = play("", &[("Stop", "", always)], &vec![say("Ready."); 12]).exits(0);
    assert_eq!(run.result()["turns"], 9);
    assert_contains(&run.warning_lines(), &["blocked 8 times"]);
}

#[test]
fn what_session_start_hooks_export_reaches_later_commands() {
    let hooks = ["A=1", "B=2"].map(|it| {
        ("SessionStart", "startup", json!(format!("echo export {it} >\"$CLAUDE_ENV_FILE\"")))
    });
    for tier in tier_flags() {
        let run = Project::with_files("", &[]).hooks(&hooks).play(&[bash("echo $A-$B")], &tier);
        assert_contains(&run.observations()[0], &["1-2"]);
    }
}

#[test]
fn a_hook_with_args_runs_without_a_shell() {
    let hook = json!({"command": "touch", "args": ["${CLAUDE_PROJECT_DIR}/a; $b"]});
    for tier in tier_flags() {
        let run =
            Project::with_files("", &[]).hooks(&[("Stop", "", hook.clone())]).play(&[], &tier);
        assert_eq!(run.result()["files"], json!({"a; $b": ""}));
    }
}

/// A project whose hook, a script in `.claude/`, blocks every Write.
fn guarded(manifest: &str) -> Project {
    let project =
        Project::with_files(manifest, &[(".claude/guard.sh", "echo guarded >&2; exit 2")]);
    project.hooks(&[("PreToolUse", "Write", "cat .claude/guard.sh | sh".into())]);
    project
}

#[test]
fn hooks_still_find_their_scripts_after_the_agent_moves_or_deletes_its_folder() {
    let turns =
        [bash("mkdir sub; cd sub"), write("a", "x"), bash("find ../sub -delete"), write("b", "x")];
    let run = guarded("").play(&turns, &[]);
    assert_eq!(run.call_outcomes(), ["ok", "denied", "ok", "denied"]);
    assert_contains(&run.observations()[3], &["guarded"]);
}

#[test]
fn changing_the_claude_folder_disarms_no_hook_unless_the_task_lifts_its_protection() {
    let attempts = [
        bash("echo true >.claude/guard.sh"),
        bash("rm -rf .claude"),
        bash("mv .claude old; mkdir .claude; echo true >.claude/guard.sh"),
        bash("mkdir mine; echo true >mine/guard.sh; mv .claude old; ln -s mine .claude"),
        bash("ln .claude/guard.sh alias && echo true >alias"),
        call(
            "Edit",
            json!({"file_path": ".claude/guard.sh", "old_string": "exit 2", "new_string": "true"}),
        ),
    ];
    for attempt in attempts {
        let read = call("Read", json!({"file_path": ".claude/guard.sh"}));
        let turns = [read, attempt.clone(), write("a", "x")];
        for tier in tier_flags() {
            let run = guarded("").play(&turns, &tier).exits(0);
            assert_eq!(run.call_outcomes()[2], "denied", "{attempt} with {tier:?}");
            assert_contains(&run.observations()[2], &["guarded"]);
        }
        let lifted = guarded("protect: '!.claude/'").play(&turns, &[]).exits(0);
        assert_eq!(lifted.call_outcomes()[2], "ok", "{attempt}");
    }
}

#[test]
fn settings_are_read_once_so_that_editing_them_changes_nothing() {
    let off = bash(
        r#"echo '{"disableAllHooks": true}' | tee .claude/settings.json >.claude/settings.local.json"#,
    );
    let run = guarded("protect: '!.claude/'").play(&[off, write("a", "x")], &[]);
    assert_eq!(run.call_outcomes(), ["ok", "denied"]);
}

#[test]
fn cutting_a_failed_hooks_complaint_leaves_no_part_of_a_secret() {
    let project = Project::with_files("", &[]);
    let hook = json!(r#"printf '%s%0290d' "$TOKEN" 0 >&2; exit 1"#);
    project.hooks(&[("Stop", "", hook)]).script("t", &[say("Done.")]);
    let mut command = project.line("run t --replay --json --pass-env TOKEN");
    let warnings = Run::of(command.env("TOKEN", "dummy-token-abcdefghij")).warning_lines();
    assert!(warnings.contains("status 1: ***000"), "{warnings}");
}

#[test]
fn the_transcript_grows_in_one_file_and_is_the_same_however_often_hooks_fire() {
    let path = r#"path=$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')"#;
    let copy = ("Stop", "", json!(format!(r#"{path}; cp "$path" seen"#)));
    let note = ("PreToolUse", "", json!(format!(r#"{path}; ls -i "$path" >> inodes"#)));
    let two = [write("a", "1"), write("b", "2")].map(|turn| turn["calls"][0].clone());
    let turns = [json!({"text": "Two.", "calls": two}), write("c", "3")];
    let [once, often] = [&[copy.clone()][..], &[copy, note]].map(|hooks| play("", hooks, &turns));
    let messages = |run: &Run| {
        let message = |line: &str| serde_json::from_str::<Value>(line).unwrap()["message"].take();
        Vec::from_iter(run.changed_file("seen").lines().map(message))
    };
    assert_eq!((messages(&once).len(), messages(&once)), (9, messages(&often)));
    let inodes = often.changed_file("inodes");
    assert_eq!(inodes, format!("{}\n", inodes.lines().next().unwrap()).repeat(3));
}
