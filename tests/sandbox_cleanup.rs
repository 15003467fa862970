//! No process and no folder is left, however a trial or nano ends.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

fn is_tidy(project: &Project) -> bool {
    project.tmp().read_dir().unwrap().next().is_none()
}

fn daemons(sleeper: &Sleeper) -> String {
    format!("trap '' TERM HUP; {sleeper} & (setsid {sleeper} &); (set -m; {sleeper} &)")
}

#[test]
fn daemons_are_gone_before_the_oracle_starts() {
    // The lock is free only when every process that inherited it is dead.
    let project = Project::with_task("oracle: test -s lock && flock -n lock true");
    for place in confinements().into_iter().chain([UNCONFINED]) {
        let sleeper = Sleeper::new();
        let start = format!("exec 5>lock; echo a >&5; flock 5; {}", daemons(&sleeper));
        let run = place.run(&project, &[&start, "flock -n lock true || echo held"]).exits(0);
        assert_eq!(run.observations()[1], "held");
        assert!(sleeper.count() == 0 && is_tidy(&project), "{place:?}");
    }
}

#[test]
fn nothing_is_left_after_a_signal_to_nanos_whole_group() {
    for place in confinements().into_iter().chain([UNCONFINED]) {
        for (signal, status) in [(Signal::KILL, None), (Signal::INT, Some(130))] {
            let project = Project::with_task("oracle: 'true'");
            let sleeper = Sleeper::new();
            let mut command =
                place.command(&project, &[bash(&format!("{}; wait", daemons(&sleeper)))]);
            let mut nano = command
                .process_group(0)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            eventually("the daemons start", || sleeper.count() == 3);
            kill_process_group(Pid::from_child(&nano), signal).unwrap();
            assert_eq!(nano.wait().unwrap().code(), status, "{place:?}");
            eventually("all is gone", || sleeper.count() == 0 && is_tidy(&project));
        }
    }
}

#[test]
fn an_unconfined_command_that_stops_or_kills_its_supervisor_leaves_nothing() {
    let project = Project::with_task("oracle: 'true'");
    let sleeper = Sleeper::new();
    let seen =
        UNCONFINED.run(&project, &["kill -STOP $PPID", "echo alive"]).exits(0).observations();
    assert_eq!(seen[1], "alive");

    let line = format!("{}; kill -KILL $PPID", daemons(&sleeper));
    let result = UNCONFINED.run(&project, &[&line]).exits(2).result();
    assert_eq!(result["error"]["kind"], "sandbox");
    assert!(sleeper.count() == 0 && is_tidy(&project));
}

#[test]
fn closed_folders_and_very_deep_trees_are_deleted_and_links_are_not_followed() {
    let project = Project::with_task("oracle: 'true'");
    project.write("precious/file", "kept");
    let line = format!(
        "cd $TMPDIR; ln -s {} link; mkdir -p closed/inner; touch closed/inner/f; chmod 000 closed/inner closed
        deep=$(printf 'folder/%.0s' $(seq 100)); for _ in $(seq 12); do mkdir -p $deep && cd -P $deep; done; echo built",
        project.path("precious").display()
    );
    assert!(UNCONFINED.run(&project, &[&line]).exits(0).observations()[0].starts_with("built"));
    assert!(is_tidy(&project));
    assert_eq!(project.read("precious/file"), "kept");
}
