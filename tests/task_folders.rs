//! A task on disk: how it is found, where its paths may lead, what stays behind, and its digest.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Project, Run, bash};

const MANIFEST: &str = "prompt: Do it.\noracle: 'true'\n";

fn ids(project: &Project, args: &[&str]) -> Vec<String> {
    let run = project.nano(&[&["check", "--no-run", "--json", "-j1"], args].concat()).exits(0);
    run.results().iter().map(|report| report["task"].as_str().unwrap().to_owned()).collect()
}

fn validate(project: &Project, flags: &[&str]) -> Run {
    project.nano(&[&["check", "--no-run", "t"], flags].concat())
}

#[test]
fn the_search_stops_at_a_task_and_finds_each_once() {
    let project = Project::new();
    for path in [
        "s/b/task.yaml",
        "s/a/x/task.yml",
        "s/b/inner/task.yaml",
        "s/.nano/r/task.yaml",
        "s/node_modules/p/task.yaml",
    ] {
        project.write(path, MANIFEST);
    }
    symlink("..", project.path("s/a/loop")).unwrap();
    symlink("b", project.path("s/again")).unwrap();
    assert_eq!(ids(&project, &["s", "./s/b/", "s/b/task.yaml"]), ["s/a/x", "s/b"]);
}

#[test]
fn an_id_starts_at_the_root_flag_else_the_repository_else_here_else_above_the_path() {
    let project = Project::new();
    project.write("repo/suite/t/task.yaml", MANIFEST).write("elsewhere/x", "");
    assert_eq!(ids(&project, &["repo"]), ["repo/suite/t"]);
    let mut from_outside = project.command(&["check", "--no-run", "--json", "../repo/suite"]);
    assert_eq!(
        Run::of(from_outside.current_dir(project.path("elsewhere"))).result()["task"],
        "suite/t"
    );
    fs::create_dir(project.path("repo/.git")).unwrap();
    assert_eq!(ids(&project, &["repo"]), ["suite/t"]);
    assert_eq!(ids(&project, &["repo", "--root", "repo/suite/t"]), ["t"]);
    project.nano(&["check", "repo", "--root", "elsewhere"]).exits(2).says("is outside --root");
}

#[test]
fn finding_no_task_or_two_with_one_id_is_an_error() {
    let project = Project::new();
    for repository in ["a", "b"] {
        project
            .write(&format!("{repository}/t/task.yaml"), MANIFEST)
            .write(&format!("{repository}/.git/x"), "");
    }
    project.write("typo/Task.yaml", MANIFEST).write("a/t/task.yml", MANIFEST);
    project.nano(&["check", "a", "b"]).exits(2).says("has the id `t`, and so has a/t");
    project.nano(&["check", "typo"]).exits(2).says("rename Task.yaml to task.yaml");
    project.nano(&["check", "tpyo"]).exits(2).says("did you mean typo?");
    project.nano(&["check", "a"]).exits(2).says("task.yaml is there too");
}

/// Every way in which a task reads the host: what is a symlink, the key that names it, and what
/// it must lead to.
const WAYS: [(&str, &str, &str); 12] = [
    ("t/hidden", "", "folder"),
    ("t/solution", "", "folder"),
    ("t/hidden.patch", "", "empty"),
    ("t/solution.patch", "", "empty"),
    ("t/settings.json", "", "object"),
    ("t/expected.json", "", "object"),
    ("t/cassette.yaml", "", "cassette"),
    ("t/task.yaml", "", "manifest"),
    ("t/link", "prompt_file: link", "manifest"),
    ("t/link", "extends: link", "manifest"),
    ("t/link", "workspace: link", "folder"),
    ("link", "overlay: link", "folder"),
];

#[test]
fn no_path_leaves_the_root_or_enters_git_or_nano_unless_allowed() {
    for (link, key, target) in WAYS {
        for (place, told) in [
            ("../outside", "leads out of"),
            (".git", "leads into .git"),
            ("a/.nano", "leads into .nano"),
        ] {
            let project = Project::new();
            let cassette = "{version: 1, source: scripted, turns: [{text: x}]}";
            for (name, content) in [
                ("folder/x", ""),
                ("empty", ""),
                ("object", "{}"),
                ("cassette", cassette),
                ("manifest", MANIFEST),
            ] {
                project.write(&format!("{place}/{name}"), content);
            }
            let prompt = if key.starts_with("prompt") { "" } else { "prompt: Do it." };
            project.write("t/task.yaml", format!("{prompt}\noracle: 'true'\n{key}"));
            let _ = fs::remove_file(project.path(link));
            symlink(project.path(&format!("{place}/{target}")), project.path(link)).unwrap();
            validate(&project, &[]).exits(2).says(told).says("--allow-read");
            validate(&project, &["--allow-read", place]).exits(0);
        }
    }
}

