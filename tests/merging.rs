//! `nano report` on the folders of shards.

use serde_json::json;

use crate::support::*;

/// Shards `a`, `b` and `c` of 3. The last is empty.
fn shards() -> Project {
    let project = Project::new();
    let none: &[(&str, &str)] = &[];
    project.store_run("a", &[("y", "PP")]).store_run("b", &[("x", "PF")]).store_run("c", none);
    for (index, folder) in (1..).zip(["a", "b", "c"]) {
        let shard = json!({"shard": {"index": index, "total": 3}});
        project.replace_fields(&format!("{folder}/run.json"), shard);
    }
    project
}

#[test]
fn merged_shards_equal_the_whole_run_and_stand_alone() {
    let project = Project::new();
    for (task, oracle) in [("a", "true"), ("b", "false")] {
        let manifest = format!("prompt: Go.\noracle: '{oracle}'\n");
        project.write(&format!("s/{task}/task.yaml"), manifest);
        project.script(&format!("s/{task}"), &[bash("echo new > file"), say("Done.")]);
    }
    project.nano(&["run", "s", "--replay", "--out", "whole"]).exits(1);
    for shard in ["1", "2", "3"] {
        project.nano(&["run", "s", "--replay", "--shard", &format!("{shard}/3"), "--out", shard]);
    }
    project.nano(&["report", "3", "1", "2", "--out", "all"]).exits(1).says("1 passed, 1 failed");
    for shard in ["1", "2", "3"] {
        std::fs::remove_dir_all(project.path(shard)).unwrap();
    }
    let [whole, all] =
        ["whole", "all"].map(|run| project.read_json(&format!("{run}/summary.json")));
    assert_eq!((&all["tasks"], &all["interval"]), (&whole["tasks"], &whole["interval"]));
    assert_eq!(project.read_json("all/trials/s/b/1/result.json")["folder"], "all/trials/s/b/1");
    assert!(project.read("all/trials/s/b/1/changes.patch").contains("+new"));
    project.nano(&["report", "all", "--min-pass-rate", "0.5"]).exits(0);
    project.nano(&["compare", "whole", "all"]).exits(0).says("no change");
    project.nano(&["show", "all/trials/s/b/1"]).says("FAIL s/b");
}

#[test]
fn a_merge_takes_the_gates_and_finds_itself_a_folder() {
    let project = shards();
    project
        .nano(&["report", "a", "b", "c", "--min-pass-rate", "0.75"])
        .exits(0)
        .says(".nano/runs/");
}

#[test]
fn a_missing_or_repeated_shard_is_refused_and_nothing_is_written() {
    let project = shards();
    project.store_run("whole", &[("z", "PP")]);
    for (folders, message) in [
        (&["a", "b"][..], "missing: 3/3"),
        (&["b"], "missing: 1/3, 3/3"),
        (&["a", "b", "c", "b"], "b: is shard 2/3, and so is b"),
        (&["a", "b", "c", "whole"], "whole: is a whole run"),
    ] {
        project.nano(&[&["report", "--out", "all"], folders].concat()).exits(2).says(message);
        assert!(!project.path("all").exists());
    }
    project.nano(&["report", "a", "b", "c", "--out", "whole"]).exits(2).says("holds a run already");
}

#[test]
fn a_shard_of_another_run_is_refused() {
    let task = |id, trials| json!({"tasks": [{"id": id, "path": id, "trials": trials}]});
    for (change, message) in [
        (json!({"settingsHash": "other"}), "its model or settings differ"),
        (json!({"suiteHash": "other"}), "it selected other tasks"),
        (json!({"shard": {"index": 2, "total": 4}}), "another number of shards"),
        (json!({"shard": {"index": 0, "total": 3}}), "claims to be shard 0/3"),
        (task("x", 3), "its --repeat differs"),
        (task("y", 2), "both hold y"),
        (task("../../outside", 2), "is not a path below the project root"),
        (task("x", 4_000_000), "more than the 1000000 trials"),
        (json!({"schemaVersion": 99}), "upgrade nano"),
    ] {
        let project = shards();
        project.replace_fields("b/run.json", change);
        project.nano(&["report", "a", "b", "c"]).exits(2).says(message);
    }
}

#[test]
fn a_shard_that_was_killed_merges_as_errors() {
    let project = shards();
    std::fs::remove_file(project.path("a/trials/y/2/result.json")).unwrap();
    project.nano(&["report", "a", "b", "c", "--out", "all"]).exits(2).says("no result");
    assert_eq!(project.read_json("all/summary.json")["errorKinds"], json!({"no_result": 1}));
}

#[test]
fn a_link_in_a_stored_trial_is_not_followed() {
    let project = Project::new();
    project.store_run("run", &[("t", "F")]).write("private", "not for the report");
    let link = project.path("run/trials/t/1/changes.patch");
    std::os::unix::fs::symlink(project.path("private"), link).unwrap();
    project.nano(&["report", "run"]).exits(1);
    assert!(!project.read("run/report.html").contains("not for the report"));
    project.nano(&["report", "run", "--out", "copy"]).exits(1);
    assert!(!project.path("copy/trials/t/1/changes.patch").exists());
}
