//! Settings files: as people really save them, and from an untrusted task.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

const SETTINGS: &str = ".claude/settings.json";

fn read_secret(project: &Project) -> Run {
    project.write("t/secret.txt", "hush");
    project.play(&[call("Read", json!({"file_path": "secret.txt"}))], &[])
}

#[test]
fn a_deny_rule_holds_however_its_file_was_saved() {
    let forms = [
        "\u{feff}{\"permissions\": {\"deny\": [\"Read(//workspace/secret.txt)\",],},}",
        "{\r\n// Keep out.\r\n\"permissions\": {/* all */ \"deny\": [\"Read(secret.txt)\"]}\r\n}\r\n",
        r#"{"permissions": {"deny": ["Read(secret.txt)"], "deny": ["Read(other)"]}}"#,
        r#"{"permissions": {"deny": ["Read(secret.txt)"]}, "permissions": {"allow": ["Read"]}}"#,
        r#"{"permissions": {"deny": "Read(secret.txt)", "ask": null}}"#,
        r#"{"permissions": {"deny": ["// a note", "Read(/*.txt)"]}, "env": {"A": "*/ //"}}"#,
        r#"{"$schema": "https://example.com/s.json", "statusLine": {}, "enabledPlugins": {},
            "hooks": {"Notification": []}, "permissions": {"deny": ["Read(secret.txt)"]}}"#,
    ];
    for (form, file) in
        forms.iter().zip([SETTINGS, "settings.json", ".claude/settings.local.json"].iter().cycle())
    {
        let run = read_secret(&Project::with_files("", &[(file, form)])).exits(0);
        assert_eq!(run.call_outcomes(), ["denied"], "{form}");
        assert_contains(&run.observations()[0], &[file]);
        assert_eq!(run.warning_lines(), "", "{form}");
    }
}

#[test]
fn the_keys_of_a_current_claude_code_draw_no_warning() {
    let settings = r#"{"viewMode": "focus", "promptCacheTtl": "1h", "deniedMcpServers": [],
        "wslInheritsWindowsSettings": true, "permissions": {"webFetchAllowRulesSkipAsk": true}}"#;
    for file in [SETTINGS, "settings.json"] {
        let run = Project::with_files("", &[(file, settings)]).play(&[], &[]).exits(0);
        assert_eq!(run.warning_lines(), "");
    }
}

