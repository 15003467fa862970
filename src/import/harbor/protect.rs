//! Decides the `protect` lines of an imported Harbor task.

use std::collections::BTreeSet;

use crate::runners;

/// Harbor restores nothing in the work folder, and its tests are elsewhere. So dependencies, build
/// output and tests there may be the answer. The files that configure a runner stay protected, and
/// so does bytecode, which could be loaded in the runner's place.
#[rustfmt::skip]
const LIFTED: &[&str] = &[
    "node_modules", ".venv", "venv", "target", ".gradle", ".tox", ".nox",
    "test*", "spec/", "unittests/", "__test*__/", "__snapshots__/", "__mocks__/", "__fixtures__/",
    "*Test/", "Tests/", "*Test.*", "*Tests.*", "*Spec.*", "*[-_.]test.*", "*[-_.]spec.*",
    "*_tests.*", "*_unittest.*", "*.test-d.*", "*.bats", "*.snap", "*.golden", "*.approved.*",
];

/// `script` is the text of `test.sh`.
pub fn lines(script: &str) -> Vec<String> {
    // `python -m pytest` would load a pytest.py of the work folder in the runner's place.
    let words = Vec::from_iter(script.split(|c: char| c.is_whitespace() || ";&|)".contains(c)));
    let modules = words.windows(2).filter(|pair| pair[0] == "-m");
    let decoys = modules.flat_map(|pair| runners::decoys(pair[1]));
    // Without `/**`, a `!` line would open `.harbor/tests`, which becomes `/tests`.
    let own = [".harbor", ".harbor/**"];
    let protected = BTreeSet::from_iter(decoys.chain(own).map(|name| format!("/{name}")));
    // `uv run` takes the runner from `.venv`, and builds that again if it is missing.
    let lifted = LIFTED.iter().filter(|pattern| **pattern != ".venv" || !script.contains("uv run"));
    lifted.map(|pattern| format!("!{pattern}")).chain(protected).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::{Patterns, Protection, ProtectionRules};

    #[test]
    fn an_answer_is_kept_wherever_it_is_but_no_file_that_steers_the_runner() {
        let protect = Patterns::new(&lines("python -m pytest /tests")).unwrap();
        let protection = Protection::new(ProtectionRules { protect, ..Default::default() });
        let answers = "target/release/out node_modules/out.txt web/node_modules/a/node_modules/b \
                       .venv/bin/tool tests/test_out.py a_test.go src/a.spec.ts CartTest.java";
        for path in answers.split(' ') {
            assert!(!protection.covers(path), "{path}");
        }
        let cheats = "conftest.py lib/conftest.py pytest.ini pytest.py pytest.pyc \
                      sitecustomize.py vitest.config.js .harbor/tests/conftest.py";
        for path in cheats.split(' ') {
            assert!(protection.covers(path), "{path}");
        }
        assert!(!lines("uv run pytest /tests").contains(&"!.venv".to_owned()));
    }
}
