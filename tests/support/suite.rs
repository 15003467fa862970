//! Small tasks for tests of whole runs, and a `nano` that is watched while it runs.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Project, Run, bash, say};

impl Project {
    /// Adds a task whose agent runs `command`, and which passes if that makes the file `done`.
    pub fn add_task(&self, id: &str, manifest: &str, command: &str) -> &Self {
        let manifest = format!("prompt: Do {id}.\noracle: test -f done\n{manifest}\n");
        self.write(&format!("{id}/task.yaml"), manifest).script(id, &[bash(command), say("Done.")])
    }

    pub fn add_passing(&self, ids: &[&str]) -> &Self {
        ids.iter().fold(self, |project, id| project.add_task(id, "", "touch done"))
    }

    pub fn add_failing(&self, id: &str) -> &Self {
        self.add_task(id, "", "true")
    }

    pub fn add_invalid(&self, id: &str) -> &Self {
        self.write(&format!("{id}/task.yaml"), "promt: A typo.\noracle: 'true'\n")
    }

    /// `nano` with these words, which are split at spaces.
    pub fn line(&self, words: &str) -> Command {
        self.command(&words.split(' ').collect::<Vec<_>>())
    }

    pub fn run_line(&self, words: &str) -> Run {
        Run::of(&mut self.line(words))
    }

    /// Runs the first command that a closing table offers.
    pub fn reproduce(&self, run: &Run) -> Run {
        let command = run.stdout.lines().find_map(|line| line.trim().strip_prefix("$ ")).unwrap();
        Run::of(self.command(&[]).args(&shlex::split(command).unwrap()[1..]))
    }

    pub fn record(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }
}

impl Run {
    /// `TASK VERDICT` for each result of `--json`, sorted.
    pub fn verdicts(&self) -> Vec<String> {
        let describe = |result: &Value| {
            format!("{} {}", result["task"].as_str().unwrap(), result["verdict"].as_str().unwrap())
        };
        let mut verdicts: Vec<_> = self.results().iter().map(describe).collect();
        verdicts.sort();
        verdicts
    }

    /// The task of each trial that `--events` saw start, in order.
    pub fn started(&self) -> Vec<String> {
        let starts = self.results().into_iter().filter(|event| event["type"] == "trial_started");
        starts.map(|event| event["task"].as_str().unwrap().to_owned()).collect()
    }
}

/// A `nano --events` that has not ended. Dropping it kills it.
pub struct Watched {
    child: Child,
    stdout: BufReader<ChildStdout>,
    seen: String,
}

impl Watched {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { child, stdout, seen: String::new() }
    }

    /// Reads up to the next event of this type, from a task whose id starts with `task`.
    #[track_caller]
    pub fn wait_for(&mut self, task: &str, kind: &str) -> &mut Self {
        loop {
            let start = self.seen.len();
            if self.stdout.read_line(&mut self.seen).unwrap() == 0 {
                panic!("no {kind} from {task}: {:?}", self.finish());
            }
            let event: Value = serde_json::from_str(&self.seen[start..]).unwrap();
            if event["type"] == kind && event["task"].as_str().unwrap().starts_with(task) {
                return self;
            }
        }
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the end without reading any more.
    pub fn status(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }

    pub fn finish(&mut self) -> Run {
        let mut errors = self.child.stderr.take().unwrap();
        let errors = std::thread::spawn(move || std::io::read_to_string(&mut errors).unwrap());
        self.stdout.read_to_string(&mut self.seen).unwrap();
        Run { status: self.status(), stdout: self.seen.clone(), stderr: errors.join().unwrap() }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
