//! Permission rules and modes. Most cases are decisions alone, so nothing that they name is run.

mod grammar;
mod modes;
mod paths;
mod properties;
mod runs;
mod shell;

use nano_run::policy::{Call, Decision, Effect, Mode, PathResolver, Policy, Rules};
use serde_json::{Value, json};

/// A workspace with a few files, and the symlinks `link` to `.env` and `out` to `/etc`.
struct Tree;

impl PathResolver for Tree {
    fn cwd(&self) -> String {
        "/workspace".to_owned()
    }

    fn resolve(&self, path: &str) -> String {
        let mut resolved = String::new();
        for name in path.split('/').filter(|name| !["", "."].contains(name)) {
            resolved = match (resolved.as_str(), name) {
                (_, "..") => resolved[..resolved.rfind('/').unwrap_or(0)].to_owned(),
                ("/workspace", "link") => "/workspace/.env".to_owned(),
                ("/workspace", "out") => "/etc".to_owned(),
                _ => format!("{resolved}/{name}"),
            };
        }
        if resolved.is_empty() { "/".to_owned() } else { resolved }
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let names: &[&str] = match folder {
            "/workspace" => &[".env", "a.txt", "link", "out", "src"],
            "/workspace/src" => &["key.pem", "main.js"],
            _ => &[],
        };
        names.iter().map(|name| (*name).to_owned()).collect()
    }
}

/// Each rule starts with `allow`, `ask` or `deny`.
fn policy(mode: Mode, rules: &[&str]) -> Policy {
    let mut all = Rules::default();
    for rule in rules {
        let (effect, text) = split_rule(rule);
        all.add(effect, text, "task.yaml").unwrap();
    }
    Policy { mode, rules: all }
}

fn split_rule(rule: &str) -> (Effect, &str) {
    match rule.split_once(' ').unwrap() {
        ("allow", text) => (Effect::Allow, text),
        ("ask", text) => (Effect::Ask, text),
        ("deny", text) => (Effect::Deny, text),
        _ => panic!("{rule}"),
    }
}

fn as_call<'a>(tool: &'a str, input: &'a Value) -> Call<'a> {
    Call { tool, input, hook_allows: false, place: &Tree }
}

fn on_line(policy: &Policy, line: &str) -> Decision {
    policy.decide(&as_call("Bash", &json!({"command": line})))
}

fn on_file(policy: &Policy, tool: &str, path: &str) -> Decision {
    policy.decide(&as_call(tool, &json!({"file_path": path, "path": path})))
}

fn kind(decision: &Decision) -> &'static str {
    match decision {
        Decision::Allow => "allow",
        Decision::Ask(_) => "ask",
        Decision::Deny(_) => "deny",
    }
}

/// Reports every line that gets a different decision.
#[track_caller]
fn assert_lines(policy: &Policy, expected: &str, lines: &[&str]) {
    let decisions = lines.iter().map(|line| (line, on_line(policy, line)));
    let wrong: Vec<_> = decisions.filter(|(_, decision)| kind(decision) != expected).collect();
    assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
}
