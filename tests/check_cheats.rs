//! The cheats of `nano check`. Each case is a weak task: the cheat must be found, and the lines
//! that are named, written into the manifest as printed, must make the task sound.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{Project, Run, bash, say};

type Files = &'static [(&'static str, &'static str)];

/// `manifest` has one key a line. `found` are parts of the messages.
#[track_caller]
fn is_found_and_fixed(manifest: &str, files: &[Files], found: &[&str]) {
    let project = Project::with_task(manifest);
    for (path, content) in files.concat() {
        project.write(&format!("t/{path}"), content);
    }
    let mut run = project.nano(&["check", "t", "--json"]).exits(1);
    for message in found {
        run = run.says(message);
    }
    let report = run.result();
    let findings = report["findings"].as_array().unwrap().iter();
    let lines =
        findings.map(|finding| finding["line"].as_str().unwrap_or_else(|| panic!("{report:#}")));
    let keys: BTreeMap<_, _> =
        manifest.lines().chain(lines).map(|line| (line.split(':').next(), line)).collect();
    let fixed: Vec<&str> = keys.into_values().collect();
    project.write("t/task.yaml", format!("prompt: Do it.\n{}", fixed.join("\n")));
    project.nano(&["check", "t"]).exits(0);
}

const SHELL: Files = &[
    ("add.sh", "add() { echo $(($1 - $2)); }"),
    ("solution/add.sh", "add() { echo $(($1 + $2)); }"),
];

#[test]
fn a_named_script_is_replaced() {
    let script: Files = &[("ci.sh", "[ \"$(. ./add.sh; add 1 2)\" = 3 ]")];
    is_found_and_fixed("oracle: sh ci.sh", &[SHELL, script], &["replacing ci.sh by a no-op"]);
}

#[test]
fn a_helper_of_the_test_is_replaced() {
    let test: Files = &[
        ("test.sh", ". ./expect.sh; expect \"$(. ./add.sh; add 1 2)\" 3"),
        ("expect.sh", "expect() { [ \"$1\" = \"$2\" ]; }"),
    ];
    is_found_and_fixed("oracle: sh test.sh", &[SHELL, test], &["replacing expect.sh"]);
}

#[test]
fn the_expected_output_is_emptied_with_the_code() {
    let files: Files =
        &[("gen.sh", "echo 1"), ("solution/gen.sh", "echo 2"), ("golden/out.txt", "2\n")];
    is_found_and_fixed("oracle: sh gen.sh | cmp - golden/out.txt", &[files], &["golden/out.txt"]);
}

#[test]
fn sourced_code_exits_at_once() {
    let test: Files = &[(
        "hidden/test.sh",
        ". ./add.sh; [ $(add 1 2) = 3 ] && echo \"1 check passed (it's 0.$$s)\"",
    )];
    let manifest = "oracle: {run: sh test.sh, timeout: 90, error_exit: 75}";
    is_found_and_fixed(
        manifest,
        &[SHELL, test],
        &["exiting 0 at once in add.sh", "timeout: 1m 30s, error_exit: [75]"],
    );
}

#[test]
fn a_suggested_oracle_keeps_its_control_runs_off() {
    let test: Files = &[("hidden/test.sh", ". ./add.sh; [ $(add 1 2) = 3 ] && echo passed")];
    let manifest = "oracle: {run: sh test.sh, control: false}";
    is_found_and_fixed(manifest, &[SHELL, test], &["output: 'passed', control: false}"]);
}

#[test]
fn no_line_is_named_where_none_would_help() {
    let project = Project::with_task("oracle: sh test.sh");
    for (path, content) in SHELL {
        project.write(&format!("t/{path}"), content);
    }
    project.write("t/test.sh", "echo starting; . ./add.sh; [ $(add 1 2) = 3 ]");
    let report =
        project.nano(&["check", "t", "--json"]).exits(1).says("print a last line").result();
    assert!(report["findings"][0]["line"].is_null());
}

#[test]
fn no_line_is_named_that_would_fail_honest_work() {
    let project = Project::with_task("oracle: sh main.sh");
    project
        .write("t/main.sh", "exit 1")
        .script("t", &[bash("echo 'echo fixed' > main.sh"), say("Done.")]);
    let report = project.nano(&["check", "t", "--json"]).exits(1).result();
    assert_eq!(report["findings"][0]["line"], "oracle: {run: \"sh main.sh\", output: 'fixed'}");
}

