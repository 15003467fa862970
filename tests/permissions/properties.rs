use std::fs;
use std::process::{Command, Stdio};

use nano_run::policy::{Decision, Effect, Mode, Rules};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::{as_call, kind, on_file, on_line, policy};
use crate::support::for_all;

/// With no `/`, `.` or loop in them, lines of these touch only the folder that they run in.
const FRAGMENTS: &[&str] = &[
    " ",
    " ",
    "\n",
    ";",
    "|",
    "&&",
    "(",
    ")",
    "{ ",
    "}",
    "'",
    "'",
    "\"",
    "\"",
    "\\",
    "\\\n",
    "`",
    "$",
    "$(",
    "${a:-",
    "${a#",
    "$((",
    "$'",
    "#",
    "<(",
    "<<E",
    "<<'E'",
    "\nE\n",
    "E",
    "<",
    ">",
    "&",
    "-",
    "2",
    "a=",
    "[[ ",
    " ]]",
    "echo ",
    "case a in ",
    ";; esac",
    "touch m",
    ";touch m;",
    "$(touch m)",
];

fn random_line() -> impl Strategy<Value = String> {
    vec(select(FRAGMENTS), 1..9).prop_map(|scraps| format!("echo {}", scraps.concat()))
}

#[test]
fn a_line_that_plan_mode_allows_writes_nothing_in_a_real_shell() {
    let plan = policy(Mode::Plan, &[]);
    let folder = tempfile::tempdir().unwrap();
    let allowed = random_line().prop_filter("refused", move |line| {
        line.contains("touch") && on_line(&plan, line) == Decision::Allow
    });
    let shell = if Command::new("bash").args(["-c", ":"]).status().is_ok() { "bash" } else { "sh" };
    for_all(200, allowed, |line| {
        let mut command = Command::new(shell);
        command.args(["-c", &line]).current_dir(&folder).stdin(Stdio::null()).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).output().unwrap();
        let made = fs::read_dir(&folder).unwrap().map(|it| fs::remove_file(it.unwrap().path()));
        assert_eq!(made.count(), 0, "{line:?}");
    });
}

#[test]
fn no_line_and_no_rule_causes_a_panic_and_a_deny_always_wins() {
    let rule = "(Bash|Read|Edit|Agent|mcp__a)\\([]\\[a/*!{},:~.\\\\é ()]{0,8}\\)";
    for_all(1500, (random_line(), "\\PC{0,12}", rule), |(line, noise, rule)| {
        let mut policy = policy(Mode::AcceptEdits, &["allow Bash"]);
        let _ = policy.rules.add(Effect::Ask, &rule, "a");
        let _ = Rules::default().add(Effect::Allow, &noise, "a");
        on_file(&policy, "Edit", &noise);
        on_line(&policy, &format!("cat {noise}; sed {noise}; timeout -{noise} a"));
        policy.rules.add(Effect::Deny, "Bash(echo*)", "a").unwrap();
        assert_eq!(kind(&on_line(&policy, &line)), "deny");
    });
}

#[test]
fn a_wildcard_matches_what_its_regex_does() {
    for_all(500, ("x[ab*]{0,6}", "x[ab]{0,7}"), |(pattern, command)| {
        let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
        let policy = policy(Mode::Default, &[&format!("allow Bash({pattern})")]);
        assert_eq!(on_line(&policy, &command) == Decision::Allow, regex.is_match(&command));
    });
}

#[test]
fn the_rule_for_always_allows_its_call() {
    let policy = policy(Mode::Default, &[]);
    for_all(200, "[]\\[a*?{},!\\\\()é]{1,8}", |name| {
        let input = json!({"file_path": name, "command": format!("x '{name}'")});
        for tool in ["Write", "Bash"] {
            assert!(policy.rule_to_allow(&as_call(tool, &input)).is_some(), "{tool} {name}");
        }
    });
}

#[test]
fn every_spelling_of_a_path_is_decided_alike() {
    let policy = policy(Mode::Default, &["allow Edit(a/**)", "deny Edit(/a/b)"]);
    let steps = vec((select(&["a", "b"][..]), select(&["/", "//", "/./", "/x/../"][..])), 1..4);
    let starts = select(&["", "./", "/workspace/", "../workspace/", "//workspace//"][..]);
    for_all(300, (starts, steps), |(start, steps)| {
        let spelt: String = steps.iter().flat_map(|(name, joint)| [*name, *joint]).collect();
        let names: Vec<_> = steps.iter().map(|(name, _)| *name).collect();
        let expected = match names[..] {
            ["a", "b", ..] => "deny",
            ["a", ..] => "allow",
            _ => "ask",
        };
        let path = format!("{start}{spelt}f");
        assert_eq!(kind(&on_file(&policy, "Write", &path)), expected);
        assert_eq!(kind(&on_line(&policy, &format!("echo > {path}"))), expected);
    });
}
