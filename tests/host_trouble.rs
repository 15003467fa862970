//! A host in trouble gives an ERROR, and an agent that imitates one still gets its FAIL.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const FIX: &str = "echo right > answer";

fn task(oracle: &str) -> Project {
    Project::with_task(&format!("oracle: {}", json!(oracle)))
}

/// Replays `line` with a 4 MiB disk as TMPDIR, of which others use `used` bytes. The run's folder
/// is on that disk too. `None` on a host that cannot mount one.
fn on_small_disk(project: &Project, used: usize, line: &str) -> Option<Run> {
    project.script("t", &[bash(line), say("Done.")]);
    let mount = "mount -t tmpfs -o size=4m tmpfs \"$TMPDIR\"";
    let script = format!(
        "{mount} && head -c {used} /dev/zero > \"$TMPDIR/other\" && echo mounted >&2 && \
         exec \"$0\" run t --replay --json --out \"$TMPDIR/out\""
    );
    let mut command = Command::new("unshare");
    command.args(["-Urm", "sh", "-c", &script, &nano_binary()]).current_dir(project.path(""));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("TMPDIR", project.tmp());
    let run = command.output().ok().map(Run::from).filter(|run| run.stderr.contains("mounted"));
    if run.is_none() {
        let required = std::env::var("NANO_TEST_REQUIRE_TIERS").unwrap_or_default();
        assert!(!required.contains("namespaces"), "cannot mount a small disk");
        let _ = writeln!(std::io::stderr(), "skipped: a test that mounts a small disk");
    }
    run
}

#[test]
fn a_disk_that_others_have_filled_is_an_error() {
    let project = task("head -c 1000000 /dev/zero > build.o && grep -q right answer");
    let Some(run) = on_small_disk(&project, 3_500_000, FIX) else { return };
    let result = run.exits(2).says("the disk was full").result();
    assert_eq!(result["error"]["kind"], "io");
}

#[test]
fn a_disk_that_is_too_small_for_any_answer_is_an_error() {
    let project = task("head -c 9000000 /dev/zero > build.o && grep -q right answer");
    let Some(run) = on_small_disk(&project, 0, FIX) else { return };
    run.exits(2).says("the control run failed too");
}

#[test]
fn an_agent_that_fills_the_disk_keeps_its_fail() {
    for line in [
        "cat /dev/zero > big",
        "cat /dev/zero > $TMPDIR/big",
        "rm test.sh; cat /dev/zero > big",
        "echo 'cat /dev/zero > big' > code.sh",
    ] {
        let project = task("sh test.sh");
        project.write("t/test.sh", ". ./code.sh; grep -q right answer").write("t/code.sh", "");
        let Some(run) = on_small_disk(&project, 0, line) else { return };
        assert_eq!(run.exits(1).result()["verdict"], "fail", "{line}");
    }
}

#[test]
fn an_agent_that_imitates_trouble_keeps_its_fail() {
    for tier in tiers() {
        for code in [
            "kill -TERM 0",
            "kill -KILL $$",
            "echo No space left on device; exit 1",
            "echo fork: Resource temporarily unavailable; exit 1",
        ] {
            let project = task(". ./code.sh; grep -q right answer");
            let line = format!("echo '{code}' | tee code.sh");
            project.play(&[bash(&line)], &["--sandbox", tier]).exits(1).says("ran again, alone");
        }
    }
}

#[test]
fn trouble_that_has_passed_gives_the_second_verdict_and_a_warning() {
    for first_time in ["kill -TERM $$", "echo sh: Cannot fork; exit 2"] {
        let project = Project::new();
        let seen = project.path("seen").display().to_string();
        let oracle = format!("[ -e {seen} ] || {{ touch {seen}; {first_time}; }}");
        project.write("t/task.yaml", json!({"prompt": "Do it.", "oracle": oracle}).to_string());
        project.play(&[], &["--sandbox", "none"]).exits(0).says("so the oracle ran again, alone");
    }
}

#[test]
fn a_second_run_has_no_other_trial_beside_it() {
    let project = Project::new();
    let log = project.path("log").display().to_string();
    let troubled = format!(
        "if grep -q first {log}; then echo again >> {log}; sleep 0.2; echo alone >> {log}; \
         else echo first >> {log}; kill $$; fi"
    );
    let other = format!("echo start >> {log}; sleep 0.2; echo end >> {log}");
    for (name, oracle) in [("a", &troubled), ("b", &other), ("c", &other), ("d", &other)] {
        let manifest = json!({"prompt": "Do it.", "oracle": oracle}).to_string();
        project.write(&format!("s/{name}/task.yaml"), manifest);
        project.script(&format!("s/{name}"), &[say("Done.")]);
    }
    project.nano(&["run", "s", "--replay", "-j", "2", "--sandbox", "none"]).exits(0);
    let log = project.read("log");
    let (before, _) = log.split_once("again\nalone\n").unwrap_or_else(|| panic!("{log}"));
    assert_eq!(before.matches("start").count(), before.matches("end").count(), "{log}");
}

#[test]
fn an_oracle_that_only_sleeps_past_its_limit_is_not_run_again() {
    let project = Project::with_task("oracle: {run: sleep 30, timeout: 1s}");
    assert_eq!(project.play(&[], &[]).exits(1).result()["warnings"], json!([]));
}

#[test]
fn a_signal_to_the_whole_job_leaves_no_fail() {
    let project = Project::new();
    let pid = project.path("pid").display().to_string();
    // The oracle dies first. nano gets its own signal when it has started the oracle again.
    let oracle =
        format!("[ -e {pid}.seen ] && kill $(cat {pid}) && sleep 30; touch {pid}.seen; kill $$");
    project.write("t/task.yaml", json!({"prompt": "Do it.", "oracle": oracle}).to_string());
    project.script("t", &[bash(&format!("until [ -s {pid} ]; do sleep 0.01; done")), say("Done.")]);
    let mut command = project.command(&["run", "t", "--replay", "--json", "--sandbox", "none"]);
    command
        .args(["--permission-mode", "bypassPermissions"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let child = command.spawn().unwrap();
    project.write("pid", child.id().to_string());
    let result: Value = Run::from(child.wait_with_output().unwrap()).exits(143).result();
    assert_eq!(result["error"]["kind"], "interrupted");
}