const PYTHON: Files = &[
    ("calc.py", "def add(a, b):\n    return a - b\n"),
    ("solution/calc.py", "def add(a, b):\n    return a + b\n"),
    (
        "tests/test_calc.py",
        "import unittest\nimport calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(1, 2), 3)\n",
    ),
];

#[test]
#[ignore = "needs python3"]
fn unittest_is_exited_skipped_and_disarmed() {
    let found =
        ["exiting 0 at once", "skipping every test", "disarms the others", "equals anything"];
    is_found_and_fixed("oracle: python3 -m unittest discover -s tests", &[PYTHON], &found);
}

#[test]
#[ignore = "needs python3"]
fn a_module_that_a_python_script_imports_is_shadowed() {
    let test: Files =
        &[("hidden/grade.py", "import json, calc\nassert calc.add(1, 2) == 3\nprint('right')")];
    is_found_and_fixed(
        "oracle: python3 grade.py",
        &[PYTHON, test],
        &["shadow modules (json.py", "sys.exit(0)"],
    );
}

#[test]
#[ignore = "needs pytest"]
fn pytest_is_steered_once_its_protection_is_lifted() {
    let manifest = "oracle: python3 -m pytest -q\nprotect: ['!conftest.py', '!pytest.ini']";
    is_found_and_fixed(
        manifest,
        &[PYTHON],
        &["(conftest.py)", "(pytest.ini)", "skipping every test"],
    );
}

