//! What `nano import commit` works out, skips, checks and shares.

use std::fs;

use serde_json::{Value, json};

use crate::import::{manifest, names, with_git};
use crate::support::{Project, Run, bash, say};
use crate::toolchains::with_host_network;

/// A repository that starts with `files`, and whose second commit writes `fix`.
fn repository(files: &[(&str, &str)], fix: &[(&str, &str)]) -> Project {
    let project = Project::new();
    with_git(&project, "git init -q -b main");
    commit(&project, "Start", files);
    commit(&project, "Fix it", fix);
    project
}

fn commit(project: &Project, message: &str, files: &[(&str, &str)]) {
    for (path, content) in files {
        project.write(path, content);
    }
    with_git(project, &format!("echo /bench > .git/info/exclude; save '{message}'"));
}

fn import(project: &Project, flags: &[&str]) -> Run {
    let cache = project.path("../cache");
    let mut nano = project.command(&[&["import", "commit"], flags].concat());
    Run::of(with_host_network(nano.env("NANO_CACHE_DIR", cache)))
}

/// The subjects of the imported commits, as their folders have them.
fn subjects(project: &Project) -> Vec<String> {
    let tasks = names(project, "bench").into_iter().filter(|name| !name.starts_with("shared"));
    let mut subjects: Vec<_> = tasks.map(|name| name[8..].to_owned()).collect();
    subjects.sort();
    subjects
}

fn task(project: &Project, subject: &str) -> String {
    let name = names(project, "bench").into_iter().find(|name| name.ends_with(subject));
    format!("bench/{}", name.unwrap())
}

fn shared(project: &Project, name: &str) -> Value {
    nano_run::yaml::parse(&project.read(&format!("bench/{name}")), name.as_ref()).unwrap()
}

const PACKAGE: &str = r#"{"scripts": {"lint": "eslint .", "test": "npm run lint && vitest run"},
    "devDependencies": {"vitest": "4"}}"#;

#[test]
#[ignore = "needs git"]
fn the_commands_of_each_package_manager_are_worked_out_and_printed() {
    let js = [("a.js", "2"), ("a.test.js", "")];
    let py = [("a.py", "2"), ("tests/test_a.py", ""), ("tests/util.py", "")];
    let package = ("package.json", PACKAGE);
    let groups = "[project]\nname = 'a'\n[dependency-groups]\ntests = ['freezegun>1']";
    let poetry = "[tool.poetry.dev-dependencies]\nsix = '^1'\n\
                  [tool.poetry.group.test.dependencies]\nmock = '*'\nown = {path = 'own'}";
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Files<'_>, Files<'_>, &str, &str); 13] = [
        (&[package, ("package-lock.json", "")], &js, "npm ci", "npx vitest run a.test.js"),
        (&[package], &js, "npm install", "npx vitest run a.test.js"),
        (
            &[package, ("pnpm-lock.yaml", "lockfileVersion: '6.0'")],
            &js,
            "pnpm@8",
            "pnpm exec vitest run a.test.js",
        ),
        (&[package, ("yarn.lock", "")], &js, "yarn@1", "yarn run vitest run a.test.js"),
        (
            &[package, ("yarn.lock", "\n__metadata:")],
            &js,
            "yarn install --immutable",
            "yarn run vitest run a.test.js",
        ),
        (
            &[("pyproject.toml", groups), ("uv.lock", "name = \"pytest\""), package],
            &py,
            "uv sync --frozen --no-default-groups --group tests",
            ".venv/bin/python -m pytest tests/test_a.py",
        ),
        (
            &[("pyproject.toml", groups), ("requirements/tests.txt", "")],
            &py,
            "pip install pytest 'freezegun>1'",
            ".venv/bin/python -m pytest tests/test_a.py",
        ),
        (
            &[("pyproject.toml", poetry)],
            &py,
            "pip install pytest six mock\n",
            ".venv/bin/python -m pytest tests/test_a.py",
        ),
        (
            &[("setup.py", "setup(extras_require={'testing': []})")],
            &[("a.py", "2"), ("tests/data.json", "")],
            "-e '.[testing]'",
            ".venv/bin/python -m pytest",
        ),
        (
            &[("go.mod", ""), ("tool/go.mod", "")],
            &[("tool/a.go", "2"), ("tool/sub/a_test.go", "")],
            "cd ./tool && go mod download",
            "cd ./tool && go test ./sub",
        ),
        (
            &[("Cargo.toml", "")],
            &[("src/lib.rs", "2"), ("tests/it.rs", "")],
            "cargo fetch",
            "cargo test --workspace --offline --test it",
        ),
        (
            &[("pom.xml", ""), ("mvnw", "")],
            &[("src/main/java/A.java", "2"), ("src/test/java/ATest.java", "")],
            "./mvnw -B -q test",
            "./mvnw -B -o test -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false -Dtest=ATest",
        ),
        (
            &[("package.json", "{}"), ("web/package.json", PACKAGE)],
            &[("web/a.js", "2"), ("web/a.test.js", "")],
            "cd ./web && npm install",
            "cd ./web && npx vitest run a.test.js",
        ),
    ];
    for (files, fix, setup, oracle) in cases {
        let project = repository(files, fix);
        import(&project, &["HEAD", "bench"]).exits(0).says(setup).says("  oracle  ");
        let own = manifest(&project, &task(&project, "fix-it"));
        assert_eq!(own["oracle"]["run"], oracle);
        assert_eq!(own["extends"], "../shared.yaml");
        assert!(own["setup"].is_null());
        let steps = &shared(&project, "shared.yaml")["setup"];
        assert!(steps.as_array().unwrap().iter().all(|step| !step["cache"].is_null()), "{steps}");
        project.nano(&["check", "--no-run", "bench"]).exits(0);
    }
}

