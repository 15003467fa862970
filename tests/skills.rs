//! Skills and commands, through the Skill tool.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

const SKILL: &str = ".claude/skills/s/SKILL.md";

fn invoke(skill: &str, args: &str) -> Value {
    call("Skill", json!({"skill": skill, "args": args}))
}

#[test]
fn arguments_fill_the_body() {
    let cases = [
        ("Fix $ARGUMENTS now", "a b", "Fix a b now"),
        ("$1 then $ARGUMENTS[0], not $2", "'a b' c", "c then a b, not $2"),
        ("$from to $to, $other", "x", "x to , $other"),
        ("Costs \\$0 for $0", "x", "Costs $0 for x"),
        ("No placeholder", "x y", "No placeholder\n\nARGUMENTS: x y"),
        ("$0 and $1", "'$1' y", "$1 and y"),
        ("$0", "it's", "it's"),
        ("See $ARGUMENTS", " !`touch x`", "See !`touch x`"),
        (
            "${CLAUDE_SKILL_DIR}/a in ${CLAUDE_PROJECT_DIR}",
            "",
            "/workspace/.claude/skills/8/a in /workspace",
        ),
    ];
    let project = Project::with_files("", &[]);
    let mut turns = Vec::new();
    for (at, (body, args, _)) in cases.iter().enumerate() {
        let skill = format!("---\narguments: [from, to]\n---\n{body}\n");
        project.write(&format!("t/.claude/skills/{at}/SKILL.md"), skill);
        turns.push(invoke(&at.to_string(), args));
    }
    for (seen, (.., filled)) in project.play(&turns, &[]).observations().iter().zip(cases) {
        assert_eq!(seen.split_once("\n\n").unwrap().1, filled);
    }
}

#[test]
fn allowed_tools_are_granted_once_the_skill_is_loaded_and_a_deny_still_wins() {
    let forms = [
        "Bash(touch a b), Bash(mkdir *)",
        "Bash(touch a b) Bash(mkdir:*)",
        "[\"Bash(touch a b)\", Bash(mkdir *)]",
        "\n  - Bash(touch a b)\n  - \"Bash(mkdir *)\"",
        "\r\n- Bash(touch a b)\r\n- Bash(echo a: *)\r\n- Bash(mkdir *)\r",
    ];
    let turns =
        [bash("touch a b"), invoke("s", ""), bash("touch a b"), bash("mkdir c"), bash("mkdir no")];
    for form in forms {
        let skill = format!("\u{feff}---\nallowed-tools: {form}\n---\nGo.");
        let manifest = "permissions: {mode: default, deny: ['Bash(mkdir no)']}";
        let run = Project::with_files(manifest, &[(SKILL, &skill)]).play(&turns, &[]);
        assert_eq!(run.call_outcomes(), ["denied", "ok", "ok", "ok", "denied"], "{form}");
    }
}

#[test]
fn disallowed_tools_are_denied_once_the_skill_is_loaded() {
    let project = Project::with_files("", &[(SKILL, "---\ndisallowed-tools: Bash\n---\nGo.")]);
    let run = project.play(&[bash("true"), invoke("s", ""), bash("true")], &[]);
    assert_eq!(run.call_outcomes(), ["ok", "ok", "denied"]);
}

#[test]
fn commands_in_a_skill_run_as_policy_allows_and_their_output_stands_in_their_place() {
    let body =
        "Now: !`sh ${CLAUDE_SKILL_DIR}/say.sh $0`, not!`this`\n```!\necho one\necho two\n```\nEnd";
    let files = [(SKILL, body), (".claude/skills/s/say.sh", "echo said $1")];
    let turns = [invoke("s", "hi")];
    for tier in tier_flags() {
        let run = Project::with_files("", &files).play(&turns, &tier);
        assert_contains(&run.observations()[0], &["Now: said hi, not!`this`\none\ntwo\nEnd"]);
    }
    let run = Project::with_files("permissions: {deny: ['Bash(sh *)']}", &files).play(&turns, &[]);
    assert_eq!(run.call_outcomes(), ["denied"]);
    assert!(!run.observations()[0].contains("End"));

    let project = Project::with_files("", &files);
    project.write("t/settings.json", r#"{"disableSkillShellExecution": true}"#);
    assert_contains(&project.play(&turns, &[]).observations()[0], &["Now: [not run"]);
}

#[test]
fn commands_act_as_skills_and_lose_a_clash_of_names() {
    let files = [
        (SKILL, "the skill"),
        (".claude/commands/s.md", "the command"),
        (".claude/commands/git/tidy.md", "tidy up"),
    ];
    let run = Project::with_files("", &files).play(&[invoke("s", ""), invoke("git:tidy", "")], &[]);
    assert_contains(&run.observations()[0], &["the skill"]);
    assert_contains(&run.observations()[1], &["tidy up"]);
}

#[test]
fn a_skill_that_is_hidden_switched_off_denied_or_absent_does_not_load() {
    let files = [
        (".claude/skills/release/SKILL.md", "BODY"),
        (".claude/skills/manual/SKILL.md", "---\ndisable-model-invocation: yes\n---\nBODY"),
        (".claude/skills/off/SKILL.md", "BODY"),
        (
            "settings.json",
            r#"{"skillOverrides": {"off": "off"}, "permissions": {"deny": ["Skill(release)"]}}"#,
        ),
    ];
    let turns = ["manual", "off", "release", "relaese"].map(|name| invoke(name, ""));
    let run = Project::with_files("", &files).play(&turns, &[]);
    assert_eq!(run.call_outcomes(), ["invalid", "invalid", "denied", "invalid"]);
    assert!(!run.observations().concat().contains("BODY"));
    assert_contains(&run.observations()[3], &["Did you mean `release`?"]);
}

#[test]
fn linked_skills_load_and_a_link_out_or_in_a_circle_does_no_harm() {
    let project =
        Project::with_files("", &[("shared/s/SKILL.md", "linked"), (".claude/commands/c.md", "c")]);
    project.write("outside/SKILL.md", "private");
    symlink("../shared", project.path("t/.claude/skills")).unwrap();
    symlink(project.path("outside"), project.path("t/shared/out")).unwrap();
    symlink(".", project.path("t/.claude/commands/again")).unwrap();
    let run = project.play(&[invoke("s", ""), invoke("out", "")], &[]).exits(0);
    assert_eq!(run.call_outcomes(), ["ok", "invalid"]);
    assert_contains(&run.warning_lines(), &[".claude/skills/out: is a link that leads out"]);
}

#[test]
fn what_a_skill_asks_for_in_vain_is_a_warning() {
    let skill = "---\nname: Other Name\nuser_invocable: true\ncontext: fork\nhooks: {}\nmetadata:\n  a: true\n---\nGo.";
    let run = Project::with_files("", &[(SKILL, skill), (".claude/skills/loose.md", "Go.")])
        .play(&[], &[]);
    let warnings = [
        "SKILL.md:3: unknown key `user_invocable` (did you mean `user-invocable`?)",
        "SKILL.md:4: `context: fork` is ignored",
        "SKILL.md:5: a skill's `hooks` never run",
        "loose.md: is ignored",
    ];
    assert_contains(&run.warning_lines(), &warnings);
    assert_eq!(run.warning_lines().lines().count(), warnings.len());
}
