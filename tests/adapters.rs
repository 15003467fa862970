//! Results from known test runners, with small shell scripts in the place of the real ones.

use serde_json::{Value, json};

use crate::support::*;

/// Runs one test binary through `-exec`, and prints `ok` if it exits 0, as `go test` does.
const GO: &str = r#"
cp p.sh p/p.test && chmod +x p/p.test && cd p || exit 1
exec=$(echo "$GOFLAGS" | sed -n 's/^-exec=\([^ ]*\).*/\1/p')
$exec ./p.test && echo "ok  example.com/p"
"#;
const GO_BINARY: &str = r#"#!/bin/sh
. ../code.sh
[ -z "$1" ] || echo '=== RUN   TestAdd'
[ -z "$1" ] || echo "--- $RESULT: TestAdd (0.00s)"
[ "$RESULT" != FAIL ] && echo PASS || { echo FAIL; exit "${STATUS:-1}"; }
"#;

const MAVEN: &str = r#"
. ./code.sh
mkdir -p target/surefire-reports
[ "$RESULT" = PASS ] || inside='<failure/>'
echo "<testsuite><testcase classname='a.AddTest' name='adds'>$inside</testcase></testsuite>" \
  > target/surefire-reports/TEST-a.AddTest.xml
"#;

const CTEST: &str = r#"
. ./code.sh
[ "$RESULT" = PASS ] && echo '1/1 Test #1: adds ....   Passed    0.00 sec' ||
  echo '1/1 Test #1: adds ....***Skipped   0.00 sec'
"#;

fn project(oracle: impl Into<Value>) -> Project {
    let project = Project::with_task(&format!("oracle: {}", oracle.into()));
    project.write("t/bin/go", GO).write("t/p.sh", GO_BINARY).write("t/code.sh", "RESULT=FAIL");
    project.write("t/p/p_test.go", "func TestAdd(t *testing.T) {}\n");
    project.write("t/mvnw", MAVEN).write("t/bin/ctest", CTEST);
    project
}

fn answered(project: &Project, code: &str, flags: &[&str]) -> Value {
    project.play(&[bash(&format!("echo '{code}' > code.sh"))], flags).result()
}

#[track_caller]
fn assert_reason(result: &Value, reason: &str) {
    assert_eq!(result["reason"], format!("the oracle exited 0, but {reason}"), "{result}");
    assert_eq!(result["verdict"], "fail");
}

#[test]
fn results_are_collected_and_the_output_is_unchanged() {
    for tier in tiers() {
        let result = answered(&project("sh bin/go test"), "RESULT=PASS", &["--sandbox", tier]);
        assert_eq!(result["verdict"], "pass", "{result}");
        assert_eq!(result["oracle"]["tests"], json!([{"name": "p::TestAdd", "status": "passed"}]));
        assert_eq!(result["oracle"]["outputTail"], "PASS\nok  example.com/p\n");
    }
}

#[test]
fn exit_0_is_not_believed_without_a_finished_and_clean_report() {
    for (oracle, code, reason) in [
        (
            "sh bin/go test",
            "exit 0",
            "under go test, the package p ended before its tests had finished",
        ),
        ("sh bin/go test", "RESULT=FAIL STATUS=0", "1 of 1 test failed, first p::TestAdd"),
        ("sh bin/go test", "RESULT=SKIP", "no test ran"),
        ("sh mvnw test", "RESULT=NO", "1 of 1 test failed, first a.AddTest::adds"),
        ("sh bin/ctest", "exit 0", "CTest reported no test"),
        ("sh bin/ctest", "RESULT=SKIP", "no test ran"),
    ] {
        assert_reason(&answered(&project(oracle), code, &[]), reason);
    }
}

#[test]
fn an_oracle_that_ignores_its_runner_is_judged_by_its_status() {
    for oracle in ["! sh bin/go test", "sh bin/go test || true", "sh bin/go test | cat"] {
        let result = answered(&project(oracle), "RESULT=FAIL", &[]);
        assert_eq!(result["verdict"], "pass", "{oracle}");
        assert_eq!(result["oracle"]["tests"], json!([]));
    }
}

#[test]
fn a_runner_that_did_not_load_the_hook_is_judged_by_its_status() {
    let result = answered(&project("GOFLAGS= sh bin/go test"), "RESULT=PASS", &[]);
    assert_eq!((&result["verdict"], &result["oracle"]["tests"]), (&json!("pass"), &json!([])));
}

#[test]
fn a_planted_report_counts_for_nothing() {
    let project = project("sh mvnw test");
    let report = "<testsuite><testcase classname='a.AddTest' name='adds'/></testsuite>";
    project.write("t/out/surefire-reports/TEST-a.xml", report);
    assert_reason(&answered(&project, "exit 0", &[]), "Maven reported no test");
}

#[test]
fn runners_add_up_through_scripts() {
    let project = project("sh run_tests.sh");
    project.write("t/run_tests.sh", "set -e\nsh bin/ctest\nsh mvnw test\necho done\n");
    let result = answered(&project, "RESULT=PASS", &[]);
    let passed = |name| json!({"name": name, "status": "passed"});
    assert_eq!(result["oracle"]["tests"], json!([passed("adds"), passed("a.AddTest::adds")]));
    assert_eq!(result["verdict"], "pass", "{result}");
}

#[test]
fn must_pass_needs_no_junit() {
    let wanting = |name| project(json!({"run": "sh bin/go test || true", "must_pass": name}));
    assert_eq!(answered(&wanting("TestAdd"), "RESULT=PASS", &[])["verdict"], "pass");
    let skipped = answered(&wanting("p.TestAdd"), "RESULT=SKIP", &[]);
    assert_reason(&skipped, "p.TestAdd must pass and was skipped");

    let unknown = project(json!({"run": "sh p.sh", "must_pass": "TestAdd"}));
    assert_eq!(answered(&unknown, "RESULT=PASS", &[])["error"]["kind"], "task");
}

#[test]
fn a_junit_glob_reads_only_the_start_of_other_files() {
    // The root element comes after the part that is read, so this is not taken for a report.
    let late = format!("<!--{}--><testsuite><testcase name='a'/></testsuite>", " ".repeat(9000));
    let project = project(json!({"run": "cp late out.xml", "junit": "*.xml"}));
    let result = project.write("t/late", late).play(&[], &[]).result();
    assert_reason(&result, "it wrote no JUnit XML at *.xml");
}
