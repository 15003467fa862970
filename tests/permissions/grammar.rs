use nano_run::policy::{Condition, Decision, Effect, Mode, Rules};
use serde_json::json;

use super::{as_call, assert_lines, kind, on_line, policy, split_rule};

#[test]
fn bash_patterns_match_as_in_claude_code() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("make test", &["make test", "make  'test'"], &["make test -j2", "'make test'"]),
        ("make *", &["make", "make a b"], &["makepkg"]),
        ("make:*", &["make", "make a b"], &["makepkg"]),
        ("make*", &["make", "makepkg"], &["cmake", "make_x=1 touch y"]),
        ("npm run test:*", &["npm run test -- x"], &["npm run test:unit"]),
        ("npm run a:b", &["npm run a:b"], &["npm run a b"]),
        ("cargo * --locked", &["cargo build -q --locked"], &["cargo --locked"]),
        ("* -h *", &["jq -h x"], &["jq -h"]),
        ("g++:*", &["g++ a.cc"], &["gg a.cc"]),
        ("node -e '*", &["node -e 'x(1)'"], &["node x.js"]),
        (r#"python -c "print\(1\)""#, &[r#"python -c "print(1)""#], &["python -c print"]),
        (r"rm \*.o", &["rm *.o"], &["rm a.o"]),
        ("N=* make *", &["N=3 make a"], &["M=3 make a"]),
        ("timeout 5 make *", &["timeout 5 make a"], &["timeout 6 make a"]),
        ("timeout:*", &[], &["timeout 5 make"]),
        ("make a && ./b > c", &["make a && ./b > c"], &["make a", "./b"]),
        ("*", &["make; ./x > y"], &["make &&"]),
    ];
    for (pattern, allowed, refused) in cases {
        let policy = policy(Mode::Default, &[&format!("allow Bash({pattern})")]);
        assert_lines(&policy, "allow", allowed);
        assert_lines(&policy, "ask", refused);
    }
}

#[test]
fn rules_match_other_tools_by_name_and_input() {
    let cases = [
        ("mcp__db", "mcp__db__query", json!({}), true),
        ("mcp__db", "mcp__db2__query", json!({}), false),
        ("mcp__db__*", "mcp__db__query", json!({}), true),
        ("mcp__db__query", "mcp__db__query_all", json!({}), false),
        ("mcp__my.db__query", "mcp__my_db__query", json!({}), true),
        ("mcp__*", "mcp__db__query", json!({}), true),
        ("*", "TodoWrite", json!({}), true),
        ("mcp__db__query(sql:DROP *)", "mcp__db__query", json!({"sql": "DROP t"}), true),
        ("mcp__db__query(sql:*)", "mcp__db__query", json!({}), false),
        ("Agent", "Task", json!({}), true),
        ("Task", "Agent", json!({}), true),
        ("Agent(critic)", "Task", json!({"subagent_type": "critic"}), true),
        ("Task(critic)", "Task", json!({"subagent_type": "other"}), false),
        ("Agent(general-purpose)", "Task", json!({}), true),
        ("Agent(model:opus)", "Task", json!({"model": "opus"}), true),
        ("Skill(ship)", "Skill", json!({"skill": "/ship", "args": "now"}), true),
        ("Skill(ship *)", "Skill", json!({"skill": "ship"}), true),
        ("Skill(ship prod)", "Skill", json!({"skill": "ship", "args": "test"}), false),
        ("Skill(kit:ship)", "Skill", json!({"skill": "kit:ship"}), true),
        ("Bash(run_in_background:true)", "Bash", json!({"run_in_background": true}), true),
        ("Bash(timeout:*)", "Bash", json!({"command": "ls", "timeout": 5}), false),
        ("Bash(command:rm *)", "Bash", json!({"command": "rm x"}), true),
        ("Edit", "Write", json!({"file_path": "a"}), true),
        ("Write", "Edit", json!({"file_path": "a"}), false),
    ];
    for (rule, tool, input, fires) in cases {
        let call = as_call(tool, &input);
        let decision = policy(Mode::BypassPermissions, &[&format!("deny {rule}")]).decide(&call);
        assert_eq!(kind(&decision) == "deny", fires, "{rule} on {tool} {input}");
        assert_eq!(Condition::parse(rule).unwrap().matches(&call), fires, "if: {rule}");
    }
}

