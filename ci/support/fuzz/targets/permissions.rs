//! Permission rules and shell lines.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::policy::{self, Call, Condition, Decision, Effect, Mode, PathResolver, Policy, Rules};

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules = Rules::default();
    for (effect, rule) in [
        (Effect::Allow, "Bash(npm test *)"),
        (Effect::Allow, "Edit(src/**)"),
        (Effect::Ask, "Bash(git push:*)"),
        (Effect::Deny, "Bash(curl * | sh)"),
        (Effect::Deny, "Read(.env)"),
    ] {
        rules.add(effect, rule, "rules").unwrap();
    }
    rules
});

/// The input is a shell line. Each mode allows all that a stricter one does.
pub fn shell(line: &str) {
    let input = json!({ "command": line });
    let call = call("Bash", &input);
    let policy = |mode| Policy { mode, rules: RULES.clone() };
    let modes = [Mode::Plan, Mode::Default, Mode::AcceptEdits, Mode::BypassPermissions];
    let decisions = modes.map(|mode| policy(mode).decide(&call));
    assert!(decisions.is_sorted_by_key(|it| *it == Decision::Allow), "{decisions:?}");
    policy(Mode::Default).rule_to_allow(&call);
    policy::simple_commands(line);
    policy::redirected_inputs(line);
}

/// The input is rules, one a line, and last a command or a path. Allow rules never take a
/// permission away, and the others never give one.
pub fn rules(text: &str) {
    let Some((rules, subject)) = text.trim_end_matches('\n').rsplit_once('\n') else { return };
    let input = json!({ "command": subject, "file_path": subject, "subagent_type": subject });
    let calls = ["Bash", "Read", "Edit", "Task", "mcp__db__query"].map(|tool| call(tool, &input));
    let bare = Policy { mode: Mode::Default, rules: Rules::default() };
    let before = calls.map(|call| bare.decide(&call) == Decision::Allow);
    for effect in [Effect::Allow, Effect::Ask, Effect::Deny] {
        let mut policy = bare.clone();
        for rule in rules.lines().take(4) {
            let _ = policy.rules.add(effect, rule, "rules");
        }
        for (call, before) in calls.iter().zip(before) {
            let after = policy.decide(call) == Decision::Allow;
            assert!(after == before || after == (effect == Effect::Allow), "{effect:?}");
            policy.offers(call.tool);
        }
    }
    if let Ok(condition) = Condition::parse(rules) {
        condition.matches(&calls[0]);
    }
}

fn call<'a>(tool: &'a str, input: &'a Value) -> Call<'a> {
    Call { tool, input, hook_allows: false, place: &Imagined }
}

/// A small workspace, in which `out` is a symlink to the outside.
struct Imagined;

impl PathResolver for Imagined {
    fn cwd(&self) -> String {
        "/workspace".to_owned()
    }

    fn resolve(&self, path: &str) -> String {
        policy::normalize(path).replacen("/workspace/out", "/outside", 1)
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let names = match folder {
            "/workspace" => ".env a.txt out src",
            "/workspace/src" => "main.js",
            _ => "",
        };
        names.split_whitespace().map(str::to_owned).collect()
    }
}
