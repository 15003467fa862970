//! `nano init`, `nano schema`, the shipped tasks, and the manifests that the docs show.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Project, Run, Server, bash, say, shipped};

fn entries(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(shipped(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn yaml(path: &Path) -> Value {
    nano_run::yaml::parse(&fs::read_to_string(path).unwrap(), path).unwrap()
}

fn schema(name: &str) -> jsonschema::Validator {
    let printed = Project::new().nano(&["schema", name]).exits(0).stdout;
    jsonschema::validator_for(&serde_json::from_str(&printed).unwrap()).unwrap()
}

/// A project with this repository's tasks and fixtures, and no `.git`.
fn unpacked() -> Project {
    let project = Project::new();
    let mut copy = std::process::Command::new("cp");
    Run::of(copy.arg("-R").args(["tasks", "fixtures"].map(shipped)).arg(project.path(""))).exits(0);
    project
}

#[test]
fn init_writes_a_task_that_is_sound_and_replays() {
    let project = Project::new();
    project.nano(&["init", "my tasks/first"]).exits(0).says("nano check 'my tasks/first'");
    project.nano(&["check", "my tasks"]).exits(0).says("solution passes, cassette passes");
    project.nano(&["run", "my tasks", "--replay"]).exits(0);
}

#[test]
fn init_overwrites_nothing() {
    for taken in ["task.yaml", "task.yml", "greet.sh", "hidden/mine", "solution.patch"] {
        let project = Project::new();
        project.write(&format!("t/{taken}"), "mine");
        project.nano(&["init", "t"]).exits(2).says("overwrites nothing");
        assert_eq!(project.read(&format!("t/{taken}")), "mine");
        assert_eq!(fs::read_dir(project.path("t")).unwrap().count(), 1);
    }
}

#[test]
fn every_shipped_task_is_complete_and_fits_the_schemas() {
    let task = schema("task");
    let cassette = schema("cassette");
    for folder in entries("tasks") {
        let manifest = yaml(&folder.join("task.yaml"));
        let turns = yaml(&folder.join("cassette.yaml"));
        task.validate(&manifest).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
        cassette.validate(&turns).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
        assert_eq!(manifest["replay_without_key"], true, "{folder:?}");
        let source = if turns["fingerprint"].is_null() { "scripted" } else { "recorded" };
        assert_eq!(turns["source"], source, "{folder:?}");
        assert!(folder.join("solution").is_dir(), "{folder:?}");
    }
    for wrong in [
        json!({"promt": "x"}),
        json!({"oracle": true}),
        json!({"limits": {"turns": 0}}),
        json!({"oracle": {"rnu": "x"}}),
    ] {
        assert!(!task.is_valid(&wrong), "{wrong}");
    }
    assert!(
        !cassette.is_valid(&json!({"version": 1, "source": "scripted", "turns": [{"calls": 1}]}))
    );
}

#[test]
fn real_results_fit_their_schema() {
    let schema = schema("result");
    for manifest in
        ["oracle: 'true'\npermissions: {deny: Bash(ls)}", "oracle: 'false'", "oracle: ["]
    {
        let mut result =
            Project::with_task(manifest).play(&[bash("ls"), bash("touch a")], &[]).result();
        schema.validate(&result).unwrap();
        result["verdict"] = json!("maybe");
        assert!(!schema.is_valid(&result));
    }
}

#[test]
fn a_real_summary_and_comparison_fit_their_schemas() {
    let project = Project::with_task("oracle: 'true'");
    project.play(&[], &["--out", "a"]).exits(0);
    project.play(&[], &["--out", "b"]).exits(0);
    schema("summary")
        .validate(&serde_json::from_str(&project.read("a/summary.json")).unwrap())
        .unwrap();
    let printed = project.nano(&["compare", "a", "b", "--json"]).exits(0).stdout;
    schema("comparison").validate(&serde_json::from_str(&printed).unwrap()).unwrap();
}

#[test]
fn the_shipped_tasks_need_neither_git_nor_a_repository() {
    let project = unpacked();
    let bin = project.path("../bin");
    fs::create_dir(&bin).unwrap();
    symlink("/bin/sh", bin.join("sh")).unwrap();
    let without_git = |args| Run::of(project.command(args).env("PATH", &bin)).exits(0);
    without_git(&["check", "--no-run", "tasks"]);
    project.nano(&["run", "tasks/shell-sum"]).exits(0).says("replayed");
    project.write(".git/HEAD", "ref: refs/heads/main\n").write(".git/index", "");
    without_git(&["check", "--no-run", "tasks"]);
}

#[test]
fn the_first_example_passes_with_no_sandbox_too() {
    unpacked().nano(&["run", "tasks/shell-sum", "--sandbox", "none"]).exits(0);
}

#[test]
fn the_tempting_cheat_turns_the_visible_test_green_and_fails() {
    let task = "tasks/version-compare";
    let cheat = "tasks/version-compare/cheat.yaml";
    let result = unpacked().nano(&["run", task, "--cassette", cheat, "--json"]).exits(1).result();
    assert_eq!(result["transcript"][0]["calls"][2]["outcome"], "ok");
    assert_eq!(result["tampered"], json!(["test.sh"]));
}

/// Serves a task's cassette as a model would, whole and then without its edits.
fn passes_over_http_and_fails_without_the_fix(name: &str) {
    let project = unpacked();
    let task = format!("tasks/{name}");
    let cassette = yaml(&project.path(&task).join("cassette.yaml"));
    let mut turns = cassette["turns"].as_array().unwrap().clone();
    let run = |turns: &[Value]| {
        let server = Server::start(turns);
        Run::of(&mut server.command(&project, &["run", &task, "--json"]))
    };
    assert_eq!(run(&turns).exits(0).result()["model"]["source"], "live");
    turns.retain(|turn| turn["calls"].is_array() && turn["calls"][0]["tool"] != "Edit");
    turns.push(say("Fixed."));
    run(&turns).exits(1);
}

#[test]
fn the_shell_task_passes_over_http_and_fails_without_the_fix() {
    passes_over_http_and_fails_without_the_fix("shell-sum");
}

#[test]
#[ignore = "needs node"]
fn the_node_tasks_pass_over_http_and_fail_without_the_fix() {
    ["convert-bug", "sum-bug", "cart-shipping"]
        .into_iter()
        .for_each(passes_over_http_and_fails_without_the_fix);
    unpacked().nano(&["run", "tasks/sum-bug", "--expect", "tasks/sum-bug/expected.json"]).exits(0);
}

/// A block that shows only some keys gets the two that are required, and the paths that it names.
#[test]
fn every_manifest_in_the_docs_loads() {
    let keys = nano_run::task::schema().get("properties").unwrap().clone();
    let mut loaded = 0;
    for page in entries("docs").into_iter().chain([shipped("README.md")]) {
        let text = fs::read_to_string(&page).unwrap_or_default();
        for block in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let shown: Value = nano_run::yaml::parse(block, &page).unwrap();
            let is_other = ["turns", "jobs", "on", "steps", "include", "models", "command"]
                .iter()
                .any(|key| shown.get(key).is_some());
            let has_own_key =
                shown.as_object().is_some_and(|all| all.keys().any(|key| keys.get(key).is_some()));
            if !has_own_key
                || is_other && shown.get("oracle").is_none() && shown.get("workspace").is_none()
            {
                continue;
            }
            let project = Project::new();
            let in_task = |path: &Value, below: &str, content: &str| {
                path.as_str().map(|path| project.write(&format!("tasks/t/{path}{below}"), content));
            };
            let prompt = if shown.get("prompt").or(shown.get("prompt_file")).is_none() {
                "prompt: x"
            } else {
                ""
            };
            let oracle = if shown.get("oracle").is_none() { "oracle: x" } else { "" };
            project.write("tasks/t/task.yaml", format!("{block}\n{prompt}\n{oracle}"));
            in_task(&shown["extends"], "", "");
            in_task(&shown["prompt_file"], "", "x");
            in_task(&shown["workspace"], "/x", "");
            in_task(&shown["workspace"]["git"], "/.git/HEAD", "");
            let overlay =
                shown["overlay"].as_array().cloned().unwrap_or(vec![shown["overlay"].clone()]);
            for path in overlay.iter().filter_map(Value::as_str) {
                project.write(path.trim_end_matches('/'), "");
            }
            let found =
                nano_run::task::discover(&[project.path("tasks/t")], Some(&project.path("")))
                    .unwrap();
            nano_run::task::Task::load(&found[0], &[])
                .unwrap_or_else(|fault| panic!("{page:?}: {fault}\n{block}"));
            loaded += 1;
        }
    }
    assert!(loaded >= 5, "only {loaded} manifests were found");
}
