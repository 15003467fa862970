//! Where a run keeps its files, and who else may see or use that folder.

use std::fs;

use crate::support::{Project, Run, Watched, tiers};

fn count(project: &Project, folder: &str) -> usize {
    fs::read_dir(project.path(folder)).unwrap().count()
}

#[test]
fn each_run_gets_a_folder_of_its_own_that_git_ignores() {
    let project = Project::new();
    project.add_passing(&["t"]);
    for _ in 0..2 {
        let result = project.run_line("run t --replay --json").exits(0).result();
        let run = format!(".nano/runs/{}", result["runId"].as_str().unwrap());
        assert_eq!(project.record(&format!("{run}/trials/t/1/result.json")), result);
        for name in ["run.json", "summary.json", "summary.md", "junit.xml", "report.html"] {
            assert!(project.path(&run).join(name).is_file(), "{name}");
        }
    }
    assert_eq!(count(&project, ".nano/runs"), 2);
    assert_eq!(project.read(".nano/.gitignore"), "*\n");
}

#[test]
fn out_must_be_new_or_empty_and_one_that_is_refused_stays_as_it_was() {
    let project = Project::new();
    project.add_passing(&["t"]).write("mine/run.json", "keep");
    fs::create_dir(project.path("empty")).unwrap();
    project.run_line("run t --replay --out new/deep").exits(0);
    project.run_line("run t --replay --out empty").exits(0);
    project.run_line("run t --replay --out empty").exits(2).says("--resume");
    project.run_line("run t --replay --out mine").exits(2).says("not empty");
    project.run_line("run t --replay --out mine --resume").exits(2).says("holds no run");
    project.run_line("run t --replay --out mine/run.json").exits(2).says("--out");
    assert_eq!((count(&project, "mine"), project.read("mine/run.json")), (1, "keep".to_owned()));
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let project = Project::new();
    project.add_task("slow", "", "sleep 600").add_passing(&["t"]);
    let mut first = Watched::start(&mut project.line("run slow --replay --events --out out"));
    first.wait_for("slow", "call_started");
    project.run_line("run t --replay --out out --resume").exits(2).says("in use by another");
    drop(first);
    project.run_line("run t --replay --out out --resume").exits(0);
}

#[test]
fn a_run_from_inside_a_task_writes_nothing_there() {
    for in_repository in [true, false] {
        let project = Project::new();
        project.add_passing(&["t"]).write("t/src/main.c", "");
        if in_repository {
            project.write(".git/HEAD", "");
        }
        for (folder, words) in [("t", "run . --replay --json"), ("t/src", "run .. --replay --json")]
        {
            let run = Run::of(project.line(words).current_dir(project.path(folder))).exits(0);
            let trial = project.path(folder).join(run.result()["folder"].as_str().unwrap());
            assert!(trial.join("result.json").is_file());
            assert_eq!((count(&project, "t"), count(&project, "t/src")), (3, 1));
        }
        assert!(!in_repository || count(&project, ".nano/runs") == 2);
    }
}

#[test]
fn no_run_folder_reaches_a_workspace_or_changes_a_tasks_hash() {
    let project = Project::new();
    project.add_task("t", "workspace: ..", "ls -A; touch done").write("app.c", "");
    let mut hashes = Vec::new();
    for out in ["", " --out first", " --out second", ""] {
        let run = project.run_line(&format!("run t --replay --json{out}")).exits(0);
        assert_eq!(run.observations()[0].trim(), "app.c", "{out}");
        hashes.push(run.result()["taskHash"].clone());
    }
    assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
}

#[test]
fn tasks_whose_ids_look_like_another_tasks_trials_keep_their_own_results() {
    let project = Project::new();
    project.add_passing(&["a", "a/1"]).add_failing("a/1/1");
    let words = "run a a/1 a/1/1 --replay --out out --resume";
    let run = project.run_line(&format!("{words} --json")).exits(1);
    assert_eq!(run.verdicts(), ["a pass", "a/1 pass", "a/1/1 fail"]);
    project.write("a/new.txt", "");
    assert_eq!(project.run_line(&format!("{words} --events")).exits(1).started(), ["a"]);
}

#[test]
fn the_run_and_its_baseline_are_invisible_even_below_a_readable_folder() {
    let project = Project::new();
    let outside = Project::new();
    outside.write("notes.txt", "readable");
    let shared = outside.path("").display().to_string();
    project.add_task("t", "", &format!("cat {shared}notes.txt {shared}*/run.json; touch done"));
    for tier in tiers() {
        let [base, out] = ["base", "out"].map(|name| format!("{shared}{name}"));
        let words = format!("run t --replay --json --sandbox {tier} --allow-read {shared}");
        project.run_line(&format!("{words} --out {base}")).exits(0);
        let run = project.run_line(&format!("{words} --out {out} --baseline {base}")).exits(0);
        let seen = &run.observations()[0];
        assert!(seen.contains("readable") && !seen.contains("runId"), "{tier}: {seen}");
        for folder in [base, out] {
            fs::remove_dir_all(folder).unwrap();
        }
    }
}
