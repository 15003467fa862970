//! Recording and replay.

use nano_run::model::Cassette;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

const RECORDED: &str = "out/trials/t/1/cassette.yaml";

fn delegate(turns: &[Value]) -> Value {
    let input =
        json!({"description": "Help", "subagent_type": "general-purpose", "prompt": "Help."});
    json!({"calls": [{"tool": "Task", "input": input, "turns": turns}]})
}

#[test]
fn any_trial_replays_to_the_same_result_with_no_key_and_none_of_its_flags() {
    let first = bash("echo 1 >> log");
    let more = bash("echo 2 >> log");
    let costly = first.clone().with("usage", json!({"input": 1000}));
    let odd = json!({"calls": [{"tool": "Bash", "arguments": "{\"co"}, {"tool": "Nope"}, bash("rm log")["calls"][0]]});
    let discarded = json!([{"reply": more.clone().with("finish", "schema_enforcement_failed")}]);
    let overflowing = say("Done.").with("fault", "overflow");
    let slow = json!({"calls": [bash("sleep 600")["calls"][0], more["calls"][0]]});
    for (stop, flags, turns) in [
        (
            "end_turn",
            "",
            vec![first.clone(), odd, delegate(&[more.clone(), say("Helped.")]), say("Done.")],
        ),
        (
            "end_turn",
            "",
            vec![
                first.clone().with("faults", discarded),
                say("Done.").with("faults", json!(["overflow"])),
            ],
        ),
        ("end_turn", "", vec![delegate(&[first.clone(), overflowing.clone()]), say("Done.")]),
        ("max_turns", "--max-turns 1", vec![first.clone(), more.clone()]),
        ("max_turns", "--max-turns 2", vec![delegate(&[first.clone(), more.clone()])]),
        ("max_cost", "--price 1000,0 --max-cost 1", vec![costly, more.clone()]),
        ("max_tokens", "", vec![first.clone(), more.clone().with("finish", "max_tokens")]),
        ("refusal", "", vec![say("No.").with("finish", "refusal")]),
        ("context_full", "", vec![first.clone(), overflowing]),
        ("stalled", "", vec![bash("true"); 9]),
        ("timeout", "--timeout 1", vec![slow]),
    ] {
        let project = Project::with_task(
            "oracle: grep -c . log\npermissions: {deny: ['Bash(rm *)']}\nlimits: {command: 2s}",
        );
        let flags: Vec<_> = flags.split_whitespace().chain(["--out", "out"]).collect();
        let live = Server::start(&turns).run(&project, &flags).result();
        assert_eq!(live["stopReason"], stop, "{live}");
        let replayed = project
            .nano(&["run", "t", "--json", "--cassette", RECORDED, "--out", "again"])
            .result();
        for field in [
            "verdict",
            "stopReason",
            "trajectory",
            "files",
            "denied",
            "finalMessage",
            "turns",
            "drift",
        ] {
            assert_eq!(replayed[field], live[field], "{field} of a trial that stopped with {stop}");
        }
        assert_eq!(replayed["model"], json!({"id": "claude-haiku-5-5", "source": "replay"}));
        assert_eq!(project.read("again/trials/t/1/cassette.yaml"), project.read(RECORDED));
    }
}

#[test]
fn a_recording_reads_as_a_person_would_write_it() {
    let write = call("Write", json!({"file_path": "a.py", "content": "def f():\n    return 1\n"}));
    let project = Project::with_task("oracle: 'true'");
    let server = Server::start(&[write.with("text", "Writing it."), say("Done.")]);
    server.run(&project, &["--out", "out"]).exits(0);
    let recorded = project.read(RECORDED);
    let (head, turns) = recorded.split_once("turns:\n").unwrap();
    assert!(
        head.starts_with("version: 1\nsource: recorded\nmodel: claude-haiku-5-5\ndate: 20"),
        "{head}"
    );
    let expected = "\
- text: Writing it.
  calls:
  - tool: Write
    input:
      file_path: a.py
      content: |
        def f():
            return 1
    outcome: ok
- text: Done.
";
    assert_eq!(turns, expected);
}

