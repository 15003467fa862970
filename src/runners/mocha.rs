//! Mocha.

use super::adapter::{Language, Runner, RunsTests, Selection};
use super::node;

pub static RUNNER: Runner = Runner {
    name: "mocha",
    language: Language::JavaScript,
    programs: &["mocha", "_mocha", "mocha.js"],
    runs_tests: |arguments| RunsTests::unless(arguments, NO_RUN),
    project_files: &["package.json"],
    config_files: &[".mocharc.*", "mocha.opts", "babel.config.*", ".babelrc*", "tsconfig.*"],
    decoys: &[],
    summary: r"[1-9]\d* passing",
    selection: Selection::words(node::test_script),
};

const NO_RUN: &str = "init -h --help -V --version --dry-run --list-reporters --list-interfaces";
