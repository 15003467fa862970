//! Finds the test runners that a command calls, also through launchers, scripts and Makefiles.
//!
//! A wrong guess could fail honest work, so a call counts as deciding only where that is certain.

mod budget;
mod found;
mod launchers;
mod makefile;
mod package_script;
mod paths;
mod walk;

pub use found::{Invocation, ReadFile, Recognition};
pub use paths::resolve;
pub use walk::{may_call_runner, recognize};

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::path::Path;

    use super::budget::MAX_BYTES;
    use super::*;

    const FILES: &[(&str, &str)] = &[
        (
            "package.json",
            r#"{"scripts": {"test": "npm run lint && npm run unit --", "unit": "cross-env A=b jest",
                "lint": "eslint .", "soft": "mocha || true", "loop": "npm run loop"}}"#,
        ),
        ("web/package.json", r#"{"scripts": {"test": "c8 -r text node --test"}}"#),
        ("strict.sh", "#!/usr/bin/env bash\nset -euo pipefail\npytest \"$@\" | tee log\necho ok"),
        ("loose.sh", "pytest\necho done"),
        ("ci/web.sh", "#!/bin/sh -e\ncd \"$(dirname \"$0\")/../web\"\nexec npm test"),
        ("tool.py", "#!/usr/bin/env python3\npytest"),
        (
            "Makefile",
            "PY ?= python3\n.PHONY: all\nall: unit\n\t@go test ./...\nunit:\n\t$(PY) -m pytest\n\
             soft:\n\t-pytest\nstamp:\n\tpytest\n\ttouch $@\nmaybe:\nifdef CI\n\tpytest\nendif\n",
        ),
    ];

    /// The runners that a command calls. One whose status does not decide has a `?` after it.
    fn calls(command: &str) -> String {
        let read = |path: &Path| Some(FILES.iter().find(|(name, _)| path == *name)?.1.to_owned());
        let describe =
            |call: &Invocation| call.runner.name.to_owned() + if call.decides { "" } else { "?" };
        Vec::from_iter(recognize(command, &read).invocations.iter().map(describe)).join(", ")
    }

    #[test]
    fn runners_are_found_through_launchers_and_scripts() {
        for (command, expected) in [
            ("CI=1 timeout -k 5 60 env A=b .venv/bin/python3.12 -W error -m pytest", "pytest"),
            ("uv run --with pytest coverage run -m unittest", "unittest"),
            ("poetry run pytest && cargo +nightly test -q", "pytest, cargo test"),
            (
                "cargo nextest run && bash -ec 'cd a; go test ./...; echo ok'",
                "cargo nextest, go test",
            ),
            ("npx -y vitest@4 run && yarn mocha && pnpm exec jest", "vitest, mocha, jest"),
            ("node --import tsx --test && node node_modules/jest/bin/jest.js", "node --test, jest"),
            ("./mvnw -q verify && sh gradlew :app:test", "Maven, Gradle"),
            ("cmake --build b && (cd b && ctest) || exit 1", "CTest"),
            ("npm test", "jest"),
            ("(cd web && npm t) && npm test", "node --test, jest"),
            ("npm --prefix web test && ci/web.sh", "node --test, node --test"),
            ("./strict.sh -q", "pytest"),
            ("bash --noprofile --norc -eo pipefail loose.sh", "pytest"),
            ("bash --login -xeuo pipefail -c 'pytest | tee log'", "pytest"),
            ("make -s", "pytest, go test"),
        ] {
            assert_eq!(calls(command), expected, "{command}");
        }
    }

    #[test]
    fn a_call_decides_only_if_success_needs_it() {
        for command in [
            "! pytest",
            "pytest || true",
            "pytest; echo done",
            "pytest | tee log",
            "pytest &",
            "test -f done || pytest",
            "if pytest; then exit 1; fi",
            "test -f done && exit 0; pytest",
            "for i in $LIST; do pytest; done",
            "echo $(pytest)",
            "trap 'exit 0' EXIT; pytest",
            "set -e; pytest && echo ok; echo done",
            "set -e; (pytest; echo ok) && echo done",
            "set -e; set +e; pytest; echo $?",
            "pytest || { echo failed; exit; }",
            "sh loose.sh",
            "! ./strict.sh",
            "make soft",
            "make stamp",
            "make maybe",
            "make -i unit",
        ] {
            assert_eq!(calls(command), "pytest?", "{command}");
        }
        assert_eq!(calls("npm run soft"), "mocha?");
    }

    #[test]
    fn a_command_that_runs_no_tests_is_no_call() {
        for command in [
            "echo pytest",
            "uv run --with pytest python check.py",
            "python3 check.py -m pytest",
            "./strict.sh --collect-only",
            "./tool.py",
            "bash -n strict.sh",
            "node app.js --test",
            "cargo test --no-run && go test -run '^$' ./... && mvn test -DskipTests",
            "npm test --workspaces",
            "npm run loop",
            "pytest 'unclosed",
        ] {
            assert_eq!(calls(command), "", "{command}");
        }
    }

    #[test]
    fn files_that_multiply_their_work_are_followed_only_within_the_budget() {
        let name = "x".repeat(4000);
        let scripts = serde_json::json!({"scripts": {"test": "npm test; ".repeat(1000)}});
        let doubling = (0..15).map(|at| format!("V{at} = $(V{0})$(V{0})\n", at + 1));
        let doubling = String::from_iter(doubling) + "V15 = " + &name;
        for (command, file) in [
            ("./s", "./s; ".repeat(2000)),
            ("./s word", "./s $@ $@; pytest $@; ".repeat(500)),
            ("sh s", format!("cd {name}; pytest; ").repeat(100)),
            ("sh s", format!("cd {name}; sh s; echo {}", "$(dirname $0)".repeat(1000))),
            ("npm test", scripts.to_string()),
            ("make", format!("all:\n\t{}", "make; ".repeat(2000))),
            ("make", format!("all:\n{}{doubling}", "\techo $(V0)\n".repeat(100))),
        ] {
            let bytes_read = Cell::new(0);
            let read = |_: &Path| {
                bytes_read.update(|bytes| bytes + file.len());
                Some(file.clone())
            };
            let found = recognize(&format!("{command} && ctest"), &read);
            let size = |call: &Invocation| {
                call.arguments.concat().len()
                    + call.folder.as_ref().map_or(0, |it| it.as_os_str().len())
            };
            let bytes_kept = found.text.len() + found.invocations.iter().map(size).sum::<usize>();
            let start = &file[..20];
            assert!(bytes_read.get() <= MAX_BYTES + file.len(), "{start}");
            assert!(bytes_kept <= MAX_BYTES + file.len(), "{start}");
            assert_eq!(found.invocations.last().unwrap().runner.name, "CTest", "{start}");
        }
    }

    #[test]
    fn a_variable_that_refers_to_itself_hides_only_its_own_line() {
        let makefile = "A := $(A) -g\nB = $(C) -q\nC = pytest\nall:\n\t${B} $$HOME\n\tjest $(A)\n";
        let found = recognize("make", &|_| Some(makefile.to_owned()));
        let [call] = &found.invocations[..] else { panic!("{}", found.text) };
        assert_eq!(call.arguments, ["-q", "$HOME"]);
    }

    #[test]
    fn the_tests_placeholder_means_what_each_runner_takes() {
        let files = [
            "a/b_test.go",
            "a/testdata/x",
            "c_test.go",
            "tests/it.rs",
            "t/ATest.java",
            "t/BIT.java",
        ];
        for (before, expected) in [
            ("go test ", "./a ."),
            ("cargo test ", "--test it"),
            ("mvn test -Dtest=", "'ATest,BIT'"),
            ("gradle test --tests ", "ATest --tests BIT"),
        ] {
            let runner = recognize(before, &|_| None).runners()[0];
            assert_eq!(runner.test_arguments(&files.map(String::from), before), expected);
        }
    }
}
