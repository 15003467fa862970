//! Scores in the reports, in `--min-score` and in `nano compare`.

use serde_json::json;

use crate::graders::manifest;
use crate::support::*;

/// The task `a` passes with 1, and `b` fails with 0.25.
fn two_tasks() -> Project {
    let project = Project::new();
    let graders =
        manifest(&["{name: said, match: Done}", "{name: '<made>', file: a, weight: 3}"], "");
    project.add_task("a", &graders, "touch done a").add_task("b", &graders, "touch done");
    project
}

#[test]
fn every_report_has_the_scores_and_the_reasons() {
    let project = two_tasks();
    project
        .run_line("run . --replay --out out")
        .exits(1)
        .says("FAIL b (score 0.25,")
        .says("| <made>: 0 (weight 3), no file matches a")
        .says("mean score  0.63")
        .says("<made>  50% of 2 trials passed");
    let summary = project.read_json("out/summary.json");
    assert_eq!(
        (&summary["meanScore"], &summary["tasks"][1]["meanScore"]),
        (&json!(0.625), &json!(0.25))
    );
    assert_eq!(
        summary["graders"][0],
        json!({"name": "<made>", "kind": "file", "trials": 2, "passRate": 0.5, "meanScore": 0.5})
    );
    let junit = project.read("out/junit.xml");
    assert!(junit.contains("<system-out>score: 1\nsaid: 1, "), "{junit}");
    assert!(junit.contains("not met:\n&lt;made&gt;: 0 (weight 3), no file matches a"), "{junit}");
    let markdown = project.read("out/summary.md");
    for part in
        ["| mean score | 0.63 |", "- `<made>`: 50% of 2 trials passed", "no file matches a`"]
    {
        assert!(markdown.contains(part), "{part} in {markdown}");
    }
    let page = project.read("out/report.html");
    assert!(page.contains("no file matches a") && !page.contains("<made>"));
    let atif = project.read_json("out/trials/b/1/trajectory.atif.json");
    assert_eq!(atif["extra"]["score"], 0.25);
    assert_eq!(atif["extra"]["grades"][1]["reason"], "no file matches a");
    project.run_line("show out/trials/a/1").says("grader <made>: 1 (weight 3), found a");
}

#[test]
fn min_score_forgives_fails_while_the_mean_reaches_it() {
    let project = two_tasks();
    project
        .run_line("run . --replay --out out --min-score 0.625")
        .exits(0)
        .says("gate held: --min-score");
    project.run_line("report out --min-score 70%").exits(1).says("--min-score: 0.63 is below 0.7");
    project.run_line("report out --min-score 0.626").exits(1).says("0.625 is below 0.626");
    project.run_line("report out --min-score 0.6 --min-pass-rate 0.6").exits(1);
    project.run_line("report out --min-score 2").exits(2).says("write a score from 0 to 1");
    // A result with no score counts by its verdict, and an ERROR does not count.
    project.store_run("old", &[("a", "PPFE"), ("b", "P")]);
    project
        .run_line("report old --min-score 0.83 --max-errors 1")
        .exits(0)
        .says("0.83 reaches 0.83");
}

#[test]
fn compare_finds_a_drop_in_scores_that_the_passes_do_not_show() {
    let project = Project::new();
    let ids = ["a", "b", "c", "d"];
    for (run, scores) in [("base", [0.9, 0.8]), ("same", [0.8, 0.9]), ("worse", [0.6, 0.5])] {
        project.store_run(run, &ids.map(|id| (id, "FF")));
        for (id, (trial, score)) in
            ids.iter().flat_map(|id| (1..).zip(scores).map(move |it| (id, it)))
        {
            let grade =
                json!({"name": "g", "kind": "run", "score": score, "weight": 1, "reason": ""});
            let path = format!("{run}/trials/{id}/{trial}/result.json");
            project.replace_fields(&path, json!({"score": score, "grades": [grade]}));
        }
    }
    project.run_line("compare base same").exits(0).says("no significant drop in scores");
    project.run_line("compare worse base").exits(0).says("better score 0.55 to 0.85 a");
    let run = project.run_line("compare base worse").exits(1).says("mean score       0.85 to 0.55");
    run.says("no significant drop in passes (p = 1.000), and a significant drop in scores");
    project.run_line("report worse --baseline base").exits(1);
    // Each task's new scores are its lowest two of four: one order in 6, for four tasks.
    let comparison = project.run_line("compare base worse --json").result();
    assert!((comparison["scoreTest"]["pValue"].as_f64().unwrap() - 1.0 / 1296.0).abs() < 4e-4);
}
