//! A scratch project, and `nano` run in it with nothing of the host's environment but its toolchains.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// The binary. `ci/test` runs the tests from a copy of the repository, and says where it is.
pub fn nano_binary() -> String {
    std::env::var("CARGO_BIN_EXE_nano").unwrap_or(env!("CARGO_BIN_EXE_nano").to_owned())
}

/// A path in this repository, such as `tasks/shell-sum`.
pub fn shipped(path: &str) -> PathBuf {
    let root = std::env::var("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").to_owned());
    Path::new(&root).join(path)
}

/// A scripted turn with one call.
pub fn call(tool: &str, input: Value) -> Value {
    json!({"calls": [{"tool": tool, "input": input}]})
}

pub fn bash(command: &str) -> Value {
    call("Bash", json!({"command": command}))
}

/// A scripted turn that ends the agent's work.
pub fn say(text: &str) -> Value {
    json!({"text": text})
}

pub struct Project {
    scratch: tempfile::TempDir,
}

impl Project {
    pub fn new() -> Self {
        let project = Self { scratch: tempfile::tempdir().unwrap() };
        fs::create_dir(project.path("")).unwrap();
        fs::create_dir(project.tmp()).unwrap();
        project
    }

    /// A project with the task `t`. Its manifest is a prompt, followed by `manifest`.
    pub fn with_task(manifest: &str) -> Self {
        let project = Self::new();
        project.write("t/task.yaml", format!("prompt: Do the task.\n{manifest}\n"));
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().join("project").join(relative)
    }

    /// nano's `TMPDIR`, which lies outside the project.
    pub fn tmp(&self) -> PathBuf {
        self.scratch.path().join("tmp")
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Gives a task a cassette of these turns.
    pub fn script(&self, task: &str, turns: &[Value]) -> &Self {
        let cassette = json!({"version": 1, "source": "scripted", "turns": turns});
        self.write(&format!("{task}/cassette.yaml"), cassette.to_string())
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(nano_binary());
        command.args(args).current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        for name in ["PATH", "HOME", "RUSTUP_HOME", "CARGO_HOME"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.env("TMPDIR", self.tmp()).env("NANO_PORT_GROUP", self.tmp());
        command
    }

    pub fn nano(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// Replays these turns, and then a closing one, in the task `t`.
    pub fn play(&self, turns: &[Value], flags: &[&str]) -> Run {
        self.script("t", &[turns, &[say("Done.")]].concat());
        self.nano(&[&["run", "t", "--replay", "--json"], flags].concat())
    }
}

/// A finished `nano`.
#[derive(Debug)]
pub struct Run {
    /// `None` after death by a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "\nstdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Every line of stdout, as JSON.
    #[track_caller]
    pub fn results(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {self:?}"));
        self.stdout.lines().map(parse).collect()
    }

    /// The one result of `--json`.
    #[track_caller]
    pub fn result(&self) -> Value {
        let mut results = self.results();
        assert_eq!(results.len(), 1, "{self:?}");
        results.remove(0)
    }

    /// What the model read after each call of the main loop.
    #[track_caller]
    pub fn observations(&self) -> Vec<String> {
        let result = self.result();
        let turns = result["transcript"].as_array().unwrap();
        let calls = turns.iter().flat_map(|turn| turn["calls"].as_array().unwrap());
        calls.map(|call| call["observation"].as_str().unwrap().to_owned()).collect()
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}
