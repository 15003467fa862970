//! The files that people and test runners write. Each input is one such file.

use std::path::Path;

use serde_json::{Value, json};

use super::{FOLDER, folder_of, save};
use crate::config::{Project, Settings};
use crate::model::Cassette;
use crate::oracle::internals::{read_junit, unmet};
use crate::skills;
use crate::task::{Location, Task};
use crate::workspace::Workspace;

/// Front matter and body, as a skill, an agent and a rule.
pub fn markdown(input: &[u8]) {
    if let Some(project) = project("skill", ".claude/skills/s/SKILL.md", input) {
        let _ = skills::invoke(&project.skills, &json!({ "skill": "s", "args": "a 'b c'" }), "id");
    }
    project("agent", ".claude/agents/a.md", input);
    if let Some(project) = project("rule", ".claude/rules/r.md", input) {
        project.instructions_for("src/main.js");
    }
}

pub fn settings(input: &[u8]) {
    project("settings", ".claude/settings.json", input);
    project("servers", ".mcp.json", input);
}

/// Reads a workspace that has this one file.
fn project(workspace: &str, file: &str, content: &[u8]) -> Option<Project> {
    save(&format!("{workspace}/{file}"), content);
    let workspace = Workspace::open(&FOLDER.join(workspace)).unwrap();
    Project::read(workspace.dir(), &Settings::default()).ok()
}

pub fn manifest(input: &[u8]) {
    let folder = folder_of(&save("task/task.yaml", input)).canonicalize().unwrap();
    let location = Location { id: "t".into(), path: "t".into(), root: folder.clone(), folder };
    let _ = Task::load(&location, &[]);
}

/// A cassette that loads comes back unchanged from being written. So does one in which a model
/// said the input, as text or as a call's arguments.
pub fn cassette(file: &Path, text: &str) {
    let round_trip = |cassette: Cassette| {
        let written = save("cassette.yaml", cassette.render().unwrap());
        assert_eq!(Cassette::load(&written).unwrap(), cassette);
    };
    if let Ok(cassette) = Cassette::load(file) {
        round_trip(cassette);
    }
    // Arguments that are nested deeper never reach a call.
    let is_shallow = |_: &Value| text.matches(['[', '{']).count() < 64;
    let value = serde_json::from_str(text).ok().filter(is_shallow).unwrap_or_else(|| text.into());
    let call = json!({ "tool": "Write", "input": { text: value } });
    let said = json!({ "turns": [{ "text": text, "calls": [call] }] });
    round_trip(serde_json::from_value(said).unwrap());
}

/// The last line is also a name in `must_pass`.
pub fn junit(file: &Path, text: &str) {
    let Ok(report) = read_junit(&Workspace::open(folder_of(file)).unwrap(), "input") else {
        return;
    };
    unmet(&Vec::from_iter(text.lines().next_back().map(str::to_owned)), &report.tests);
    report.failures();
    report.results();
}