#[test]
fn a_rule_loads_quietly_or_says_what_is_wrong() {
    let cases = [
        ("allow WebFetch(domain:example.com)", Ok("")),
        ("allow WebSearch", Ok("")),
        ("allow Bash([ *)", Ok("")),
        ("deny Bash(x \u{8})", Ok("")),
        ("deny Read(a (copy).txt)", Ok("")),
        ("deny bash(rm *)", Ok("did you mean Bash?")),
        ("deny Bash:*", Ok("is taken to mean Bash")),
        ("deny Read([a)", Ok("guards only that path")),
        ("deny RunTests(unit)", Ok("covers all of RunTests")),
        ("allow bash(ls)", Err("did you mean Bash?")),
        ("allow Bash:*", Err("write Bash for the whole tool")),
        ("allow Read([a)", Err("not a valid pattern")),
        ("allow Read(!a)", Err("only in deny and ask")),
        ("allow mcp__*", Err("may only follow mcp__SERVER__")),
        ("allow mcp__db__query(x)", Err("takes no specifier")),
        ("allow Bash(description:x)", Err("only deny and ask rules can test a field")),
        ("allow // a note", Err("does not start with a tool's name")),
        ("deny Bash(rm *", Err("is malformed")),
        ("deny Bash()", Err("empty parentheses")),
    ];
    for (rule, expected) in cases {
        let (effect, text) = split_rule(rule);
        match (Rules::default().add(effect, text, "settings.json"), expected) {
            (Ok(None), Ok("")) => {}
            (Ok(Some(said)), Ok(part)) | (Err(said), Err(part)) if !part.is_empty() => {
                assert!(said.contains(part), "{rule}: {said}");
            }
            (got, _) => panic!("{rule}: {got:?}"),
        }
    }
}

#[test]
fn only_a_deny_without_a_specifier_takes_a_tool_away() {
    let rules = ["deny Grep", "deny Edit:*", "deny mcp__db", "deny Bash(rm *)", "ask Read"];
    let policy = policy(Mode::Default, &rules);
    let tools = ["Grep", "Edit", "Write", "mcp__db__query", "Bash", "Read", "mcp__web__get"];
    let offered: Vec<_> = tools.into_iter().filter(|tool| policy.offers(tool)).collect();
    assert_eq!(offered, ["Bash", "Read", "mcp__web__get"]);
}

#[test]
fn a_hooks_condition_is_only_about_its_own_tool() {
    let matches = |rule, line| {
        Condition::parse(rule).unwrap().matches(&as_call("Bash", &json!({"command": line})))
    };
    assert!(matches("Bash(git push *)", "make && git push"));
    assert!(matches("Bash(git push *)", "git push '"));
    assert!(!matches("Bash(git push *)", "git status"));
    assert!(!matches("Edit(*.js)", "echo > a.js"));
}

#[test]
fn always_adds_a_rule_that_is_no_wider_than_the_kind_of_call() {
    let line = |text| ("Bash", json!({"command": text}));
    let cases = [
        (line("cargo test -q | tail -5"), Some("Bash(cargo test *)")),
        (line("npm run lint -- --fix"), Some("Bash(npm run lint *)")),
        (line("node a.js"), Some("Bash(node a.js)")),
        (line("rm *.o"), Some(r"Bash(rm \*.o)")),
        (line("cargo test && ./x"), Some("Bash(cargo test && ./x)")),
        (line("git push"), None),
        (line("make '"), None),
        (("Write", json!({"file_path": "app/[id].js"})), Some(r"Edit(/app/\[id\].js)")),
        (("Edit", json!({"file_path": "link"})), Some("Edit(/{link,.env})")),
        (("Write", json!({"file_path": ".git/config"})), None),
        (("mcp__db__query", json!({})), Some("mcp__db__query")),
    ];
    let mut policy = policy(Mode::Default, &["ask Bash(git push *)"]);
    for ((tool, input), expected) in cases {
        assert_eq!(policy.rule_to_allow(&as_call(tool, &input)).as_deref(), expected, "{input}");
    }
    policy.rules.add(Effect::Allow, r"Bash(rm \*.o)", "this session").unwrap();
    assert_ne!(on_line(&policy, "rm -r src x.o"), Decision::Allow);
}
