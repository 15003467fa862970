//! Jest.

use super::adapter::{Language, Runner, RunsTests, Selection};
use super::node;

pub static RUNNER: Runner = Runner {
    name: "jest",
    language: Language::JavaScript,
    programs: &["jest", "jest.js"],
    runs_tests: |arguments| RunsTests::unless(arguments, NO_RUN),
    project_files: &["package.json"],
    config_files: &[
        "jest.config.*",
        "jest.setup.*",
        "setupTests.*",
        "babel.config.*",
        ".babelrc*",
        ".swcrc",
        "tsconfig.*",
    ],
    decoys: &[],
    summary: r"^Tests: .*\d+ passed",
    selection: Selection::words(node::test_script),
};

const NO_RUN: &str = "-h --help -v --version --listTests --showConfig --clearCache --init";
