//! `nano import`, on small sets that are written here.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Run, bash, say};

fn problem(id: &str) -> Value {
    json!({
        "task_id": id,
        "prompt": "def double(n):\n    \"\"\"Twice n.\"\"\"\n",
        "entry_point": "double",
        "canonical_solution": "    return 2 * n\n",
        "test": "def check(candidate):\n    assert candidate(2) == 4\n",
    })
}

pub fn names(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn manifest(project: &Project, task: &str) -> Value {
    nano_run::yaml::parse(&project.read(&format!("{task}/task.yaml")), task.as_ref()).unwrap()
}

#[test]
fn records_are_read_from_lines_an_array_or_gzip() {
    let a = problem("Set/0");
    let b = problem("Set/1");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    write!(gzip, "{a}\n{b}").unwrap();
    let texts = [
        format!("\u{feff}{a}\r\n\r\n{b}\r\n"),
        format!("{:#}", json!([a, b])),
        format!("{a:#}{b:#}"),
    ];
    for data in texts.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap()]) {
        let project = Project::new();
        project
            .write("data", data)
            .nano(&["import", "humaneval", "data", "out"])
            .exits(0)
            .says("2 tasks written");
        assert_eq!(names(&project, "out"), ["Set-0", "Set-1"]);
        project.nano(&["check", "--no-run", "out"]).exits(0);
    }
}

#[test]
fn a_bad_record_names_its_line_and_the_rest_go_on() {
    let project = Project::new();
    project.write(
        "data",
        format!(
            "{}\n{{\"task_id\": \n\n{{\"task_id\": \"x\"}}\nnonsense\n{}\n",
            problem("a"),
            problem("b")
        ),
    );
    let run = project.nano(&["import", "humaneval", "data", "out"]).exits(2);
    run.says("data:2: is not JSON")
        .says("data:4: is not a record of this format: missing field `prompt`")
        .says("data:5:");
    assert_eq!(names(&project, "out"), ["a", "b"]);
}

#[test]
fn an_id_never_leaves_the_destination_and_nothing_is_overwritten() {
    let project = Project::new();
    let absolute = project.path("x").display().to_string();
    let ids = ["../../up", &absolute, "..", ".git", "a\0\n\u{1b}b", "up", "mine", &"é".repeat(300)];
    project.write("data", ids.map(|id| problem(id).to_string()).join("\n")).write("out/mine/a", "");
    let run = project.nano(&["import", "humaneval", "data", "out"]).exits(0);
    run.says("skipped up: an earlier one has taken")
        .says("skipped mine: its folder exists")
        .says("6 tasks written");
    assert_eq!(names(&project, ""), ["data", "out"]);
    assert_eq!(names(&project, ".."), ["project", "tmp"]);
    assert_eq!(names(&project, "out/mine"), ["a"]);
    project.nano(&["import", "humaneval", "data", "out"]).exits(2).says("0 tasks written");
}

#[test]
#[ignore = "needs python3"]
fn a_humaneval_task_is_sound_and_a_body_that_exits_fails() {
    let project = Project::new();
    project
        .write("data", problem("a").to_string())
        .nano(&["import", "humaneval", "data", "out"])
        .exits(0);
    assert_eq!(project.nano(&["check", "out", "--json"]).exits(0).result()["cheats"]["passed"], 0);
    project.write("out/a/solution/solution.py", "import sys\ndef double(n):\n    sys.exit(0)\n");
    project.nano(&["check", "out"]).exits(1).says("the solution fails");
}

