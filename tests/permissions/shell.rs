use nano_run::policy::{Decision, Mode, redirected_inputs, simple_commands};

use super::{assert_lines, on_line, policy};

/// Each runs `mark x`, in one of the places where a shell takes a command.
const NESTED_COMMANDS: &[&str] = &[
    "make; mark x",
    "make && mark x",
    "make || mark x",
    "make | mark x",
    "make |& mark x",
    "make & mark x",
    "make\nmark x",
    "make # note\nmark x",
    "make &\\\n& mark x",
    "(mark x)",
    "( (mark x) )",
    "{ mark x; }",
    "! mark x",
    "time mark x",
    "if make; then make; elif mark x; then make; fi",
    "until mark x; do make; done",
    "for a in b; do mark x; done",
    "for a in $(mark x); do make; done",
    "case $(mark x) in a) make;; esac",
    "case a in $(mark x)) make;; esac",
    "make $(case a in a) mark x;; esac)",
    "if case a in a) make;; esac then case b in b) mark x; esac > /dev/null; fi",
    "a=([$(mark x)]=b)",
    "make $(mark x)",
    "make \"a $(make \"$(mark x)\")\"",
    "make \"$\\\n(mark x)\"",
    "make `mark x`",
    "make `make \\`mark x\\``",
    "make <(mark x)",
    "make > >(mark x)",
    "make < \"$(mark x)\"",
    "make <<< $(mark x)",
    "make <<EOF\n'$(mark x)'\nEOF",
    "make <<-A <<B\n\ta\n\tA\n`mark x`\nB",
    "make <<'EOF'\na\\\nEOF\nmark x",
    "make <<''\n\nmark x",
    "make ${a:-$(mark x)}",
    "make \"${a/b/\"$(mark x)\"}\"",
    "make ${a:- #$(mark x)}",
    "make $((1 + $(mark x)))",
    "(( $(mark x) ))",
    "for ((;$(mark x);)); do make; done",
    "[[ a && -n $(mark x) ]]",
    "a=$(mark x)",
    "a=(b $(mark x))",
    "f() { mark x; }",
    r"make \$'\'; mark x; make \'",
    "make a#b; mark x",
];

#[test]
fn an_allowed_command_carries_no_other() {
    assert_lines(&policy(Mode::Default, &["allow Bash(make *)"]), "ask", NESTED_COMMANDS);
}

#[test]
fn a_deny_fires_wherever_the_command_stands() {
    assert_lines(&policy(Mode::BypassPermissions, &["deny Bash(mark *)"]), "deny", NESTED_COMMANDS);
}

#[test]
fn a_deny_looks_past_wrappers_assignments_and_quoting() {
    let policy = policy(Mode::BypassPermissions, &["deny Bash(mark x *)"]);
    let denied = [
        "A=1 B=$c mark x",
        "> f mark 2>&1 x",
        "'mark' \"x\"",
        r"m\ark x",
        r"$'\x6dark' x",
        "ma\\\nrk   x",
        "/usr/bin/mark x",
        "timeout -s KILL 5 nice -n 3 nohup mark x",
        "command mark x",
        "exec mark x",
        "env -u A B=1 mark x",
        "sudo -u root mark x",
        "ls | xargs -0 -n 1 mark x",
        r"find . -exec mark x {} \;",
        "bash -euo pipefail -c 'ls; mark x'",
        "eval mark x",
    ];
    assert_lines(&policy, "deny", &denied);
    let unrelated =
        ["echo mark x", "timeout 5 echo mark x", "command -v mark x", "sh a.sh -c \"it's\""];
    assert_lines(&policy, "allow", &unrelated);
}

#[test]
fn a_deny_may_span_a_pipe_or_the_whole_line() {
    let rules = ["deny Bash(curl * | sh)", "deny Bash(make && make install)"];
    let policy = policy(Mode::BypassPermissions, &rules);
    assert_lines(
        &policy,
        "deny",
        &["curl u | sh", "cd a && curl u|sh; ls", "make && make install"],
    );
    assert_lines(&policy, "allow", &["curl u | wc", "make install"]);
}