#[test]
fn record_stores_the_cassette_in_the_task_only_after_a_pass() {
    let project = Project::with_task("oracle: test -e fixed");
    Server::start(&[say("No idea.")]).run(&project, &["--record"]).exits(1);
    assert!(!project.path("t/cassette.yaml").exists());
    Server::start(&[bash("touch fixed"), say("Done.")]).run(&project, &["--record"]).exits(0);
    let kept = project.read("t/cassette.yaml");
    Server::start(&[say("No idea.")]).run(&project, &["--record"]).exits(1);
    assert_eq!(project.read("t/cassette.yaml"), kept);
    project.nano(&["run", "t", "--replay"]).exits(0).says("replayed");
}

#[test]
fn a_replay_warns_of_what_changed_since_the_recording() {
    let manifest = "prompt: Do it.\noracle: 'true'\n";
    let project = Project::new();
    project.write("t/task.yaml", manifest);
    Server::start(&[say("Done.")]).run(&project, &["--record"]).exits(0);
    for (manifest, changed) in [
        (manifest.to_owned(), ""),
        (manifest.replace("Do it", "Do more"), "the prompt changed"),
        (format!("{manifest}system: Be brief."), "the instructions changed"),
        (format!("{manifest}permissions: {{deny: [Bash]}}"), "the tools changed"),
    ] {
        project.write("t/task.yaml", manifest);
        let result = project.nano(&["run", "t", "--replay", "--json"]).exits(0).result();
        let warning = result["warnings"][0].as_str().unwrap_or("");
        assert_eq!(warning.split(" since").next().unwrap(), changed);
    }
}

#[test]
fn drift_names_the_turn_and_both_outcomes() {
    let expecting = |command, outcome| json!({"calls": [{"tool": "Bash", "input": {"command": command}, "outcome": outcome}]});
    let project = Project::with_task("oracle: 'true'\npermissions: {deny: ['Bash(rm *)']}");
    let turns = [
        expecting("true", "ok"),
        bash("false"),
        expecting("rm x", "ok"),
        delegate(&[expecting("true", "error"), say("Helped.")]),
    ];
    let expected = json!([
        {"turn": 3, "tool": "Bash", "recorded": "ok", "replayed": "denied"},
        {"turn": 4, "tool": "Bash", "recorded": "error", "replayed": "ok"},
    ]);
    assert_eq!(project.play(&turns, &[]).exits(0).result()["drift"], expected);
}

#[test]
fn a_cassette_that_runs_out_is_an_error_that_says_what_to_do() {
    for (cassette, message) in [
        (json!({"turns": [bash("true")]}), "needs turn 2; end it with a turn that has no calls"),
        (json!({"turns": [delegate(&[]), say("Done.")]}), "the subagent of call 1 in turn 1"),
        (json!({"turns": [], "stop": "interrupted"}), "stopped there (`interrupted`)"),
    ] {
        let project = Project::with_task("oracle: 'true'");
        project.write("t/cassette.yaml", cassette.to_string());
        let run = project.nano(&["run", "t", "--replay", "--json"]).exits(2).says(message);
        assert_eq!(run.result()["error"]["kind"], "cassette");
    }
}

#[test]
fn a_wrong_cassette_gets_its_line_and_the_fix() {
    let project = Project::with_task("oracle: 'true'");
    for (cassette, place, fix) in [
        ("version: 2\nturns: []", "cassette.yaml", "upgrade nano"),
        ("version: 1\nturn: []", "cassette.yaml:2", "did you mean `turns`?"),
        ("turns:\n- text: Hi.\n  call: []", "cassette.yaml:3", "did you mean `calls`?"),
        (
            "turns:\n- calls:\n  - tool: LS\n    outcome: okay",
            "cassette.yaml:4",
            "did you mean `ok`?",
        ),
        ("turns:\n- calls:\n  - tool: Bash\n    input: ls", "cassette.yaml:4", "expected a map"),
        ("turns:\n- Done.", "cassette.yaml:2", "a map with `text`, `calls` or both"),
        ("", "cassette.yaml", "turns"),
    ] {
        project
            .write("t/cassette.yaml", cassette)
            .nano(&["run", "t", "--replay"])
            .exits(2)
            .says(place)
            .says(fix);
    }
    std::fs::File::create(project.path("t/cassette.yaml")).unwrap().set_len(65 << 20).unwrap();
    project.nano(&["run", "t", "--replay"]).exits(2).says("limit of 64 MiB");
}

