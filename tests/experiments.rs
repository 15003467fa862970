//! `--against` and `--variants`: outcomes, gates, early stops, resuming, shards and the reports.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// With this, an input token costs a cent.
const PRICE: &str = "--price 10000,0";

/// A repository with the tasks `bench/t0` and on. `main` has the CLAUDE.md `committed`, and the
/// working tree has `edited`.
fn project(tasks: usize, committed: &str, edited: &str) -> Project {
    let project = Project::new();
    for task in 0..tasks {
        project.add_passing(&[&format!("bench/t{task}")]);
    }
    project.write("CLAUDE.md", committed);
    project.sh("", "git init -q -b main && git add -A && git commit -qm first");
    project.write("CLAUDE.md", edited);
    project
}

fn billed(turn: Value, cents: u64) -> Value {
    turn.with("usage", json!({"input": cents, "output": 0}))
}

/// A model that solves a task for 2 cents if it is told to be careful, for 4 if told to be
/// thorough, and otherwise gives up for 1.
fn server() -> Server {
    let solving = |cents| [billed(bash("touch done"), cents), billed(say("Done."), cents)];
    Server::by_prompt(&[
        ("Be careful.", &solving(1)[..]),
        ("Be thorough.", &solving(2)[..]),
        ("", &[billed(say("No."), 1)][..]),
    ])
}

fn command(server: &Server, project: &Project, flags: &str) -> Command {
    let mut command = project.line(&format!("run bench {PRICE} {flags}"));
    server.point(&mut command, Protocol::Anthropic);
    command
}

fn run(server: &Server, project: &Project, flags: &str) -> Run {
    Run::of(&mut command(server, project, flags))
}

/// `NAME OUTCOME ROUNDS` for each variant.
fn outcomes(project: &Project, folder: &str) -> Vec<String> {
    let experiment = project.record(&format!("{folder}/experiment.json"));
    let describe = |it: &Value| format!("{} {} {}", it["name"], it["outcome"], it["rounds"]);
    let variants = experiment["variants"].as_array().unwrap();
    variants.iter().map(|variant| describe(variant).replace('"', "")).collect()
}

#[test]
fn a_better_configuration_is_found_and_each_report_says_so() {
    let project = project(5, "Be quick.", "Be careful.");
    let run = run(&server(), &project, "--against main -j 1 --events --out out").exits(0);
    let first =
        "note: 10 trials: 5 tasks x 2 variants x 1 repeat. They detect a change of 98.6 points";
    assert!(run.stderr.starts_with(first), "{}", run.stderr);
    let starts = run.results().into_iter().filter(|event| event["type"] == "trial_started");
    let turns = Vec::from_iter(starts.map(|event| event["variant"].as_str().unwrap().to_owned()));
    assert_eq!(turns[..6], ["base", "head", "head", "base", "base", "head"]);
    run.says("head differs in CLAUDE.md")
        .says("PASS head is better than base: the pass rate is up 100 points");

    assert_eq!(outcomes(&project, "out"), ["base baseline 1", "head better 1"]);
    let experiment = project.record("out/experiment.json");
    let schema: Value =
        serde_json::from_str(&project.run_line("schema experiment").stdout).unwrap();
    jsonschema::validate(&schema, &experiment).unwrap();
    assert_eq!(experiment["schemaVersion"], 1);
    let head = &experiment["variants"][1];
    for (key, expected) in
        [("passRate", 1.0), ("meanScore", 1.0), ("costUsd", 0.1), ("costUsdPerSolved", 0.02)]
    {
        assert!((head[key].as_f64().unwrap() - expected).abs() < 1e-9, "{key}: {head}");
    }
    assert_eq!(head["changedConfig"], json!(["CLAUDE.md"]));
    let comment = [
        "## nano: head is better than base",
        "| head | **better** | 100% | +100 (+6.4 to +100) | \\$0.0200 | \\$0.0200 | 2 |",
        "- head: `--config .`; its configuration differs in `CLAUDE.md`",
        "- `bench/t0` 0/1 to 1/1",
    ];
    assert_contains(&project.read("out/summary.md"), &comment);
    assert_contains(&project.read("out/report.html"), &["data-trial-0-4-1", "data-trial-1-4-1"]);
    project.run_line("compare out/base out/head").exits(0).says("PASS a significant rise");
    project.run_line("show out/head/trials/bench/t0/1").exits(0).says("touch done");
}

#[test]
fn a_worse_configuration_fails_and_too_few_trials_are_inconclusive() {
    let project = project(5, "Be careful.", "Be quick.");
    let server = server();
    run(&server, &project, "--against main --out out --junit junit.xml")
        .exits(1)
        .says("FAIL head is worse than base");
    assert_contains(
        &project.read("junit.xml"),
        &["failures=\"1\"", "<failure message=\"head is worse"],
    );
    project.run_line("report out").exits(1).says("head is worse than base");
    run(&server, &project, "--against main --filter t[0-3]")
        .exits(0)
        .says("too few to detect any change")
        .says("PASS head against base is inconclusive");
}

