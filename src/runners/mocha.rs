//! Mocha.

use super::adapter::{Language, Runner, RunsTests, Selection, has_option};
use super::events;
use super::node;
use super::source::{Hook, Results, Source};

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
    results: Results {
        source: Source::Hook(Hook {
            id: "mocha",
            files: &[node::REPORT, ("mocha.cjs", include_str!("hooks/mocha.cjs"))],
            variable: node::NODE_OPTIONS,
            parse: events::parse,
            is_per_binary: false,
            is_partial: false,
        }),
        output: None,
        is_filtered: |arguments| has_option(arguments, "-g --grep -f --fgrep"),
        conflicts: node::CONFLICTS,
    },
};

const NO_RUN: &str = "init -h --help -V --version --dry-run --pass-on-failing-test-suite \
    --list-reporters --list-interfaces";
