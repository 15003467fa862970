//! A task that cannot work is an ERROR before the first model call, in `run` and in `check`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Project, Run, assert_contains, bash, say, tier_flags};

#[track_caller]
fn assert_broken(run: Run, parts: &[&str]) {
    let result = run.exits(2).result();
    assert_eq!(result["error"]["kind"], "task");
    assert_eq!(result["turns"], 0);
    assert_contains(result["error"]["message"].as_str().unwrap(), parts);
}

fn with_hook(manifest: &str, hook: Value) -> Project {
    let project = Project::with_files(manifest, &[("plain.sh", "exit 0")]);
    project.hooks(&[("PreToolUse", "Write", hook)]);
    project
}

#[test]
fn a_hook_whose_script_cannot_run_is_an_error() {
    let cases = [
        (json!("sh scripts/guard.sh"), "runs scripts/guard.sh, which the workspace lacks"),
        (json!("\"$CLAUDE_PROJECT_DIR\"/.claude/guard"), "runs .claude/guard, which the"),
        (json!({"command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/a.py"]}), "runs a.py"),
        (json!("python3 ~/.claude/a.py"), "a HOME of its own"),
        (json!("sh /no/such/guard.sh"), "--allow-read"),
        (json!("./plain.sh"), "not executable"),
    ];
    for (hook, cause) in cases {
        let project = with_hook("", hook);
        for tier in tier_flags() {
            assert_broken(project.play(&[], &tier), &["PreToolUse", "settings.json", cause]);
        }
        project.nano(&["check", "t"]).exits(2).says(cause);
    }
}

#[test]
fn a_hook_whose_script_will_be_there_or_is_optional_raises_no_alarm() {
    let cases = [
        ("", json!("sh /workspace/plain.sh")),
        ("setup: touch made.sh", json!("sh made.sh")),
        ("", json!("test -f local.sh && sh local.sh")),
        ("", json!("sh local.sh || true")),
        ("", json!({"command": "sh local.sh", "async": true})),
    ];
    for (manifest, hook) in cases {
        for tier in tier_flags() {
            with_hook(manifest, hook.clone()).play(&[], &tier).exits(0);
        }
    }
    with_hook("", json!("sh answer.sh")).touch("t/solution/answer.sh").play(&[], &[]).exits(0);

    let project = Project::with_files("", &[]);
    project
        .hooks(&[("SessionStart", "", json!("touch made.sh")), ("Stop", "", json!("sh made.sh"))]);
    assert_contains(&project.play(&[], &[]).exits(0).warning_lines(), &["runs made.sh"]);
}

#[test]
fn a_runner_that_the_sandbox_cannot_start_is_an_error() {
    let tools = Project::new();
    tools.write_program("package/run", "true").write("links/not-executable", "true");
    symlink("../package/run", tools.path("links/linked")).unwrap();
    let hidden_interpreter = format!("#!{}", tools.path("package/run").display());
    for (name, line) in [("script", &*hidden_interpreter), ("by-env", "#!/usr/bin/env no-such")] {
        tools.write(&format!("links/{name}"), format!("{line}\n"));
    }
    tools.sh("links", "chmod +x script by-env");
    let path = format!("{}:{}", tools.path("links").display(), std::env::var("PATH").unwrap());
    let run = |oracle: &str, flags: &[&str]| {
        let project = Project::with_task(&format!("oracle: {oracle}"));
        project.script("t", &[say("Done.")]);
        Run::of(project.command(&["run", "t", "--replay", "--json"]).args(flags).env("PATH", &path))
    };
    for tier in tier_flags() {
        for oracle in ["linked", "not-executable", "script", "by-env", "/no/such/runner"] {
            assert_broken(run(oracle, &tier), &[&format!("`{oracle}`")]);
        }
        let package = tools.path("package").display().to_string();
        run("linked && script", &[&tier[..], &["--allow-read", &package]].concat()).exits(0);
    }
}

#[test]
fn a_protected_script_that_cannot_start_is_an_error_unless_it_will_be_replaced() {
    let project = Project::with_task("oracle: ./test.sh");
    project.write("t/test.sh", "true");
    assert_broken(project.play(&[], &[]), &["`./test.sh`", "not executable"]);
    project.write_program("t/hidden/test.sh", "true").play(&[], &[]).exits(0);

    let project = Project::with_task("oracle: ./app.sh");
    project.write("t/app.sh", "true").play(&[bash("chmod +x app.sh")], &[]).exits(0);
}