#[test]
fn a_cassette_as_windows_saves_it_works_like_a_clean_one() {
    let cassette = "\u{feff}---\nversion: '1'\nturns: # mine\n- text:\n  calls:\n  - tool: LS\n    input:\n  - tool: Write\n    input:\n      file_path: a\n      content: |\n        é\n- text: Done.\n  calls:\n";
    let project = Project::with_task("oracle: 'true'");
    project.write("t/cassette.yaml", cassette.replace('\n', "\r\n"));
    let result = project.nano(&["run", "t", "--replay", "--json"]).exits(0).result();
    assert_eq!([&result["files"]["a"], &result["transcript"][0]["text"]], ["é\n", ""]);
}

fn awkward_text() -> impl Strategy<Value = String> {
    let words = [
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        " ",
        "  ",
        "\t",
        "\0",
        "\u{1b}",
        "\u{7f}",
        "\u{85}",
        "\u{a0}",
        "\u{2028}",
        "\u{2029}",
        "\u{feff}",
        "\u{ffff}",
        "---",
        "...",
        "- ",
        ": ",
        " #",
        "? ",
        "|",
        ">",
        "'",
        "\"",
        "\\",
        "*a",
        "&a",
        "!a",
        "%",
        "<<",
        "[",
        "{",
        "}",
        ",",
        "~",
        "null",
        "true",
        "no",
        "0",
        "007",
        "0x1F",
        "0o7",
        "1e3",
        "1e999",
        "-",
        "+",
        ".inf",
        ".nan",
        "1_000",
        "99999999999999999999999999999999999999999",
        "é",
        "😀",
        "word",
    ];
    let word = prop_oneof![
        20 => prop::sample::select(words.to_vec()).prop_map(str::to_owned),
        2 => any::<char>().prop_map(String::from),
        1 => Just("[{".repeat(100)),
    ];
    prop::collection::vec(word, 0..6).prop_map(|words| words.concat())
}

fn any_input() -> impl Strategy<Value = Value> {
    let object =
        |value| prop::collection::vec((awkward_text(), value), 0..4).prop_map(Value::from_iter);
    let leaf = prop_oneof![
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<u64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        6 => awkward_text().prop_map(Value::from),
    ];
    let value = leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
    });
    object(value.boxed())
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_input_and_text_survive_a_cassette_exactly(input in any_input(), text in awkward_text()) {
        let turn = json!({"text": text, "summary": text, "calls": [{"tool": text, "input": input, "malformed": text}]});
        let written: Cassette = serde_json::from_value(json!({"turns": [turn, say(&text)]})).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let yaml = written.render().unwrap();
        std::fs::write(&file, &yaml).unwrap();
        // As text, so that the order of keys and the sign of a zero count.
        let read = Cassette::load(file.path()).map(|read| json!(read).to_string());
        prop_assert_eq!(read, Ok(json!(written).to_string()), "{}", yaml);
    }
}

#[test]
fn the_shipped_recording_of_a_real_model_replays() {
    let project = Project::new();
    let task = shipped("tasks/greeting");
    let root = shipped("");
    let args = ["run", task.to_str().unwrap(), "--root", root.to_str().unwrap(), "--json"];
    let result = project.nano(&args).exits(0).result();
    assert_eq!(result["model"], json!({"id": "smollm2", "source": "replay"}));
    assert_eq!((&result["stopReason"], &result["drift"]), (&json!("max_turns"), &json!([])));
}

#[test]
fn a_cassette_past_a_limit_is_refused_without_being_read_whole() {
    let project = Project::with_task("oracle: 'true'");
    project.write("t/cassette.yaml", format!("turns:\n{}x", "- ".repeat(1_000_000)));
    project.run_line("run t --replay").exits(2).says("cassette.yaml:2").says("nested deeper");
    // Reading all of this sparse file would take hours.
    let file = std::fs::File::create(project.path("t/cassette.yaml")).unwrap();
    file.set_len(1 << 40).unwrap();
    project.run_line("run t --replay").exits(2).says("larger than the limit of 64 MiB");
}
