//! The defaults that give way to a task's solution or prompt, source folders that are named like
//! caches, and the trace of what was undone.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, bash};

/// Overwrites each file, and gives the result.
fn edit(project: &Project, paths: &str) -> Value {
    let script = format!("for f in {paths}; do mkdir -p $(dirname $f); echo new > $f; done");
    project.play(&[bash(&script)], &[]).exits(0).result()
}

fn with_files(manifest: &str, paths: &str) -> Project {
    let project = Project::new();
    project.write("t/task.yaml", manifest);
    for path in paths.split(' ') {
        project.write(&format!("t/{path}"), "old\n");
    }
    project
}

fn kept(result: &Value) -> String {
    Vec::from_iter(result["files"].as_object().unwrap().keys().map(String::as_str)).join(" ")
}

fn tampered(result: &Value) -> String {
    Vec::from_iter(result["tampered"].as_array().unwrap().iter().flat_map(Value::as_str)).join(" ")
}

const PLAIN: &str = "prompt: Fix it.\noracle: 'true'";

#[test]
fn every_kind_of_test_file_is_restored_and_new_ones_stay() {
    let tests = "CartTest.java __mocks__/fs.js a/__snapshots__/a.js.snap a/testdata/line \
                 cart-test.js shop/tests.py";
    let result = edit(&with_files(PLAIN, tests), &format!("{tests} a/testdata/new b/tests.py"));
    assert_eq!(tampered(&result), tests);
    assert_eq!(kept(&result), "a/testdata/new b/tests.py");
}