#[test]
fn the_same_configuration_on_both_sides_gets_a_warning() {
    let project = project(1, "Be careful.", "Be careful.");
    run(&server(), &project, "--against main --out out")
        .exits(0)
        .says("warning: the agent configuration of main is the same as the working tree's");
    assert_contains(&project.read("out/summary.md"), &["any difference is luck"]);
}

#[test]
fn a_rise_in_cost_breaks_its_gate_in_an_experiment_a_comparison_and_against_a_baseline() {
    let project = project(2, "Be careful.", "Be thorough.");
    let server = server();
    run(&server, &project, "--against main --max-cost-increase 20% --out out").exits(1).says(
        "gate broken: --max-cost-increase: head: a trial's cost went from $0.0200 to $0.0400",
    );
    for (words, status) in [
        ("report out --max-cost-increase 100%", 0),
        ("compare out/base out/head", 0),
        ("compare out/base out/head --max-cost-increase 0.99", 1),
        ("compare out/head out/base --max-cost-increase 0%", 0),
        ("report out/head --baseline out/base --max-cost-increase 20%", 1),
    ] {
        project.run_line(words).exits(status);
    }
    project.run_line("report out/head --max-cost-increase 20%").exits(2).says("needs --baseline");
    project.run_line("report out --max-cost-increase 20").exits(2).says("such as 20%");
    let mut unpriced =
        project.line("run bench --against main --model claude-x --max-cost-increase 5%");
    Run::of(server.point(&mut unpriced, Protocol::Anthropic)).exits(2).says("is unknown");
}

#[test]
fn each_variant_stops_at_the_round_that_settles_it_and_a_resume_calls_no_model() {
    let project = project(6, "Be quick.", "Be careful.");
    let variants = "variants:\n  old: {config: main}\n  new: {config: .}\n  bare: {config: none}\n";
    project.write("variants.yaml", variants);
    let server = server();
    let flags = "--variants variants.yaml --repeat 10 --stop-early --out out --resume";
    for _ in 0..2 {
        run(&server, &project, flags)
            .exits(0)
            .says("at most 180 trials")
            .says("new is settled after round 2 of 10: better")
            .says("72 trials (stopped early, of at most 180)");
        assert_eq!(
            outcomes(&project, "out"),
            ["old baseline 5", "new better 2", "bare inconclusive 5"]
        );
        assert_eq!(server.requests().len(), 6 * (5 + 2 * 2 + 5));
    }
    project.run_line("report out/new").exits(0).says("12 passed, 0 failed, 0 errors");
    project.run_line("report out").exits(0).says("against old: 1 better, 1 inconclusive");
}

#[test]
fn more_variants_need_more_evidence() {
    let project = project(5, "Be quick.", "Be careful.");
    project.write("v.yaml", "variants: {a: {config: main}, b: {config: .}, c: {config: none}}");
    run(&server(), &project, "--variants v.yaml --out out").exits(0);
    assert_eq!(outcomes(&project, "out"), ["a baseline 1", "b inconclusive 1", "c inconclusive 1"]);
}

#[test]
fn a_variants_flags_replace_those_of_the_command_line() {
    let project = project(1, "", "Be careful.");
    let variants = "\u{feff}version: 1\r\nvariants:\r\n  plain:\r\n  other: {model: claude-other, max-turns: 1, offline: true}\r\n";
    project.write("v.yaml", variants);
    let flags = "--variants v.yaml --config . --model claude-first --max-turns 9 --json --out out";
    let results = run(&server(), &project, flags).exits(0).results();
    for (variant, model, turns) in [("plain", "claude-first", 2), ("other", "claude-other", 1)] {
        let result = results.iter().find(|result| result["variant"] == variant).unwrap();
        assert!(result["model"]["id"].as_str().unwrap().ends_with(model), "{result}");
        assert_eq!(result["turns"], turns);
    }
    let distinct = json!(["--model claude-other", "--offline", "--max-turns 1"]);
    assert_eq!(project.record("out/experiment.json")["variants"][1]["distinctFlags"], distinct);
}

#[test]
fn variants_share_setup_and_the_budget() {
    let project = project(1, "Be careful.", "Be thorough.");
    project.add_task("bench/t0", "setup: [{run: touch built, cache: true}]", "true");
    let server = server();
    let flags = "--against main --repeat 3 -j 1 --no-cache --events --out out --resume";
    let cut = run(&server, &project, &format!("{flags} --budget 0.055")).exits(2).says("budget");
    assert_eq!(cut.results().iter().filter(|event| event["type"] == "setup_started").count(), 1);
    assert_eq!(server.requests().len(), 4);
    run(&server, &project, &format!("{flags} --budget 0.055")).exits(2);
    assert_eq!(server.requests().len(), 4);
    run(&server, &project, &format!("{flags} --budget 1")).exits(0);
    assert_eq!(server.requests().len(), 12);
}

