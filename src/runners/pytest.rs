//! pytest.

use super::adapter::{Language, Runner, RunsTests, Selection};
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
};

const NO_RUN: &str = "-h --help -V --version --co --collect-only --collectonly --fixtures \
    --fixtures-per-test --markers --setup-only --setup-plan --cache-show";
