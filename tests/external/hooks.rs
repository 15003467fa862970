//! The task's rules and hooks, for agents with hooks and for those without.

use serde_json::json;

use super::*;

const RULES: &str = "permissions: {deny: ['Bash(rm *)', 'Read(.env)']}";

fn with_hooks(manifest: &str) -> Project {
    let project = project(manifest);
    let env = json!({"FAKE_HOOKS": "1", "FAKE_MARKS": "1"});
    write_fake_agent(
        &project,
        json!({"hooks": "claude-code", "thread_header": "x-thread", "env": env}),
    );
    project
}

#[test]
fn a_deny_rule_holds_for_the_agent_and_its_subagents() {
    for tier in tiers() {
        let project = with_hooks(RULES);
        project.write("t/.env", "secret\n");
        let read = |path| call("Read", json!({"file_path": path}));
        let server = Server::start(&[
            bash(FIX),
            bash("rm answer"),
            delegate("Clean up.", &[bash("cat .env"), say("I may not.")]),
            read("/proc/self/cwd/.env"),
            read("/etc/hostname"),
            say("Done."),
        ]);
        let result = run(&server, &project, &["--sandbox", tier]).exits(0).result();
        let denied = result["denied"].as_array().unwrap();
        let inputs = Vec::from_iter(denied.iter().map(|denial| denial["input"].clone()));
        let expected = json!([{"command": "rm answer"}, {"command": "cat .env"}, {"file_path": "/proc/self/cwd/.env"}]);
        assert_eq!(json!(inputs), expected);
        assert!(denied[0]["reason"].as_str().unwrap().starts_with("deny rule Bash(rm *)"));
        assert_eq!(result["trajectory"].as_array().unwrap().len(), 3);
        assert_eq!(result["warnings"], json!([]));
    }
}

#[test]
fn an_allow_list_denies_all_else_but_the_agents_bookkeeping() {
    let project = with_hooks("permissions: {allow: ['Bash(touch a)']}");
    let turns = [bash("touch a"), bash("touch b"), call("ToolSearch", json!({})), say("Done.")];
    let result = run(&Server::start(&turns), &project, &[]).exits(1).result();
    assert_eq!(result["files"], json!({"a": ""}));
    assert_eq!(result["denied"].as_array().unwrap().len(), 1);
}

#[test]
fn the_hooks_of_a_task_block_rewrite_and_add_context() {
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let rewrite = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": FIX}}});
    let before = format!(
        "case $(cat) in *forbidden*) echo no >&2; exit 2;; *replace*) echo '{rewrite}';; esac"
    );
    let hooks = json!({
        "SessionStart": hook("echo From the start.; echo 'export SET=yes' > $CLAUDE_ENV_FILE"),
        "PreToolUse": hook(&before),
        "PostToolUse": hook("echo Checked. >&2; exit 2"),
        "Stop": hook("grep -q fixed answer || { echo Fix it first. >&2; exit 2; }"),
    });
    let project = with_hooks(&format!("hooks: {hooks}"));
    let server = Server::start(&[
        bash("echo $SET"),
        bash("forbidden"),
        say("Done?"),
        bash("replace"),
        say("Done."),
    ]);
    let run = run(&server, &project, &[]).exits(0);

    let result = run.result();
    assert!(server.requests()[0].user_texts()[0].starts_with("From the start."));
    let observations = run.observations();
    assert!(observations[0].starts_with("yes\n") && observations[0].ends_with("Checked."));
    assert_eq!(result["denied"][0]["input"]["command"], "forbidden");
    assert!(result["transcript"][3]["told"].as_str().unwrap().ends_with("Fix it first."));
    assert_eq!(result["trajectory"][1]["input"]["command"], FIX);
}

#[test]
fn a_call_that_no_hook_judged_is_judged_afterwards() {
    let project = project(RULES);
    write_fake_agent(&project, json!({"hooks": "claude-code"}));
    let result = run(&Server::start(&[bash(FIX), say("Done.")]), &project, &[]).exits(0).result();
    assert_warns(&result, "fake ran Bash without asking nano; the rules allow what it did");

    let server = Server::start(&[bash(FIX), bash("rm -f other"), say("Done.")]);
    let result =
        run(&server, &project, &[]).exits(2).says("against this: deny rule Bash(rm *)").result();
    assert_eq!(result["error"]["kind"], "agent");
    assert_eq!(server.requests().len(), 2);

    write_fake_agent(&project, json!({"hooks": "codex"}));
    run(&server, &project, &[]).exits(2).says("fake did not run nano's hooks");
}

#[test]
fn an_agent_without_hooks_runs_a_task_that_states_no_rule_and_no_mode() {
    for tier in tiers().into_iter().chain(["none"]) {
        let server = Server::start(&[bash(FIX), say("Done.")]);
        let result = run(&server, &project(""), &["--sandbox", tier]).exits(0).result();
        assert_eq!(result["files"], json!({"answer": "fixed\n"}), "{tier}");
    }
}

#[test]
fn rules_are_an_error_for_an_agent_without_hooks_unless_they_are_waived() {
    for manifest in [RULES, "permissions: {allow: [Read]}", "permissions: {mode: plan}"] {
        let project = project(manifest);
        let server = Server::start(&[bash(FIX), say("Done.")]);
        let refused =
            run(&server, &project, &[]).exits(2).says("--permission-mode bypassPermissions");
        assert_eq!(refused.result()["error"]["kind"], "agent");
        assert!(server.requests().is_empty());
        let waived = run(&server, &project, &["--permission-mode", "bypassPermissions"]).exits(0);
        if !manifest.contains("plan") {
            assert_warns(&waived.result(), "no permission rule was enforced");
        }
    }
}