#[test]
fn a_spent_budget_settles_nothing() {
    let project = project(6, "Be quick.", "Be careful.");
    let server = server();
    let flags = "--against main --repeat 10 --stop-early -j 1 --out out --resume";
    run(&server, &project, &format!("{flags} --budget 0.2")).exits(2).says("`--resume` runs those");
    assert_eq!(outcomes(&project, "out"), ["base baseline 10", "head inconclusive 10"]);
    run(&server, &project, flags).exits(0);
    assert_eq!(outcomes(&project, "out"), ["base baseline 2", "head better 2"]);
}

/// Stores the experiment `out`, in which each of six tasks has these trials.
fn stored_experiment(base: &str, head: &str, repeat: u32, stop_early: bool) -> Project {
    let project = Project::new();
    for (name, letters) in [("base", base), ("head", head)] {
        let tasks = Vec::from_iter((0..6).map(|task| (format!("t{task}"), letters)));
        project.store_run(&format!("out/{name}"), &tasks);
    }
    let plan = json!({
        "schemaVersion": 1, "variants": ["base", "head"], "repeat": repeat, "stopEarly": stop_early,
    });
    project.write("out/variants.json", plan.to_string());
    project
}

#[test]
fn a_round_with_a_trial_that_left_no_result_settles_nothing() {
    let project = stored_experiment("FF", "PP", 10, true);
    project.run_line("report out").exits(0).says("head is better than base");
    std::fs::remove_file(project.path("out/head/trials/t5/2/result.json")).unwrap();
    project.run_line("report out").exits(2).says("head against base is inconclusive");
}

#[test]
fn only_a_variant_that_stopped_early_is_compared_with_a_part_of_the_baseline() {
    let note = "head is compared with the first 2 rounds of base";
    stored_experiment("FFF", "PP", 10, true).run_line("report out").says(note);
    let whole = stored_experiment("FFF", "PP", 3, false).run_line("report out").exits(0);
    assert!(!whole.stdout.contains(note), "{whole:?}");
}

#[test]
fn show_points_to_a_run_of_the_experiment() {
    let project = stored_experiment("F", "P", 1, false);
    project.run_line("show out").exits(2).says("name one of its runs, such as out/base");
    project.sh("", "mkdir -p .nano/runs && mv out .nano/runs/new");
    project.run_line("show").exits(2).says(".nano/runs/new/base");
}

#[test]
fn an_experiment_survives_a_kill_and_only_an_edited_variant_runs_again() {
    let project = project(6, "Be quick.", "Be careful.");
    let server = server();
    let flags = "--against main --repeat 10 --stop-early -j 1 --events --out out --resume";
    let holding = Server::by_prompt(&[
        ("Do bench/t3", &[say("No.").with("hold", true)][..]),
        ("Be careful.", &[bash("touch done"), say("Done.")][..]),
        ("", &[say("No.")][..]),
    ]);
    let mut killed = Watched::start(&mut command(&holding, &project, flags));
    killed.wait_for("bench/t3", "trial_started").signal(Signal::KILL).finish();
    assert!(!project.path("out/experiment.json").exists());

    let resumed = run(&server, &project, flags).exits(0).says("6 of 120 trials finished already");
    assert_eq!(resumed.started().len(), 24 - 6);
    assert_eq!(outcomes(&project, "out"), ["base baseline 2", "head better 2"]);
    project.write("CLAUDE.md", "Be thorough.");
    assert_eq!(run(&server, &project, flags).exits(0).started().len(), 12);

    run(&server, &project, "--out out --resume").exits(2).says("holds an experiment");
    run(&server, &project, "--against main --out out/head --resume").exits(2).says("no experiment");
}

#[test]
fn a_variant_that_is_edited_after_an_early_stop_is_judged_as_in_a_fresh_folder() {
    let project = project(3, "Be careful.", "Be careful. Please.");
    let solving = [bash("touch done"), say("Done.")];
    let server = Server::by_prompt(&[
        ("Be careful.", &solving[..]),
        ("Do bench/t2", &solving[..]),
        ("", &[say("No.")][..]),
    ]);
    let flags = "--against main --repeat 10 --stop-early --resume --out";
    run(&server, &project, &format!("{flags} out")).exits(0).says("settled after round 5 of 10");
    // One round of this head against four stored rounds of the base would already look settled.
    project.write("CLAUDE.md", "Be quick.");
    for folder in ["out", "fresh"] {
        run(&server, &project, &format!("{flags} {folder}"))
            .exits(1)
            .says("head is settled after round 3 of 10: worse");
        assert_eq!(outcomes(&project, folder), ["base baseline 3", "head worse 3"]);
    }
}