#[test]
fn a_missing_script_of_the_tests_is_an_error_unless_something_supplies_it() {
    let write = [bash("mkdir tests; echo true | tee check.sh app.sh >tests/run.sh; chmod +x *.sh")];
    for line in ["./check.sh", "sh check.sh", "sh tests/run.sh"] {
        let project = Project::with_task(&format!("oracle: {line}"));
        assert_broken(project.play(&write, &[]), &["which the workspace lacks"]);
        project.nano(&["check", "t"]).exits(2).says("which the workspace lacks");
    }
    for supplier in ["t/hidden/check.sh", "t/solution/check.sh"] {
        Project::with_task("oracle: sh check.sh").touch(supplier).play(&write, &[]).exits(0);
    }
    for manifest in [
        "prompt: Write check.sh.\noracle: sh check.sh",
        "prompt: Do it.\noracle: sh app.sh",
        "prompt: Do it.\nsetup: ln -s $PWD/real tests\noracle: sh tests/all.sh",
    ] {
        let project = Project::new();
        project.write("t/task.yaml", manifest).touch("t/real/all.sh").play(&write, &[]).exits(0);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_python_without_pytest_is_an_error() {
    let manifest = "setup: python3 -m venv --without-pip .venv\noracle: .venv/bin/python -m pytest";
    assert_broken(Project::with_task(manifest).play(&[], &[]), &["cannot import pytest"]);
}

/// `app` has the submodule `vendor/lib`, which has the submodule `inner`. At the tag `old`, the
/// file `vendor/lib/version` says 1.
fn with_submodules(manifest: &str) -> Project {
    let project = Project::with_task(&format!("oracle: 'true'\n{manifest}"));
    project.sh(
        "",
        "g() { git -c protocol.file.allow=always \"$@\"; }
        save() { git add -A; git commit -qm save; }
        git init -q inner; (cd inner; echo deep > file; save)
        git init -q lib; (cd lib; echo 1 > version; g submodule -q add ../inner; save)
        git init -q app; cd app; g submodule -q add --name library ../lib vendor/lib
        g submodule -q update --init --recursive; save; git tag old
        (cd vendor/lib; echo 2 > version; save); save",
    );
    project
}

#[test]
#[ignore = "needs git"]
fn submodules_are_filled_at_their_own_commits_from_the_local_clone() {
    let project = with_submodules("workspace: {git: ../app, rev: old}");
    let look =
        bash("cat vendor/lib/version vendor/lib/inner/file; find vendor -name .git; git status -s");
    for change in ["true", "git rm -q vendor/lib; git commit -qm remove"] {
        project.sh("app", change);
        let run = project.play(std::slice::from_ref(&look), &[]).exits(0);
        assert_eq!(run.observations()[0].trim(), "1\ndeep", "{change}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_submodule_that_the_clone_lacks_is_an_error_unless_it_is_not_needed() {
    let project = with_submodules("workspace: {git: ../clone}");
    project.sh("", "git clone -q app clone");
    assert_broken(project.play(&[], &[]), &["submodule vendor/lib", "git submodule update"]);
    project.nano(&["check", "t", "--no-run"]).exits(2).says("submodule vendor/lib");

    let manifest = project.read("t/task.yaml");
    project.write("t/task.yaml", format!("{manifest}exclude: vendor/")).play(&[], &[]).exits(0);
    project
        .sh("clone", "git config -f .gitmodules submodule.library.update none; git commit -qam x");
    project.write("t/task.yaml", manifest).play(&[], &[]).exits(0);
}

#[test]
fn a_program_that_only_the_shells_own_path_has_is_not_missing() {
    let install = "mkdir ~/bin && printf '#!/bin/sh\\n' >~/bin/tool && chmod +x ~/bin/tool";
    let setup = [install, "echo 'PATH=~/bin:$PATH' >~/.bash_env"];
    let manifest = format!("setup: {setup:?}\nenv: {{BASH_ENV: ~/.bash_env}}\noracle: tool");
    Project::with_task(&manifest).play(&[say("Done.")], &[]).exits(0);
}
