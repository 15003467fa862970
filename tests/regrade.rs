//! `nano grade`: stored runs, graded again with the tasks as they are now.

use serde_json::{Value, json};

use crate::graders::{graded, manifest, scores};
use crate::judge::{JUDGE, verdict};
use crate::support::*;

const ORACLE: &str = "oracle: grep -q new app.txt && date +%s%N";

/// The run `run`, in which the agent changed app.txt, made `added` and did `more`.
fn stored(more: &str) -> Project {
    let project = Project::with_task(ORACLE);
    project.write("t/app.txt", "old\n").write("t/.gitignore", "dist/\n").write("t/test.sh", "");
    let work = format!("echo new > app.txt; printf 'a\\0b' > added; echo x > test.sh; {more}");
    project.play(&[bash(&work)], &["--out", "run"]).exits(0);
    project
}

fn regrade(project: &Project, manifest: &str, flags: &[&str]) -> Run {
    let _ = std::fs::remove_dir_all(project.path("new"));
    project.write("t/task.yaml", format!("prompt: Do the task.\n{manifest}"));
    project.nano(&[&["grade", "run", "--out", "new", "--json"], flags].concat())
}

#[test]
fn new_graders_score_the_stored_work_and_the_oracles_verdict_is_kept() {
    let project = stored("");
    let before = project.snapshot("run");
    let old = project.read_json("run/trials/t/1/result.json");
    for grader in ["{match: Done}", "{tool: Bash}", "{file: added}", "{run: grep -q b added}"] {
        let graders = manifest(&[grader, "{match: never, in: diff}"], ORACLE);
        let new = regrade(&project, &graders, &[]).exits(1).result();
        assert_eq!(scores(&new), json!([1.0, 0.0]), "{grader}");
        for field in ["transcript", "oracle", "files", "tampered", "model", "usage", "durationMs"] {
            assert_eq!(new[field], old[field], "{grader} {field}");
        }
        assert_ne!(new["taskHash"], old["taskHash"]);
        for name in ["changes.patch", "tampered.patch", "cassette.yaml", "oracle.log"] {
            let [old, new] =
                ["run", "new"].map(|run| project.read(&format!("{run}/trials/t/1/{name}")));
            assert_eq!(old, new, "{grader} {name}");
        }
    }
    assert!(project.snapshot("run") == before);
    assert_eq!(project.read_json("new/run.json")["regradedFrom"], old["runId"]);
    project.run_line("compare run new").says("mean score       1 to 0.5");
    project.run_line("grade new --out newer --min-score 0.5").exits(0);
    project
        .run_line("run t --replay --resume --out new")
        .exits(1)
        .says("1 of 1 trial finished already");
}

#[test]
fn a_changed_oracle_runs_again_on_the_rebuilt_workspace() {
    let project = stored("");
    let old = project.read_json("run/trials/t/1/result.json");
    assert_ne!(
        regrade(&project, ORACLE, &["--rerun-oracle"]).exits(0).result()["oracle"],
        old["oracle"]
    );
    regrade(&project, "oracle: test -f added", &[]).exits(0);
    regrade(&project, "oracle: grep -q old app.txt", &[]).exits(1).says("the oracle exited 1");
    project.write("t/hidden/answer", "");
    regrade(&project, "oracle: test -f answer", &[]).exits(0);
    let protected =
        regrade(&project, &format!("{ORACLE}\nprotect: app.txt"), &[]).exits(1).result();
    assert_eq!(protected["tampered"], json!(["app.txt", "test.sh"]));
}

#[test]
fn a_trial_that_cannot_be_rebuilt_is_an_error_that_says_why() {
    let refused = |project: &Project, manifest: &str, why: &str| {
        let result = regrade(project, manifest, &[]).exits(2).says(why).result();
        assert_eq!(result["error"]["kind"], "regrade");
        assert_eq!(result["finalMessage"], "Done.");
        // Grading the ERROR again does not make it valid.
        project.run_line("grade new").exits(2);
    };
    refused(
        &stored("head -c 5000000 /dev/zero > large"),
        ORACLE,
        "the trial's patch is incomplete",
    );
    refused(&stored(""), &format!("{ORACLE}\nsetup: touch more"), "has another `setup`");
    refused(stored("").write("t/other.txt", ""), ORACLE, "the task now starts from other files");
    refused(
        stored("").write("run/trials/t/1/changes.patch", ""),
        ORACLE,
        "was changed after the run",
    );

    let project = stored("mkdir dist; touch dist/app");
    for manifest in ["oracle: test -f dist/app".to_owned(), manifest(&["{file: dist/*}"], ORACLE)] {
        regrade(&project, &manifest, &[]).exits(2).says("files that git ignores: dist/app");
    }
    regrade(&project, &manifest(&["{file: README}"], ORACLE), &[]).exits(1);

    project.write("t/task.yaml", format!("prompt: Do more.\n{ORACLE}"));
    project.run_line("grade run").exits(2).says("the task now has another prompt");
    std::fs::remove_dir_all(project.path("t")).unwrap();
    project.run_line("grade run").exits(2).says("name the project with --root");
}

