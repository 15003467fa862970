//! The Task tool and `.claude/agents/`.

use serde_json::{Value, json};

use crate::support::*;

const AGENT: &str = ".claude/agents/team/a.md";

fn delegate(tool: &str, kind: &str, turns: &[Value]) -> Value {
    let input = json!({"description": "A job", "prompt": "Do the job.", "subagent_type": kind});
    json!({"calls": [{"tool": tool, "input": input, "turns": turns}]})
}

fn agent(front_matter: &str) -> String {
    format!("---\nname: helper\ndescription: Use when: stuck\n{front_matter}\n---\nBe brief.")
}

/// The outcome of each call of the subagent that the first call of these turns started.
fn inner_outcomes(turns: &Value) -> Vec<&str> {
    let inner = turns[0]["calls"][0]["subagent"].as_array().unwrap();
    let calls = inner.iter().flat_map(|turn| turn["calls"].as_array().unwrap());
    calls.map(|call| call["outcome"].as_str().unwrap()).collect()
}

#[test]
fn a_subagent_works_in_the_same_workspace_and_only_its_report_comes_back() {
    for tool in ["Task", "Agent"] {
        let turns =
            [delegate(tool, "general-purpose", &[bash("echo inner | tee a"), say("Made a.")])];
        let run = Project::with_files("", &[]).play(&turns, &[]).exits(0);
        let result = run.result();
        assert_eq!(run.observations(), ["Made a."]);
        assert_eq!(run.changed_file("a"), "inner\n");
        assert_eq!(inner_outcomes(&result["transcript"]), ["ok"]);
        assert_eq!(
            (result["trajectory"].as_array().unwrap().len(), &result["turns"]),
            (1, &json!(2))
        );
    }
}

#[test]
fn a_subagents_calls_pass_the_same_rules_and_hooks() {
    let project =
        Project::with_files("permissions: {deny: ['Bash(touch b)']}", &[(AGENT, &agent(""))]);
    project.hooks(&[
        ("PreToolUse", "Bash", "tee -a calls | grep -q 'touch c' && exit 2; true".into()),
        ("SubagentStart", "helper", "cat >started".into()),
        ("SubagentStart", "other", "touch wrong".into()),
        (
            "SubagentStop",
            "helper",
            r#"cp "$(sed 's/.*"agent_transcript_path":"\([^"]*\)".*/\1/')" own"#.into(),
        ),
    ]);
    let inner = [bash("touch a"), bash("touch b"), bash("touch c"), say("Tried.")];
    let run = project.play(&[delegate("Task", "helper", &inner)], &[]).exits(0);
    let result = run.result();
    assert_eq!(inner_outcomes(&result["transcript"]), ["ok", "denied", "denied"]);
    assert_eq!(result["denied"].as_array().unwrap().len(), 2);
    assert_contains(&run.changed_file("calls"), &[r#""agent_type":"helper""#]);
    assert_contains(&run.changed_file("started"), &["SubagentStart", "agent_id"]);
    assert_contains(&run.changed_file("own"), &["touch a", "Tried."]);
    assert!(result["files"].get("wrong").is_none());
}

#[test]
fn a_subagent_stop_hook_sends_the_subagent_back_to_work() {
    let project = Project::with_files("", &[]);
    project.hooks(&[("SubagentStop", "", "test -e a || exit 2".into())]);
    let inner = [say("Ready."), bash("touch a"), say("Now ready.")];
    let run = project.play(&[delegate("Task", "general-purpose", &inner)], &[]);
    assert_eq!(run.observations(), ["Now ready."]);
}

#[test]
fn rules_and_matchers_know_the_tool_by_both_its_names() {
    for (named, called) in [("Task", "Agent"), ("Agent", "Task")] {
        let turns = [delegate(called, "helper", &[say("Ran.")])];
        let manifest = format!("permissions: {{deny: ['{named}(helper)']}}");
        let project = Project::with_files(&manifest, &[(AGENT, &agent(""))]);
        assert_eq!(project.play(&turns, &[]).call_outcomes(), ["denied"]);
        let project = Project::with_files("", &[(AGENT, &agent(""))]);
        project.hooks(&[("PreToolUse", named, "exit 2".into())]);
        assert_eq!(project.play(&turns, &[]).call_outcomes(), ["denied"]);
    }
}

#[test]
fn a_subagent_has_only_the_tools_of_its_type() {
    let inner = [bash("true"), call("LS", json!({})), say("Tried.")];
    let cases = [
        ("", ["ok", "ok"]),
        ("tools: LS, Read", ["denied", "ok"]),
        ("tools: [Bash, LS]\ndisallowedTools: LS", ["ok", "denied"]),
        ("tools: []", ["denied", "denied"]),
    ];
    for (front_matter, outcomes) in cases {
        let project = Project::with_files("", &[(AGENT, &agent(front_matter))]);
        let result = project.play(&[delegate("Task", "helper", &inner)], &[]).result();
        assert_eq!(inner_outcomes(&result["transcript"]), outcomes, "{front_matter}");
    }
}

#[test]
fn a_subagent_cannot_get_a_tool_by_handing_the_job_on() {
    let project = Project::with_files("", &[(AGENT, &agent("tools: Agent"))]);
    let second = delegate("Task", "general-purpose", &[bash("touch a"), say("Tried.")]);
    let result =
        project.play(&[delegate("Task", "helper", &[second, say("Asked.")])], &[]).result();
    assert_eq!(inner_outcomes(&result["transcript"][0]["calls"][0]["subagent"]), ["denied"]);
}

#[test]
fn subagents_nest_three_deep() {
    let mut turn = bash("touch level-4");
    let mut own = say("Deepest.");
    for level in (0..4).rev() {
        turn = delegate("Task", "general-purpose", &[turn, own, say("Back.")]);
        own = bash(&format!("touch level-{level}"));
    }
    let result = Project::with_files("", &[]).play(&[turn], &[]).exits(0).result();
    assert_eq!(result["files"], json!({"level-1": "", "level-2": "", "level-3": ""}));
}

#[test]
fn a_types_own_turn_limit_ends_the_subagent_and_the_trials_ends_the_run() {
    let inner = [bash("touch a"), bash("touch b"), bash("touch c"), say("All made.")];
    let turns = [delegate("Task", "helper", &inner)];
    let run = Project::with_files("", &[(AGENT, &agent("maxTurns: 1"))]).play(&turns, &[]);
    assert_eq!(run.call_outcomes(), ["error"]);
    assert_eq!(run.result()["stopReason"], "end_turn");
    assert_eq!(run.result()["files"], json!({"a": ""}));

    let run = Project::with_files("limits: {turns: 3}", &[(AGENT, &agent(""))]).play(&turns, &[]);
    assert_eq!(run.result()["stopReason"], "max_turns");
    assert_eq!(run.result()["files"], json!({"a": "", "b": ""}));
}

#[test]
fn an_agent_file_without_a_name_is_a_warning_and_an_unknown_type_an_error_result() {
    let project = Project::with_files("", &[(AGENT, "---\ndescription: Nameless\n---\nHi.")]);
    let run = project.play(&[delegate("Task", "a", &[say("Ran.")])], &[]).exits(0);
    assert_eq!(run.call_outcomes(), ["invalid"]);
    assert_contains(&run.warning_lines(), &["a.md: is ignored: its front matter needs `name`"]);
}
