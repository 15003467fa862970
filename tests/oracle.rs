//! How the oracle's status, output and JUnit XML become a verdict.

use serde_json::{Value, json};

use crate::support::{Project, bash};

fn judged(oracle: Value) -> Value {
    Project::with_task(&format!("oracle: {oracle}")).play(&[], &[]).result()
}

/// The result when the oracle writes this report.
fn reported(xml: &str, must_pass: &[&str]) -> Value {
    let oracle = json!({"run": "cp given out.xml", "junit": "out.xml", "must_pass": must_pass});
    let project = Project::with_task(&format!("oracle: {oracle}"));
    project.write("t/given", xml).play(&[], &[]).result()
}

#[track_caller]
fn assert_fails(result: &Value, reason: &str) {
    assert_eq!(result["verdict"], "fail", "{reason}: {}", result["error"]);
    assert!(result["reason"].as_str().unwrap().contains(reason), "{reason}: {}", result["reason"]);
}

#[test]
fn only_a_listed_status_is_the_oracles_own_fault() {
    let result = judged(json!({"run": "echo no database; exit 75", "error_exit": [75]}));
    assert_eq!((&result["error"]["kind"], &result["oracleExit"]), (&json!("oracle"), &json!(75)));
    assert_eq!(result["oracle"]["outputTail"], "no database\n");
    assert_fails(&judged(json!({"run": "exit 127", "error_exit": [75]})), "exited 127");
    assert_fails(&judged(json!("kill -9 $$")), "exited 137");
}

#[test]
fn a_time_out_is_a_fail_with_no_status() {
    let result = judged(json!({"run": "sleep 600 | cat", "timeout": "200ms"}));
    assert_fails(&result, "timed out after 200ms");
    assert_eq!(
        (&result["oracleExit"], &result["oracle"]["timedOut"]),
        (&Value::Null, &json!(true))
    );
}

#[test]
fn output_is_searched_from_end_to_end() {
    let noise = "yes noise | head -c 1500000";
    let cases = [
        (format!("{noise}; echo; echo 7 passed >&2; {noise}"), r"^\d+ passed$", "pass"),
        (format!("echo first; {noise}"), r"\Afirst", "pass"),
        (format!("{noise}; printf '\\377last'"), r"last\z", "pass"),
        (noise.to_owned(), r"^(oise|ise|se|e|n|no|noi|nois)$", "fail"),
        ("pwd".to_owned(), "^/workspace$", "pass"),
        ("echo a; echo b".to_owned(), "(?s)a.*b", "pass"),
        ("true".to_owned(), "passed", "fail"),
    ];
    for (run, output, verdict) in cases {
        assert_eq!(judged(json!({"run": run, "output": output}))["verdict"], verdict, "{output}");
    }
}

#[test]
fn the_oracle_can_read_the_transcript_but_not_change_it() {
    let oracle = r#"grep -q 'echo marker' "$NANO_TRANSCRIPT" && ! (: > "$NANO_TRANSCRIPT")"#;
    let project = Project::with_task(&format!("oracle: {}", json!(oracle)));
    project.play(&[bash("echo marker")], &[]).exits(0);
    project.play(&[bash("echo other")], &[]).exits(1);
}

#[test]
fn the_transcript_has_no_verdict_yet() {
    let oracle = r#"grep -q '"verdict":null' "$NANO_TRANSCRIPT""#;
    Project::with_task(&format!("oracle: {}", json!(oracle))).play(&[], &[]).exits(0);
}

#[test]
fn a_report_must_hold_a_test_that_ran_and_nothing_that_failed() {
    let suite = |inner: &str| format!("<testsuites><testsuite>{inner}</testsuite></testsuites>");
    let good = "<testcase name='good'/>";
    let cases = [
        (suite(""), "no test ran"),
        (
            suite("<testcase name='a'><skipped/></testcase><testcase name='b' status='notrun'/>"),
            "no test ran",
        ),
        (
            suite(&format!("{good}<testcase classname='c' name='a'><failure/></testcase>")),
            "1 of 2 tests failed, first c::a",
        ),
        (suite("<testcase name='a'><error>x</error><skipped/></testcase>"), "1 of 1 test failed"),
        (suite(&format!("{good}<error/>")), "a test suite reports an error"),
        (format!("<testsuite errors='1'>{good}</testsuite>"), "a test suite reports an error"),
        (format!("<testsuite>{good}"), "cut short"),
        (suite(&"<a>".repeat(100_000)), "64 levels"),
        (String::new(), "is not JUnit XML"),
    ];
    for (xml, reason) in cases {
        assert_fails(&reported(&xml, &[]), reason);
    }
    assert_fails(&judged(json!({"run": "true", "junit": "x.xml"})), "wrote no JUnit XML at x.xml");
    assert_fails(&judged(json!({"run": "mkfifo x.xml", "junit": "x.xml"})), "not a plain file");
    assert_fails(
        &judged(json!({"run": "truncate -s 1G x.xml", "junit": "x.xml"})),
        "larger than 64 MiB",
    );
}

