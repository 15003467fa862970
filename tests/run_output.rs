//! What `nano run` prints, and how it takes signals, full disks and awkward pipes.

use std::fs::File;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Project, Run, Watched, bash, nano_binary, say};

/// Far more than a pipe holds.
const LONG: usize = 200_000;

fn project_with_long_output() -> Project {
    let project = Project::new();
    project.add_passing(&["t"]).script("t", &[bash("touch done"), say(&"x".repeat(LONG))]);
    project
}

#[test]
fn one_trial_prints_its_calls_and_many_print_a_line_each() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b");
    let one = project.run_line("run tasks/a --replay").exits(0).stdout;
    assert!(one.contains("touch done"), "{one}");
    assert!(one.lines().last().unwrap().starts_with("PASS tasks/a (replayed"), "{one}");
    let many = project.run_line("run tasks --replay -j 1").exits(1).stdout;
    let lines: Vec<&str> = many.lines().collect();
    assert!(lines[0].starts_with("PASS tasks/a") && lines[1].starts_with("FAIL tasks/b"), "{many}");
    assert!(!many.contains("touch done") && !many.contains('\x1b'), "{many}");
}

#[test]
fn the_events_on_stdout_are_those_that_are_stored() {
    let project = Project::new();
    project.add_passing(&["t"]);
    let run = project.run_line("run t --replay --events --out out").exits(0);
    assert_eq!(run.stdout, project.read("out/trials/t/1/events.jsonl"));
}

#[test]
fn no_command_passes_on_a_ci_command_and_json_still_means_the_same() {
    let commands = ["##[", "##vso[", "##teamcity[", "section_end:1", "\n::error"];
    let text = "###[error]x ##vso[task.complete] ##teamcity[message] section_end:1:a\n::error::x";
    let project = Project::new();
    project.add_passing(&["t"]).script("t", &[bash("touch done"), say(text)]);
    let broken =
        json!({"prompt": "x", "oracle": "false", "setup": format!("echo '{text}'; false")});
    project.write("broken/task.yaml", broken.to_string()).script("broken", &[say("Done.")]);
    for (words, status) in [
        ("run t --replay --json --out out", 0),
        ("run t --replay --events", 0),
        ("run broken t --replay", 2),
        ("show out", 0),
        ("show out --json", 0),
        ("check broken", 2),
        ("check broken --json", 2),
        ("exec hi --dir t --cassette t/cassette.yaml", 0),
        ("exec hi --dir t --cassette t/cassette.yaml --json", 0),
    ] {
        let run = Run::of(project.line(words).env("XDG_STATE_HOME", project.path("state")));
        let run = run.exits(status).says("teamcity");
        let log = format!("\n{}\n{}", run.stdout, run.stderr);
        assert!(!commands.iter().any(|command| log.contains(command)), "{words}: {log}");
        if words.contains("--json") && status == 0 {
            assert_eq!(run.result()["finalMessage"], text);
        }
    }
}

#[test]
fn a_reader_that_comes_late_gets_every_byte() {
    let project = project_with_long_output();
    let mut nano = Watched::start(&mut project.line("run t --replay --json --out out"));
    while !project.path("out/trials/t/1/result.json").exists() && nano.is_running() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(nano.finish().exits(0).result()["finalMessage"].as_str().unwrap().len(), LONG);
}

#[test]
fn an_open_stdin_that_nobody_writes_to_is_not_read_by_nano_or_its_tools() {
    let project = Project::new();
    project.add_task("t", "", "cat && touch done");
    let (reader, _writer) = std::io::pipe().unwrap();
    Run::of(project.line("run t --replay --timeout 60").stdin(reader)).exits(0);
}

#[test]
fn after_the_reader_closes_the_pipe_the_run_still_finishes_and_keeps_its_status() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b");
    for (index, flags) in ["", " --json", " --events"].into_iter().enumerate() {
        let (_, writer) = std::io::pipe().unwrap();
        let words = format!("run tasks --replay --out out{index}{flags}");
        let run = Run::of(project.line(&words).stdout(writer)).exits(1);
        assert!(!run.stderr.contains("panic") && !run.stderr.contains("error:"), "{run:?}");
        assert!(project.read(&format!("out{index}/junit.xml")).contains("tasks/b"));
    }
}

