//! Vitest.

use super::adapter::{Language, Runner, RunsTests, Selection, has_option};
use super::events;
use super::node;
use super::source::{Hook, Results, Source};

pub static RUNNER: Runner = Runner {
    name: "vitest",
    language: Language::JavaScript,
    programs: &["vitest", "vitest.mjs"],
    runs_tests: |arguments| {
        RunsTests::unless(arguments, NO_RUN).maybe_with(arguments, MAY_RUN_NONE)
    },
    project_files: &["package.json"],
    config_files: &[
        "vite.config.*",
        "vitest.config.*",
        "vitest.workspace.*",
        "vitest.projects.*",
        "vitest.setup.*",
        "setupTests.*",
        "tsconfig.*",
    ],
    decoys: &[],
    summary: r"Tests .*\d+ passed",
    selection: Selection::words(node::test_script),
    results: Results {
        source: Source::Hook(Hook {
            id: "vitest",
            files: &[node::REPORT, ("vitest.cjs", include_str!("hooks/vitest.cjs"))],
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

const NO_RUN: &str = "list bench init -h --help -v --version --merge-reports --mergeReports";
const MAY_RUN_NONE: &str = "--passWithNoTests --changed --onlyChanged --changedSince";
