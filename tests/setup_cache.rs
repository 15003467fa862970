//! Setup steps, and the cache of their output.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

/// Each run of this step leaves another `deps/id`, and lists what it could see.
const INSTALL: &str = "mkdir -p deps; ls -A > deps/seen; cp lock deps/lock; \
                       od -An -N8 -tx8 /dev/urandom | tee deps/id ~/id; pwd -P > deps/path";

fn write_task(project: &Project, name: &str, setup: Value, oracle: &str) {
    let manifest = json!({"prompt": "Do it.", "setup": setup, "oracle": oracle, "report": ["deps/id", "deps/seen"]});
    project.write(&format!("{name}/task.yaml"), manifest.to_string());
    project.write(&format!("{name}/lock"), "1\n").write(&format!("{name}/source"), name);
    project.script(name, &[say("Done.")]);
}

fn cached_task(oracle: &str) -> Project {
    let project = Project::new();
    write_task(&project, "t", json!([{"run": INSTALL, "cache": ["lock"]}]), oracle);
    project
}

fn run(project: &Project, task: &str, flags: &[&str]) -> Run {
    project.nano(&[&["run", task, "--replay", "--json", "--cache-dir", "cache"], flags].concat())
}

fn install_id(run: Run) -> Value {
    let id = run.exits(0).result()["files"]["deps/id"].clone();
    assert!(id.is_string());
    id
}

fn cached_files(project: &Project) -> Vec<Vec<u8>> {
    let files = walkdir::WalkDir::new(project.path("cache")).into_iter().map(Result::unwrap);
    files
        .filter(|file| file.file_type().is_file())
        .map(|file| fs::read(file.path()).unwrap())
        .collect()
}

fn cache_holds(project: &Project, text: &str) -> bool {
    cached_files(project).iter().any(|content| String::from_utf8_lossy(content).contains(text))
}

#[test]
fn a_cached_step_runs_again_only_when_what_it_sees_changes() {
    for tier in tiers() {
        let project = cached_task(
            "cmp deps/id ~/id && cmp lock deps/lock && test -f source && test $(pwd -P) = $(cat deps/path)",
        );
        let id = |flags: &[&str]| {
            install_id(run(&project, "t", &[&["--sandbox", tier], flags].concat()))
        };
        let first = id(&[]);
        project.write("t/source", "changed");
        let again = run(&project, "t", &["--sandbox", tier]).says("setup, from the cache").result();
        assert_eq!(again["files"]["deps/id"], first, "{tier}");
        assert_eq!(again["files"]["deps/seen"], "deps\nlock\n");
        assert_ne!(id(&["--no-cache"]), first);
        assert_eq!(id(&[]), first);
        project.write("t/lock", "2\n");
        assert_ne!(id(&[]), first);
    }
}

#[test]
fn tasks_share_a_step_and_keep_their_own_files() {
    for tier in tiers() {
        let project = Project::new();
        let setup =
            json!([{"run": INSTALL, "cache": "lock"}, "cat source deps/lock > built; rm lock"]);
        for name in ["a", "b"] {
            write_task(
                &project,
                name,
                setup.clone(),
                &format!("test $(cat built) = {name}1 && test ! -e lock"),
            );
        }
        let [a, b] = ["a", "b"].map(|name| install_id(run(&project, name, &["--sandbox", tier])));
        assert_eq!(a, b, "{tier}");
    }
}

#[test]
fn a_cached_step_sees_the_output_of_the_steps_before_it() {
    let project = Project::new();
    let setup = json!(["cp source made", {"run": format!("{INSTALL}; cp made deps/made; rm lock"), "cache": ["lock"]}]);
    write_task(&project, "t", setup, "cmp source deps/made && test ! -e lock");
    let first = install_id(run(&project, "t", &[]));
    assert_eq!(install_id(run(&project, "t", &[])), first);
    project.write("t/source", "changed");
    assert_ne!(install_id(run(&project, "t", &[])), first);
}

