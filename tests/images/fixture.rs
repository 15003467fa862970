//! A task that only shows what its image holds.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

pub fn has_images() -> bool {
    tiers().contains(&"namespaces")
}

/// Writes a task whose oracle is `script`.
pub fn write_task(project: &Project, name: &str, image: Value, script: &str) {
    let manifest = json!({"prompt": "Do nothing.", "image": image, "oracle": script});
    project.write(&format!("{name}/task.yaml"), manifest.to_string()).script(name, &[say("Done.")]);
}

pub fn task(image: impl Into<Value>, script: &str) -> Project {
    let project = Project::new();
    write_task(&project, "t", image.into(), script);
    project
}

/// nano with a cache and a Docker configuration in the project.
pub fn command(project: &Project, task: &str, flags: &[&str]) -> Command {
    let mut command = project.command(&["run", task, "--replay", "--json", "--cache-dir", "cache"]);
    command.args(flags).env("DOCKER_CONFIG", project.path("docker"));
    command
}

pub fn run(project: &Project, flags: &[&str]) -> Run {
    Run::of(&mut command(project, "t", flags))
}

/// What the script of the task `t` prints.
#[track_caller]
pub fn shown(project: &Project, flags: &[&str]) -> String {
    run(project, flags).exits(0).trial_file(project, "oracle.log").trim_end().to_owned()
}

/// Asserts that the task `t` is an ERROR of its image, whose message holds `expected`.
#[track_caller]
pub fn fails(project: &Project, flags: &[&str], expected: &str) -> String {
    let result = run(project, flags).result();
    let message = result["error"]["message"].as_str().unwrap_or_default();
    assert!(
        result["error"]["kind"] == "image" && message.contains(expected),
        "{expected}: {result}"
    );
    message.to_owned()
}

/// How many finished layers the cache holds.
pub fn cached_layers(project: &Project) -> usize {
    let entries = project.path("cache/nano-cache-v1").read_dir().unwrap().map(Result::unwrap);
    let layers = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("layer-"));
    layers.filter(|entry| entry.path().join("entry.json").exists()).count()
}

/// The base image with the file `/version`.
pub fn image_with(version: &str) -> TestImage {
    TestImage::base().layer(Tar::new().file("version", version))
}
