//! External agents: `--agent`, the proxy, their hooks, and their cassettes.
//!
//! The agent under test is this test binary, started again in the sandbox: see `fake_agent`.
//! `ci/interop agents` does the same with the real Claude Code and Codex.

mod commands;
mod context;
mod definitions;
mod fake_agent;
mod faults;
mod graders;
mod hooks;
mod proxy;
mod replay;
mod upstream;

use serde_json::{Value, json};

use crate::support::*;

const FIX: &str = "echo fixed > \"$PWD/answer\"";

/// A project whose task `t` passes once [`FIX`] has run, with the fake agent as `fake.yaml`.
fn project(manifest: &str) -> Project {
    // nano warns of a change to a file that the oracle names, so this one has a glob.
    let project = Project::with_task(&format!("oracle: grep -q fixed ans*\n{manifest}"));
    project.write("t/answer", "broken\n");
    write_fake_agent(&project, json!({}));
    project
}

/// Writes `fake.yaml`, with these keys added or replaced.
fn write_fake_agent(project: &Project, keys: Value) {
    let binary = std::env::current_exe().unwrap();
    let binary = shlex::try_quote(binary.to_str().unwrap()).unwrap();
    let test = "external::fake_agent::main";
    let mut agent = json!({
        "command": format!("{binary} --ignored --exact --nocapture {test}"),
        "version_command": "echo fake 1.2.3",
    });
    agent.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    project.write("fake.yaml", agent.to_string());
}

/// `nano run t --agent fake.yaml --json FLAGS`, with no model.
fn command(project: &Project, flags: &[&str]) -> std::process::Command {
    project.command(&[&["run", "t", "--agent", "fake.yaml", "--json"], flags].concat())
}

fn run(server: &Server, project: &Project, flags: &[&str]) -> Run {
    Run::of(server.point(&mut command(project, flags), Protocol::Anthropic))
}

/// A file in the folder of a trial.
fn trial_file(project: &Project, result: &Value, name: &str) -> String {
    project.read(&format!("{}/{name}", result["folder"].as_str().unwrap()))
}

/// A scripted turn that starts a subagent with these turns.
fn delegate(prompt: &str, turns: &[Value]) -> Value {
    json!({"calls": [{"tool": "Agent", "input": {"prompt": prompt}, "turns": turns}]})
}

#[track_caller]
fn assert_warns(result: &Value, text: &str) {
    let warnings = result["warnings"].as_array().unwrap();
    assert!(warnings.iter().any(|it| it.as_str().unwrap().contains(text)), "{text}: {warnings:#?}");
}