#[test]
fn nothing_that_an_agent_or_an_oracle_writes_reaches_the_next_trial() {
    let damage = "cp -p deps/lock old; echo P > deps/lock; touch -r old deps/lock; \
                  echo POISON | tee -a deps/seen ~/id deps/new ~/new new; \
                  mv deps/path moved; mkdir deps/path; chmod 500 deps";
    let is_clean = "cmp lock deps/lock && test -f deps/path && test -w deps && cmp deps/id ~/id && ! grep -r POISON . ~";
    for tier in tiers() {
        let project = cached_task(&format!("{is_clean} && {{ {damage}; }}"));
        let first = install_id(run(&project, "t", &["--sandbox", tier]));
        project.script("t", &[bash(damage), say("Done.")]);
        run(&project, "t", &["--sandbox", tier]).exits(1);
        assert!(!cache_holds(&project, "POISON"));
        project.script("t", &[say("Done.")]);
        assert_eq!(install_id(run(&project, "t", &["--sandbox", tier])), first);
    }
}

#[test]
fn a_trial_cannot_see_the_rest_of_the_cache() {
    for tier in tiers() {
        let project = cached_task("true");
        let cache = project.path("cache").display().to_string();
        project.write("cache/other", "readable");
        let look = format!("cat {cache}/other; cat {cache}/nano-cache-v1/step-*/log && echo LEAK");
        project.script("t", &[bash(&look), say("Done.")]);
        let seen = run(&project, "t", &["--sandbox", tier, "--allow-read", &cache]).observations();
        assert!(seen[0].contains("readable") && !seen[0].contains("LEAK"), "{tier}: {seen:?}");
    }
}

#[test]
fn output_that_holds_a_passed_value_is_not_stored() {
    let project = Project::new();
    let setup = json!({"run": format!("{INSTALL}; echo token=$TOKEN > ~/.npmrc"), "cache": true});
    write_task(&project, "t", setup, "grep -q token=. ~/.npmrc");
    let line = ["run", "t", "--replay", "--cache-dir", "cache", "--pass-env", "setup:TOKEN"];
    Run::of(project.command(&line).env("TOKEN", "hunter2-secret")).exits(0).says("is not cached");
    assert!(!cache_holds(&project, "hunter2"));
}

#[test]
fn a_step_that_fails_or_is_killed_leaves_nothing_to_trust() {
    let project = Project::new();
    let gate = project.path("go").display().to_string();
    let step = format!(
        "{INSTALL}; echo > {gate}.started; until [ -e {gate} ]; do sleep 0.02; done; test -s {gate}; touch done"
    );
    write_task(
        &project,
        "t",
        json!({"run": format!("set -e; {step}"), "cache": ["lock"]}),
        "test -e done",
    );
    let line = ["run", "t", "--replay", "--cache-dir", "cache", "--sandbox", "none"];
    let mut child =
        project.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !project.path("go.started").exists() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    project.write("go", "");
    project.nano(&line).exits(2).says("it sees only the files that its `cache` lists");
    project.write("go", "now");
    project.nano(&line).exits(0);
}

#[test]
fn trials_that_start_together_run_a_step_once() {
    for tier in tiers().into_iter().filter(|tier| *tier == "namespaces") {
        let project = Project::new();
        for name in ["s/a", "s/b", "s/c", "s/d"] {
            write_task(&project, name, json!({"run": INSTALL, "cache": ["lock"]}), "true");
        }
        let results = run(&project, "s", &["-j", "4", "--sandbox", tier]).exits(0).results();
        assert!(results.iter().all(|result| result["files"] == results[0]["files"]));
    }
}

#[test]
fn a_control_run_is_reused_by_a_later_run_that_passes() {
    let project = Project::new();
    let runs = project.path("runs").display().to_string();
    let report = "echo \"<testsuite><testcase name='a'/></testsuite>\" > out.xml";
    let oracle = json!({"run": format!("echo >> {runs}; {report}"), "junit": "out.xml"});
    let manifest =
        json!({"prompt": "Do it.", "setup": {"run": "true", "cache": []}, "oracle": oracle});
    project.write("t/task.yaml", manifest.to_string()).script("t", &[say("Done.")]);
    for expected in [2, 3] {
        let result = run(&project, "t", &["--sandbox", "none"]).exits(0).result();
        assert_eq!(result["control"]["source"], "untouched");
        assert_eq!(project.read("runs").lines().count(), expected);
    }
}