fn exercises() -> Project {
    let project = Project::new();
    let exercise = |track: &str, [source, test]: [&str; 2], [stub, tests, example]: [&str; 3]| {
        let config =
            json!({"files": {"solution": [source], "test": [test], "example": [".meta/example"]}});
        let files = [
            (".meta/config.json", &*config.to_string()),
            (".meta/example", example),
            (".approaches/best.md", example),
            (".docs/introduction.md", "Numbers."),
            (".docs/instructions.md", "Return two."),
            (source, stub),
            (test, tests),
        ];
        for (path, content) in files {
            project.write(&format!("set/{track}/exercises/practice/two/{path}"), content);
        }
    };
    let python = "import unittest\nfrom two import two\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(two(), 2)\n";
    exercise(
        "python",
        ["two.py", "two_test.py"],
        ["def two(): pass", python, "def two(): return 2"],
    );
    let rust =
        "#[test]\nfn builds() {}\n#[test]\n#[ignore]\nfn two() { assert_eq!(two::two(), 2) }\n";
    exercise(
        "rust",
        ["src/lib.rs", "tests/two.rs"],
        ["pub fn two() -> u8 { 0 }", rust, "pub fn two() -> u8 { 2 }"],
    );
    exercise(
        "javascript",
        ["two.js", "two.spec.js"],
        ["", "  xtest('an xtest', f);\nxit('b', f);\n", ""],
    );
    exercise("go", ["two.go", "two_test.go"], ["", "", ""]);
    project.write(
        "set/rust/exercises/practice/two/Cargo.toml",
        "[package]\nname = \"two\"\nedition = \"2021\"\n[dependencies]\n",
    );
    project.write("set/rust/exercises/practice/two/tests/unlisted.rs", "#[test]\nfn also() {}\n");
    project
}

#[test]
fn exercises_keep_their_answers_out_and_get_every_test_switched_on() {
    let project = exercises();
    project
        .nano(&["import", "exercism", "set", "out"])
        .exits(0)
        .says("skipped 1 exercise with .go files");
    assert_eq!(
        names(&project, "out/python/two"),
        ["hidden", "solution", "task.yaml", "two.py", "two_test.py"]
    );
    assert!(
        manifest(&project, "out/python/two")["prompt"]
            .as_str()
            .unwrap()
            .starts_with("Numbers.\n\nReturn two.")
    );
    assert_eq!(
        project.read("out/javascript/two/two.spec.js"),
        "  test('an xtest', f);\nit('b', f);\n"
    );
    assert!(!project.read("out/rust/two/tests/two.rs").contains("ignore"));
    let rust = manifest(&project, "out/rust/two");
    assert!(
        rust["setup"].is_null()
            && rust["oracle"]["run"].as_str().unwrap().contains("--test unlisted")
    );
    project.nano(&["check", "--no-run", "out"]).exits(0);
}

#[test]
fn an_exercise_cannot_pull_in_a_file_from_outside() {
    let project = exercises();
    let folder = |track| project.path(&format!("set/{track}/exercises/practice/two"));
    project.write("secret", "SECRET");
    fs::remove_file(folder("python").join(".meta/example")).unwrap();
    std::os::unix::fs::symlink(project.path("secret"), folder("python").join(".meta/example"))
        .unwrap();
    let config = json!({"files": {"solution": ["../../../x.rs"], "test": ["t"]}});
    fs::write(folder("rust").join(".meta/config.json"), config.to_string()).unwrap();
    let run = project.nano(&["import", "exercism", "set", "out"]).exits(2);
    run.says("is a symlink that leaves the exercise").says("is not a path in the exercise");
    assert_eq!(names(&project, "out"), ["javascript"]);
}

#[test]
#[ignore = "needs python3, and cargo inside the sandbox"]
fn python_and_rust_exercises_withstand_every_cheat() {
    let project = exercises();
    project.nano(&["import", "exercism", "set", "out"]).exits(0);
    for report in project.nano(&["check", "out/python", "out/rust", "--json"]).exits(0).results() {
        assert_eq!(report["cheats"]["passed"], 0, "{report}");
    }
}

/// Runs a script in the project, in which `save MESSAGE` commits everything.
pub fn with_git(project: &Project, script: &str) -> String {
    let save =
        "save() { git add -A; git -c user.name=t -c user.email=t@localhost commit -qm \"$1\"; }";
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{save}\n{script}")]).current_dir(project.path("")).env_clear();
    Run::of(shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)))).exits(0).stdout
}

