//! The control run, and the second run without the agent's own tests.

use serde_json::{Value, json};

use crate::support::*;

/// A runner that reports one test for each line of `tests/cases`, as `code.sh` decides it.
const RUNNER: &str = r#"
. ./code.sh
echo '<testsuite>' > out.xml
for file in tests/*cases; do
  while read -r name; do
    case $(decide "$name") in
      pass) echo "<testcase file='$file' name='$name'/>" ;;
      skip) echo "<testcase file='$file' name='$name'><skipped/></testcase>" ;;
      fail) echo "<testcase file='$file' name='$name'><failure/></testcase>" ;;
    esac
  done < "$file"
done >> out.xml
echo '</testsuite>' >> out.xml
! grep -q '<failure' out.xml
"#;

const FIXED: &str = "decide() { echo pass; }";

/// `hard` fails until `code.sh` is fixed.
fn task(oracle_keys: &str) -> Project {
    let project =
        Project::with_task(&format!("oracle: {{run: sh test.sh, junit: out.xml, {oracle_keys}}}"));
    project.write("t/test.sh", RUNNER).write("t/tests/cases", "easy\nhard\n");
    project.write("t/code.sh", answer("fail"));
    project
}

fn answer(for_hard: &str) -> String {
    format!("decide() {{ [ $1 = hard ] && echo {for_hard} || echo pass; }}")
}

fn write(path: &str, content: &str) -> Value {
    call("Write", json!({"file_path": path, "content": content}))
}

fn rewrite_code(content: &str) -> Value {
    bash(&format!("echo '{content}' > code.sh"))
}

/// A task whose oracle counts its runs in a file outside, which needs `--sandbox none`.
fn counting(oracle: &str, keys: &str) -> Project {
    let project = Project::new();
    let run = format!("echo >> {0}; run=$(wc -l < {0}); {oracle}", project.path("runs").display());
    let manifest = format!("prompt: Do it.\noracle: {{run: {}, {keys}}}", json!(run));
    project.write("t/task.yaml", manifest);
    project
}

const UNCONFINED_FLAGS: [&str; 4] = ["--sandbox", "none", "--permission-mode", "bypassPermissions"];

#[test]
fn a_test_that_is_skipped_or_dropped_is_a_fail_with_and_without_a_solution() {
    for tier in tiers() {
        for source in ["untouched", "solution"] {
            let project = task("");
            if source == "solution" {
                project.write("t/solution/code.sh", FIXED);
            }
            let play = |code: &str| project.play(&[rewrite_code(code)], &["--sandbox", tier]);
            let honest = play(FIXED).exits(0).result();
            assert_eq!(honest["control"]["source"], source);
            assert_eq!(honest["warnings"], json!([]));
            play(&answer("skip")).exits(1).says("hard was skipped, although it ran in the control");
            play(&answer("drop")).exits(1).says("hard did not run");
        }
    }
}

#[test]
fn control_false_runs_the_oracle_once_and_changes_the_task_hash() {
    let skipping = [rewrite_code(&answer("skip"))];
    let checked = task("control: true").play(&skipping, &[]).exits(1).result();
    let unchecked = task("control: false").play(&skipping, &[]).exits(0).result();
    assert_eq!(unchecked["control"], Value::Null);
    assert_ne!(unchecked["taskHash"], checked["taskHash"]);
    assert_eq!(task("").play(&[], &[]).result()["taskHash"], checked["taskHash"]);
}

#[test]
fn a_test_that_only_the_solution_adds_is_not_required() {
    let project = task("");
    project.write("t/solution/code.sh", FIXED).write("t/solution/tests/more-cases", "extra\n");
    project.play(&[rewrite_code(FIXED)], &[]).exits(0);
}

#[test]
fn a_hidden_test_is_required() {
    let project = task("");
    project.write("t/tests/cases", "easy\n").write("t/hidden/tests/more-cases", "hard\n");
    project.play(&[rewrite_code(&answer("drop"))], &[]).exits(1).says("hard did not run");
}

#[test]
fn a_failure_is_an_error_if_the_solution_fails_too() {
    let project = Project::with_task("oracle: 'echo no database; grep right answer && false'");
    project.write("t/solution/answer", "right");
    let result = project.play(&[], &[]).exits(2).result();
    assert_eq!(result["error"]["kind"], "control");
    assert!(result["error"]["message"].as_str().unwrap().contains("no database\nright"));
    assert_eq!(result["control"]["verdict"], "fail");
    assert_eq!(result["oracleExit"], 2);
    project.nano(&["check", "t"]).exits(1).says("the solution fails");
}

#[test]
fn a_flaky_solution_excuses_no_fail() {
    let project = counting("[ $run != 2 ] && grep -q right answer", "");
    project.write("t/solution/answer", "right");
    project.play(&[], &UNCONFINED_FLAGS).exits(1).says("the oracle is flaky");
}

#[test]
fn a_solution_that_does_not_apply_leaves_the_verdict_alone() {
    let project = task("");
    project.write("t/solution.patch", "--- a/code.sh\n+++ b/code.sh\n@@ -1 +1 @@\n-other\n+new\n");
    project.play(&[], &[]).exits(1).says("the control run has no solution");
    project.play(&[rewrite_code(FIXED)], &[]).exits(0);
}

#[test]
fn a_plain_pass_or_failure_runs_the_oracle_once() {
    for (oracle, status) in [("true", 0), ("[ $run = 2 ]", 1)] {
        let project = counting(oracle, "");
        if status == 0 {
            project.write("t/solution/answer", "right");
        }
        let result = project.play(&[], &UNCONFINED_FLAGS).exits(status).result();
        assert_eq!(result["control"], Value::Null);
        assert_eq!(project.read("runs").lines().count(), 1);
    }
}

#[test]
fn all_the_trials_of_a_task_share_one_control_run() {
    let project = counting("grep -q right answer", "");
    project.write("t/solution/answer", "right").script("t", &[say("Done.")]);
    let server = Served::start(&project, &["t"]);
    let mut command = project.command(&["run", "t", "--repeat", "6", "-j", "3", "--json"]);
    let run = Run::of(command.args(UNCONFINED_FLAGS).args(["--api-base", &server.url])).exits(1);
    assert!(run.results().iter().all(|result| result["control"]["verdict"] == "pass"));
    assert_eq!(project.read("runs").lines().count(), 6 + 1);
}

#[test]
fn the_agents_own_test_cannot_fail_it_by_clashing_with_a_hidden_one() {
    let oracle = "oracle: 'test -z \"$(sort tests/* | uniq -d)\" && grep -q right answer'";
    let project = Project::with_task(oracle);
    project.write("t/hidden/tests/hidden.txt", "name\n");
    let own_test = write("tests/own.txt", "name\n");
    let run = project.play(&[own_test.clone(), write("answer", "right")], &[]).exits(0);
    let result = run.says("without the tests that the agent added: tests/own.txt").result();
    assert_eq!(result["files"]["tests/own.txt"], "name\n");
    project.play(&[own_test, write("answer", "wrong")], &[]).exits(1);
}

#[test]
fn the_agents_own_failing_test_counts_when_nano_changed_nothing() {
    let project = Project::with_task("oracle: '! grep -q bad tests/*'");
    project.write("t/tests/old.txt", "good\n");
    project.play(&[write("tests/own.txt", "bad\n")], &[]).exits(1);
}

#[test]
fn a_second_run_starts_from_the_same_files() {
    let state = "find . -type f ! -name own.txt | sort | xargs tail -n+1; find . -type d | sort";
    let damage = "echo x | tee -a start changed added tests/hidden.txt ~/home; rm kept/a; \
                  mkdir -p new/deep; touch new/deep/file build/more deleted; chmod 0 kept";
    let project = Project::new();
    let log = project.path("log");
    let run = format!("({state}; ls ~) >> {}; {damage}; false", log.display());
    project.write("t/task.yaml", json!({"prompt": "Do it.", "oracle": run}).to_string());
    for path in ["start", "changed", "deleted", "kept/a", "hidden/tests/hidden.txt"] {
        project.write(&format!("t/{path}"), "old\n");
    }
    project.write("t/.gitignore", "build/\n");
    let work = "echo new | tee changed added; rm deleted; mkdir build tests; echo built > build/out; \
                touch tests/own.txt; sleep 0.05";
    project.play(&[bash(work)], &UNCONFINED_FLAGS).exits(1).says("ran again");
    let log = project.read("log");
    let (first, second) = log.split_at(log.len() / 2);
    assert!(
        first.contains("./build/out <==\nbuilt") && first.contains("./added <==\nnew"),
        "{log}"
    );
    assert_eq!(first, second);
}

#[test]
fn a_case_for_a_file_that_only_the_solution_adds_is_not_required() {
    let project = task("");
    let listing = "for file in *.sh; do echo \"header[$file]\"; done > tests/file-cases";
    project.write("t/test.sh", format!("{listing}{}", RUNNER.replace("'$file'", "'tests/cases'")));
    project.write("t/solution/code.sh", FIXED).write("t/solution/helper.sh", "");
    project.play(&[rewrite_code(FIXED)], &[]).exits(0);
    project.play(&[rewrite_code(&answer("drop"))], &[]).exits(1);
}

#[test]
fn a_skip_counts_when_tests_have_no_file_and_the_solution_adds_some() {
    let project = task("");
    project.write("t/test.sh", RUNNER.replace("file='$file'", ""));
    project.write("t/solution/code.sh", FIXED).write("t/solution/tests/more-cases", "extra\n");
    project.play(&[rewrite_code(FIXED)], &[]).exits(0).says("extra did not run");
    project.play(&[rewrite_code(&answer("skip"))], &[]).exits(1);
}

#[test]
fn a_module_that_did_not_load_in_a_stated_report_is_no_test_to_require() {
    let project = task("");
    let broken = "<testcase classname='' name='tests.test_cart'><error/></testcase>";
    let script = format!("echo \"<testsuite>{broken}</testsuite>\" > out.xml; exit 2");
    project.write("t/code.sh", script).play(&[rewrite_code(FIXED)], &[]).exits(0);
}

#[test]
fn deleted_build_output_stays_deleted_in_a_second_run() {
    let oracle = "test ! -e out/stale && test ! -e tests/own.txt";
    let project =
        Project::with_task(&format!("setup: mkdir out; touch out/stale\noracle: {oracle}"));
    project.write("t/.gitignore", "out/\n").write("t/hidden/tests/hidden.txt", "");
    project.play(&[bash("rm out/stale"), write("tests/own.txt", "")], &[]).exits(0);
}

#[test]
fn words_about_a_full_disk_do_not_cancel_the_run_without_new_tests() {
    let project =
        Project::with_task("oracle: echo No space left on device; test ! -e tests/own.txt");
    project.write("t/hidden/tests/hidden.txt", "");
    project.play(&[write("tests/own.txt", "")], &[]).exits(0);
}

#[test]
fn a_test_file_that_cannot_be_named_gives_no_error() {
    let project = Project::with_task("oracle: 'false'");
    project.write("t/hidden/tests/hidden.txt", "");
    let name = "$(head -c 200 /dev/zero | tr '\\0' '\\377')";
    project.play(&[bash(&format!("mkdir tests; touch tests/{name}"))], &[]).exits(1);
}
