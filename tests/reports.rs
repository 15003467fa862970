//! The closing table, and the reports in a run's folder.

use std::process::Command;

use quick_xml::events::Event;
use serde_json::{Value, json};

use crate::support::*;

const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!-- ]]> `` | & \"\u{0}\u{1b}[31m\u{ffff}\n\
                       ::error::forged\n##[error]forged [[ATTACHMENT|/etc/hostname]]";

/// The names of the elements, in order. Panics if the file is not well-formed.
fn elements(xml: &str) -> Vec<String> {
    assert!(!xml.contains(|c: char| (c < ' ' && c != '\n' && c != '\t') || c == '\u{ffff}'));
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut names = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                names.push(String::from_utf8(tag.name().as_ref().to_vec()).unwrap());
            }
            Event::Eof => return names,
            _ => {}
        }
    }
}

/// One of the page's blocks of data.
fn block(page: &str, name: &str) -> Value {
    let (_, rest) = page.split_once(&format!("id=\"data-{name}\">")).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn the_summary_weighs_tasks_alike_and_keeps_errors_apart() {
    let project = Project::new();
    project.store_run("run", &[("a", "PPP"), ("b", "PFE"), ("c", "FE-"), ("d", "EEE")]);
    project.nano(&["report", "run"]).exits(2).says("50% (95% interval").says("from 3 tasks");
    let summary = project.read_json("run/summary.json");
    for (pointer, expected) in [
        ("/passRate", json!(0.5)),
        ("/samples", json!(6)),
        ("/trials/errors", json!(6)),
        ("/errorKinds", json!({"model": 5, "never_started": 1})),
        ("/flaky", json!(["b"])),
        ("/passK/1", json!({"k": 2, "any": 1.0, "all": 0.5, "tasks": 2})),
        ("/usage/costUsd", json!(2.75)),
        ("/meanTurns", json!(4.0)),
        ("/tasks/3/passRate", json!(null)),
    ] {
        assert_eq!(summary.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn replays_of_a_task_are_one_sample() {
    let project = Project::new();
    project.store_run("once", &[("t", "P")]).store_run("five", &[("t", "PPPPP")]);
    for trial in 1..=5 {
        let replayed = json!({"model": {"id": "test-model", "source": "replay"}});
        project.replace_fields(&format!("five/trials/t/{trial}/result.json"), replayed);
    }
    project.nano(&["report", "once"]).exits(0);
    project.nano(&["report", "five"]).exits(0).says("count as one sample");
    let [once, five] =
        ["once", "five"].map(|run| project.read_json(&format!("{run}/summary.json")));
    for figure in ["samples", "interval", "passK"] {
        assert_eq!(five[figure], once[figure]);
    }
}

#[test]
fn a_result_that_is_not_this_trials_is_an_error() {
    for change in [
        json!({"settingsHash": "other"}),
        json!({"trial": 2}),
        json!({"task": "u"}),
        json!({"verdict": null}),
    ] {
        let project = Project::new();
        project
            .store_run("run", &[("t", "P")])
            .replace_fields("run/trials/t/1/result.json", change);
        project.nano(&["report", "run"]).exits(2).says("0 passed");
    }
}

#[test]
fn an_unknown_price_makes_the_total_unknown() {
    let project = Project::new();
    project.store_run("run", &[("t", "PP")]);
    let mut usage = project.read_json("run/trials/t/1/result.json")["usage"].take();
    usage["costUsd"] = Value::Null;
    project.replace_fields("run/trials/t/1/result.json", json!({"usage": usage}));
    project.nano(&["report", "run"]).exits(0).says("unknown");
    assert_eq!(project.read_json("run/summary.json")["usage"]["costUsd"], Value::Null);
}

#[test]
fn the_printed_command_reproduces_the_failure_whatever_the_task_is_called() {
    for name in ["it's $(a) `task`", "two\nlines ##[error]"] {
        let project = Project::new();
        for task in ["s/plain", &format!("s/{name}")] {
            project.write(&format!("{task}/task.yaml"), "prompt: Go.\noracle: test -e made\n");
            project.script(task, &[bash("touch made"), say("Done.")]);
        }
        let run = project.nano(&["run", "s", "--replay", "--permission-mode", "plan"]).exits(1);
        let mut commands = run.stdout.lines().filter_map(|line| line.trim().strip_prefix("$ "));
        let command = commands.find(|command| !command.contains("plain")).unwrap();
        assert!(command.contains("--cassette") && !command.contains("##["), "{command}");

        let nano = project.command(&[]);
        let mut shell = Command::new("bash");
        shell.env_clear().envs(nano.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let script = format!("nano() {{ \"$0\" \"$@\"; }}; {command} --json");
        shell.args(["-c", &script, &nano_binary()]).current_dir(project.path(""));
        let again = Run::of(&mut shell).exits(1).result();
        assert_eq!(again["task"], format!("s/{name}"));
        assert_eq!(again["denied"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn the_table_says_what_the_oracle_objected_to() {
    let node =
        "  throw new AssertionError(obj);\nAssertionError [ERR_ASSERTION]: 1 == 2\nNode.js v22";
    let failed =
        json!([{"name": "fine", "status": "passed"}, {"name": "edge", "status": "failed"}]);
    for (output, tests, clue) in [
        (node, json!([]), "AssertionError [ERR_ASSERTION]: 1 == 2"),
        ("test a ... ok\ntest b ... FAILED\nerror: test failed", json!([]), "test b ... FAILED"),
        ("comparing\nwanted a b, got a  b\n\n", json!([]), "wanted a b, got a  b"),
        (node, failed, "failed: edge"),
    ] {
        let oracle = json!({"timedOut": false, "outputTail": output, "tests": tests});
        let project = Project::new();
        project.store_run("run", &[("t", "F")]);
        let fields = json!({"oracle": oracle, "stopReason": "max_turns"});
        project.replace_fields("run/trials/t/1/result.json", fields);
        let why = format!("stopped by max_turns, and the oracle exited 1\n      | {clue}\n");
        project.nano(&["report", "run"]).exits(1).says(&why);
    }
}

#[test]
fn a_fail_is_reproduced_without_the_model_and_an_error_with_it() {
    let project = Project::new();
    let flags = json!({"flags": ["--model", "m", "--no-prompt-cache", "--max-turns", "3"]});
    project.store_run("run", &[("t", "FE")]).replace_fields("run/run.json", flags);
    project.write("run/trials/t/1/cassette.yaml", "").write("run/trials/t/2/cassette.yaml", "");
    project
        .nano(&["report", "run"])
        .says("$ nano run t --max-turns 3 --cassette run/trials/t/1/cassette.yaml\n")
        .says("$ nano run t --model m --no-prompt-cache --max-turns 3\n");
}

#[test]
fn a_lone_trial_ends_with_its_verdict_and_still_has_every_report() {
    let project = Project::with_task("oracle: 'false'");
    project.script("t", &[say("Done.")]);
    let run =
        project.nano(&["run", "t", "--replay", "--out", "run", "--junit", "new/j.xml"]).exits(1);
    assert!(run.stdout.lines().last().unwrap().starts_with("FAIL t"), "{run:?}");
    assert_eq!(run.stderr, "results: run\n");
    assert_eq!(project.read("new/j.xml"), project.read("run/junit.xml"));
    assert!(project.read("run/summary.md").starts_with("## nano: FAIL (0 passed, 1 failed"));
    assert_eq!(block(&project.read("run/report.html"), "trial-0-1")["oracleExit"], 1);
}

#[test]
fn junit_tells_a_failure_from_an_error() {
    let project = Project::new();
    project.store_run("run", &[("t", "PFE-")]).nano(&["report", "run"]).exits(2);
    let xml = project.read("run/junit.xml");
    let cases = elements(&xml).into_iter().skip_while(|name| name != "testcase");
    assert_eq!(
        Vec::from_iter(cases).join(" "),
        "testcase testcase failure testcase error testcase error"
    );
    assert!(xml.contains(r#"tests="4" failures="1" errors="2" time="4.500""#), "{xml}");
}

#[test]
fn binary_output_leaves_every_report_well_formed() {
    let binary = r"printf '\377\000\033[31m'";
    let project = Project::with_task(&format!("oracle: |\n  {binary}; exit 1"));
    project.play(&[bash(binary)], &["--out", "run"]).exits(1);
    assert!(elements(&project.read("run/junit.xml")).contains(&"failure".to_owned()));
    let shown = block(&project.read("run/report.html"), "trial-0-1");
    assert!(shown["logs"]["oracle"].as_str().unwrap().starts_with('\u{fffd}'));
    assert_eq!(
        project.read_json("run/trials/t/1/trajectory.atif.json")["extra"]["verdict"],
        "fail"
    );
}

#[test]
fn text_from_a_task_or_a_model_stays_text_everywhere() {
    let project = Project::new();
    let id = "<b>`a`|\n::error::forged";
    project.store_run("base", &[(id, "PP")]).store_run("run", &[(id, "FP")]);
    project.replace_fields("run/run.json", json!({"model": {"id": HOSTILE, "source": "live"}}));
    let oracle = json!({"timedOut": false, "outputTail": HOSTILE, "tests": []});
    let fields = json!({"reason": HOSTILE, "prompt": HOSTILE, "tags": [HOSTILE], "oracle": oracle});
    project.replace_fields(&format!("run/trials/{id}/1/result.json"), fields);
    let run = project.nano(&["report", "run", "--baseline", "base"]).exits(0);

    let [markdown, xml, page] =
        ["summary.md", "junit.xml", "report.html"].map(|name| project.read(&format!("run/{name}")));
    for log in [&run.stdout, &run.stderr, &markdown, &xml] {
        assert!(log.contains("forged") && !log.contains("##[") && !log.contains('\u{1b}'), "{log}");
        assert!(!log.lines().any(|line| line.trim_start().starts_with("::")), "{log}");
    }
    assert!(markdown.contains("`` <b>`a`| ::error::forged ``"), "{markdown}");
    assert!(!elements(&xml).contains(&"img".to_owned()) && !xml.contains("[[ATTACHMENT|"));
    assert!(!page.contains("<img") && !page.contains("<!--") && !page.contains("<b>"));
    assert_eq!(block(&page, "trial-0-1")["prompt"], HOSTILE);
}

#[test]
fn the_step_summary_is_appended_to_within_githubs_limit() {
    const LIMIT: usize = 1 << 20;
    let project = Project::new();
    project.store_run("run", &Vec::from_iter((0..60).map(|task| (format!("t{task}"), "F"))));
    for (room, says) in [(LIMIT, "and 10 more"), (2000, "and 50 more"), (10, "")] {
        let before = "x".repeat(LIMIT - room);
        project.write("step.md", &before);
        let mut command = project.command(&["report", "run"]);
        let run = Run::of(command.env("GITHUB_STEP_SUMMARY", "step.md")).exits(1);
        let after = project.read("step.md");
        assert!(after.len() <= LIMIT && after.strip_prefix(&before).unwrap().contains(says));
        assert_eq!(run.stderr.contains("1 MiB"), says.is_empty());
    }
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_that_no_gate_forgives() {
    let project = Project::new();
    project.store_run("run", &[("t", "P")]).write("run/junit.xml/in-the-way", "");
    let run = project.nano(&["report", "run", "--max-errors", "9"]).exits(2).says("run/junit.xml");
    assert!(run.stdout.lines().last().unwrap().starts_with("ERROR"));
    assert!(project.path("run/report.html").exists());
    assert_eq!(project.read_json("run/summary.json")["verdict"], "error");
}

#[test]
fn the_page_cuts_a_huge_trial_and_says_so() {
    let project = Project::with_task("oracle: 'true'");
    project.play(&[bash("true")], &["--out", "run"]).exits(0);
    let path = "run/trials/t/1/result.json";
    let mut turn = project.read_json(path)["transcript"][0].take();
    turn["text"] = json!("long ".repeat(4000));
    project.replace_fields(path, json!({"transcript": vec![turn; 100]}));
    project.write("run/trials/t/1/changes.patch", "+line\n".repeat(500_000));
    project.nano(&["report", "run"]).exits(0);
    let page = project.read("run/report.html");
    assert!(page.len() < 1_200_000, "{}", page.len());
    let shown = block(&page, "trial-0-1");
    assert!(shown["transcript"][99]["text"].as_str().unwrap().contains("of 20000 bytes left out"));
    assert!(shown["logs"]["changes"].as_str().unwrap().contains("of 3000000 bytes left out"));
}

#[test]
fn the_page_is_bounded_and_gives_failures_the_most_room() {
    let project = Project::new();
    project.store_run("run", &[("t", &"PF".repeat(28))]).write("log", "x".repeat(130_000));
    for trial in 1..=56 {
        for name in ["changes.patch", "tampered.patch", "oracle.log", "setup.log"] {
            let log = project.path(&format!("run/trials/t/{trial}/{name}"));
            std::fs::hard_link(project.path("log"), log).unwrap();
        }
    }
    project.nano(&["report", "run"]).exits(1);
    let page = project.read("run/report.html");
    assert!(page.len() < 24 << 20, "{}", page.len());
    let shown = |trial| block(&page, trial)["logs"]["oracle"].as_str().unwrap().len();
    assert!(shown("trial-0-1") < 40_000 && shown("trial-0-2") == 130_000);
}

#[test]
fn atif_pairs_each_call_with_its_result_and_embeds_subagents() {
    let project = Project::with_task("oracle: 'true'\npermissions: {deny: ['Bash(rm *)']}");
    let input = json!({"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"});
    let task =
        json!({"calls": [{"tool": "Task", "input": input, "turns": [bash("ls"), say("Empty.")]}]});
    project.play(&[bash("rm -r x"), task], &["--out", "run"]).exits(0);
    let atif = project.read_json("run/trials/t/1/trajectory.atif.json");
    let denied = &atif["steps"][1];
    let delegated = &atif["steps"][2]["observation"]["results"][0];
    let observed = &denied["observation"]["results"][0];
    assert_eq!(observed["source_call_id"], denied["tool_calls"][0]["tool_call_id"]);
    assert_eq!(observed["extra"]["outcome"], "denied");
    let subagent = &atif["subagent_trajectories"][0];
    assert_eq!(delegated["subagent_trajectory_ref"][0]["trajectory_id"], subagent["trajectory_id"]);
    assert_eq!(
        subagent["steps"][0],
        json!({"step_id": 1, "source": "user", "message": "Look around."})
    );
    assert_eq!(
        (&atif["final_metrics"]["total_steps"], &atif["steps"][3]["message"]),
        (&json!(4), &json!("Done."))
    );
}

#[test]
fn trials_that_were_cut_short_do_not_crowd_out_the_real_failures() {
    let project = Project::new();
    project.store_run("run", &[("a", "E"), ("b", "E"), ("c", "F"), ("d", "E")]);
    for (task, kind) in [("a", "interrupted"), ("b", "budget")] {
        let error = json!({"error": {"kind": kind, "message": kind}});
        project.replace_fields(&format!("run/trials/{task}/1/result.json"), error);
    }
    let run = project.nano(&["report", "run"]).exits(2).says("1 interrupted");
    let rows = run.stdout.lines().filter(|line| line.len() == "ERROR a".len());
    assert_eq!(Vec::from_iter(rows), ["ERROR d", "FAIL  c", "ERROR b"]);
    assert!(project.read("run/junit.xml").contains(r#"message="interrupted""#));
}
