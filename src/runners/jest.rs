//! Jest.

use super::adapter::{Language, Runner, RunsTests, Selection, has_option};
use super::events;
use super::node;
use super::source::{Hook, Results, Source};

pub static RUNNER: Runner = Runner {
    name: "jest",
    language: Language::JavaScript,
    programs: &["jest", "jest.js"],
    runs_tests: |arguments| {
        RunsTests::unless(arguments, NO_RUN).maybe_with(arguments, MAY_RUN_NONE)
    },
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
    results: Results {
        source: Source::Hook(Hook {
            id: "jest",
            files: &[node::REPORT, ("jest.cjs", include_str!("hooks/jest.cjs"))],
            variable: node::NODE_OPTIONS,
            parse: events::parse,
            is_per_binary: false,
            is_partial: false,
        }),
        output: None,
        is_filtered: |arguments| has_option(arguments, "-t --testNamePattern"),
        conflicts: node::CONFLICTS,
    },
};

const NO_RUN: &str = "-h --help -v --version --listTests --showConfig --clearCache --init";
const MAY_RUN_NONE: &str = "--passWithNoTests --changed --onlyChanged --changedSince";