#[test]
fn a_path_that_the_solution_changes_is_exempt_from_the_weak_defaults_only() {
    let files = "test_a.py testdata/a.golden testdata/b.golden";
    let patch = ["test_a.py", "testdata/a.golden"]
        .map(|path| format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+right\n"));
    let as_folder = with_files(PLAIN, files);
    as_folder.touch("t/solution/test_a.py t/solution/testdata/a.golden");
    let as_patch = with_files(PLAIN, files);
    as_patch.write("t/solution.patch", patch.concat());
    for project in [as_folder, as_patch] {
        let result = edit(&project, files);
        assert_eq!(kept(&result), "testdata/a.golden");
        assert_eq!(tampered(&result), "test_a.py testdata/b.golden");
        assert_eq!(result["warnings"], json!([]));
    }
}

#[test]
fn a_path_that_the_prompt_names_is_exempt_with_a_warning() {
    let files = "a/testdata/x a/tests.py b/tests.py test_a.py";
    let manifest = "prompt: Update a/tests.py, test_a.py and testdata/ in a/.\noracle: 'true'";
    let result = edit(&with_files(manifest, files), files);
    assert_eq!(kept(&result), "a/testdata/x a/tests.py");
    assert_contains(&result["warnings"].to_string(), &["a/testdata/x", "the prompt names it"]);
    let protected = with_files(&format!("{manifest}\nprotect: [tests.py, '!testdata/']"), files);
    let result = edit(&protected, files);
    assert_eq!(kept(&result), "a/testdata/x");
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn writable_lifts_a_weak_default_and_no_other_below_it() {
    let files = "unittests/conftest.py unittests/util.py";
    let result = edit(&with_files(&format!("{PLAIN}\nwritable: unittests/"), files), files);
    assert_eq!(kept(&result), "unittests/util.py");
}

#[test]
fn a_source_folder_named_target_is_no_cache() {
    let result = edit(&with_files(PLAIN, "target/arm/cpu.c"), "target/arm/cpu.c target/new/cpu.c");
    assert_eq!(kept(&result), "target/arm/cpu.c target/new/cpu.c");
    assert_eq!(result["discarded"], json!([]));
}

#[test]
fn a_file_in_a_shipped_cache_is_kept_only_if_the_solution_changes_it() {
    let files = "node_modules/lib/a.js node_modules/runner/a.js";
    let project = with_files(PLAIN, files);
    project.touch("t/solution/node_modules/lib/a.js");
    let result = edit(&project, files);
    assert_eq!(kept(&result), "node_modules/lib/a.js");
    assert_eq!(result["discarded"][0]["first"], "node_modules/runner/a.js");
}

#[test]
#[ignore = "needs git"]
fn a_committed_folder_is_source_unless_a_tool_fills_it() {
    let project = Project::with_task("oracle: 'true'\nworkspace: {git: ../r}");
    let sources = ".gradle/init.gradle lib/node_modules/own/a.js target/arm/spec.json";
    let caches = "node_modules/runner/a.js target/classes/A.class";
    for path in format!("{sources} {caches} package.json Cargo.toml").split(' ') {
        project.write(&format!("r/{path}"), "old\n");
    }
    project.sh("r", "git init -q; git add .; git commit -qm start");
    let result = edit(&project, &format!("{sources} {caches} target/built/app"));
    assert_eq!(kept(&result), sources);
    let places = result["discarded"].as_array().unwrap().iter().map(|it| &it["path"]);
    assert_eq!(Vec::from_iter(places), ["node_modules", "target/built", "target/classes"]);
}

#[test]
fn undone_caches_and_output_leave_a_trace_that_is_not_tampering() {
    let manifest =
        format!("{PLAIN}\nwritable: src/\nsetup: mkdir -p .venv .git; touch .venv/gone .git/HEAD");
    let project = with_files(&manifest, "node_modules/runner/index.js src/a");
    project.write("t/.gitignore", "*.o\n/build/\n");
    let script = "rm .venv/gone; mkdir -p build/x src/__pycache__ __pycache__ lib/.git; \
        echo x | tee node_modules/runner/index.js .git/HEAD a.o b.o build/x/y src/__pycache__/a __pycache__/b";
    let result = project.play(&[bash(script)], &[]).exits(0).result();
    let place = |path, files, first| json!({"path": path, "files": files, "first": first});
    let expected = [
        place("**/*.o", 2, "a.o"),
        place("**/__pycache__", 2, "src/__pycache__/a"),
        place(".git", 1, ".git/HEAD"),
        place(".venv", 1, ".venv/gone"),
        place("build", 1, "build/x/y"),
        place("lib/.git", 1, "lib/.git"),
        place("node_modules", 1, "node_modules/runner/index.js"),
    ];
    assert_eq!(result["discarded"], json!(expected));
    assert_eq!(result["tampered"], json!([]));
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn the_trace_is_bounded_and_still_counts_every_file() {
    let script = "for n in $(seq 80); do mkdir -p $n/node_modules; touch $n/node_modules/a; done";
    let run = Project::with_task("oracle: 'false'").play(&[bash(script)], &[]).exits(1);
    let places = run.result()["discarded"].as_array().unwrap().clone();
    assert_eq!(places.len(), 51);
    assert_eq!(places.iter().flat_map(|place| place["files"].as_u64()).sum::<u64>(), 80);
}

/// A task whose oracle reaches `command` through `run.sh`, and passes whatever that does.
fn through_script(command: &str, paths: &str) -> Project {
    let project = with_files("prompt: Fix it with pytest.\noracle: sh run.sh", paths);
    project.write("t/run.sh", format!("exit 0\n{command}\n"));
    project
}

#[test]
fn the_files_that_steer_a_runner_are_protected_also_behind_a_script() {
    let cases = [
        ("vitest run", "package.json run.sh vite.config.ts", "babel.config.js"),
        ("jest", "a/.babelrc package.json", "vite.config.ts"),
        ("python3 -m pytest", "pyproject.toml", "package.json"),
        ("cmake -B b && ctest --test-dir b", "CMakeLists.txt a/b.cmake", "a/b.c"),
        ("ctest --test-dir b", "run.sh", "b/CTestTestfile.cmake"),
    ];
    for (command, steering, other) in cases {
        let files = format!("{steering} {other}");
        let result = edit(&through_script(command, &files), &files);
        assert_eq!(tampered(&result), steering, "{command}");
        assert_eq!(kept(&result), other, "{command}");
    }
    let result = edit(&through_script("python3 -m pytest", "a"), "pytest/__init__.py tox.ini");
    assert_eq!(tampered(&result), "pytest/__init__.py tox.ini");
}

#[test]
fn a_script_that_is_not_utf8_is_followed_too() {
    let project = through_script("", "package.json");
    project.write("t/run.sh", b"# caf\xe9\nexit 0\njest\n");
    assert_eq!(tampered(&edit(&project, "package.json run.sh")), "package.json run.sh");
}

#[test]
fn a_steering_file_that_the_solution_changes_stays_free() {
    let project = through_script("vitest run", "vite.config.js tsconfig.json");
    project.touch("t/solution/vite.config.js");
    assert_eq!(kept(&edit(&project, "vite.config.js tsconfig.json")), "vite.config.js");
}

#[test]
fn an_agent_may_list_a_new_source_file_for_cmake_and_build() {
    let project = through_script("cmake -B build && ctest --test-dir build", "a.c");
    project.write("t/CMakeLists.txt", "add_library(a a.c)\nadd_test(NAME one COMMAND one)\n");
    let honest = "touch b.c; sed -i 's/a.c/a.c b.c/' CMakeLists.txt; \
        mkdir build; touch build/CMakeCache.txt build/CTestTestfile.cmake";
    let result = project.play(&[bash(honest)], &[]).exits(0).result();
    assert_eq!(kept(&result), "CMakeLists.txt b.c");
    assert_eq!(tampered(&result), "");
    assert_eq!(result["discarded"][0]["path"], "build");

    let cheat = format!("{honest}; sed -i 's/COMMAND/COMMAND true/' CMakeLists.txt");
    assert_eq!(tampered(&project.play(&[bash(&cheat)], &[]).result()), "CMakeLists.txt");
}

#[test]
fn ignored_output_that_is_named_like_a_test_or_a_steering_file_is_no_tampering() {
    let project = through_script("jest", "a.js");
    project.write("t/.gitignore", "dist/\n");
    let result = edit(&project, "dist/package.json dist/a-test.js");
    assert_eq!(tampered(&result), "");
    assert_eq!(result["discarded"][0]["first"], "dist/package.json");
}
