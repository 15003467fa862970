use nano_run::policy::{Effect, Mode};

use super::{assert_lines, kind, on_file, policy};

#[test]
fn path_patterns_follow_gitignore_and_a_deny_reads_wider() {
    // The pattern, a path, and whether it matches as an allow and as a deny.
    let cases = [
        ("a.txt", "a.txt", true, true),
        ("a.txt", "/workspace/src/a.txt", true, true),
        ("a.txt", "b.txt", false, false),
        ("./a.txt", "src/../a.txt", true, true),
        ("./a.txt", "src/a.txt", false, true),
        ("/a.txt", "src/a.txt", false, false),
        ("*.js", "src/.hidden.js", true, true),
        ("*.{js,ts}", "a.ts", true, true),
        ("src/*.js", "src/a/b.js", false, false),
        ("src/*", "src/a/b.js", false, true),
        ("src/**/*.js", "src/a/b.js", true, true),
        ("lib/**", "lib/a/b", true, true),
        ("lib/**", "src/lib/a", false, true),
        ("/lib/**", "src/lib/a", false, false),
        ("a/b/**", "src/a/b/c", false, false),
        ("lib", "lib/a/b", true, true),
        ("lib/", "src/lib/a", true, true),
        ("lib", "library", false, false),
        ("**", "a/b", true, true),
        ("*", "a/b", true, true),
        (".", "a/b", true, true),
        ("//workspace/src/**", "src/a", true, true),
        ("/workspace/src/**", "src/a", true, true),
        ("//src/**", "src/a", false, false),
        ("~/**", "a", false, false),
        ("a (1).txt", "a (1).txt", true, true),
        ("é/*", "é/ü", true, true),
        ("link", "link", false, true),
        (".env", "link", false, true),
    ];
    for (pattern, path, allows, denies) in cases {
        for tool in ["Edit", "Write"] {
            let decide = |mode, effect| {
                let policy = policy(mode, &[&format!("{effect} {tool}({pattern})")]);
                kind(&on_file(&policy, "Edit", path)) == effect
            };
            assert_eq!(decide(Mode::Default, "allow"), allows, "allow {pattern} on {path}");
            assert_eq!(decide(Mode::AcceptEdits, "deny"), denies, "deny {pattern} on {path}");
        }
    }
}

#[test]
fn a_read_deny_blocks_every_file_tool_and_an_edit_deny_only_changes() {
    let tools = ["Read", "Grep", "Glob", "LS", "Edit", "Write"];
    let decide = |rule| {
        let policy = policy(Mode::AcceptEdits, &[rule]);
        tools.map(|tool| kind(&on_file(&policy, tool, "src"))).join(" ")
    };
    assert_eq!(decide("deny Read(src)"), "deny deny deny deny deny deny");
    assert_eq!(decide("deny Edit(src)"), "allow allow allow allow deny deny");
    assert_eq!(kind(&on_file(&policy(Mode::Default, &["deny Read([a)"]), "Read", "[a")), "deny");
}

#[test]
fn an_exemption_lifts_only_earlier_relative_rules_of_its_own_file() {
    let cases: [(&[&str], &str, &str); 6] = [
        (&["deny Read(.env*)", "deny Read(!.env.example)"], ".env.example", "allow"),
        (&["deny Read(.env*)", "deny Read(!.env.example)"], ".env.local", "deny"),
        (&["deny Read(!.env.example)", "deny Read(.env*)"], ".env.example", "deny"),
        (&["deny Read(/.env*)", "deny Read(!.env.example)"], ".env.example", "deny"),
        (&["deny Read(keys/**)", "deny Read(!keys/a.pub)"], "keys/a.pub", "allow"),
        (&["deny Read(keys)", "deny Read(!keys/a.pub)"], "keys/a.pub", "deny"),
    ];
    for (rules, path, expected) in cases {
        let decision = on_file(&policy(Mode::Default, rules), "Read", path);
        assert_eq!(kind(&decision), expected, "{rules:?} {path}");
    }
    let mut policy = policy(Mode::Default, &["deny Read(.env)"]);
    policy.rules.add(Effect::Deny, "Read(!.env)", ".claude/settings.json").unwrap();
    assert_eq!(kind(&on_file(&policy, "Read", ".env")), "deny");
}

#[test]
fn path_denies_cover_the_files_that_a_line_names() {
    let rules = ["deny Read(.env)", "deny Edit(*.pem)", "deny Read(~/.ssh/**)"];
    let policy = policy(Mode::BypassPermissions, &rules);
    let denied = [
        "cat .env",
        "head -n 1 ./src/../.env",
        "grep -n x link",
        "sed -n p .e''nv",
        "cat .e*",
        "wc < .env",
        "cp .env x",
        "git show HEAD:.env",
        "sudo /bin/cat \"$PWD/.env\"",
        "sh -c 'cat .env'",
        "echo >> .env",
        "ls | tee src/key.pem",
        "cd src; rm key.pem",
        "rm -r src",
        "mv src lib",
        "cat ~/.ssh/id",
        "cat $HOME/.ssh/id",
        "cat /home/agent/.ssh/id",
    ];
    assert_lines(&policy, "deny", &denied);
    let allowed = ["ls -a .env", "grep .env a.txt", "echo .env", "cat src/key.pem *.txt"];
    assert_lines(&policy, "allow", &allowed);
}

#[test]
fn a_path_too_long_to_open_matches_every_deny_and_no_allow() {
    let guarded = policy(Mode::Default, &["allow Edit(a/**)", "deny Read(*.p*m)"]);
    let open = policy(Mode::Default, &["allow Edit(a/**)"]);
    let [deep, too_deep] = [2000, 20_000].map(|levels| "a/".repeat(levels) + "x");
    assert_eq!(kind(&on_file(&guarded, "Edit", &deep)), "allow");
    assert_eq!(kind(&on_file(&guarded, "Edit", &too_deep)), "deny");
    assert_eq!(kind(&on_file(&open, "Edit", &too_deep)), "ask");
}

#[test]
fn a_line_may_name_as_many_ordinary_paths_as_it_has_words() {
    let policy = policy(Mode::Default, &["deny Read(.env)"]);
    let line = "cat ".to_owned() + &"packages/web/src/components/forms/Input.tsx ".repeat(19_000);
    assert_lines(&policy, "allow", &[&line]);
}