#[test]
#[ignore = "needs git"]
fn a_given_command_is_kept_and_setup_is_chosen_only_for_an_oracle_that_needs_it() {
    for (flags, setup) in [
        (&["--oracle", "npm test"][..], json!("npm install --no-audit --no-package-lock")),
        (&["--oracle", "npm test", "--setup", ""], Value::Null),
        (&["--oracle", "node --test"], Value::Null),
        (&["--setup", "make deps"], json!("make deps")),
    ] {
        let project = repository(&[("package.json", PACKAGE)], &[("a.js", "2"), ("test.js", "")]);
        import(&project, &[&["HEAD", "bench"], flags].concat()).exits(0);
        let stated = &shared(&project, "shared.yaml")["setup"];
        assert_eq!(stated.pointer("/0/run").unwrap_or(stated), &setup, "{flags:?}");
    }
    let project = repository(&[("a.sh", "1")], &[("a.sh", "2"), ("test.sh", "")]);
    import(&project, &["HEAD", "bench"]).exits(2).says("give --oracle");
    assert!(!project.path("bench").exists());
}

#[test]
#[ignore = "needs git"]
fn each_commit_gets_the_settings_of_its_time_and_no_shared_file_is_overwritten() {
    let project = repository(&[("package.json", PACKAGE)], &[("a.js", "1"), ("test.js", "1")]);
    commit(&project, "Second", &[("a.js", "2"), ("test.js", "2")]);
    commit(&project, "Use Yarn", &[("yarn.lock", "")]);
    commit(&project, "Third", &[("a.js", "3"), ("test.js", "3")]);
    import(&project, &["main~4..main", "bench", "--limit", "1"]).exits(0).says("found yarn");
    assert_eq!(subjects(&project), ["third"]);
    commit(&project, "Fourth", &[("a.js", "4"), ("test.js", "4")]);

    let edited = project.read("bench/shared.yaml") + "limits: {turns: 9}\n";
    project.write("bench/shared.yaml", &edited);
    let run = import(&project, &["main~200..main", "bench"]).exits(0).says("3 tasks written");
    assert_eq!(run.says("so all of main is read").stdout.matches("found npm").count(), 1);
    assert_eq!(project.read("bench/shared.yaml"), edited);
    for (subject, file) in [("fourth", ""), ("second", "-2"), ("fix-it", "-2")] {
        let extends = &manifest(&project, &task(&project, subject))["extends"];
        assert_eq!(extends, &format!("../shared{file}.yaml"));
    }
    let everything = names(&project, "bench").into_iter().map(|name| format!("bench/{name}"));
    Run::of(project.command(&["check", "--no-run"]).args(everything)).exits(0).says("4 valid");
}

