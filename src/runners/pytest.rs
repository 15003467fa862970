//! pytest.

use super::adapter::{Language, Runner, RunsTests, Selection, has_option};
use super::events;
use super::source::{Conflicts, Hook, Results, Source};
use super::unittest;

pub static RUNNER: Runner = Runner {
    name: "pytest",
    language: Language::Python,
    programs: &["pytest", "py.test", "pytest-3"],
    runs_tests: |arguments| RunsTests::unless(arguments, NO_RUN),
    project_files: &["pyproject.toml", "setup.cfg", "tox.ini"],
    // pytest loads the plugins that an installed package names in this file.
    config_files: &["entry_points.txt"],
    decoys: unittest::DECOYS,
    summary: r"\d+ passed",
    selection: Selection::words(unittest::test_module),
    results: Results {
        source: Source::Hook(Hook {
            id: "pytest",
            files: &[unittest::LOADER, ("pytest_hook.py", include_str!("hooks/pytest_hook.py"))],
            variable: unittest::PYTHONPATH,
            parse: events::parse,
            is_per_binary: false,
            is_partial: false,
        }),
        output: None,
        is_filtered: |arguments| has_option(arguments, "-k -m --deselect"),
        conflicts: Conflicts::NONE,
    },
};

const NO_RUN: &str = "-h --help -V --version --co --collect-only --collectonly --fixtures \
    --fixtures-per-test --markers --setup-only --setup-plan --cache-show";
