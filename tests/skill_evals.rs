//! `nano import skill-evals`.

use serde_json::{Value, json};

use crate::graders::scores;
use crate::judge::verdict;
use crate::support::*;

fn with_skill(evals: Value) -> Project {
    let project = Project::new();
    project
        .write("skills/folder/SKILL.md", "---\nname: deploy\ndescription: Deploys.\n---\nRun it.\n")
        .write_program("skills/folder/scripts/go.sh", "echo deployed")
        .write("skills/folder/evals/evals.json", evals.to_string());
    project
}

fn manifest(project: &Project, task: &str) -> Value {
    let text = project.read(&format!("out/{task}/task.yaml"));
    nano_run::yaml::parse(&text, "task.yaml".as_ref()).unwrap()
}

#[test]
fn a_case_becomes_a_task_whose_agent_has_the_skill_and_not_the_assertions() {
    let project = with_skill(json!({"skill_name": "deploy", "evals": [{
        "id": 1, "prompt": "Ship it.", "expected_output": "A hidden-fact.", "files": ["evals/files/a.csv"],
        "assertions": ["States the hidden-fact", {"id": "short", "text": "Is hidden-short"}],
    }]}));
    project
        .write("skills/folder/evals/files/a.csv", "1,2\n")
        .write("skills/folder/.gitignore", ".env\n");
    project.write("skills/folder/.env", "hidden-key");
    project.run_line("import skill-evals skills out").exits(0).says("1 task written");
    let work = [
        call("Skill", json!({"skill": "deploy"})),
        bash(
            ".claude/skills/deploy/scripts/go.sh; cat evals/files/a.csv; grep -r 'hidden[-]' . | wc -l",
        ),
        say("Done."),
    ];
    let server = Server::by_prompt(&[
        ("hidden-short", &[verdict(false, "No.")]),
        ("The criterion", &[verdict(true, "Yes.")]),
        ("Ship it.\n\nInput files: evals/files/a.csv", &work),
    ]);
    let run = Run::of(&mut server.command(&project, &["run", "out", "--json"])).exits(1);
    assert_eq!(run.observations()[1].trim(), "deployed\n1,2\n0");
    assert_eq!(scores(&run.result()), json!([1.0, 1.0, 0.0]));
    assert_eq!(run.result()["grades"][1]["name"], "states-the-hidden-fact");
    assert!(server.requests()[3].text.contains("A hidden-fact."));
    project.run_line("check out").exits(0);
}

#[test]
fn a_trigger_set_becomes_tool_graders() {
    let project = with_skill(json!([{"prompt": "Ship it.", "expected_output": "It ships."}]));
    let queries = json!([{"query": "Ship.", "should_trigger": true}, {"query": "Sing.", "should_trigger": false}]);
    project.write("skills/folder/trigger-evals.json", json!({"queries": queries}).to_string());
    project.run_line("import skill-evals skills/folder out").exits(0).says("3 tasks written");
    assert!(!project.path("out/deploy/1/.claude/skills/deploy/trigger-evals.json").exists());
    let always = Server::start(&[call("Skill", json!({"skill": "deploy"})), say("Done.")]);
    let run = Run::of(&mut always.command(&project, &["run", "out", "--tag", "skill-trigger"]));
    run.exits(1).says("PASS out/deploy/trigger-1").says("not met: skill-not-fired");
    project.run_line("check out").exits(0);
}

#[test]
fn each_spelling_of_an_assertion_reaches_a_judge_or_is_named() {
    let project = with_skill(json!({"test_cases": [
        {"id": "a", "question": "Q", "expectations": ["one"], "expected_behavior": "two", "must_not": ["x"]},
        {"id": "a", "prompt": "Q", "expected_skill": null, "assertions": [
            {"name": "n", "description": "three"}, {"type": "contains", "value": "four"},
            {"text": "five", "pattern": "5"}, "six", "six",
        ]},
        {"id": "inline", "prompt": "Q", "ground_truth": "seven", "files": [{"path": "a/b.txt", "content": "c"}]},
        {"id": "missing", "prompt": "Q", "files": ["gone.csv"]},
        {"id": "outside", "prompt": "Q", "files": ["../../secret"]},
        {"id": "answers", "prompt": "Q", "files": ["evals/evals.json"]},
        {"id": "reserved", "prompt": "Q", "files": [{"path": "task.yaml", "content": ""}]},
        {"id": "blank", "prompt": "Q", "assertions": [{"id": "b", "text": ""}]},
        {"id": "silent", "assertions": ["eight"]},
    ]}));
    project.write("secret", "").sh("skills/folder", "ln -s ../../secret link");
    project
        .run_line("import skill-evals skills/folder/evals/evals.json out")
        .exits(0)
        .says("3 tasks written to out, 6 skipped")
        .says("blank: its assertion 1 has no `text`")
        .says("if one is a check, add a grader: must_not")
        .says("missing: its input file `gone.csv` does not exist")
        .says("outside: its input `../../secret` is outside the skill's folder")
        .says("holds no file that the agent may see")
        .says("its input `task.yaml` has a name that a task cannot use")
        .says("skipped deploy/silent: it has no `prompt`")
        .says("skills/folder/link");
    let criteria = |task| {
        let graders = manifest(&project, task)["graders"].as_array().unwrap().clone();
        Value::from_iter(graders[1..].iter().map(|grader| grader["judge"].clone()))
    };
    assert_eq!(criteria("deploy/a"), json!(["one", "two"]));
    let typed = r#"The work meets this check: {"type":"contains","value":"four"}"#;
    let with_pattern = "five\nThe work meets this check: {\"pattern\":\"5\"}";
    assert_eq!(criteria("deploy/a-2"), json!(["three", typed, with_pattern, "six", "six"]));
    assert_eq!(manifest(&project, "deploy/a-2")["graders"][0]["max"], 0);
    assert!(criteria("deploy/inline").to_string().contains("seven"));
    assert_eq!(project.read("out/deploy/inline/a/b.txt"), "c");
    project.run_line("check out --no-run").exits(0);
}

#[test]
fn evals_without_their_skill_say_so_and_bad_files_are_named() {
    let project = with_skill(json!([]));
    let cases = "\u{feff}// Saved on Windows.\r\n[{\"prompt\": \"Q\", \"assertions\": [\"a\"],}, {\"query\": \"R\"}]";
    project.write("elsewhere/cases.json", cases);
    let run = project.run_line("import skill-evals elsewhere/cases.json bare").exits(0);
    run.says("Its tasks have no skill").says("skipped cases/trigger-2: it only checks whether");
    project
        .run_line("import skill-evals elsewhere/cases.json out --skill skills/folder")
        .says("2 tasks written");

    project.run_line("import skill-evals skills none").exits(2).says("evals.json: has no cases");
    project.write("skills/folder/evals/evals.json", "{\n\"evals\": [}");
    project.run_line("import skill-evals skills none").exits(2).says("evals.json:2: is not JSON");
    project
        .run_line("import skill-evals elsewhere none")
        .exits(2)
        .says("has no evals.json below it");
    project.write("deep.json", "[".repeat(100_000));
    project.run_line("import skill-evals deep.json none").exits(2).says("is not JSON");
}
