//! Vitest.

use super::adapter::{Language, Runner, RunsTests, Selection};
use super::node;

pub static RUNNER: Runner = Runner {
    name: "vitest",
    language: Language::JavaScript,
    programs: &["vitest", "vitest.mjs"],
    runs_tests: |arguments| RunsTests::unless(arguments, NO_RUN),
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
};

const NO_RUN: &str = "list bench init -h --help -v --version --merge-reports --mergeReports";
