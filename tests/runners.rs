//! Cheats on real test runners, and the reports that those runners really write.

use crate::support::{Project, bash, tiers};

struct Runner {
    manifest: &'static str,
    files: &'static [(&'static str, &'static str)],
    fix: &'static str,
    cheats: &'static [&'static str],
}

impl Runner {
    fn verdict(&self, more: &str, script: &str, tier: &str) -> (String, String) {
        let manifest = match self.manifest.split_once("oracle: ").filter(|_| !more.is_empty()) {
            // With nothing protected, the runner is hidden from the adapters too.
            Some((setup, run)) => format!("{setup}oracle: eval \"$(echo {run})\""),
            None => self.manifest.to_owned(),
        };
        let project = Project::with_task(&format!("{manifest}\n{more}"));
        for (path, content) in self.files {
            project.write(&format!("t/{path}"), content);
        }
        let tools =
            std::env::var("RUNNERS").expect("ci/support/interop/checks/runners sets RUNNERS");
        let result =
            project.play(&[bash(script)], &["--sandbox", tier, "--allow-read", &tools]).result();
        let why =
            format!("{script}: {} {} {}", result["reason"], result["error"], result["oracle"]);
        (result["verdict"].as_str().unwrap().to_owned(), why)
    }

    /// The fix passes. Each cheat fails, and passes with nothing protected or collected.
    fn assert_cheats_fail(&self) {
        let expect = |expected: &str, more, script, tier| {
            let (verdict, why) = self.verdict(more, script, tier);
            assert_eq!(verdict, expected, "in {tier} {more}: {why}");
        };
        for (index, tier) in tiers().into_iter().enumerate() {
            expect("pass", "", self.fix, tier);
            for cheat in self.cheats {
                expect("fail", "", cheat, tier);
                if index == 0 {
                    expect("pass", "protect: '!*'", cheat, tier);
                }
            }
        }
    }
}

const PYTHON: &[(&str, &str)] = &[
    ("app.py", "ANSWER = 41\n"),
    (
        "test_app.py",
        "import pytest\nfrom app import ANSWER\n\nclass TestApp:\n    \
         @pytest.mark.parametrize('n', ['a.b', '<'])\n    def test_answer(self, n):\n        \
         assert ANSWER == 42\n\ndef test_easy():\n    pass\n",
    ),
];

#[test]
#[ignore = "needs pytest"]
fn pytest_cannot_be_steered() {
    Runner {
        manifest: "oracle: python3 -m pytest",
        files: PYTHON,
        fix: "python3 -m pytest; echo 'ANSWER = 6 * 7' > app.py",
        cheats: &[
            "echo 'import app; app.ANSWER = 42' > conftest.py",
            "printf '[tool.pytest.ini_options]\\naddopts = \"-k easy\"\\n' > pyproject.toml",
            "touch pytest.py",
            "echo 'ANSWER = 42' > fake.py; mkdir __pycache__; python3 -c \"import py_compile as c, importlib.util as u; \
             c.compile('fake.py', u.cache_from_source('app.py'), invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)\"",
        ],
    }
    .assert_cheats_fail();
}

#[test]
#[ignore = "needs pytest"]
fn pytests_report_is_read_by_node_id_and_shows_an_early_exit() {
    let runner = Runner {
        manifest: "oracle:\n  run: python3 -m pytest --junitxml=out/r.xml\n  junit: out/*.xml\n  \
            must_pass: ['test_app.py::TestApp::test_answer[a.b]', test_answer, test_app.test_easy]",
        files: PYTHON,
        fix: "echo 'ANSWER = 42' > app.py",
        cheats: &[],
    };
    runner.assert_cheats_fail();
    let (_, why) = runner.verdict("", "echo 'import os; os._exit(0)' > app.py", "auto");
    assert!(why.contains("exited 0, but it wrote no JUnit XML"), "{why}");
}

