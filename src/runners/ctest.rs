//! CTest.

use super::adapter::{Language, Runner, RunsTests, Selection};

pub static RUNNER: Runner = Runner {
    name: "CTest",
    language: Language::C,
    programs: &["ctest"],
    runs_tests: |arguments| RunsTests::unless(arguments, NO_RUN),
    project_files: &[],
    config_files: &[
        "CMakeLists.txt",
        "*.cmake",
        "CMakePresets.json",
        "CMakeUserPresets.json",
        "CMakeCache.txt",
    ],
    decoys: &[],
    summary: r"^100% tests passed",
    // The names of tests need not follow their files, so all of them run.
    selection: Selection::words(|_| None),
};

const NO_RUN: &str = "-N --show-only --print-labels --list-presets -h --help --version -S \
    --script --build-and-test";