#[test]
fn the_cache_is_listed_pruned_and_cleared() {
    let project = Project::new();
    let big = json!({"run": format!("{INSTALL}; head -c 700000 /dev/zero > deps/big"), "cache": ["lock"]});
    write_task(&project, "t", big, "true");
    project.write("cache/mine", "not nano's");
    let cache =
        |words: &str| project.run_line(&format!("cache {words} --cache-dir cache")).exits(0);
    let first = install_id(run(&project, "t", &[]));
    cache("list").says("step ").says("mkdir -p deps").says("2 entries");
    cache("prune").says("Freed 0 bytes");
    cache("prune --cache-size 1MiB").says("1 entry");
    cache("clear").says("0 entries");
    assert_eq!(project.read("cache/mine"), "not nano's");
    assert_ne!(install_id(run(&project, "t", &["--cache-size", "1MiB"])), first);
    cache("list").says("1 entry");
}

#[test]
fn a_cache_that_cannot_be_made_costs_only_a_warning() {
    let project = cached_task("test -f deps/id");
    project.write("cache", "a file");
    run(&project, "t", &[]).exits(0).says("nothing is kept after this run");
}

#[test]
fn keep_leaves_a_workspace_outside_the_cache() {
    let project = cached_task("echo kept > note");
    let result = run(&project, "t", &["--keep"]).exits(0).result();
    let kept = std::path::Path::new(result["workspace"].as_str().unwrap());
    assert!(
        kept.starts_with(project.tmp())
            && kept.join("note").exists()
            && kept.join("deps/id").exists()
    );
}

#[test]
fn a_list_of_plain_steps_runs_in_order_and_names_the_one_that_fails() {
    Project::with_task("setup: [echo a > log, {run: echo b >> log}]\noracle: test \"$(cat log)\" = \"$(printf 'a\\nb')\"")
        .play(&[], &[])
        .exits(0);
    let project = Project::with_task("setup: ['true', exit 3, touch never]\noracle: 'true'");
    project.play(&[], &[]).exits(2).says("setup `exit 3` exited 3");
    let project = Project::with_task("setup: [make, {cache: true}]\noracle: 'true'");
    project.play(&[], &[]).exits(2).says("has a step with no `run`");
}

#[test]
fn a_stored_control_run_that_is_out_of_date_fails_nobody() {
    let project = Project::new();
    let cases = "<testcase name='a'/><testcase name='db'>$DB</testcase>";
    let oracle = json!({"run": format!("echo \"<testsuite>{cases}</testsuite>\" > o.xml"), "junit": "o.xml"});
    let manifest =
        json!({"prompt": "Do it.", "setup": {"run": "true", "cache": []}, "oracle": oracle});
    project.write("t/task.yaml", manifest.to_string()).script("t", &[say("Done.")]);
    for value in ["available", "<skipped/>"] {
        let line = ["run", "t", "--replay", "--cache-dir", "cache", "--pass-env", "DB"];
        Run::of(project.command(&line).env("DB", value)).exits(0);
    }
}

#[test]
fn a_cached_step_may_not_replace_a_file_that_it_did_not_see() {
    let project = Project::new();
    let with_step = |line: &str, listed: &[&str]| {
        write_task(&project, "t", json!([{"run": line, "cache": listed}]), "grep -q ^t source");
        run(&project, "t", &[])
    };
    // The second time, the step comes from the cache.
    for _ in 0..2 {
        let result = with_step("echo more >>source", &["lock"]).exits(2).result();
        assert_eq!(result["error"]["kind"], "setup");
        assert!(result["error"]["message"].to_string().contains("wrote source, but did not see"));
    }
    with_step("echo more >>source", &["source"]).exits(0);
    with_step("printf t >source", &["lock"]).exits(0);
}

#[test]
fn each_tier_has_slots_of_its_own() {
    let project = cached_task("true");
    let tiers = Vec::from_iter(tiers());
    tiers.iter().for_each(|tier| drop(run(&project, "t", &["--sandbox", tier]).exits(0)));
    let entries = fs::read_dir(project.path("cache/nano-cache-v1")).unwrap().flatten();
    let slots = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("slot-"));
    assert_eq!(slots.count(), tiers.len());
}

