//! The cassette of an external agent's trial, and its replay with no key.

use serde_json::{Value, json};

use super::upstream::{Upstream, in_each_protocol_and_tier};
use super::*;

/// Replays the cassette of the trial that gave `recorded`.
fn replay(project: &Project, recorded: &Value, flags: &[&str]) -> Run {
    let cassette = format!("{}/cassette.yaml", recorded["folder"].as_str().unwrap());
    Run::of(command(project, flags).args(["--cassette", &cassette]))
}

#[test]
fn a_trial_with_subagents_replays_in_any_tier_to_the_same_result() {
    in_each_protocol_and_tier(|provider, tier| {
        let project = project("");
        let helper = |name: &str| {
            let turns = [bash(&format!("echo {name} > {name}")), say(name)];
            json!({"tool": "Agent", "input": {"prompt": format!("Write {name}.")}, "turns": turns})
        };
        let turns = [json!({"calls": [helper("a"), helper("b")]}), bash(FIX), say("Done.")];
        let recorded =
            Upstream::start(provider, &turns).run(command(&project, &["--sandbox", tier]));
        let recorded = recorded.exits(0).result();
        assert!(trial_file(&project, &recorded, "cassette.yaml").contains("source: recorded"));

        for other in tiers() {
            let replayed = replay(&project, &recorded, &["--sandbox", other]).exits(0).result();
            for field in ["trajectory", "files", "finalMessage", "turns", "agent"] {
                assert_eq!(replayed[field], recorded[field], "{field}");
            }
            assert_eq!(replayed["transcript"][0]["calls"][1]["subagent"][1]["text"], "b");
            assert_eq!([&replayed["drift"], &replayed["warnings"]], [&json!([]); 2]);
            assert_eq!(
                replayed["model"],
                json!({"id": recorded["model"]["id"], "source": "replay"})
            );
            assert_eq!(replayed["usage"]["costUsd"], 0.0);
        }
    });
}

#[test]
fn paths_and_handles_of_the_recording_are_mapped_to_those_of_the_replay() {
    for tier in tiers() {
        let project = project("");
        write_fake_agent(&project, json!({"handles": [r"job (\d+)"]}));
        let start = bash(r#"echo fixed > "$HOME/222.out"; echo job 222"#);
        let finish = bash("cp ${NANO_HOME}/111.out /workspace/answer");
        let cassette = json!([start["calls"][0].clone().with("handles", json!(["111"]))]);
        project.script("t", &[json!({"calls": cassette}), finish, say("Done.")]);
        let result =
            Run::of(&mut command(&project, &["--replay", "--sandbox", tier])).exits(0).result();

        let stored = trial_file(&project, &result, "cassette.yaml");
        assert!(stored.contains("cp ${NANO_HOME}/222.out /workspace/answer"), "{stored}");
        assert!(stored.contains("- '222'"), "{stored}");
    }
}

#[test]
fn a_replay_reports_drift_and_another_version() {
    let project = project("");
    project.write("t/input", "");
    let server = Server::start(&[bash("cat input"), bash(FIX), say("Done.")]);
    let recorded = run(&server, &project, &[]).exits(0).result();

    std::fs::remove_file(project.path("t/input")).unwrap();
    write_fake_agent(&project, json!({"version_command": "echo 2.0.0"}));
    let replayed = replay(&project, &recorded, &[]).exits(0).result();
    assert_eq!(
        replayed["drift"],
        json!([{"turn": 1, "tool": "Bash", "recorded": "ok", "replayed": "error"}])
    );
    assert_warns(&replayed, "recorded with fake 1.2.3, and this is 2.0.0");

    write_fake_agent(&project, json!({"command": "true"}));
    assert_warns(
        &replay(&project, &recorded, &[]).exits(1).result(),
        "3 turns of the cassette not played",
    );
}

#[test]
fn a_trial_that_reached_a_limit_replays_to_the_same_stop() {
    let project = project("");
    let server = Server::start(&[bash(FIX), bash("rm answer")]);
    let recorded = run(&server, &project, &["--max-cost", "0.0000001"]).exits(0).result();
    let replayed = replay(&project, &recorded, &[]).exits(0).result();
    assert_eq!([&recorded["stopReason"], &replayed["stopReason"]], ["max_cost"; 2]);
}

#[test]
fn a_side_call_is_replayed_apart_from_the_turns() {
    let project = project("");
    let body = json!({"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "A title?"}]});
    let first = json!([{"path": "/v1/messages", "body": body}]).to_string();
    write_fake_agent(&project, json!({"env": {"FAKE_FIRST": first}}));
    let server =
        Server::by_prompt(&[("A title?", &[say("The title")]), ("", &[bash(FIX), say("Done.")])]);
    let recorded = run(&server, &project, &[]).exits(0).result();
    let replayed = replay(&project, &recorded, &[]).exits(0).result();
    assert!(trial_file(&project, &replayed, "agent.log").contains("The title"));
    assert_eq!(replayed["turns"], 2);
}

#[test]
fn a_cassette_that_does_not_fit_the_agent_is_an_error() {
    let project = project("");
    let fails = |run: Run, why: &str| {
        assert_eq!(run.exits(2).says(why).result()["error"]["kind"], "cassette")
    };
    project.script("t", &[bash(FIX)]);
    fails(Run::of(&mut command(&project, &["--replay"])), "the agent needs turn 2");
    project.script("t", &[call("Edit", json!({})), say("Done.")]);
    fails(Run::of(&mut command(&project, &["--replay"])), "tools that fake does not have");

    run(&Server::start(&[bash(FIX), say("Done.")]), &project, &["--record"]).exits(0);
    Run::of(&mut command(&project, &["--replay"])).exits(0);
    fails(project.nano(&["run", "t", "--replay", "--json"]), "recorded with the agent fake");
}