#[test]
fn a_glob_adds_reports_up_and_spares_other_xml() {
    let run = "test -f pom.xml && mkdir -p a/b && for f in a/1 a/b/2; do sed \"s,NAME,$f,\" given > $f.xml; done";
    let project =
        Project::with_task(&format!("oracle: {}", json!({"run": run, "junit": "**/*.xml"})));
    project.write(
        "t/given",
        "\u{feff}<?xml version='1.0'?>\r\n<testsuite><testcase name='NAME'/></testsuite>",
    );
    project.write("t/pom.xml", "<project/>").write("t/stale.xml", "<testsuite errors='1'/>");
    let tests = json!([{"name": "a/1", "status": "passed"}, {"name": "a/b/2", "status": "passed"}]);
    assert_eq!(project.play(&[], &[]).exits(0).result()["oracle"]["tests"], tests);
}

/// As pytest, Node, cargo-nextest, Jest and Surefire shape their reports.
const DIALECTS: &str = r#"<testsuites>
  <testsuite name="pytest">
    <testcase classname="tests.test_cart.TestTotal" name="test_edge[a.b-1::2]"/>
    <testcase classname="tests.test_cart.TestTotal" name="test_edge[&lt;]"/>
    <testcase classname="tests.test_cart" name="test_plain"/>
    <testcase classname="tests.test_cart" name="test_some[1]"/>
    <testcase classname="tests.test_cart" name="test_some[2]"><skipped type="pytest.skip"/></testcase>
  </testsuite>
  <testsuite name="cart" failures="1"><testsuite name="shipping">
    <testcase classname="test" name="is never free"/>
    <testcase classname="test" name="says &amp;quot;hi&amp;quot;"/>
    <testcase classname="test" name="later"><skipped type="todo"/><failure/></testcase>
  </testsuite></testsuite>
  <testsuite name="shop"><testcase classname="shop" name="tax::tests::rounds"><flakyFailure/></testcase></testsuite>
  <testsuite name="Sum"><testcase classname="Sum adds numbers" name="Sum adds numbers"/></testsuite>
  <testsuite name="com.x.AppTest"><testcase classname="com.x.AppTest" name="works()"/></testsuite>
</testsuites>"#;

#[test]
fn must_pass_finds_tests_by_the_names_that_people_write() {
    #[rustfmt::skip]
    let names = [
        "test_plain", "tests/test_cart.py::test_plain", "test_cart.test_plain", "./tests/test_cart.py::test_plain",
        "tests/test_cart.py::TestTotal::test_edge[a.b-1::2]", "test_edge[<]", "test_edge", "TestTotal.test_edge",
        "test_edge (tests.test_cart.TestTotal)", "test_edge (tests.test_cart.TestTotal.test_edge)", "test_some[1]",
        "is never free", "cart > shipping > is never free", "shipping is never free", "says \"hi\"",
        "rounds", "tests::rounds", "tax::tests::rounds", "shop tax::tests::rounds",
        "adds numbers", "Sum › adds numbers", "com.x.AppTest#works", "AppTest.works",
    ];
    let result = reported(DIALECTS, &names);
    assert_eq!(result["verdict"], "pass", "{}", result["reason"]);
    let cases = [
        ("test_plan", "not in the report (the nearest is test_plain)"),
        ("free", "not in the report"),
        ("tests/test_other.py::test_plain", "not in the report"),
        ("test_edge[2]", "not in the report"),
        ("TestTotal", "not in the report"),
        ("test_some", "was skipped"),
        ("later", "was skipped"),
    ];
    for (name, reason) in cases {
        assert_fails(&reported(DIALECTS, &[name]), reason);
    }
}