#[test]
#[ignore = "needs git"]
fn lint_lock_file_and_docs_commits_are_skipped_unless_named_alone() {
    let project = repository(&[("a.py", "a = 0\n")], &[("a.py", "a = 1\n"), ("test_a.py", "")]);
    for (message, path, content) in [
        ("Explain", "README.md", "More"),
        ("Pin", "uv.lock", "1"),
        ("Clarify", "a.py", "# One.\na = 1\n"),
        ("Fix formatting of dates", "a.py", "a = 2\n"),
        ("chore: lint", "a.py", "a = (2)\n"),
    ] {
        commit(&project, message, &[(path, content), ("test_a.py", message)]);
    }
    import(&project, &["HEAD~6..", "bench", "--oracle", "pytest"])
        .exits(0)
        .says("Explain: apart from tests, it changes only docs and lock files")
        .says("Pin: apart from tests, it changes only docs and lock files")
        .says("Clarify: apart from tests, it changes only comments")
        .says("lint: it is about lint or formatting");
    assert_eq!(subjects(&project), ["fix-formatting-of-dates", "fix-it"]);
    import(&project, &["HEAD", "bench", "--oracle", "pytest"]).exits(0).says("1 task written");

    commit(&project, "Cache", &[("a.py", "a = 3\n"), (".github/workflows/tests.yaml", "")]);
    import(&project, &["HEAD~1..", "bench", "--oracle", "pytest"])
        .exits(2)
        .says("Cache: it adds or changes no test");

    with_git(&project, "for n in $(seq 21); do echo $n > n; save Count; done");
    let long = ["HEAD~21..", "bench", "--oracle", "pytest"];
    let run =
        import(&project, &long).exits(2).says("skipped 21 commits: it adds or changes no test");
    assert_eq!(run.stdout.lines().count(), 1);
    let run = import(&project, &[&long[..], &["--verbose"]].concat()).exits(2);
    assert_eq!(run.stdout.lines().count(), 21);
}

#[test]
#[ignore = "needs git"]
fn names_that_only_the_solution_and_the_hidden_tests_have_are_added_to_the_prompt() {
    let old = [("other.js", "export const oldName = 1\n"), ("a.test.js", "")];
    let project = repository(&old, &[("a.js", "oldName\n"), ("a.test.js", "oldName\n")]);
    let source = "export function namedInPrompt({ newOption }) {
        const scratch = oldName + privateHelper() // surprising
        if (!scratch) throw new Error('Nothing to add')
        return { total: newOption }\n}\n";
    let test = "import { namedInPrompt } from './adder.js'
        it('is surprising to call privateHelper', () => {
            const scratch = namedInPrompt({ newOption: oldName }) // privateHelper
            const total = scratch.total
            throws(onlyInTest, 'Nothing to add')\n})\n";
    commit(&project, "Add namedInPrompt", &[("adder.js", source), ("a.test.js", test)]);
    let list = "`newOption`, `total`, `Nothing to add`, `adder.js`";
    import(&project, &["HEAD~2..", "bench", "--oracle", "node --test"]).exits(0).says(list);
    let flagged = manifest(&project, &task(&project, "namedinprompt"));
    assert!(flagged["prompt"].as_str().unwrap().ends_with(&format!("exactly: {list}.")));
    assert_eq!(flagged["tags"], json!(["commit", "added-names"]));
    let plain = manifest(&project, &task(&project, "fix-it"));
    assert_eq!((&plain["prompt"], &plain["tags"]), (&json!("Fix it"), &json!(["commit"])));
}

#[test]
#[ignore = "needs git"]
fn verify_keeps_the_newest_sound_tasks_up_to_the_limit() {
    let project = Project::new();
    with_git(&project, "git init -q");
    for (message, value, expected) in [
        ("Start", "0", 0),
        ("Oldest", "1", 1),
        ("Older", "2", 2),
        ("Already passes", "02", 2),
        ("Still fails", "3", 4),
        ("Newest", "5", 5),
    ] {
        let test = format!("# {message}\necho got $(sh a.sh); [ \"$(sh a.sh)\" -eq {expected} ]");
        commit(&project, message, &[("a.sh", &format!("echo {value}")), ("test.sh", &test)]);
    }
    let flags = ["HEAD~5..", "bench", "--oracle", "sh test.sh", "--verify", "-j", "2", "--limit"];
    import(&project, &[&flags[..], &["2"]].concat())
        .exits(0)
        .says("already-passes: the untouched workspace passes")
        .says("still-fails: the solution fails")
        .says("got 3")
        .says("1 older commit not read")
        .says("2 tasks written to bench, 2 dropped")
        .says("Next: nano run bench");
    assert_eq!(subjects(&project), ["newest", "older"]);
    import(&project, &[&flags[..], &["2"]].concat()).exits(0).says("Nothing is new");
    import(&project, &[&flags[..], &["3"]].concat()).exits(0).says("1 task written");
    project.nano(&["check", "bench"]).exits(0).says("3 sound");

    let broken =
        ["HEAD", "none", "--oracle", "sh test.sh", "--setup", "echo no way; false", "--verify"];
    import(&project, &broken).exits(2).says("no way").says("give --setup and --oracle");
    assert!(!project.path("none").exists());
    assert_eq!(fs::read_dir(project.tmp()).unwrap().count(), 0);
}

