//! Setup, `requires`, passed variables and `--offline`.

use serde_json::json;

use crate::support::*;

const SECRET: &str = "s3cret-token-value";

#[test]
fn the_agent_and_the_oracle_each_get_the_workspace_and_home_that_setup_left() {
    for tier in tiers() {
        let project = Project::with_task(
            "setup: echo made > made; echo cached > ~/cache; pwd > where\n\
             oracle: test $(cat ~/cache) = cached && test ! -e ~/planted && test -f $(cat where)/made",
        );
        let turns = [bash("cat made ~/cache; echo changed > ~/cache; touch ~/planted")];
        let run = project.play(&turns, &["--sandbox", tier]).exits(0);
        assert_eq!(run.observations()[0].trim_end(), "made\ncached");
        assert_eq!(run.result()["files"], json!({}), "what setup made is no change");
    }
}

#[test]
fn setup_runs_once_for_all_trials_where_the_paths_are_stable() {
    for tier in tiers() {
        let project = Project::with_task("setup: 'true'\noracle: 'true'");
        let server = Server::start(&[say("Done.")]);
        let args = ["run", "t", "--events", "--repeat", "3", "--sandbox", tier];
        let events = Run::of(&mut server.command(&project, &args)).exits(0).results();
        let setups = events.iter().filter(|event| event["type"] == "setup_started").count();
        assert_eq!(setups, if tier == "namespaces" { 1 } else { 3 });
    }
}

#[test]
fn a_failed_setup_is_an_error_that_shows_the_end_of_its_log() {
    let project =
        Project::with_task("setup: seq 5000; echo no such package >&2; exit 7\noracle: 'true'");
    let server = Server::start(&[say("Done.")]);
    Run::of(&mut server.command(&project, &["run", "t", "--out", "out"]))
        .exits(2)
        .says("exited 7")
        .says("| 5000\n  | no such package");
    assert!(server.requests().is_empty());
    assert!(project.read("out/trials/t/1/setup.log").starts_with("1\n2\n"));
    assert!(project.read("out/trials/t/1/result.json").contains(r#""kind": "setup""#));
}

#[test]
fn setup_has_a_time_limit() {
    let project = Project::with_task("setup: {run: sleep 600, timeout: 1s}\noracle: 'true'");
    project.play(&[], &[]).exits(2).says("timed out after 1s");
}

#[test]
fn a_missing_requirement_is_an_error_before_any_model_call() {
    for setup in ["", "setup: frobnicate install"] {
        let project =
            Project::with_task(&format!("requires: [sh, frobnicate]\noracle: 'true'\n{setup}"));
        let server = Server::start(&[say("Done.")]);
        let result = server.run(&project, &[]).exits(2).says("requires frobnicate").result();
        assert_eq!(result["error"]["kind"], "task");
        assert!(server.requests().is_empty());
    }
}

#[test]
fn a_passed_variable_reaches_only_its_scope() {
    let scopes =
        [("TOKEN", "yyy"), ("setup:TOKEN", "ynn"), ("oracle:TOKEN", "nny"), ("PATH", "nnn")];
    let probe = r#"if [ -n "$TOKEN" ]; then printf y; else printf n; fi"#;
    for (flag, expected) in scopes {
        let project =
            Project::with_task(&format!("setup: {probe} > seen\noracle: cat seen; {probe}"));
        project.script("t", &[bash(&format!("{probe} >> seen")), say("Done.")]);
        let mut command = project.command(&["run", "t", "--replay", "--json", "--pass-env", flag]);
        let result = Run::of(command.env("TOKEN", SECRET)).exits(0).result();
        assert_eq!(result["oracle"]["outputTail"], expected, "{flag}");
    }
}

#[test]
fn a_passed_value_is_in_no_output_and_no_request() {
    let project = Project::with_task("setup: echo $TOKEN\noracle: echo $TOKEN; exit 1");
    project.write("t/test.sh", "");
    let server =
        Server::start(&[bash("echo $TOKEN | tee leak test.sh; touch $TOKEN"), say("Done.")]);
    let mut command =
        server.command(&project, &["run", "t", "--out", "out", "--pass-env", "TOKEN"]);
    let run = Run::of(command.env("TOKEN", SECRET)).exits(1).says("***");
    let mut outputs = vec![run.stdout, run.stderr];
    outputs.extend(server.requests().iter().map(|request| request.body.to_string()));
    let files = walkdir::WalkDir::new(project.path("out")).into_iter().map(Result::unwrap);
    let files: Vec<_> = files.filter(|entry| entry.file_type().is_file()).collect();
    assert!(files.len() >= 12, "{files:?}");
    outputs.extend(files.iter().map(|file| std::fs::read_to_string(file.path()).unwrap()));
    for output in outputs {
        assert!(!output.contains(SECRET), "{output}");
    }
}

#[test]
fn no_cut_of_long_output_leaves_half_a_secret() {
    let token = "firsthalf0-1secondhalf";
    // The token straddles both cuts of an output of which `half` bytes are kept at each end.
    let long = |half: usize| {
        format!("printf %0{0}d 0; printf $TOKEN$TOKEN; printf %0{0}d 0", half - token.len() / 2)
    };
    let project = Project::with_task(&format!("setup: {0}\noracle: {0}", long(1 << 19)));
    let line = "printf '%01989d%s%090d%s%02000d' 0 $TOKEN 0 MARK 0 > line";
    let turns = [
        bash(&long(15_000)),
        bash(line),
        call("Read", json!({"file_path": "line"})),
        call("Grep", json!({"pattern": "0MARK", "output_mode": "content"})),
        say("Done."),
    ];
    project.script("t", &turns);
    let mut command = project.line("run t --replay --json --out out --pass-env TOKEN");
    let seen = Run::of(command.env("TOKEN", token)).exits(0).observations();
    let logs = ["setup", "oracle"].map(|log| project.read(&format!("out/trials/t/1/{log}.log")));
    for text in [&seen[0], &logs[0], &logs[1]] {
        assert_contains(&text.replace("00", ""), &["***\n[22 of ", " bytes left out]\n***"]);
    }
    assert_contains(&seen[2], &["0***… [line of"]);
    assert_contains(&seen[3], &["…***0"]);
    for text in seen.iter().chain(&logs) {
        assert!(!text.contains("half"), "{}", text.replace("00", ""));
    }
}

#[test]
fn a_variable_that_is_not_set_is_bad_usage() {
    let project = Project::with_task("oracle: 'true'");
    project.play(&[], &["--pass-env", "UNSET_TOKEN"]).exits(2).says("is not set");
    project.play(&[], &["--pass-env", "agent:PATH"]).exits(2).says("setup:NAME or oracle:NAME");
}

#[test]
fn offline_keeps_a_pass_but_does_not_blame_the_agent_for_a_fail() {
    let offline = |oracle: &str| {
        Project::with_task(&format!("network: true\noracle: {oracle}")).play(&[], &["--offline"])
    };
    offline("exit 0").exits(0).says("--offline withheld it");
    offline("exit 1").exits(2).says("may not be the agent's fault");
}
