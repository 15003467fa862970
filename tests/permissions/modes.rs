use nano_run::policy::{Call, Mode};
use serde_json::json;

use super::{as_call, assert_lines, kind, policy};

const MODES: [Mode; 5] =
    [Mode::Default, Mode::AcceptEdits, Mode::Plan, Mode::DontAsk, Mode::BypassPermissions];

#[test]
fn each_mode_decides_each_kind_of_call() {
    let file = |path| json!({"file_path": path});
    let line = |text| json!({"command": text});
    // default, acceptEdits, plan, dontAsk, bypassPermissions
    let cases = [
        ("Read", file("a.txt"), "allow allow allow allow allow"),
        ("Grep", json!({"pattern": "x"}), "allow allow allow allow allow"),
        ("Read", file("../x"), "deny deny deny deny deny"),
        ("Write", file("a.txt"), "ask allow deny deny allow"),
        ("Write", file("allowed.txt"), "allow allow deny allow allow"),
        ("Write", file("asked.txt"), "ask ask deny deny ask"),
        ("Write", file("denied.txt"), "deny deny deny deny deny"),
        ("Write", file(".git/config"), "ask ask deny deny allow"),
        ("Bash", line("ls"), "allow allow allow allow allow"),
        ("Bash", line("mkdir x"), "ask allow deny deny allow"),
        ("Bash", line("echo > a.txt"), "ask allow deny deny allow"),
        ("Bash", line("echo > allowed.txt"), "allow allow deny allow allow"),
        ("Bash", line("make"), "allow allow deny allow allow"),
        ("Bash", line("node x"), "ask ask deny deny allow"),
        ("mcp__db__query", json!({}), "allow allow deny allow allow"),
        ("mcp__web__get", json!({}), "ask ask deny deny allow"),
        ("RunTests", json!({}), "allow allow deny allow allow"),
        ("TodoWrite", json!({}), "allow allow allow allow allow"),
        ("Task", json!({}), "allow allow allow allow allow"),
        ("Skill", json!({"skill": "x"}), "allow allow allow allow allow"),
    ];
    let rules = [
        "allow Edit(*ed.txt)",
        "allow Edit(.git/**)",
        "ask Edit(asked.txt)",
        "deny Edit(denied.txt)",
        "allow Bash(make)",
        "allow mcp__db",
    ];
    for (tool, input, expected) in cases {
        let decided = MODES.map(|mode| kind(&policy(mode, &rules).decide(&as_call(tool, &input))));
        assert_eq!(decided.join(" "), expected, "{tool} {input}");
    }
}

#[test]
fn a_hooks_allow_stands_in_for_an_allow_rule_and_no_more() {
    let cases = [
        (Mode::Default, "node x", "allow"),
        (Mode::DontAsk, "node x", "allow"),
        (Mode::Plan, "node x", "deny"),
        (Mode::Default, "curl x", "deny"),
        (Mode::Default, "git push", "ask"),
        (Mode::Default, "rm -rf /", "ask"),
        (Mode::Default, "echo > .git/config", "ask"),
    ];
    for (mode, line, expected) in cases {
        let input = json!({"command": line});
        let call = Call { hook_allows: true, ..as_call("Bash", &input) };
        let policy = policy(mode, &["deny Bash(curl *)", "ask Bash(git push *)"]);
        assert_eq!(kind(&policy.decide(&call)), expected, "{mode:?} {line}");
    }
}

#[test]
fn commands_that_only_read_need_no_rule() {
    let lines = [
        "ls -la src | head -5",
        "cat a.txt src/*.js 2>/dev/null || echo none >&2",
        "grep -rn --include=*.js -e '/api/' . | sort -k2 | uniq -c | wc -l",
        "rg -n 'a|b' -g '*.rs' src",
        r"find . -type f \( -name '*.js' -o -name '*.ts' \) -not -path './x/*'",
        "sed -n '10,20p;/^fn [a-z]/p' a.txt",
        r"sed -E 's/a\/b/w x/g' < a.txt",
        "git status --short && git --no-pager log --oneline -5 && git diff HEAD~1 -- src",
        "git branch -a; git stash list; git show HEAD@{1}",
        "cd src && cat ../a.txt",
        "diff <(sort a.txt) <(ls)",
        r#"for f in a b; do echo "${f%.js} $? $((1 + 2))"; done"#,
        r#"x=1; [ -n "$x" ] && [ "$x" = 1 ] && [[ $x == a* || $x =~ ^(a|b)$ ]]"#,
        r#"while read -r line; do printf '%s\n' "$line"; done < a.txt"#,
        "case a in a|b) echo x;; (*) pwd;; esac",
        "( (ls) ); { pwd; } | cat; time -p ls; ! true",
        "cat <<'EOF'\n$(touch x) `touch y` it's (\nEOF",
        "echo '$(touch x)' \\; touch x # ; touch y",
        "LC_ALL=C timeout 5 ls; command -v node",
    ];
    assert_lines(&policy(Mode::Plan, &[]), "allow", &lines);
}