#[test]
fn shards_are_judged_only_together() {
    let project = project(10, "Be careful.", "Be quick.");
    let server = server();
    for shard in 1..=2 {
        run(&server, &project, &format!("--against main --shard {shard}/2 --out s{shard}"))
            .exits(0)
            .says(&format!("PASS head against base is not judged (shard {shard} of 2)\n"))
            .says("`nano report` merges and judges them");
        let comment = project.read(&format!("s{shard}/summary.md"));
        assert_contains(&comment, &["## nano: head against base is not judged", "| not judged |"]);
        assert!(!comment.contains("inconclusive") && !comment.contains("-100"), "{comment}");
        let head = &project.record(&format!("s{shard}/experiment.json"))["variants"][1];
        assert!(head["outcome"] == "inconclusive" && head["difference"].is_object(), "{head}");
    }
    project.run_line("report s1 --out part").exits(2).says("missing: 2/2");
    project.run_line("report s1 s2/head --out part").exits(2).says("not from the same experiment");
    project.run_line("report s1 s2 --out all").exits(1).says("10 tasks, 20 trials");
    assert_eq!(outcomes(&project, "all"), ["base baseline 1", "head worse 1"]);
    run(&server, &project, "--against main --repeat 5 --stop-early --shard 1/2")
        .exits(2)
        .says("each round is judged on all tasks");
}

#[test]
fn tasks_with_graders_are_judged_by_their_scores() {
    let project = project(6, "Be quick.", "Be careful.");
    let manifest =
        "prompt: Do it.\ngraders: [{name: done, file: done}, {name: more, file: more}]\n";
    for task in 0..6 {
        project.write(&format!("bench/t{task}/task.yaml"), manifest);
    }
    run(&server(), &project, "--against main")
        .exits(0)
        .says("better than base: the mean score is up 0.5");
}

#[test]
fn a_mistake_in_the_variants_or_the_flags_is_named_before_the_run() {
    let project = project(1, "", "");
    let server = server();
    for (second, expected) in [
        ("b: {modle: x}", "v.yaml:3: variant b: unknown key `modle` (did you mean `model`?)"),
        ("b: {repeat: 3}", "--repeat is the same for all variants"),
        ("b: {max-turns: many}", "invalid value 'many' for '--max-turns <N>'"),
        ("b: {price: [3, 15]}", "`price` takes one value"),
        ("b: {config: }", "`config` takes one value"),
        ("b: {offline: false}", "cannot undo --offline"),
        ("b: {config: nowhere}", "variant b: --config: \"nowhere\" is neither a folder"),
        ("b: none", "write its flags as keys"),
        ("../b: {}", "names a folder"),
        ("summary.md: {}", "ends like a report's file"),
        ("A: {}", "is used twice"),
        ("", "has 1 variant"),
    ] {
        project.write("v.yaml", format!("variants:\n  a: {{}}\n  {second}\n"));
        run(&server, &project, "--variants v.yaml --offline --out out").exits(2).says(expected);
    }
    for (flags, expected) in [
        ("--against main --stop-early", "such as --repeat 10"),
        ("--against main --stop-early --repeat 3 --replay", "needs a live model"),
        ("--stop-early --repeat 3", "--against"),
        ("--against main --config .", "cannot be used with"),
        ("--against main --fail-fast", "cannot be used with"),
    ] {
        run(&server, &project, &format!("{flags} --out out")).exits(2).says(expected);
    }
    assert!(!project.path("out").exists() && server.requests().is_empty());
}

#[test]
fn compare_answers_in_both_directions() {
    let project = Project::new();
    project.store_run("low", &[("t", "PPPPFFFFFF")]).store_run("high", &[("t", "PPPPPPPPPP")]);
    project.store_run("near", &[("t", "PPPPPFFFFF")]);
    project.run_line("compare low high").exits(0).says("PASS a significant rise (p = 0.005)");
    for (runs, status, outcome) in
        [("low high", 0, "better"), ("high low", 1, "worse"), ("low near", 0, "inconclusive")]
    {
        let found = project.run_line(&format!("compare {runs} --json")).exits(status).result();
        assert_eq!(found["outcome"], outcome);
        let [low, high] = ["low", "high"].map(|end| found["difference"][end].as_f64().unwrap());
        assert_eq!(low < 0.0 && high > 0.0, outcome == "inconclusive", "{found}");
    }
    let found = project.run_line("compare low high --json").result();
    assert_eq!(found["base"]["costUsdPerSolved"], 0.625);
    assert_eq!(found["new"]["meanTurns"], 4.0);
}
