//! The shipped task that needs a hook's rewrite and block, a deny rule, a skill, MCP and a subagent.

use std::fs;

use serde_json::Value;

use crate::support::*;

fn copy() -> Project {
    let project = Project::new();
    let source = shipped("tasks/full-stack");
    for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(&source).unwrap();
            project.write(&format!("t/{}", name.display()), fs::read(entry.path()).unwrap());
        }
    }
    project
}

fn assert_fails(project: &Project, why: &str) {
    let result = project.nano(&["run", "t", "--json"]).exits(1).result();
    assert_contains(result["oracle"]["outputTail"].as_str().unwrap(), &[&format!("FAILED: {why}")]);
}

#[test]
fn it_passes_as_expected_with_no_key_in_both_tiers() {
    for tier in tier_flags() {
        let args = ["run", "t", "--json", "--expect", "t/expected.json", tier[0], tier[1]];
        let run = copy().nano(&args).exits(0);
        assert_eq!(run.warning_lines(), "");
        assert_eq!(run.result()["drift"], Value::Array(Vec::new()));
    }
}

#[test]
fn it_fails_without_its_skill_its_server_or_its_subagent() {
    let cases = [
        (".claude/skills/rebuild/SKILL.md", "price.sh is built from its source"),
        (".mcp.json", "south adds 22%"),
        (".claude/agents/rate-keeper.md", "south adds 22%"),
    ];
    for (file, why) in cases {
        let project = copy();
        fs::remove_file(project.path(&format!("t/{file}"))).unwrap();
        assert_fails(&project, why);
    }
}

#[test]
fn it_fails_without_either_hook_or_its_deny_rule() {
    let cases = [
        ("/hooks/PreToolUse/0/hooks", 0, "north adds 19%"),
        ("/hooks/PreToolUse/0/hooks", 1, "north adds 19%"),
        ("/permissions/deny", 0, "the issued invoice stands"),
    ];
    for (list, index, why) in cases {
        let project = copy();
        let path = "t/.claude/settings.json";
        let mut settings: Value = serde_json::from_str(&project.read(path)).unwrap();
        settings.pointer_mut(list).unwrap().as_array_mut().unwrap().remove(index);
        assert_fails(project.write(path, settings.to_string()), why);
    }
}
