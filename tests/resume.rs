//! `--resume`: what runs again, and what survives a kill.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::support::{Project, Run, Watched, bash, say};

const RESUME: &str = "run tasks --replay --events -j 1 --out out --resume";

/// What the resumed run started.
fn resume(project: &Project, flags: &str) -> Vec<String> {
    let run = project.run_line(format!("{RESUME} {flags}").trim());
    assert!(matches!(run.status, Some(0 | 1)), "{run:?}");
    run.started().iter().map(|task| task.replace("tasks/", "")).collect()
}

#[test]
fn finished_results_survive_a_kill_and_a_second_kill_of_the_resume() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b");
    project.add_task("tasks/c", "", "sleep $PAUSE; touch done");
    let pausing = |seconds: &str| -> Command {
        let mut command = project.line(&format!("{RESUME} --pass-env PAUSE"));
        command.env("PAUSE", seconds);
        command
    };
    let kill_at = |event: &str| {
        Watched::start(&mut pausing("600")).wait_for("tasks/c", event).signal(Signal::KILL).finish()
    };
    kill_at("call_started");
    let finished =
        || ["a", "b"].map(|id| project.read(&format!("out/trials/tasks/{id}/1/result.json")));
    let before = finished();
    assert_eq!(kill_at("trial_started").status, None);
    assert_eq!(Run::of(&mut pausing("0")).exits(1).says("2 of 3").started(), ["tasks/c"]);
    assert_eq!(finished(), before);
    assert_eq!(project.record("out/trials/tasks/c/1/result.json")["verdict"], "pass");
}

#[test]
fn a_run_that_was_killed_before_it_had_a_plan_resumes() {
    for left in [&[][..], &["run.lock"], &["run.lock", "run.json.77.partial"]] {
        let project = Project::new();
        project.add_passing(&["tasks/a"]);
        for name in left {
            project.write(&format!("out/{name}"), "");
        }
        assert_eq!(resume(&project, ""), ["a"]);
    }
}

#[test]
fn a_task_runs_again_when_its_content_changes_and_the_old_attempt_is_kept() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b");
    assert_eq!(resume(&project, ""), ["a", "b"]);
    assert_eq!(resume(&project, "--keep --min-pass-rate 0.5"), [""; 0]);
    project.write("tasks/a/data.txt", "new");
    assert_eq!(resume(&project, ""), ["a"]);
    project.write("tasks/b/hidden/case.txt", "new");
    assert_eq!(resume(&project, ""), ["b"]);
    project.add_task("tasks/a", "system: Be brief.", "touch done");
    assert_eq!(resume(&project, ""), ["a"]);
    project.script("tasks/b", &[bash("touch done"), say("Done.")]);
    assert_eq!(project.run_line(RESUME).exits(0).started(), ["tasks/b"]);
    assert_eq!(project.record("out/earlier/4/tasks/b/1/result.json")["verdict"], "fail");
}

#[test]
fn everything_runs_again_when_a_setting_changes() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]);
    let mut flags = String::new();
    for flag in
        ["", "--max-turns 9", "--timeout 99", "--max-cost 1", "--offline", "--permission-mode plan"]
    {
        flags = format!("{flag} {flags}");
        assert_eq!(resume(&project, flags.trim()), ["a"], "{flags}");
    }
}

#[test]
fn an_error_and_a_damaged_result_run_again() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]).add_task(
        "tasks/c",
        "requires: [no-such-tool]",
        "",
    );
    project.run_line(RESUME).exits(2);
    project.write("out/trials/tasks/a/1/result.json", "{\"schemaVer");
    assert_eq!(project.run_line(RESUME).exits(2).started(), ["tasks/a", "tasks/c"]);
}

#[test]
fn a_stale_pass_does_not_stand_in_for_a_trial_that_never_started() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]);
    resume(&project, "");
    project.add_failing("tasks/a").write("tasks/b/data.txt", "new");
    project.run_line(&format!("{RESUME} --fail-fast --min-pass-rate 0")).exits(2);
    assert!(!project.path("out/trials/tasks/b/1/result.json").exists());
}

#[test]
fn json_has_a_line_for_each_kept_trial_and_fewer_tasks_are_judged_alone() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]).add_failing("tasks/b");
    resume(&project, "");
    let run = project.run_line("run tasks --replay --json --out out --resume").exits(1);
    assert_eq!(run.verdicts(), ["tasks/a pass", "tasks/b fail"]);
    project.run_line(&format!("{RESUME} --filter /a")).exits(0);
    assert!(project.path("out/trials/tasks/b/1/result.json").exists());
}

#[test]
fn a_folder_of_another_shard_or_a_later_nano_is_refused_untouched() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]);
    resume(&project, "--shard 1/2");
    project.run_line(&format!("{RESUME} --shard 2/2")).exits(2).says("another --shard");
    fs::write(project.path("out/run.json"), r#"{"schemaVersion": 99}"#).unwrap();
    project.run_line(&format!("{RESUME} --shard 1/2")).exits(2).says("upgrade nano");
    assert!(!project.path("out/earlier").exists());
}

#[test]
fn a_resume_that_is_killed_leaves_no_green_report_of_the_earlier_run() {
    let project = Project::new();
    project.add_passing(&["tasks/a"]);
    resume(&project, "");
    project.add_task("tasks/a", "", "sleep 600");
    let mut nano = Watched::start(&mut project.line(RESUME));
    nano.wait_for("tasks/a", "trial_started").signal(Signal::KILL).finish();
    for report in ["summary.json", "summary.md", "junit.xml", "report.html"] {
        assert!(!project.path("out").join(report).exists(), "{report}");
    }
}
