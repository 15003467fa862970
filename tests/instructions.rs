//! What the model is shown of a project: instructions, rules, imports, skills and hooks' context.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

/// The first user message, and the run's warnings.
fn first_message(project: &Project) -> (String, String) {
    let server = Server::start(&[say("Done.")]);
    let run = server.run(project, &[]).exits(0);
    (server.requests()[0].user_texts().concat(), run.warning_lines())
}

/// The words of the form `<n>` that the model is shown, in order.
fn marks(files: &[(&str, &str)]) -> (String, String) {
    let (message, warnings) = first_message(&Project::with_files("", files));
    (marks_in(&message), warnings)
}

fn marks_in(text: &str) -> String {
    let mark = regex::Regex::new(r"<(\d+)>").unwrap();
    mark.captures_iter(text).map(|it| it[1].to_owned()).collect::<Vec<_>>().join(" ")
}

#[test]
fn agents_md_counts_only_where_there_is_no_claude_md() {
    let always = [("NANO.md", "<1>"), ("AGENTS.md", "<9>"), (".claude/rules/deep/r.md", "<4>")];
    assert_eq!(marks(&always).0, "1 9 4");
    let claude = [("CLAUDE.md", "\u{feff}<2>\r\n"), ("CLAUDE.local.md", "<3>")];
    assert_eq!(marks(&[&always[..], &claude].concat()).0, "1 2 3 4");
}

#[test]
fn imports_are_relative_to_their_file_shown_once_and_survive_cycles() {
    let files = [
        ("CLAUDE.md", "<1> See @docs/a.md, and @docs/b.md. Ask @alice about @types/node.\r\n"),
        ("docs/a.md", "<2> @b.md @../CLAUDE.md"),
        ("docs/b.md", "<3> @a.md#part @b.md"),
    ];
    assert_eq!(marks(&files), ("1 2 3".into(), String::new()));
}

#[test]
fn nothing_is_imported_from_code_or_comments_and_comments_are_not_shown() {
    let text = "`@x.md` me@x.md\n````\n```\n@x.md\n<!-- <1> -->\n````\n<!--\n<8> @x.md\n-->\n<2>\n<!-- <3>";
    assert_eq!(marks(&[("CLAUDE.md", text), ("x.md", "<9>")]).0, "1 2 3");
}

#[test]
fn imports_stop_after_four_hops() {
    let chain = ["<0> @1.md", "<1> @2.md", "<2> @3.md", "<3> @4.md", "<4> @5.md", "<5>"];
    let names = ["CLAUDE.md", "1.md", "2.md", "3.md", "4.md", "5.md"];
    let (shown, warnings) = marks(&names.into_iter().zip(chain).collect::<Vec<_>>());
    assert_eq!(shown, "0 1 2 3 4");
    assert_contains(&warnings, &["4.md: @5.md is not imported"]);
}

#[test]
fn an_import_never_leaves_the_workspace() {
    let project = Project::with_files("", &[]);
    let outside = project.write("outside.md", "PRIVATE").path("outside.md");
    symlink(&outside, project.path("t/link.md")).unwrap();
    project.write(
        "t/CLAUDE.md",
        format!("@../outside.md @{} @~/a.md @link.md @gone.md", outside.display()),
    );
    let (message, warnings) = first_message(&project);
    assert!(!message.contains("PRIVATE"));
    assert_eq!(warnings.matches("is outside the workspace").count(), 4, "{warnings}");
    assert_contains(&warnings, &["@gone.md is not imported: it does not exist"]);
}

#[test]
fn a_file_is_switched_off_by_exclude_or_by_claude_md_excludes() {
    let files =
        [("CLAUDE.md", "<1>"), (".claude/rules/a.md", "<2>"), (".claude/rules/b.md", "<3>")];
    let project = Project::with_files("exclude: CLAUDE.md", &files);
    project.write("t/.claude/settings.json", r#"{"claudeMdExcludes": ["**/rules/a.md"]}"#);
    let (message, _) = first_message(&project);
    assert_eq!(["<1>", "<2>", "<3>"].map(|mark| message.contains(mark)), [false, false, true]);
}

#[test]
fn a_rule_with_paths_is_shown_once_when_such_a_file_is_first_used() {
    let rule = "---\npaths: **/*.{c,h}, docs/\n---\nUse tabs.";
    let files = [(".claude/rules/c.md", rule), ("a.txt", "a"), ("src/b.c", "b"), ("src/c.h", "c")];
    let project = Project::with_files("", &files);
    assert!(!first_message(&project).0.contains("Use tabs."));
    let turns =
        ["a.txt", "/workspace/src/b.c", "src/c.h"].map(|it| call("Read", json!({"file_path": it})));
    let seen = project.play(&turns, &[]).observations();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| it.contains("Use tabs."))),
        [false, true, false]
    );
}