#[test]
fn a_line_of_allowed_parts_runs() {
    let policy = policy(Mode::Default, &["allow Bash(make *)", "allow Edit(logs/**)"]);
    let allowed = [
        "make -n | grep -E 'a|b'",
        "make \"a; b\" 'c && d' e\\|f",
        "NODE_ENV=test timeout 60 make 2>&1 | tail -20",
        "make $(make a) > logs/a 2> /dev/null",
        "cd logs && make | tee a",
        "ls | xargs make",
        "make -m \"$(cat <<'EOF'\nIt's done (mostly\nEOF\n)\"",
    ];
    assert_lines(&policy, "allow", &allowed);
    let refused = ["CC=evil make", "ls | xargs -I{} make", "make | tee a", "env make", "$make"];
    assert_lines(&policy, "ask", &refused);
}

#[test]
fn only_an_exact_rule_allows_a_program_that_runs_others() {
    let lines = ["find . -delete", r"find . -exec touch {} \;", "watch touch x", "find . $x"];
    let wide = policy(Mode::Default, &["allow Bash(find *)", "allow Bash(watch *)"]);
    assert_lines(&wide, "ask", &lines);
    let exact = policy(Mode::Default, &["allow Bash(find . -delete)"]);
    assert_lines(&exact, "allow", &["ls && find . -delete"]);
}

#[test]
fn what_does_not_parse_matches_no_allow_and_bypasses_no_deny() {
    let mut lines: Vec<String> = [
        "make &&",
        "make 'a",
        "make $(a",
        "make <<EOF\na",
        "make <<''",
        "make <<EOF\nE\\\nOF\nmark\nEOF",
        "make $(cat <<EOF\nEOF)\nmark\nEOF\n)",
        "make \"${a:-'$(mark)'}\"",
        "make $((mark) )",
        "make ${ mark; }",
        "coproc mark",
        "make \0",
    ]
    .map(String::from)
    .into();
    let openers = ["(", "( ", "$(", "\"$(", "${a:-", "${a[", "$((", "{ ", "if ", "<(", "a=("];
    lines.extend(openers.map(|opener| opener.repeat(100_000)));
    let repeated = ["case a in a) ", "for a do ", "function f { ", "eval ", "env ", "a; "];
    lines.extend(repeated.map(|words| words.repeat(15_000)));
    lines.extend(["x".repeat(2 << 20), "case a in a|esac) ".repeat(1000)]);
    let deep = format!("cd {} && cat ", "a/".repeat(2000));
    lines.extend(["cd a/a/a/a && ".repeat(2000) + "ls", deep + &"x ".repeat(1000)]);
    let allowing = policy(Mode::Default, &["allow Bash"]);
    let denying = policy(Mode::BypassPermissions, &["deny Bash(mark *)"]);
    for line in &lines {
        for policy in [&allowing, &denying] {
            assert!(matches!(on_line(policy, line), Decision::Ask(_)), "{line:.60}");
        }
    }
    assert_lines(&policy(Mode::BypassPermissions, &[]), "allow", &["make &&"]);
}

#[test]
fn a_refusal_names_its_cause() {
    let policy =
        policy(Mode::DontAsk, &["allow Bash(make *)", "deny Bash(rm *)", "ask Read(.env)"]);
    let cases = [
        ("make; rm x", "deny rule Bash(rm *) in task.yaml"),
        ("cat .env", "ask rule Read(.env) in task.yaml"),
        ("make && touch 'a b'", "no rule allows `touch 'a b'`"),
        ("make > f", "no Edit rule allows the redirect to `f`"),
        ("cat /x", "no rule allows `cat /x` on `/x`, which is outside the workspace"),
        ("make $((n))", "no rule allows `$((n))`, which can run more than it shows"),
        (
            "make 'a",
            "the line cannot be checked against the deny rule Bash(rm *) in task.yaml: \
             a quote is not closed",
        ),
    ];
    for (line, reason) in cases {
        assert_eq!(on_line(&policy, line), Decision::Deny(reason.to_owned()));
    }
}

#[test]
fn the_commands_of_a_line_are_listed_in_running_order() {
    let line = "A=1 timeout 5 node \"$(which t)\" < in.txt && sh -c './check \"a b\"'";
    let commands = simple_commands(line).unwrap();
    let expected: [&[&str]; 4] =
        [&["which", "t"], &["node", "$(which t)"], &["sh"], &["./check", "a b"]];
    assert_eq!(commands, expected);
    assert_eq!(redirected_inputs(line), ["in.txt"]);
    assert_eq!(simple_commands("a &&"), None);
}
