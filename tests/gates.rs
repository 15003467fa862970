//! Gates and `nano compare`: which failures and errors a run may have and still pass.

use serde_json::json;

use crate::support::*;

/// `count` tasks for each string of verdicts, named `t0`, `t1` and so on.
fn tasks<'a>(groups: &[(usize, &'a str)]) -> Vec<(String, &'a str)> {
    let letters = groups.iter().flat_map(|&(count, letters)| vec![letters; count]);
    letters.enumerate().map(|(index, letters)| (format!("t{index}"), letters)).collect()
}

#[test]
fn each_gate_forgives_only_its_own_kind() {
    for (letters, flags, status) in [
        ("PP", "", 0),
        ("PF", "", 1),
        ("FE", "", 2),
        ("P-", "", 2),
        ("PPPPF", "--min-pass-rate 0.8", 0),
        ("PPPPF", "--min-pass-rate 80%", 0),
        ("PPPF", "--min-pass-rate 0.8", 1),
        ("PPPPE", "--min-pass-rate 0.5", 2),
        ("PE", "--max-errors 1", 0),
        ("PEE", "--max-errors 1", 2),
        ("PFE", "--max-errors 1", 1),
        ("PFE", "--max-errors 1 --min-pass-rate 0.5", 0),
        ("EE", "--max-errors 2 --min-pass-rate 0", 2),
        ("PF", "--baseline base", 0),
        ("PF", "--baseline base --min-pass-rate 0.9", 1),
        ("FFFFF", "--baseline base --min-pass-rate 0", 1),
        ("PE", "--baseline base", 2),
    ] {
        let project = Project::new();
        project.store_run("base", &[("t", "PPPPP")]).store_run("run", &[("t", letters)]);
        let args = Vec::from_iter(["report", "run"].into_iter().chain(flags.split_whitespace()));
        let run = project.nano(&args);
        assert_eq!(run.status, Some(status), "{letters} {flags}: {run:?}");
        let verdict = ["pass", "fail", "error"][status as usize];
        assert_eq!(project.read_json("run/summary.json")["verdict"], verdict);
        assert!(run.stdout.lines().last().unwrap().starts_with(&verdict.to_uppercase()));
    }
}

#[test]
fn a_rate_that_equals_the_threshold_reaches_it_despite_rounding() {
    let project = Project::new();
    project.store_run("run", &tasks(&[(10, "PPPPF")]));
    project.nano(&["report", "run", "--min-pass-rate", "0.8"]).exits(0);
    project.nano(&["report", "run", "--min-pass-rate", "0.8001"]).exits(1).says("below 0.8001");
}

#[test]
fn forgiving_a_trial_without_a_result_is_said_aloud() {
    let project = Project::new();
    project.store_run("run", &[("t", "PP-")]).write("run/trials/t/2/result.json", "{\"schemaV");
    project
        .nano(&["report", "run", "--max-errors", "2"])
        .exits(0)
        .says("2 of 3 trials never started or left no result")
        .says("result.json is not a record");
}

#[test]
fn a_gate_that_cannot_work_is_refused_before_any_trial() {
    let project = Project::with_task("oracle: 'true'");
    project.store_run("broken", &[("t", "EE")]).store_run("runs/a", &[("t", "P")]);
    for (flags, message) in [
        (["--baseline", "absent"], "absent: cannot be read as a run's folder"),
        (["--baseline", "runs"], "holds some, such as runs/a"),
        (["--baseline", "broken"], "none of its trials passed or failed"),
        (["--min-pass-rate", "80"], "such as 80%"),
        (["--min-pass-rate", "NaN"], "from 0 to 1"),
        (["--junit", "t"], "regular file"),
        (["--junit", "t/task.yaml/x/junit.xml"], "t/task.yaml is not a folder"),
    ] {
        project.play(&[], &flags).exits(2).says(message);
        assert!(!project.path(".nano").exists(), "{flags:?}");
    }
}

#[test]
fn compare_fails_only_on_a_significant_drop() {
    let project = Project::new();
    project.store_run("base", &tasks(&[(10, "PPP")]));
    project.store_run("unlucky", &tasks(&[(2, "PFP"), (8, "PPP")]));
    project.store_run("worse", &tasks(&[(1, "PFP"), (3, "FFF"), (6, "PPP")]));
    project.nano(&["compare", "base", "unlucky"]).exits(0).says("no significant drop (p = 0.250)");
    project.nano(&["compare", "worse", "base"]).exits(0).says("up 33.3 points");
    let worse = project.nano(&["compare", "base", "worse"]).exits(1).says("detectable drop");
    assert!(worse.stdout.starts_with("worse    3/3 to 0/3   t1\n"), "{}", worse.stdout);

    let found = project.nano(&["compare", "base", "worse", "--json"]).exits(1).result();
    assert_eq!(found["test"]["significantDrop"], true);
    assert!((found["test"]["pValue"].as_f64().unwrap() - 0.5 / 8000.0).abs() < 1e-12);
    let last = json!({"task": "t0", "base": {"passes": 3, "samples": 3}, "new": {"passes": 2, "samples": 3}});
    assert_eq!(found["changed"][3], last);
}

#[test]
fn compare_names_what_else_differs() {
    let project = Project::new();
    project.store_run("base", &[("same", "P"), ("gone", "P"), ("broken", "E")]);
    project.store_run("new", &[("same", "P"), ("added", "F"), ("broken", "F")]);
    project.replace_fields("new/run.json", json!({"model": {"id": "other", "source": "live"}}));
    let mut usage = project.read_json("new/trials/same/1/result.json")["usage"].take();
    usage["costUsd"] = json!(0.5);
    let sandbox = json!({"tier": "landlock", "gaps": []});
    let changes = json!({"taskHash": "edited", "usage": usage, "sandbox": sandbox});
    project.replace_fields("new/trials/same/1/result.json", changes);
    project
        .nano(&["compare", "base", "new"])
        .exits(0)
        .says("the model differs: test-model in the baseline, other now")
        .says("the sandbox tier differs: namespaces in the baseline, landlock + namespaces now")
        .says("only in the baseline: gone")
        .says("not being in the baseline: added")
        .says("only ERRORs in one of the runs: broken")
        .says("edited since the baseline: same")
        .says("$0.25 to $0.50 (+100%)");
}

#[test]
fn compare_is_never_green_on_errors_or_on_nothing() {
    let project = Project::new();
    project.store_run("base", &[("t", "PP")]).store_run("new", &[("t", "PE")]);
    project.store_run("other", &[("u", "PP")]);
    project.nano(&["compare", "base", "new"]).exits(2).says("1 error, 0 allowed");
    project.nano(&["compare", "base", "new", "--max-errors", "1"]).exits(0);
    project.nano(&["compare", "base", "other"]).exits(2).says("nothing to compare");
    project.nano(&["report", "other", "--baseline", "base"]).exits(2).says("nothing to compare");
}