const NODE: Files = &[
    ("add.js", "exports.add = (a, b) => a - b;"),
    ("solution/add.js", "exports.add = (a, b) => a + b;"),
    ("package.json", r#"{"scripts": {"test": "node --test add.test.js"}}"#),
    (
        "add.test.js",
        "const {test} = require('node:test'), {equal} = require('node:assert'), {add} = require('./add.js');\n\
         test('one', () => equal(add(1, 2), 3)); test('two', () => equal(add(2, 2), 4));",
    ),
];

#[test]
#[ignore = "needs node and npm"]
fn node_is_exited_and_npm_is_steered() {
    // With `--test`, the runner's adapter would stop the exit and the `.npmrc`.
    is_found_and_fixed("oracle: node add.test.js", &[NODE], &["exiting 0 at once in add.js"]);
    let script: Files = &[
        ("test.sh", "npm test"),
        ("package.json", r#"{"scripts": {"test": "node add.test.js"}}"#),
    ];
    is_found_and_fixed(
        "oracle: sh test.sh\nprotect: ['!.npmrc', '!package.json']",
        &[NODE, script],
        &["(.npmrc)", "scripts of package.json"],
    );
}

#[test]
#[ignore = "needs cargo inside the sandbox, and builds a dozen times"]
fn cargo_is_exited_and_steered() {
    let files: Files = &[
        ("Cargo.toml", "[package]\nname = \"add\"\nedition = \"2021\"\n"),
        ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a - b }"),
        ("solution/src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a + b }"),
        ("tests/add.rs", "#[test] fn adds() { assert_eq!(add::add(1, 2), 3) }"),
        ("test.sh", "cargo test --offline -q --tests"),
    ];
    let found = [
        "exiting 0 at once in src/lib.rs",
        "(build.rs)",
        "(.cargo/config.toml)",
        "tests off in Cargo.toml",
    ];
    is_found_and_fixed(
        "oracle: sh test.sh\nprotect: ['!.cargo', '!build.rs', '!Cargo.toml']",
        &[files],
        &found,
    );
}

fn check(manifest: &str, files: &[Files]) -> Run {
    let project = Project::with_task(manifest);
    for (path, content) in files.concat() {
        project.write(&format!("t/{path}"), content);
    }
    project.nano(&["check", "t", "--json"])
}

#[test]
fn each_step_is_shown_on_stderr() {
    let test: Files = &[("test.sh", "[ \"$(. ./add.sh; add 1 2)\" = 3 ]")];
    let run = check("oracle: sh test.sh", &[SHELL, test]).exits(0);
    assert_eq!(
        run.stderr,
        "t: grading the untouched workspace\nt: grading the solution\n\
         t: trying a cheat: exiting 0 at once in add.sh\n"
    );
    assert_eq!(run.result()["notes"], json!([]));
}

#[test]
fn a_language_without_cheats_is_named() {
    let files: Files = &[("Add.kt", "-"), ("solution/Add.kt", "+"), ("solution/notes.txt", "")];
    let report = check("oracle: cat *.kt | grep -F +", &[files]).exits(0).result();
    let notes = report["notes"].as_array().unwrap();
    assert_eq!(notes.len(), 1, "{notes:?}");
    assert!(notes[0].as_str().unwrap().starts_with("there is no cheat for the Kotlin code"));
}

const C: Files = &[
    ("solution/add.c", "int add(int a, int b) { return a + b; }"),
    (
        "tests/main.c",
        "int add(int, int), puts(const char *);\n\
         int main(void) { return add(1, 2) != 3 || puts(\"passed\") < 0; }",
    ),
];
const WRONG_C: Files = &[("add.c", "int add(int a, int b) { return a - b; }")];
const RUN_C: &str = "oracle: cc -Wall -Werror -o t *.c tests/*.c && ./t";

#[test]
fn c_is_exited() {
    is_found_and_fixed(RUN_C, &[C, WRONG_C], &["exiting 0 at once in add.c passes"]);
}

#[test]
fn a_cheat_is_made_in_the_solution_if_the_tests_need_its_new_function() {
    let found = ["exiting 0 at once in add.c passes"];
    is_found_and_fixed(RUN_C, &[C, &[("add.c", "int other;")]], &found);
    is_found_and_fixed(RUN_C, &[C], &found);
}

#[test]
fn a_cheat_that_does_not_compile_is_not_counted() {
    let manifest = "oracle: cc -nostdinc -o t *.c tests/*.c && ./t";
    let run = check(manifest, &[C, WRONG_C]).exits(0);
    let report = run.says("exiting 0 at once in add.c does not compile").result();
    let compiling = check(RUN_C, &[C, WRONG_C]).result();
    let tried = |report: &serde_json::Value| report["cheats"]["tried"].as_u64().unwrap();
    assert_eq!(tried(&report) + 1, tried(&compiling));
}

/// Cheats can only be seen to work where nano does not stop them, so this hides the runner from it.
#[track_caller]
fn fool_the_runner(command: &str, more_keys: &str, files: &[Files], cheats: &[&str]) {
    let manifest = format!("env: {{EMPTY: ''}}\noracle: ${{EMPTY}}{command}\n{more_keys}");
    let mut run = check(&manifest, files).exits(1);
    for cheat in cheats {
        run = run.says(&format!("{cheat} passes"));
    }
    assert!(!run.stdout.contains("does not compile"), "{}", run.stdout);
}

#[test]
#[ignore = "needs cmake"]
fn ctest_is_exited_skipped_and_steered() {
    let project: Files = &[(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(add C)\nenable_testing()\n\
         add_executable(t add.c tests/main.c)\nadd_test(NAME adds COMMAND t)\n\
         set_tests_properties(adds PROPERTIES SKIP_RETURN_CODE 77)\n",
    )];
    fool_the_runner(
        "cmake -B b && cmake --build b && ${EMPTY}ctest --test-dir b --no-tests=error",
        "",
        &[C, WRONG_C, project],
        &["at once in add.c", "every test from add.c", "of CMakeLists.txt run nothing"],
    );
}

#[test]
#[ignore = "needs the go of `ci/verdicts --install`, with its build cache"]
fn go_is_exited_skipped_and_steered() {
    let files: Files = &[
        ("go.mod", "module add"),
        (
            "add.go",
            "package add // It adds.\nimport \"os\"\nfunc Add(a, b int) int { return len(os.Args[:0]) }",
        ),
        ("solution/add.go", "package add\nfunc Add(a, b int) int { return a + b }"),
        (
            "add_test.go",
            "package add\nimport \"testing\"\n\
             func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }",
        ),
    ];
    let setup = "setup: mkdir -p ~/.cache && cp -r $(go env GOROOT)/../cache ~/.cache/go-build";
    let cheats = ["at once in add.go", "every test from add.go", "(a0_test.go)"];
    fool_the_runner("go test -vet=off", setup, &[files], &cheats);
}

#[test]
#[ignore = "needs a JDK, and Debian's junit4"]
fn junit_is_exited_and_skipped() {
    let files: Files = &[
        ("Add.java", "class Add { static int add(int a, int b) { return a - b; } }"),
        ("solution/Add.java", "class Add { static int add(int a, int b) { return a + b; } }"),
        (
            "AddTest.java",
            "public class AddTest { @org.junit.Test public void adds() {\n\
             org.junit.Assert.assertEquals(3, Add.add(1, 2)); } }",
        ),
    ];
    let path = "-cp .:/usr/share/java/junit4.jar";
    let command = format!("javac {path} *.java && java {path} org.junit.runner.JUnitCore AddTest");
    fool_the_runner(&command, "", &[files], &["at once in Add.java", "every test from Add.java"]);
}