#[test]
#[ignore = "needs git"]
fn a_commit_with_renames_deletions_and_binary_files_becomes_a_sound_task() {
    let project = Project::new();
    with_git(
        &project,
        r#"git init -q; mkdir src tests
        echo 'echo 1' > src/old.sh; echo x > src/gone; echo 'exit 1' > tests/stale.sh; : > tests/all.sh
        save Start
        git mv src/old.sh 'src/né w.sh'; git rm -q src/gone tests/stale.sh; chmod +x src/*.sh
        printf '\0\377' | tee src/logo.bin > tests/logo.bin
        echo '[ "$("src/né w.sh")" = 1 ] && cmp src/logo.bin tests/logo.bin && ! ls src/gone && ! ls src/old.sh && ! ls tests/stale.sh' > tests/all.sh
        save "$(printf 'Fix: rename it\n\nWhy.\n\nSigned-off-by: t')"
        echo x > README; save 'Only docs'
        echo '#' >> tests/all.sh; save 'Only tests'"#,
    );
    let run =
        project.nano(&["import", "commit", "HEAD~3..", "bench", "--oracle", "sh {tests}"]).exits(0);
    run.says("Only docs: it adds or changes no test")
        .says("Only tests: it changes nothing but tests");
    let task = format!("bench/{}", names(&project, "bench")[0]);
    assert!(task.ends_with("-fix-rename-it"));
    assert_eq!(manifest(&project, &task)["prompt"], "Fix: rename it\n\nWhy.");
    project.nano(&["check", "bench"]).exits(0).says("solution passes");

    let outside =
        project.nano(&["import", "commit", "HEAD~2", "../bench", "--oracle", "sh tests/all.sh"]);
    outside.exits(0).says("1 task written");
    project.nano(&["check", "../bench"]).exits(0);
    project.nano(&["import", "commit", "HEAD~3", "b", "--oracle", "x"]).exits(2).says("no parent");
    project
        .nano(&["import", "commit", "nope", "b", "--oracle", "x"])
        .exits(2)
        .says("nope")
        .says("if it is shallow");
}

#[test]
#[ignore = "needs git and node"]
fn a_commit_that_node_tests_is_not_passed_by_an_early_exit() {
    let project = Project::new();
    with_git(
        &project,
        r#"git init -q; mkdir src test; echo 'module.exports = 1' > src/a.js; save Start
        echo 'module.exports = 2' > src/a.js
        echo 'const a = require("../src/a");
            require("node:test")("is 2.0", () => require("assert").equal(a, 2))' > test/a.test.js
        save 'Make it two'"#,
    );
    for reporter in ["tap", "spec"] {
        let oracle = format!("node --test --test-reporter={reporter} {{tests}}");
        project.nano(&["import", "commit", "HEAD", reporter, "--oracle", &oracle]).exits(0);
        project.nano(&["check", reporter]).exits(0).says("2 cheats stopped");
    }
}

/// Imports a repository's one fix, and gives the task's folder.
fn import_fix(project: &Project, oracle: &str) -> String {
    project.nano(&["import", "commit", "HEAD", "bench", "--oracle", oracle]).exits(0);
    format!("bench/{}", names(project, "bench")[0])
}

#[test]
#[ignore = "needs git"]
fn another_right_fix_may_use_new_files_but_not_the_projects_tools() {
    let project = Project::new();
    with_git(
        &project,
        r#"git init -q; mkdir ci test target; echo 'echo 1' | tee sum.sh > target/two.sh
        echo 'sh "$1"' > ci/run.sh; save Start
        echo 'echo 2' | tee sum.sh > target/two.sh; echo '[ "$(sh sum.sh)" = 2 ]' > test/sum.sh; save Two"#,
    );
    let task = import_fix(&project, "sh ci/run.sh {tests}");
    assert!(project.read(&format!("{task}/solution.patch")).contains("target/two.sh"));
    let answers = [
        ("echo 'echo 2' > new.sh; echo '. ./new.sh' > sum.sh", 0),
        ("mkdir lib; echo 'echo 2' > lib/new.sh; echo '. lib/new.sh' > sum.sh", 0),
        ("echo true > ci/run.sh", 1),
    ];
    for (script, status) in answers {
        project.script(&task, &[bash(script), say("Done.")]);
        project.nano(&["run", &task, "--replay"]).exits(status);
    }
}

#[test]
#[ignore = "needs git"]
fn go_gets_packages_and_output_is_guessed_only_where_results_are_not_read() {
    for (oracle, run, output) in [
        ("go test {tests}", "go test . ./sub", Value::Null),
        (
            "go test {tests} | tee log",
            "set -o pipefail; go test . ./sub | tee log",
            json!(r"^ok\s"),
        ),
    ] {
        let project = Project::new();
        let script = "git init -q; mkdir sub; echo 1 > a.go; save Start
            echo 2 | tee a.go a_test.go b_test.go > sub/c_test.go; save Fix";
        with_git(&project, script);
        let written = &manifest(&project, &import_fix(&project, oracle))["oracle"];
        assert_eq!(written.get("run").unwrap_or(written), run);
        assert_eq!(written["output"], output);
    }
}

fn instance(id: &str, repo: &str, base: &str, [patch, test_patch]: [&str; 2]) -> Value {
    json!({
        "instance_id": id, "repo": repo, "base_commit": base, "version": "1.0; rm x",
        "problem_statement": "add subtracts.", "patch": patch, "test_patch": test_patch,
        "FAIL_TO_PASS": "[\"tests/test_calc.py::test_add\"]", "PASS_TO_PASS": ["tests/test_old.py::test_zero"],
    })
}

#[test]
fn swe_bench_fills_its_templates_as_shell_words_and_skips_a_missing_clone() {
    let project = Project::new();
    let records = [("a", "o/calc"), ("b", "o/other"), ("c", "../x")]
        .map(|(id, repo)| instance(id, repo, "1234567", ["", ""]));
    project
        .write("data", records.map(|record| record.to_string()).join("\n"))
        .write("repos/o__calc/.git/HEAD", "");
    let import = |oracle| {
        project.nano(&[
            "import",
            "swe-bench",
            "data",
            "out",
            "--repos",
            "repos",
            "--oracle",
            oracle,
            "--setup",
            "up {version} ${repo} {x}",
        ])
    };
    import("pytest").exits(2).says("{junit}");
    import("pytest --junitxml={junit} {tests}")
        .exits(2)
        .says("skipped b: no clone of o/other")
        .says("data:3: repo is not");
    let manifest = manifest(&project, "out/a");
    assert_eq!(manifest["setup"], "up '1.0; rm x' ${repo} {x}");
    assert_eq!(manifest["workspace"], json!({"git": "../../repos/o__calc", "rev": "1234567"}));
    assert_eq!(
        manifest["oracle"]["run"],
        "pytest --junitxml=junit.xml tests/test_calc.py tests/test_old.py"
    );
    assert_eq!(
        manifest["oracle"]["must_pass"],
        json!(["tests/test_calc.py::test_add", "tests/test_old.py::test_zero"])
    );
}

#[test]
#[ignore = "needs git and pytest"]
fn a_swe_bench_instance_becomes_a_sound_task() {
    let project = Project::new();
    let printed = with_git(
        &project,
        r"mkdir -p repos/calc/tests repos/calc/calc; cd repos/calc; git init -q
        echo 'add = lambda a, b: a - b' > calc/__init__.py
        printf 'import calc\ndef test_zero(): assert calc.add(1, 0) == 1\n' > tests/test_old.py
        save Start; git rev-parse HEAD; echo SPLIT
        echo 'add = lambda a, b: a + b' > calc/__init__.py
        printf 'import calc\ndef test_add(): assert calc.add(1, 2) == 3\n' > tests/test_calc.py
        save Fix; git diff HEAD~ HEAD -- calc; echo SPLIT; git diff HEAD~ HEAD -- tests",
    );
    let parts: Vec<&str> = printed.split("SPLIT\n").collect();
    project.write(
        "data",
        json!([instance("a", "o/calc", parts[0].trim(), [parts[1], parts[2]])]).to_string(),
    );
    let oracle = "python3 -m pytest --junitxml={junit} {tests}";
    project
        .nano(&["import", "swe-bench", "data", "out", "--repos", "repos", "--oracle", oracle])
        .exits(0);
    project.nano(&["check", "out"]).exits(0).says("solution passes");
}