#[test]
fn a_file_with_nothing_in_it_configures_nothing() {
    for form in ["", "\u{feff}\n", "// Later.\n", "{}"] {
        let run = read_secret(&Project::with_files("", &[(SETTINGS, form), (".mcp.json", form)]));
        assert_eq!(run.exits(0).call_outcomes(), ["ok"]);
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_an_error_with_its_line() {
    let deep = "[".repeat(100_000);
    let large = " ".repeat((1 << 20) + 1);
    let cases: [(&[u8], &str); 11] = [
        (b"```json\n{}\n```", ":1: is a Markdown fence"),
        (b"{\n\"env\": {}\n\"hooks\": {}}", "is not valid JSON"),
        (b"[]", ":1: the file must be an object, not a list"),
        (b"{\n\"permissions\": []}", ":2: `permissions` must be an object"),
        (b"{\"permissions\": {\n\n\"deny\": {}}}", ":3: `deny` must be a list"),
        (b"{\"hooks\": {\"Stop\": [\n{\"command\": \"x\"}]}}", ":2: write each Stop entry as"),
        (b"{\"hooks\": {\"Stop\": [{\"hooks\": [\n{}]}]}}", ":2: a Stop hook needs a `command`"),
        (b"{\"env\": {\"A\": \"\\u0000\"}}", ":1: `A` in `env` holds a NUL"),
        (b"\xff\xfe{\0}\0", ": is saved as UTF-16"),
        (deep.as_bytes(), "nesting depth"),
        (large.as_bytes(), ": is larger than the limit of 1 MiB"),
    ];
    for (content, message) in cases {
        let project = Project::with_files("", &[]);
        project.write(&format!("t/{SETTINGS}"), content);
        let error = project.play(&[], &[]).exits(2).result()["error"].take();
        assert_eq!(error["kind"], "task");
        assert_contains(error["message"].as_str().unwrap(), &[SETTINGS, message]);
    }
}

#[test]
fn what_is_unknown_in_a_workspace_file_is_a_warning_and_the_rest_holds() {
    let settings = r#"{
        "features": {},
        "mcpServers": {},
        "deny": ["Bash"],
        "env": {"PYTHONPATH": "${workspaceFolder}"},
        "hooks": {"beforeEdit": {"*.py": "black"}, "PermissionRequest": [],
            "PreToolUse": [{"matcher": "mcp__db", "hooks": [{"type": "prompt", "prompt": "?"}]},
                {"matcher": "(", "hooks": []},
                {"matcher": "Write", "hooks": [{"command": "~/.claude/a $CLAUDE_TOOL_INPUT"}]}]},
        "permissions": {"deny": ["Bash(unclosed", 7, "Bash(rm\u00a0*)", "Read(secret.txt)"]}}"#;
    let run = read_secret(&Project::with_files("", &[(SETTINGS, settings)])).exits(0);
    assert_eq!(run.call_outcomes(), ["denied"]);
    let warnings = [
        "settings.json:2: unknown key `features`",
        ":3: `mcpServers` is ignored here",
        ":4: `deny` belongs inside `permissions`",
        ":5: `PYTHONPATH` in `env` is taken as written",
        ":6: unknown hook event `beforeEdit`",
        ":6: nano does not fire PermissionRequest",
        ":7: the matcher `mcp__db` names no tool (did you mean `mcp__db__.*`?)",
        ":7: a PreToolUse hook of type `prompt` is skipped",
        ":8: the PreToolUse matcher `(` is invalid",
        ":9: no $CLAUDE_TOOL_* variable is set",
        ":9: this hook uses ~/.claude",
        "Bash(unclosed",
        ":10: a rule in `deny` must be a string",
        r":10: a rule holds \u{a0}",
    ];
    assert_contains(&run.warning_lines(), &warnings);
}

#[test]
fn rules_that_are_no_valid_shell_or_name_absent_tools_do_not_stop_a_file_from_loading() {
    let allow = json!([
        "Bash:*",
        "Edit:*",
        "WebFetch(domain:example.com)",
        "WebSearch",
        "MultiEdit",
        "SlashCommand(/x)",
        "Skill(plugin:name)",
        "Bash(echo \"open)",
        "Bash([ *)",
        "Bash(g++:*)",
        "Bash(f \\(x\\))",
        "Bash(grep \u{8}x)",
        "Bash(A=1 make)",
        "Glob(**)",
    ]);
    let deny = json!(["Bash(curl * | sh)", "Write(.env)", "Read(secret.txt)"]);
    let settings = json!({"permissions": {"allow": allow, "deny": deny}}).to_string();
    let run = read_secret(&Project::with_files("", &[(SETTINGS, &settings)])).exits(0);
    assert_eq!(run.call_outcomes(), ["denied"]);
}

#[test]
fn a_guard_that_would_be_lost_in_the_tasks_own_settings_stops_the_run() {
    let cases = [
        (r#"{"permissions": {"deny": ["Bash(unclosed"]}}"#, "Bash(unclosed"),
        (r#"{"permissions": {"ask": [7]}}"#, "a rule in `ask` must be a string"),
        (r#"{"permissions": {"denny": []}}"#, "did you mean `deny`?"),
        (r#"{"permissions": {"deny ": []}}"#, "key `deny` has white space around it"),
        (r#"{"permission": {}}"#, "did you mean `permissions`?"),
        (r#"{"hooks": {"PreTooluse": []}}"#, "did you mean `PreToolUse`?"),
        (r#"{"permissions": {"defaultMode": "auto"}}"#, "unknown mode `auto`"),
    ];
    for (settings, message) in cases {
        let project = Project::with_files("", &[("settings.json", settings)]);
        project.play(&[], &[]).exits(2).says("settings.json:1").says(message);
    }
}

#[test]
fn only_the_tasks_own_files_set_the_mode() {
    let write = [call("Write", json!({"file_path": "new.txt", "content": "x"}))];
    let cases = [
        (SETTINGS, json!({"defaultMode": "plan"}), "ok"),
        (SETTINGS, json!({"allow": ["Read"]}), "ok"),
        ("settings.json", json!({"defaultMode": "plan"}), "denied"),
        ("settings.json", json!({"allow": ["Read"]}), "denied"),
    ];
    for (file, permissions, outcome) in cases {
        let settings = json!({"permissions": permissions}).to_string();
        let run = Project::with_files("", &[(file, &settings)]).play(&write, &[]);
        assert_eq!(run.call_outcomes(), [outcome], "{file}: {settings}");
    }
    let loosened = [(SETTINGS, r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#)];
    let project = Project::with_files("permissions: {allow: [Read]}", &loosened);
    assert_eq!(project.play(&write, &[]).call_outcomes(), ["denied"]);
}

#[test]
fn variables_reach_commands_and_the_stronger_file_wins() {
    let files = [
        (SETTINGS, r#"{"env": {"A": "shared", "B": "shared", "C": "shared", "N": 5}}"#),
        (".claude/settings.local.json", r#"{"env": {"B": "local", "C": "local"}}"#),
    ];
    let run = Project::with_files("env: {C: task}", &files).play(&[bash("echo $A $B $C $N")], &[]);
    assert_contains(&run.observations()[0], &["shared local task 5"]);
}

#[test]
fn a_workspace_can_switch_off_its_own_hooks_and_the_task_can_switch_off_all() {
    let manifest = "hooks: {Stop: [{hooks: [{type: command, command: touch by-task}]}]}";
    let off = r#"{"disableAllHooks": true}"#;
    for (file, left) in
        [(".claude/settings.local.json", json!({"by-task": ""})), ("settings.json", json!({}))]
    {
        let project = Project::with_files(manifest, &[(file, off)]);
        project.hooks(&[("Stop", "", "touch by-workspace".into())]);
        assert_eq!(project.play(&[], &[]).exits(0).result()["files"], left);
    }
}

#[test]
fn links_inside_the_workspace_are_followed_and_those_that_lead_out_are_not() {
    let deny = r#"{"permissions": {"deny": ["Read(secret.txt)"]}}"#;
    let cases = [
        (SETTINGS, "../shared/settings.json", "denied", ""),
        (".claude", "shared", "denied", ""),
        (SETTINGS, "OUTSIDE/settings.json", "ok", "settings.json: is a link that leads out"),
        (".claude", "OUTSIDE", "ok", ".claude: is a link that leads out"),
        (SETTINGS, "missing.json", "ok", "settings.json: is a link that leads nowhere"),
    ];
    for (link, target, outcome, warning) in cases {
        let project = Project::with_files("", &[("shared/settings.json", deny)]);
        project.write("outside/settings.json", deny);
        let link = project.path(&format!("t/{link}"));
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(target.replace("OUTSIDE", project.path("outside").to_str().unwrap()), link)
            .unwrap();
        let run = read_secret(&project).exits(0);
        assert_eq!(run.call_outcomes(), [outcome], "{target}");
        assert_contains(&run.warning_lines(), &[warning]);
    }
}

#[test]
fn a_fifo_in_place_of_a_file_is_refused_without_waiting() {
    let folder = tempfile::tempdir().unwrap();
    let made = std::process::Command::new("mkfifo").arg(folder.path().join("CLAUDE.md")).status();
    assert!(made.unwrap().success());
    let workspace = nano_run::workspace::Workspace::open(folder.path()).unwrap();
    let problem =
        nano_run::config::Project::read(workspace.dir(), &Default::default()).unwrap_err();
    assert_contains(&problem.to_string(), &["CLAUDE.md: is not a regular file"]);
}