#[test]
fn a_result_that_cannot_be_printed_is_not_green() {
    let project = project_with_long_output();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = Run::of(project.line("run t --replay --json --out out").stdout(full));
    run.exits(2).says("cannot write to standard output");
    assert_eq!(project.record("out/trials/t/1/result.json")["verdict"], "pass");
}

#[test]
fn a_result_that_cannot_be_stored_is_an_error_and_a_resume_fixes_it() {
    let project = project_with_long_output();
    let words = "run t --replay --json --out out --resume";
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -f 64; exec \"$0\" {words}"), &nano_binary()]).env_clear();
    limited.envs(project.line(words).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let run = Run::of(limited.current_dir(project.path("")).stdin(Stdio::null())).exits(2);
    assert_eq!(run.says("File too large").result()["error"]["kind"], "io");
    let trial = std::fs::read_dir(project.path("out/trials/t/1")).unwrap();
    let names: Vec<_> =
        trial.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert!(
        !names.iter().any(|name| name == "result.json" || name.ends_with(".partial")),
        "{names:?}"
    );
    project.run_line(words).exits(0);
}

#[test]
fn a_signal_ends_the_run_with_its_own_status_and_with_results_written() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let project = Project::new();
        project.add_passing(&["tasks/a", "tasks/c"]).add_task("tasks/b", "", "sleep 600");
        let words = "run tasks --replay --events -j 1 --max-errors 9 --out out";
        let mut nano = Watched::start(&mut project.line(words));
        // That this arrives while the command runs also shows that each event is flushed.
        let run = nano.wait_for("tasks/b", "call_started").signal(signal).finish().exits(status);
        assert_eq!(run.started(), ["tasks/a", "tasks/b"]);
        let cut = project.record("out/trials/tasks/b/1/result.json");
        assert_eq!([&cut["verdict"], &cut["stopReason"]], ["error", "interrupted"]);
        assert_eq!(project.record("out/trials/tasks/a/1/result.json")["verdict"], "pass");
        assert!(project.read("out/junit.xml").contains("tasks/c"));
        assert_eq!(std::fs::read_dir(project.tmp()).unwrap().count(), 0);
    }
}

#[test]
fn a_second_signal_ends_nano_although_it_is_stuck_on_a_full_pipe() {
    let project = project_with_long_output();
    let mut nano = Watched::start(&mut project.line("run t --replay --events --out out"));
    nano.wait_for("t", "call_finished");
    // An event is stored before it is printed, and this one cannot fit in the pipe.
    while project.read("out/trials/t/1/events.jsonl").len() < LONG && nano.is_running() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let status = nano.signal(Signal::INT).signal(Signal::TERM).status();
    assert!(matches!(status, Some(130 | 143)), "{status:?}");
    // With only the first signal, nano would give up on the reader and say so.
    assert!(!nano.finish().stderr.contains("incomplete"));
}

#[test]
fn keep_leaves_each_workspace_and_prints_its_path() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]);
    for (path, trials) in [("tasks/a", 1), ("tasks", 2)] {
        let run = project.run_line(&format!("run {path} --replay --keep")).exits(0);
        let kept = run.stdout.lines().filter_map(|line| line.split_once("workspace kept in "));
        let kept = kept.filter(|(_, path)| std::path::Path::new(path).join("done").exists());
        assert_eq!(kept.count(), trials, "{run:?}");
    }
}

#[test]
fn the_cause_of_an_error_is_on_both_streams_but_only_once_in_a_log_of_both() {
    let project = Project::new();
    project.add_invalid("t");
    let apart = project.run_line("run t --replay").exits(2);
    assert!(apart.stdout.contains("promt") && apart.stderr.contains("promt"), "{apart:?}");
    let log = std::fs::File::create(project.path("log")).unwrap();
    project.line("run t --replay").stdout(log.try_clone().unwrap()).stderr(log).status().unwrap();
    let log = project.read("log");
    assert!(log.contains("promt") && !log.contains("error:"), "{log}");
}