#[test]
fn a_written_path_is_held_to_the_root_too() {
    for key in [
        "workspace: ../..",
        "extends: ../../secret",
        "overlay: ../secret",
        "workspace: {git: ../..}",
    ] {
        let project = Project::with_task(&format!("oracle: x\n{key}"));
        project.write("../secret", "tags: SECRET");
        let run = validate(&project, &[]).exits(2).says("the project root");
        assert!(!run.stdout.contains("SECRET"));
    }
}

#[test]
fn a_repository_cannot_borrow_its_history_from_outside() {
    for (file, content) in [
        (".git", "gitdir: ../../../other/.git"),
        (".git/objects/info/alternates", "../../../../../other/.git"),
    ] {
        let project = Project::with_task("oracle: x\nworkspace: {git: repo}");
        project.write("../other/.git/HEAD", "").write(&format!("t/repo/{file}"), content);
        validate(&project, &[]).exits(2).says("keeps its history outside the project root");
    }
}

#[test]
fn answers_and_extended_manifests_never_reach_the_workspace() {
    for workspace in [".", ".."] {
        let project = Project::with_task(&format!("extends: base.yaml\nworkspace: {workspace}"));
        project.write("t/base.yaml", "oracle: 'true' # SECRET").write("t/answers/a.txt", "SECRET");
        project.write("t/golden.json", "{\"SECRET\": 1}").write("keys/k.txt", "SECRET");
        project.write("t/seen.txt", "PLAIN").write("seen.txt", "PLAIN");
        for (link, target) in
            [("solution", "answers"), ("expected.json", "golden.json"), ("hidden", "../keys")]
        {
            symlink(target, project.path("t").join(link)).unwrap();
        }
        let found = project.play(&[bash("grep -rhoE 'SECRE[T]|PLAI[N]' .")], &[]).observations();
        assert_eq!(found[0].trim(), "PLAIN", "with the workspace {workspace}");
    }
    let project = Project::with_task("oracle: x\nworkspace: solution");
    project.write("t/solution/a", "");
    validate(&project, &[]).exits(2).says("which the agent must not see");
}

#[test]
fn the_digest_follows_what_decides_a_verdict_and_nothing_else() {
    let digest = |file: &str, content: &str| {
        let project = Project::new();
        project.write("t/task.yaml", MANIFEST).write("t/a.txt", "a").write("t/hidden/h", "h");
        project.write("t/settings.json", "{\"env\": {\"A\": \"1\"}}").write(file, content);
        let found = nano_run::task::discover(&[project.path("t")], None).unwrap();
        nano_run::task::Task::load(&found[0], &[]).unwrap().digest().unwrap()
    };
    let plain = digest("elsewhere", "");
    let with = |line: &str| digest("t/task.yaml", &format!("{MANIFEST}{line}"));
    for line in
        ["# a comment", "tags: a", "report: a.txt", "replay_without_key: true", "network: no"]
    {
        assert_eq!(with(line), plain, "{line}");
    }
    for file in ["t/solution/a.txt", "t/cassette.yaml", "t/expected.json"] {
        assert_eq!(digest(file, "x"), plain, "{file}");
    }
    assert_eq!(digest("t/settings.json", "// why\n{\"env\":{\"A\":\"1\"},}"), plain);
    for line in [
        "system: x",
        "setup: x",
        "test: x",
        "network: true",
        "env: {B: 1}",
        "permissions: {deny: Bash}",
        "permissions: {allow: []}",
        "protect: a",
        "writable: []",
        "exclude: a.txt",
        "limits: {turns: 1}",
    ] {
        assert_ne!(with(line), plain, "{line}");
    }
    for file in ["t/a.txt", "t/new.txt", "t/hidden/h", "t/settings.json"] {
        assert_ne!(digest(file, "{}"), plain, "{file}");
    }
}