#[test]
fn no_reading_command_is_a_way_to_write_or_run() {
    let lines = [
        r"find . -exec touch x \;",
        "find . -delete",
        "find . -fprintf x y",
        "find *",
        "sed -i s/a/b/ a.txt",
        "sed -ni p a.txt",
        "sed --in-pl s/a/b/ a.txt",
        "sed 'w x' a.txt",
        "sed -e p -e '1e touch x' a.txt",
        "sed 's/a/b/w x' a.txt",
        "sed 's/a/b/e' a.txt",
        "sed 's/[/]/p/w x/p' a.txt",
        "sed -f script a.txt",
        "sort -o x a.txt",
        "sort -ro x a.txt",
        "sort --out=x a.txt",
        "sort --compress-program=sh a.txt",
        "sort *",
        "sort a.txt <&--ox",
        "sort {-ox,a.txt}",
        "uniq a.txt x",
        "tree -o x",
        "rg --pre sh x",
        "awk 'BEGIN { system(\"touch x\") }'",
        "date -s 2001-01-01",
        "ls | tee x",
        "ls | xargs sort",
        "env touch x",
        "./ls",
        "git -c core.pager=x log",
        "git -C src status",
        "cd src && git status",
        "git diff --output=x",
        "git log --outp x",
        "git grep -nOtouch x",
        "git branch new",
        "git stash",
        "git config a.b c",
        "PATH=. ls",
        "PATH=.; ls",
        "for PATH in .; do ls; done",
        "read PATH",
        "echo {PATH}>/dev/null",
        "echo ${PATH:=.}",
        "GIT_EXTERNAL_DIFF=x git diff",
        "printf -v PATH .",
        "printf %n PATH",
        "ls() { pwd; }",
        "echo <> x",
        "echo >& x",
        "echo &> x",
        "{ echo; } > x",
        "cat < /dev/tcp/localhost/1",
        // Each of these evaluates a value, and with it any substitution in a subscript.
        "x='a[$(touch y)]'; echo $((x))",
        "echo ${!x}",
        "echo ${x@P}",
        "echo ${a[x]}",
        "echo ${y:x}",
        "echo ${-:x}",
        "((x))",
        "a[x]=1",
        "[[ x -eq 1 ]]",
        "test -v 'a[$(touch y)]'",
        "test $x",
        r#"[ "$x" "$y" ]"#,
    ];
    assert_lines(&policy(Mode::Plan, &["allow Bash", "allow Edit"]), "deny", &lines);
}

#[test]
fn reading_outside_the_workspace_needs_a_rule() {
    let lines = [
        "cat /etc/passwd",
        "cat ../x",
        "cat out/passwd",
        "cat o*/passwd",
        "ls .*/",
        "ls ~",
        "cat ~/../workspace/a.txt",
        "cat $x",
        "cd /etc",
        "cd src; cat ../a.txt",
        "for i in 1 2; do cd src; done; cat a.txt",
        "grep -e /etc/* a.txt",
        "grep -f /etc/passwd a.txt",
        "git diff /etc/a /etc/b",
    ];
    assert_lines(&policy(Mode::Default, &[]), "ask", &lines);
    let allowed = policy(Mode::Default, &["allow Read(//etc/**)", "allow Read(~/notes)"]);
    assert_lines(&allowed, "allow", &["cat /etc/passwd ~/notes"]);
}

#[test]
fn accept_edits_takes_file_commands_only_on_plain_workspace_files() {
    let policy = policy(Mode::AcceptEdits, &[]);
    let allowed = [
        "mkdir -p a/b && touch a/b/c",
        "cp -r src lib; mv a.txt src/",
        "rm -rf src/*.js lib",
        "sed -i 's/a/b/g' a.txt",
        "cat > new.js <<EOF\nx\nEOF",
        "echo x | tee -a log",
    ];
    assert_lines(&policy, "allow", &allowed);
    let asked = [
        "touch ../x",
        "touch out/x",
        "cp a.txt /tmp/x",
        "cp /etc/passwd x",
        "cp -t /tmp a.txt",
        "cp -r src/. lib",
        "mv a.txt .git/hooks/pre-commit",
        "mv src/.npmrc lib",
        "touch HEAD",
        "rm $x",
        "sed -i/tmp/x p a.txt",
        "sed -i '1e touch x' a.txt",
        "echo > ~/x",
        "echo > *.txt",
        "cd .git && echo > config",
        "cd $x; echo > a",
    ];
    assert_lines(&policy, "ask", &asked);
}

#[test]
fn no_rule_or_mode_approves_a_critical_removal() {
    let critical = [
        "rm -rf /",
        "rm -rf /*",
        "rmdir /usr",
        "rm -rf ~",
        "rm -rf \"$HOME\"/",
        "rm -rf .",
        "cd src && rm -rf ..",
        "rm -rf /workspace",
        "rm -rf \"$X\"/*",
        "sudo /bin/rm -rf /",
        "sh -c 'rm -rf /'",
    ];
    let ordinary = [
        "rm -rf /tmp/x build *",
        "rm -rf \"$X\"",
        "cd src; rm -rf ../lib ../src",
        "rm -f \"${X:?}\"/*",
    ];
    for mode in [Mode::Default, Mode::BypassPermissions] {
        assert_lines(&policy(mode, &["allow Bash"]), "ask", &critical);
        assert_lines(&policy(mode, &["allow Bash"]), "allow", &ordinary);
    }
}