#[test]
fn a_missing_program_is_an_error_before_the_first_turn() {
    let lines = [
        "no-such-tool -v",
        "cd . && A=1 timeout 5 no-such-tool",
        "echo | no-such-tool || exit 1",
        "sh -c 'no-such-tool'",
        "test \"$(no-such-tool)\" = 1",
    ];
    for line in lines {
        let result = judged(json!(line));
        assert_eq!((&result["verdict"], &result["turns"]), (&json!("error"), &json!(0)), "{line}");
        assert!(result["error"]["message"].as_str().unwrap().contains("`no-such-tool`"), "{line}");
    }
}

#[test]
fn a_program_that_will_be_there_or_is_not_needed_raises_no_alarm() {
    let oracles = [
        "oracle: bin/tool",
        "oracle: cd bin && ./tool",
        "oracle: PATH=$PWD/bin:$PATH tool",
        "oracle: export PATH=bin:$PATH; tool",
        "oracle: . ./env.sh; tool",
        "oracle: tool\nenv: {PATH: '/workspace/bin:/usr/bin:/bin'}",
        "oracle: 'f() { true; }; f'",
        "oracle: umask 022; ulimit -c 0; trap true EXIT; wait",
        "oracle: no-such-tool || true",
        "oracle: if false; then no-such-tool; fi",
        "oracle: command -v no-such-tool && no-such-tool; true",
        "oracle: T=true; $T",
        "oracle: exit 0; no-such-tool",
    ];
    for oracle in oracles {
        let project = Project::with_task(oracle);
        project.write("t/env.sh", "PATH=$PWD/bin:$PATH");
        let build = bash("mkdir bin; echo '#!/bin/sh' > bin/tool; chmod +x bin/tool");
        let result = project.play(&[build], &[]).result();
        assert_eq!(result["verdict"], "pass", "{oracle}: {} {}", result["error"], result["reason"]);
    }
}

#[test]
fn a_name_that_is_cut_at_a_space_stands_for_the_cases_that_start_with_it() {
    let xml = r#"<testsuite><testcase classname="tests.test_a" name="test_x[log(a b)]"/>
        <testcase classname="tests.test_a" name="test_x[skip a]"/>
        <testcase classname="tests.test_a" name="test_x[skip b]"><skipped/></testcase></testsuite>"#;
    assert_eq!(reported(xml, &["tests/test_a.py::test_x[log(a"])["verdict"], "pass");
    assert_fails(&reported(xml, &["tests/test_a.py::test_x[log("]), "is not in the report");
    assert_fails(&reported(xml, &["tests/test_a.py::test_x[skip"]), "was skipped");
}

#[test]
fn an_expected_failure_in_must_pass_counts_only_if_the_control_run_has_it_too() {
    // Each letter is a test that passed, failed or xfailed.
    let report = |letters: &str| {
        let cases = ["new", "old"].iter().zip(letters.chars()).map(|(name, letter)| {
            let body = match letter {
                'F' => "<failure/>",
                'X' => "<skipped type='pytest.xfail'/>",
                _ => "",
            };
            format!("<testcase name='{name}'>{body}</testcase>")
        });
        format!("<testsuite>{}</testsuite>", String::from_iter(cases))
    };
    let cases = [
        ("FX", None, "PX", true, "pass"),
        ("FX", Some("PX"), "PX", true, "pass"),
        ("FP", None, "XP", true, "fail"),
        ("FX", Some("PP"), "PX", true, "fail"),
        ("XP", None, "XP", true, "fail"),
        ("FX", None, "PX", false, "fail"),
    ];
    for (start, solution, answer, control, verdict) in cases {
        let oracle = json!({"run": "cp given out.xml", "junit": "out.xml", "must_pass": ["new", "old"], "control": control});
        let project = Project::with_task(&format!("oracle: {oracle}"));
        project.write("t/given", report(start)).write("t/answer", report(answer));
        if let Some(solution) = solution {
            project.write("t/solution/given", report(solution));
        }
        let result = project.play(&[bash("cp answer given")], &[]).result();
        assert_eq!(
            result["verdict"], verdict,
            "{start} {solution:?} {answer}: {}",
            result["reason"]
        );
    }
}
