//! Runs on a host that suspends nano, does not read its output, or has no room for a while.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{self, Pid, Resource, Signal, kill_process};
use serde_json::Value;

use crate::support::{Project, Run, bash, eventually, say, tiers, wrapped};

/// A command that runs until the test creates `go` in its workspace.
const WAIT: &str = "touch waiting; until [ -e go ]; do sleep 0.05; done";
const RESULT: &str = "out/trials/t/1/result.json";

/// A running nano whose output nobody has read yet. Dropping it kills it.
struct Unread(Option<Child>);

impl Unread {
    fn start(command: &mut Command) -> Self {
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(Some(command.spawn().unwrap()))
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    fn pid(&mut self) -> Pid {
        Pid::from_child(self.child())
    }

    fn status(&mut self) -> Option<i32> {
        eventually("nano ends", || self.child().try_wait().unwrap().is_some());
        self.child().wait().unwrap().code()
    }

    fn finish(mut self) -> Run {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Returns `root` and its descendants, each after its parent.
fn process_tree(root: Pid) -> Vec<Pid> {
    let with_parent = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Pid::from_raw(entry.file_name().to_str()?.parse().ok()?).zip(Pid::from_raw(parent))
    };
    let all: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(with_parent).collect();
    let mut tree = vec![root];
    let mut next = 0;
    while let Some(&parent) = tree.get(next) {
        tree.extend(all.iter().filter(|(_, its)| *its == parent).map(|(pid, _)| *pid));
        next += 1;
    }
    tree
}

/// Waits until [`WAIT`] runs, and returns its workspace.
fn waiting_workspace(project: &Project) -> PathBuf {
    let find = || {
        let scratch = fs::read_dir(project.tmp()).unwrap().flatten();
        scratch.map(|it| it.path().join("workspace")).find(|it| it.join("waiting").exists())
    };
    eventually("the command runs", || find().is_some());
    find().unwrap()
}

fn suspend(processes: &[Pid], seconds: u64) {
    processes.iter().for_each(|pid| _ = kill_process(*pid, Signal::STOP));
    std::thread::sleep(Duration::from_secs(seconds));
    processes.iter().rev().for_each(|pid| _ = kill_process(*pid, Signal::CONT));
}

/// Suspends a whole job for longer than its limits, while [`WAIT`] runs, and returns the result.
fn result_after_suspension(project: &Project, tier: &str) -> Value {
    let words = format!("run t --replay --json --sandbox {tier}");
    let mut nano = Unread::start(&mut project.line(&words));
    let workspace = waiting_workspace(project);
    suspend(&process_tree(nano.pid()), 7);
    // A limit that counted the suspension would end the command now.
    std::thread::sleep(Duration::from_millis(300));
    let _ = fs::write(workspace.join("go"), "");
    nano.finish().exits(0).result()
}

#[test]
fn a_suspension_counts_against_neither_the_agent_nor_its_command() {
    for tier in tiers() {
        let project = Project::new();
        project.add_task("t", "limits: {time: 6s, command: 6s}", &format!("{WAIT}; touch done"));
        let result = result_after_suspension(&project, tier);
        assert_eq!(result["stopReason"], "end_turn");
        assert!(result["warnings"].to_string().contains("nano was suspended for"), "{result}");
    }
}

#[test]
fn a_suspension_does_not_count_against_the_oracle() {
    let project = Project::with_task(&format!("oracle: {{run: '{WAIT}', timeout: 6s}}"));
    project.script("t", &[say("Done.")]);
    assert_eq!(result_after_suspension(&project, "auto")["oracle"]["timedOut"], false);
}

#[test]
fn the_time_limit_still_ends_an_agent_after_a_suspension() {
    let project = Project::new();
    project.add_task("t", "limits: {time: 4s}", WAIT);
    let mut nano = Unread::start(&mut project.line("run t --replay --json"));
    waiting_workspace(&project);
    suspend(&[nano.pid()], 2);
    let result = nano.finish().exits(1).result();
    assert_eq!(result["stopReason"], "timeout");
    assert!(result["durationMs"].as_u64().unwrap() > 5000, "{result}");
}

#[test]
fn a_suspension_is_not_taken_for_a_silent_api() {
    let project = Project::new();
    project.add_passing(&["t"]);
    let mut api = Unread::start(&mut project.line("serve t"));
    let mut url = String::new();
    BufReader::new(api.child().stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    kill_process(api.pid(), Signal::STOP).unwrap();
    let mut command = project.line("run t --events --idle-timeout 5s --out out");
    command.env("ANTHROPIC_BASE_URL", url.trim()).env("ANTHROPIC_API_KEY", "dummy-key");
    let mut nano = Unread::start(&mut command);
    eventually("the trial starts", || project.path("out/trials/t/1/events.jsonl").exists());
    std::thread::sleep(Duration::from_secs(1));
    suspend(&[nano.pid()], 6);
    std::thread::sleep(Duration::from_millis(300));
    kill_process(api.pid(), Signal::CONT).unwrap();
    let events = nano.finish().exits(0).results();
    assert!(events.iter().all(|event| event["type"] != "retry"), "{events:?}");
}

/// A passing task whose events are several times what nano queues in memory.
fn loud_project() -> Project {
    let project = Project::new();
    let turns = [bash("touch done"), say(&"0123456789".repeat(300_000))];
    project.add_passing(&["t"]).script("t", &turns);
    project
}

fn wait_for_reports(project: &Project) {
    eventually("the reports are written", || project.path("out/summary.json").exists());
}

#[test]
fn a_run_finishes_without_its_reader_who_later_gets_everything() {
    let project = loud_project();
    let nano = Unread::start(&mut project.line("run t --replay --events --out out"));
    wait_for_reports(&project);
    let run = nano.finish().exits(0);
    assert!(run.stdout == project.read("out/trials/t/1/events.jsonl"));
}

#[test]
fn stdout_and_stderr_keep_their_order_in_one_pipe() {
    let project = loud_project();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = project.line("run t --replay --json --out out");
    let nano = Unread(command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().ok());
    drop(command);
    wait_for_reports(&project);
    let mut log = String::new();
    reader.read_to_string(&mut log).unwrap();
    nano.finish().exits(0);
    let position = |start| log.lines().position(|line| line.starts_with(start)).unwrap();
    let json = log.lines().nth(position("{")).unwrap();
    assert!(serde_json::from_str::<Value>(json).unwrap() == project.record(RESULT));
    assert!(position("{") < position("PASS t"));
}

#[test]
fn sigterm_ends_nano_with_its_reports_although_nobody_reads() {
    for is_finished in [false, true] {
        let project = loud_project();
        if !is_finished {
            let mut loud = bash(WAIT);
            loud["text"] = "x".repeat(200_000).into();
            project.script("t", &[loud]);
        }
        let mut nano = Unread::start(&mut project.line("run t --replay --events --out out"));
        if is_finished {
            wait_for_reports(&project)
        } else {
            drop(waiting_workspace(&project))
        }
        kill_process(nano.pid(), Signal::TERM).unwrap();
        assert_eq!(nano.status(), Some(143));
        assert!(nano.finish().stderr.contains("standard output is incomplete"));
        assert!(project.path("out/junit.xml").exists());
        assert_eq!(project.record(RESULT)["verdict"], if is_finished { "pass" } else { "error" });
    }
}

#[test]
fn a_long_clean_up_is_explained_and_a_signal_leaves_it_to_the_background() {
    let project = loud_project();
    let mut nano = Unread::start(&mut project.line("run t --replay --json --out out"));
    wait_for_reports(&project);
    // The clean-up waits for the fork server, which is nano's only child.
    let fork_server = process_tree(nano.pid())[1];
    kill_process(fork_server, Signal::STOP).unwrap();
    let mut stdout = nano.child().stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut stdout, &mut std::io::sink()));
    let mut stderr = BufReader::new(nano.child().stderr.take().unwrap()).lines();
    assert!(stderr.any(|line| line.unwrap().contains("deleting the temporary workspaces")));
    kill_process(nano.pid(), Signal::TERM).unwrap();
    assert_eq!(nano.status(), Some(143));
    let _ = kill_process(fork_server, Signal::CONT);
    eventually("nothing is left", || fs::read_dir(project.tmp()).unwrap().count() == 0);
}

#[test]
fn events_that_found_no_room_are_written_later() {
    let project = Project::new();
    let mut loud = bash(WAIT);
    loud["text"] = "x".repeat(200_000).into();
    project.add_failing("t").script("t", &[loud, say("Done.")]);
    let inner = project.line("run t --replay --events --out out");
    let limit = ["-c", "ulimit -S -f 64; exec \"$@\"", "sh"];
    let mut nano = Unread::start(&mut wrapped(&inner, Path::new("sh"), &limit));
    let workspace = waiting_workspace(&project);
    assert!(project.read("out/trials/t/1/events.jsonl").len() < 200_000);
    let usual = process::getrlimit(Resource::Fsize);
    process::prlimit(Some(nano.pid()), Resource::Fsize, usual).unwrap();
    fs::write(workspace.join("go"), "").unwrap();
    let run = nano.finish().exits(1);
    assert!(run.stdout == project.read("out/trials/t/1/events.jsonl"));
}