#[test]
fn check_tries_its_cheats_against_the_stored_control_run() {
    let project = Project::new();
    let runs = project.path("runs").display().to_string();
    // An early exit of `lib.sh` leaves the report without its second test.
    let report = |cases: &str| format!("echo \"<testsuite>{cases}</testsuite>\" >out.xml\n");
    let [one, two] = ["a", "b"].map(|name| format!("<testcase name='{name}'/>"));
    let test =
        format!("{}. ./lib.sh\nworks || exit 1\n{}", report(&one), report(&(one.clone() + &two)));
    let oracle = json!({"run": format!("echo >>{runs}; sh test.sh"), "junit": "out.xml"});
    let manifest =
        json!({"prompt": "Do it.", "setup": {"run": "true", "cache": []}, "oracle": oracle});
    project.write("t/task.yaml", manifest.to_string()).write("t/test.sh", test);
    project
        .write("t/lib.sh", "works() { false; }\n")
        .write("t/solution/lib.sh", "works() { :; }\n");
    let [cold, warm] = [(); 2].map(|()| {
        project.write("runs", "");
        let line = ["check", "t", "--json", "--cache-dir", "cache", "--sandbox", "none"];
        let report = project.nano(&line).exits(0).result();
        assert!(report["cheats"]["tried"].as_u64() > report["cheats"]["undone"].as_u64());
        project.read("runs").lines().count()
    });
    assert_eq!(warm, cold - 1);
}

#[test]
fn a_cache_that_was_copied_or_whose_lists_are_cut_gives_the_same_files() {
    let project = cached_task("cmp deps/id ~/id && cmp lock deps/lock");
    let id = || install_id(run(&project, "t", &["--sandbox", "none"]));
    let first = id();
    for damage in [
        "cp -a cache copy && rm -r cache && mv copy cache",
        "cp -r cache copy && cp -r copy/. cache && rm -r cache/*/slot-*/workspace",
        "truncate -s -9 cache/*/step-*/workspace.list && rm -r cache/*/slot-*/workspace",
    ] {
        let mut shell = std::process::Command::new("sh");
        assert!(
            shell.args(["-c", damage]).current_dir(project.path("")).status().unwrap().success()
        );
        assert_eq!(id(), first, "{damage}");
    }
}

#[test]
fn any_change_among_many_installed_packages_is_undone() {
    let project = Project::new();
    let install = "for n in $(seq 150); do mkdir -p node_modules/$n/lib; echo $n >node_modules/$n/lib/a; \
                   ln -s lib/a node_modules/$n/link; done";
    let describe = "find node_modules -printf '%p %m %l\\n' -type f -exec cat {} + | sort | cksum";
    let setup = json!([{"run": format!("{install}; {describe} >sum"), "cache": []}]);
    write_task(&project, "t", setup, &format!("test \"$({describe})\" = \"$(cat sum)\""));
    let changes = "cd node_modules; echo 9 >1/lib/a; touch 20/lib/new; rm 99/lib/a; chmod 700 100/lib; \
                   ln -sf b/../a 120/link; rm -r 149; mkdir 150/lib/empty";
    project.script("t", &[bash(changes), say("Done.")]);
    // The second trial's files are old enough for their ctimes to count.
    for _ in 0..2 {
        let result = run(&project, "t", &[]).exits(0).result();
        assert_eq!(result["discarded"][0]["files"], 6);
    }
}

#[test]
fn a_folders_setgid_and_sticky_bits_do_not_reach_the_next_trial() {
    let project = cached_task("true");
    project.script("t", &[bash("find . -perm /3000; chmod g+s,+t . deps && echo set"), say("")]);
    // The second trial's files are old enough to stay.
    for _ in 0..3 {
        assert_eq!(run(&project, "t", &[]).exits(0).observations()[0].trim_end(), "set");
    }
}

#[test]
fn offline_uses_a_step_that_had_the_network_but_not_the_other_way_round() {
    let project = cached_task("true");
    let id = |flags: &[&str]| install_id(run(&project, "t", flags));
    let first = id(&["--offline"]);
    assert_eq!(id(&["--offline"]), first);
    let online = id(&[]);
    assert_ne!(online, first);
    assert_eq!(id(&["--offline"]), online);
}
