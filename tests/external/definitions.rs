//! An agent's file, the agents that nano knows by name, and the choice between them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::*;

/// nano with a PATH that holds only the folder `bin` of the project, so that it finds no real agent.
fn without_agents(project: &Project, args: &[&str]) -> Run {
    Run::of(project.command(args).env("PATH", project.path("bin")))
}

fn write_program(project: &Project, path: &str, script: &str) {
    project.write(path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn an_agent_gets_its_variables_its_files_and_its_readable_paths() {
    for tier in tiers() {
        let project = project("system: Be brief.");
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("data"), "readable\n").unwrap();
        let agent = format!(
            "\u{feff}# Saved on Windows.\r\ncommand: cat ~/.config/a \"$DATA\" -; echo \"$N|$NANO_PROMPT\"\r\n\
             env: {{N: 0, DATA: {0}/data}}\r\nread: [{0}]\r\n\
             files: {{~/.config/a: \"${{NANO_MODEL}} ${{OTHER}}\\n\"}}\r\n",
            outside.path().display()
        );
        project.write("fake.yaml", agent);
        let result =
            run(&Server::start(&[]), &project, &["--sandbox", tier, "--model", "anthropic/m"])
                .exits(1)
                .result();
        let log = trial_file(&project, &result, "agent.log");
        assert_eq!(log, "m ${OTHER}\nreadable\n0|Be brief.\n\nDo the task.\n");
        assert_eq!(result["agent"], json!({"name": "fake", "version": null}));
    }
}

#[test]
fn an_installation_is_readable_by_the_agent_and_not_by_the_oracle() {
    for tier in tiers() {
        let install = Project::new();
        write_program(&install, "lib/node_modules/tool/cli", r#"cat "$DATA""#);
        install.write("lib/node_modules/dependency/data", "found\n");
        fs::create_dir(install.path("programs")).unwrap();
        symlink("../lib/node_modules/tool/cli", install.path("programs/tool")).unwrap();
        let data = install.path("lib/node_modules/dependency/data");
        let project = Project::with_task(&format!("oracle: '! cat {}'", data.display()));
        project.write("fake.yaml", json!({"command": "tool", "env": {"DATA": data}}).to_string());
        project.script("t", &[]);
        let path = format!("{}:/usr/bin:/bin", install.path("programs").display());
        let run = Run::of(command(&project, &["--replay", "--sandbox", tier]).env("PATH", path));
        assert_eq!(trial_file(&project, &run.exits(0).result(), "agent.log"), "found\n");
    }
}

#[test]
fn new_litter_is_removed_before_the_diff() {
    let project = project("");
    project.write("t/.tool.conf", "old\n");
    let script = format!(
        "mkdir .tool.cache; echo a > .tool.cache/a; echo b > .tool.log; echo c >> .tool.conf; {FIX}"
    );
    write_fake_agent(&project, json!({"command": script, "litter": [".tool*"]}));
    let result = run(&Server::start(&[]), &project, &[]).exits(0).result();
    assert_eq!(result["files"], json!({".tool.conf": "old\nc\n", "answer": "fixed\n"}));
}

#[test]
fn a_mistake_in_an_agents_file_is_named_with_its_line() {
    let project = project("");
    for (text, expected) in [
        ("name: a", "missing"),
        ("command: a\ncomand: b", "fake.yaml:2"),
        ("run: a", "write the whole shell line as `command`"),
        ("command: ' '", "write the shell line"),
        ("version: 2\ncommand: a", "upgrade nano"),
        ("command: a\nname: nano", "fake.yaml:2"),
        ("command: a\nfiles: {../a: b}", "is not below HOME"),
        ("command: a\nenv: {A: '${NANO_URL}'}", "${NANO_URL} is unknown"),
        ("command: a\nread: [missing]", "read: missing"),
        ("command: a\nread: [/]", "the whole machine"),
        ("command: a\nhandles: ['(']", "is not a regex"),
        ("command: a\nproviders: [google]", "gemini"),
        ("command: no-such-program --yes", "`no-such-program`, which is not on PATH"),
    ] {
        project.write("fake.yaml", text);
        Run::of(&mut command(&project, &[])).exits(2).says(expected);
    }
    assert!(!project.path(".nano").exists());
}

#[test]
fn a_known_agent_that_cannot_run_is_an_error_before_any_trial() {
    let project = project("");
    let run = |flags: &[&str]| without_agents(&project, &[&["run", "t"], flags].concat()).exits(2);
    run(&["--agent", "claude"]).says("did you mean `claude-code`?");
    run(&["--agent", "codex", "--replay"]).says("npm install -g @openai/codex");
    write_program(&project, "bin/codex", "exit 1");
    run(&["--agent", "codex"]).says("give --model openai/ID");
    run(&["--agent", "codex", "--model", "gpt-6-luna"]).says("OPENAI_API_KEY is not set");
    run(&["--agent", "codex", "--model", "gpt-6-luna", "--thinking", "off"])
        .says("--thinking has no effect");
    run(&["--agent", "fake.yaml", "--effort", "low"]).says("--effort has no effect");
    run(&["--agent", "fake.yaml", "--model", "gemini/g"]).says("GEMINI_API_KEY is not set");
    run(&["--model", "gemini/g"]).says("add --agent gemini");
    assert!(!project.path(".nano").exists());
}

#[test]
fn doctor_lists_the_known_agents_and_runs_none() {
    let project = Project::new();
    write_program(&project, "bin/mini", &format!(": > {}", project.path("ran").display()));
    let agents = &without_agents(&project, &["doctor", "--json"]).result()["agents"];
    let expected = json!({
        "claude-code": null, "codex": null, "gemini": null, "opencode": null,
        "mini-swe-agent": project.path("bin/mini"),
    });
    assert_eq!(*agents, expected);
    assert!(!project.path("ran").exists());
}

#[test]
fn the_known_agents_fit_the_schema() {
    let schema = Project::new().nano(&["schema", "agent"]).exits(0).stdout;
    let validator = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
    for file in
        fs::read_dir(shipped("src/agent_spec/builtin")).unwrap().map(|it| it.unwrap().path())
    {
        let agent: Value =
            nano_run::yaml::parse(&fs::read_to_string(&file).unwrap(), &file).unwrap();
        validator.validate(&agent).unwrap();
    }
    assert!(!validator.is_valid(&json!({"name": "a"})));
}

#[test]
fn an_agent_enters_the_settings_only_when_it_is_given() {
    let project = project("");
    project.script("t", &[say("No.")]);
    let settings = |flags: &[&str]| {
        let out = format!("run-{}", fastrand::u64(..));
        project.nano(&[&["run", "t", "--replay", "--out", &out], flags].concat()).exits(1);
        let info = project.read_json(&format!("{out}/run.json"));
        (info["settingsHash"].clone(), info["flags"].clone())
    };
    assert_eq!(settings(&["--agent", "nano"]), settings(&[]));
    let (hash, flags) = settings(&["--agent", "fake.yaml"]);
    assert_eq!(flags, json!(["--agent", "fake.yaml"]));
    assert_ne!(hash, settings(&[]).0);
    write_fake_agent(&project, json!({"env": {"A": "b"}}));
    assert_ne!(hash, settings(&["--agent", "fake.yaml"]).0);
}