#[test]
fn a_patch_in_which_a_secret_is_masked_is_incomplete() {
    let project = Project::with_task("oracle: 'true'");
    project.script("t", &[bash("echo $TOKEN > leaked"), say("Done.")]);
    Run::of(
        project.line("run t --replay --out run --pass-env TOKEN").env("TOKEN", "hunter2-hunter2"),
    )
    .exits(0);
    project
        .run_line("grade run")
        .exits(2)
        .says("a secret is masked")
        .says("the stored run had --pass-env");
}

#[test]
fn the_stored_run_is_never_the_output_and_tasks_may_have_moved() {
    let project = stored("");
    for out in ["run", "run/inside", "t/../run/a/b", "missing/../run/x", "run/missing/../../x"] {
        project.run_line(&format!("grade run --out {out}")).exits(2).says("is never changed");
    }
    project.sh("", "mkdir moved && mv t moved/");
    project.run_line("grade run --root moved --out new").exits(0);
    project.run_line("grade run --root moved --out new").exits(2).says("holds a run already; give");
    project.run_line("grade moved").exits(2).says("is not a run's folder");
}

#[test]
fn a_judges_error_can_be_mended_but_an_agent_that_never_finished_stays_an_error() {
    let project = graded(&["{judge: It is clear.}"], "");
    project.write("u/task.yaml", "prompt: Break.\noracle: 'true'");
    let broken = [say("").with("fault", http_error(400, "no"))];
    let server =
        Server::by_prompt(&[("The criterion", &broken), ("Break", &broken), ("", &[say("Done.")])]);
    Run::of(&mut server.command(&project, &["run", "t", "u", "--repeat", "2", "--out", "run"]))
        .exits(2);
    std::fs::remove_dir_all(project.path("run/trials/u/2")).unwrap();

    let judge = Server::start(&[verdict(true, "It is.")]);
    let grade = |line: &str| Run::of(judge.point(&mut project.line(line), Protocol::Anthropic));
    grade("grade run --out new")
        .exits(2)
        .says("judges its own work")
        .says("2 passed, 0 failed, 2 errors");
    let kinds = &project.read_json("new/summary.json")["errorKinds"];
    assert_eq!(*kinds, json!({"model": 1, "regrade": 1}));
    assert_eq!(judge.requests().len(), 2);
    // The new verdicts are stored, so that only another judge is asked again.
    project.run_line("grade new --out again --max-errors 2").exits(0);
    project.run_line("run t --cassette again/trials/t/1/cassette.yaml").exits(0);
    grade(&format!("grade new --out other --max-errors 2 --judge-model {JUDGE}")).exits(0);
    assert_eq!(judge.requests().len(), 4);
}

#[test]
fn a_url_that_is_not_stored_is_asked_for_and_the_usual_one_gets_no_key() {
    let project = graded(&["{judge: It is clear.}"], "");
    let broken = [say("").with("fault", http_error(400, "no"))];
    let gateway = Server::by_prompt(&[("The criterion", &broken), ("", &[say("Done.")])]);
    let usual = Server::start(&[verdict(true, "It is.")]);
    let nano = |line: &str| Run::of(usual.point(&mut project.line(line), Protocol::Anthropic));
    let url = format!("{}?team=a", gateway.url());
    nano(&format!("run t --repeat 2 --out run --api-base {url}")).exits(2).says("--api-base URL");
    nano("run t --api-base URL").exits(2).says("give it with --api-base");
    for line in ["grade run".to_owned(), format!("grade run --judge-model {JUDGE}")] {
        nano(&line).exits(2).says("give it with --judge-api-base");
    }
    assert!(usual.requests().is_empty());
    nano(&format!("grade run --judge-api-base {}", usual.url())).exits(0);
}

#[test]
fn a_run_of_the_first_release_is_graded_again() {
    let project = Project::new();
    for (path, (_, content)) in snapshot(&shipped("fixtures/formats/1")) {
        project.write(path.to_str().unwrap(), content);
    }
    let grade = || {
        let mut results = project.run_line("grade run --json").results();
        results.sort_by_key(|result| result["task"].to_string());
        results.remove(0)
    };
    let path = "tasks/mended/task.yaml";
    let original = project.read(path);
    let graders = manifest(&["{match: hello, in: {file: greeting.txt}}", "{tool: Read}"], "");
    project.write(path, format!("{original}\n{graders}"));
    let result = grade();
    assert_eq!((&result["verdict"], scores(&result)), (&json!("pass"), json!([1.0, 1.0])));
    let has_doubt = |result: &Value| result["warnings"].to_string().contains("without a digest");
    assert!(!has_doubt(&result));

    project.write("tasks/mended/hidden/more", "");
    let result = grade();
    assert!(result["verdict"] == "pass" && has_doubt(&result), "{result}");
    project.write("tasks/mended/greeting.txt", "another start\n");
    assert!(grade()["error"]["message"].as_str().unwrap().contains("now starts from other files"));
}