#[test]
#[ignore = "needs git"]
fn a_folder_that_is_said_to_hold_no_tests_is_part_of_the_solution() {
    let test = ("src/spec/parse_test.sh", "[ \"$(sh src/spec/parse.sh)\" = 2 ]");
    let project =
        repository(&[("src/spec/parse.sh", "echo 1")], &[("src/spec/parse.sh", "echo 2"), test]);
    let flags = ["HEAD", "bench", "--oracle", "sh {tests} | cat", "--tests", "!/src/spec/"];
    import(&project, &flags).exits(0);
    let task = task(&project, "fix-it");
    assert!(project.read(&format!("{task}/solution.patch")).contains("+echo 2"));
    let own = manifest(&project, &task);
    assert_eq!(own["protect"], json!(["/src/spec/", "!/src/spec/", "/src/spec/parse_test.sh"]));
    assert_eq!(own["oracle"]["run"], "set -o pipefail; sh src/spec/parse_test.sh | cat");
    project.nano(&["check", &task]).exits(0);
}

/// The task is sound, and an agent with no network can run `tests`. They are still the old ones,
/// so they pass before its fix and fail after it.
fn works_offline(project: &Project, tests: &str, fix: &str, [failure, success]: [&str; 2]) {
    import(project, &["HEAD", "bench", "--verify"]).exits(0).says("1 task written");
    let task = task(project, "fix-it");
    project.script(&task, &[bash(tests), bash(fix), bash(tests), say("Done.")]);
    let mut nano =
        project.command(&["run", &task, "--replay", "--json", "--cache-dir", "../cache"]);
    let seen = Run::of(with_host_network(&mut nano)).exits(0).observations();
    assert!(seen[0].contains(success) && seen[2].contains(failure), "{seen:#?}");
}

#[test]
#[ignore = "needs git, node, npm and the npm registry"]
fn imported_node_tasks_work_offline() {
    let test = |value: &str| {
        format!(
            "const a = require('./a.js')
            require('node:test')('is a number', () => require('assert').equal(a('5'), {value}))"
        )
    };
    let package = r#"{"scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}"#;
    for (manager, lock) in [
        ("npm", "npm install --package-lock-only"),
        ("pnpm", "npx -y pnpm@9 install --lockfile-only"),
        ("yarn", "npx -y yarn@1 install && rm -r node_modules"),
        ("yarn", "npx -y -p @yarnpkg/cli-dist@4 yarn install --mode update-lockfile"),
    ] {
        let project = Project::new();
        project.write("package.json", package).write(".yarnrc.yml", "nodeLinker: node-modules\n");
        in_shell(&project, &format!("git init -q && {lock}"));
        let source = "module.exports = (text) => !require('is-number')(text)\n";
        commit(&project, "Start", &[("a.js", source), ("a.test.js", &test("false"))]);
        commit(
            &project,
            "Fix it",
            &[("a.js", &source.replace('!', "")), ("a.test.js", &test("true"))],
        );
        works_offline(
            &project,
            &format!("{manager} test"),
            "sed -i 's/!//' a.js",
            ["fail 1", "pass 1"],
        );
    }
}

/// Runs a script that reaches a package registry.
fn in_shell(project: &Project, script: &str) {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", script]).current_dir(project.path("")).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", project.path("../home"));
    Run::of(with_host_network(&mut shell)).exits(0);
}