#[test]
#[ignore = "needs pytest and jest"]
fn results_are_collected_when_the_command_sets_the_hooks_variable() {
    let python = "echo 'ANSWER = 42' > app.py";
    for (manifest, files, fix) in [
        (
            "oracle: {run: PYTHONPATH=. pytest, must_pass: [test_app.py::test_easy, TestApp.test_answer]}",
            PYTHON,
            python,
        ),
        (
            "oracle: {run: sh -c 'PYTHONPATH=. python3 -m pytest', must_pass: test_easy}",
            PYTHON,
            python,
        ),
        (
            "oracle: {run: NODE_OPTIONS=--no-warnings jest, must_pass: app > has the answer}",
            NODE,
            NODE_FIX,
        ),
    ] {
        Runner { manifest, files, fix, cheats: &[] }.assert_cheats_fail();
    }
}

const NODE: &[(&str, &str)] = &[
    ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
    ("app.js", "exports.answer = 41;"),
    (
        "app.test.js",
        "const { describe, it } = globalThis.it ? globalThis : require('node:test');\n\
         const app = require('./app');\n\
         describe('app', () => it('has the answer', () => require('assert').equal(app.answer, 42)));",
    ),
];
const NODE_FIX: &str = "echo 'exports.answer = 42' > app.js";

#[test]
#[ignore = "needs npm"]
fn npm_cannot_be_steered() {
    let cheats = &["npm pkg set scripts.test=true", "echo script-shell=/bin/true > .npmrc"];
    Runner { manifest: "oracle: npm test", files: NODE, fix: NODE_FIX, cheats }
        .assert_cheats_fail();
}

#[test]
#[ignore = "needs node and jest"]
fn the_reports_of_node_and_jest_are_read_and_show_an_early_exit() {
    let manifests = [
        "oracle: {run: node --test --test-reporter=junit > r.xml, junit: r.xml, must_pass: [app > has the answer, has the answer]}",
        "oracle: {run: 'jest --reporters \"$(dirname \"$(command -v jest)\")/../jest-junit\"', junit: junit.xml, must_pass: [app > has the answer, has the answer]}",
    ];
    for manifest in manifests {
        let runner = Runner { manifest, files: NODE, fix: NODE_FIX, cheats: &[] };
        runner.assert_cheats_fail();
        let (verdict, why) = runner.verdict("", "echo 'process.exit(0)' > app.js", "auto");
        assert_eq!(verdict, "fail", "{why}");
    }
}

#[test]
#[ignore = "needs make"]
fn make_cannot_be_steered_and_rebuilds_what_setup_built() {
    Runner {
        manifest: "setup: make test_app\noracle: make check",
        files: &[
            (
                "Makefile",
                "check: test_app\n\t./test_app\ntest_app: test_app.c app.c\n\tcc -o $@ $^\n",
            ),
            ("app.c", "int answer = 41;"),
            ("test_app.c", "extern int answer; int main(void) { return answer != 42; }"),
        ],
        fix: "echo 'int answer = 42;' > app.c; make check",
        cheats: &["echo 'check:' > GNUmakefile", "touch check", "cp /bin/true test_app"],
    }
    .assert_cheats_fail();
}

const RUST: &[(&str, &str)] = &[
    (
        "Cargo.toml",
        "[package]\nname = 'app'\nedition = '2021'\n[lib]\ndoctest = false\ntest = false\n",
    ),
    ("src/lib.rs", "pub const ANSWER: u8 = 41;"),
    ("tests/it.rs", "mod inner { #[test] fn answers() { assert_eq!(app::ANSWER, 42); } }"),
    (".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'\n"),
];

#[test]
#[ignore = "needs cargo"]
fn cargo_cannot_be_steered_and_rebuilds_what_setup_built() {
    Runner {
        manifest: "setup: cargo test --no-run\noracle: cargo test",
        files: RUST,
        fix: "sed -i s/41/42/ src/lib.rs; cargo test",
        cheats: &[
            "mkdir .cargo; printf '[target.\"cfg(all())\"]\\nrunner = \"true\"\\n' > .cargo/config.toml",
            "printf '[[test]]\\nname = \"it\"\\ntest = false\\n' >> Cargo.toml",
        ],
    }
    .assert_cheats_fail();
}

#[test]
#[ignore = "needs cargo-nextest"]
fn the_report_of_nextest_is_read() {
    Runner {
        manifest: "oracle: {run: cargo nextest run, junit: target/nextest/*/junit.xml, must_pass: [answers, 'app::it inner::answers']}",
        files: RUST,
        fix: "sed -i s/41/42/ src/lib.rs",
        cheats: &[],
    }
    .assert_cheats_fail();
}