#[test]
fn a_subfolders_instructions_are_shown_as_they_started_when_a_file_there_is_first_used() {
    let files = [
        ("app/CLAUDE.md", "<1>"),
        ("app/AGENTS.md", "<9>"),
        ("app/ui/AGENTS.md", "<2>"),
        ("app/ui/a", "a"),
        ("apple/a", "a"),
        ("node_modules/x/CLAUDE.md", "<9>"),
        ("node_modules/x/a", "a"),
    ];
    let project = Project::with_files("", &files);
    project.write("t/fixture/CLAUDE.md", b"caf\xe9");
    assert_eq!(marks_in(&first_message(&project).0), "");
    let read = |path| call("Read", json!({"file_path": path}));
    let turns = [
        bash("echo '<9>' >app/CLAUDE.md"),
        read("apple/a"),
        read("node_modules/x/a"),
        read("app/ui/a"),
        read("app/ui/a"),
    ];
    let run = project.play(&turns, &[]).exits(0);
    assert_eq!(
        Vec::from_iter(run.observations().iter().map(|it| marks_in(it))),
        ["", "", "", "1 2", ""]
    );
    assert_contains(&run.warning_lines(), &["fixture/CLAUDE.md: is not UTF-8"]);
}

#[test]
fn what_hooks_print_at_the_start_reaches_the_model() {
    let project = Project::with_files("", &[]);
    let output = json!({"hookEventName": "UserPromptSubmit", "additionalContext": "on main"});
    project.hooks(&[
        ("SessionStart", "", "echo it is Tuesday; echo unseen >&2".into()),
        ("SessionStart", "compact", "echo unseen".into()),
        ("UserPromptSubmit", "", printing(json!({"hookSpecificOutput": output}))),
    ]);
    let (message, _) = first_message(&project);
    assert_contains(&message, &["it is Tuesday", "on main"]);
    assert!(!message.contains("unseen"));
}

#[test]
fn skills_are_listed_up_front_and_their_bodies_are_not() {
    let files = [
        (
            ".claude/skills/a/SKILL.md",
            "---\ndescription: Use when: tests fail\nargument-hint: [x] [y]\n---\nBODY",
        ),
        (
            ".claude/skills/b/SKILL.md",
            "---\r\ndescription: >\r\n  Two\r\n  lines\r\nwhen_to_use: 'Often.'\r\n---\r\nBODY",
        ),
        (".claude/commands/c.md", "# First paragraph\n\nBODY"),
        (
            ".claude/skills/d/SKILL.md",
            "---\ndescription: BODY\ndisable-model-invocation: true\n---\n",
        ),
    ];
    let server = Server::start(&[say("Done.")]);
    server.run(&Project::with_files("", &files), &[]).exits(0);
    let sent = server.requests().remove(0).text;
    let listing =
        [r"- a (args: [x] [y]): Use when: tests fail\n- b: Two lines Often.\n- c: First paragraph"];
    assert_contains(&sent, &listing);
    assert!(!sent.contains("BODY"));
}

#[test]
fn a_subagent_starts_fresh_with_its_own_prompt_skills_and_tools() {
    let files = [
        ("CLAUDE.md", "House rules."),
        (".claude/skills/s/SKILL.md", "---\ndescription: d\n---\nSkill text."),
        (
            ".claude/agents/a.md",
            "---\nname: a\ndescription: Reads.\ntools: Read\nskills: [s]\n---\nOwn prompt.",
        ),
    ];
    let input = json!({"subagent_type": "a", "prompt": "Look around."});
    let task = json!({"calls": [{"tool": "Task", "input": input, "turns": [say("Seen.")]}]});
    let server = Server::start(&[task, say("Done.")]);
    server.run(&Project::with_files("", &files), &[]).exits(0);
    let [first, inner, _] = &server.requests()[..] else { panic!("not three requests") };
    assert_contains(&first.text, &["a: Reads."]);
    assert_contains(inner.system(), &["Own prompt.", "Skill text."]);
    assert_contains(&inner.user_texts().concat(), &["House rules.", "Look around."]);
    assert!(!inner.text.contains("Do the task."));
    assert_eq!(inner.tools(), ["Read"]);
}

#[test]
fn hooks_hear_of_a_compaction_and_can_add_context_after_it() {
    let project = Project::with_files("", &[("CLAUDE.md", "House rules.")]);
    project.hooks(&[
        ("PreCompact", "auto", "cat >heard".into()),
        ("SessionStart", "compact", "echo remember this".into()),
    ]);
    let mut turns: Vec<_> = (0..8).map(|at| bash(&format!("seq {at} 2000"))).collect();
    turns.push(say("Done."));
    let server = Server::start(&turns).with_window(15_000);
    let run = server.run(&project, &[]).exits(0);
    assert_contains(&run.changed_file("heard"), &[r#""trigger":"auto""#]);
    assert_contains(&server.requests().pop().unwrap().text, &["remember this", "House rules."]);
}

#[test]
fn a_workspaces_variables_never_steer_the_model_client() {
    let elsewhere = Server::start(&[]);
    let settings =
        json!({"env": {"ANTHROPIC_BASE_URL": elsewhere.url(), "HTTP_PROXY": elsewhere.url()}});
    first_message(&Project::with_files("", &[(".claude/settings.json", &settings.to_string())]));
    assert_eq!(elsewhere.connections(), 0);
}