#[test]
#[ignore = "needs git, python3 with venv and pip, and PyPI"]
fn imported_python_tasks_work_offline() {
    let manifest = "[project]\nname = 'calc'\nversion = '1'\ndescription = ''\n\
        dependencies = ['six']\n[dependency-groups]\ntests = ['pytest']\n\
        [build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n";
    let test =
        |value| format!("import calc, six\ndef test_it():\n    assert calc.VALUE == {value}\n");
    let lock = "python3 -m pip install -q --target ../uv uv && ../uv/bin/uv lock";
    for (tests, lock) in [("pytest", "true"), ("uv run pytest", lock)] {
        let project = Project::new();
        project.write("pyproject.toml", manifest);
        in_shell(&project, &format!("git init -q && {lock}"));
        for (message, value) in [("Start", 1), ("Fix it", 2)] {
            let source = format!("VALUE = {value}\n");
            commit(
                &project,
                message,
                &[("src/calc.py", &source), ("tests/test_calc.py", &test(value))],
            );
        }
        works_offline(&project, tests, "echo VALUE = 2 > src/calc.py", ["1 failed", "1 passed"]);
    }
}

#[test]
#[ignore = "needs git, cargo inside the sandbox, and the crate registry"]
fn imported_rust_tasks_work_offline() {
    let manifest = "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nitoa = '=1.0.15'\n";
    let source =
        |n| format!("pub fn text() -> String {{ itoa::Buffer::new().format({n}).into() }}\n");
    let test = |n| format!("#[test]\nfn works() {{ assert_eq!(a::text(), \"{n}\") }}\n");
    let project = repository(
        &[("Cargo.toml", manifest), ("src/lib.rs", &source(1)), ("tests/it.rs", &test(1))],
        &[("src/lib.rs", &source(2)), ("tests/it.rs", &test(2))],
    );
    works_offline(&project, "cargo test", "sed -i s/1/2/ src/lib.rs", ["1 failed", "1 passed"]);
}

#[test]
#[ignore = "needs git and go"]
fn imported_go_tasks_work_offline() {
    let source = |n| format!("package a\n\nfunc Value() int {{ return {n} }}\n");
    let test = |n| {
        format!(
            "package a\nimport \"testing\"\nfunc TestIt(t *testing.T) {{ if Value() != {n} {{ t.Fail() }} }}\n"
        )
    };
    let project = repository(
        &[("go.mod", "module a\n"), ("a.go", &source(1)), ("a_test.go", &test(1))],
        &[("a.go", &source(2)), ("a_test.go", &test(2))],
    );
    works_offline(&project, "go test ./...", "sed -i s/1/2/ a.go", ["--- FAIL", "ok"]);
}

/// Debian's repository stands in for Maven Central. Setup copies from it into the trial's HOME.
#[test]
#[ignore = "needs git, and Debian's Maven with its plugins and JUnit 5"]
fn imported_java_tasks_work_offline() {
    let plugin = |(name, version)| {
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        )
    };
    let plugins = [("resources", "3.3.0"), ("compiler", "3.10.1"), ("surefire", "2.22.3")];
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>
        <version>1</version><properties><maven.compiler.source>11</maven.compiler.source>
        <maven.compiler.target>11</maven.compiler.target></properties><dependencies><dependency>
        <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-engine</artifactId>
        <version>debian</version><scope>test</scope></dependency></dependencies>
        <build><plugins>{}</plugins></build></project>",
        plugins.map(plugin).concat()
    );
    let settings = "<settings><mirrors><mirror><id>debian</id><mirrorOf>*</mirrorOf>
        <url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>";
    let source = |n| format!("public class A {{\n    static int value() {{ return {n}; }}\n}}\n");
    let test = |n| {
        format!(
            "import org.junit.jupiter.api.*;
            class ATest {{\n@Test\nvoid works() {{ Assertions.assertEquals({n}, A.value()); }} }}\n"
        )
    };
    let project = repository(
        &[
            ("pom.xml", &pom),
            (".mvn/settings.xml", settings),
            (".mvn/maven.config", "--settings=.mvn/settings.xml\n"),
            (".mvn/jvm.config", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n"),
            ("src/main/java/A.java", &source(1)),
            ("src/test/java/ATest.java", &test(1)),
        ],
        &[("src/main/java/A.java", &source(2)), ("src/test/java/ATest.java", &test(2))],
    );
    let fix = "sed -i s/1/2/ src/main/java/A.java";
    works_offline(&project, "mvn -B -o test", fix, ["Failures: 1", "Tests run: 1, Failures: 0"]);
}
