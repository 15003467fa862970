//! Python's unittest.

use super::adapter::{Language, Runner, RunsTests, Selection, file_name};

pub static RUNNER: Runner = Runner {
    name: "unittest",
    language: Language::Python,
    programs: &["unittest"],
    runs_tests: |arguments| RunsTests::unless(arguments, "-h --help"),
    project_files: &[],
    config_files: &[],
    decoys: DECOYS,
    summary: r"^Ran [1-9]\d* tests? in ",
    selection: Selection::words(test_module),
};

/// `python -m` would import these from the workspace in the place of the real runner.
#[rustfmt::skip]
pub const DECOYS: &[&str] = &[
    "pytest", "pytest.py", "_pytest", "_pytest.py", "pluggy", "pluggy.py", "py", "py.py",
    "unittest", "unittest.py", "doctest", "doctest.py",
];

/// The path itself, if it is a module of tests and not a helper.
pub fn test_module(path: &str) -> Option<String> {
    let name = file_name(path).strip_suffix(".py")?;
    let is_test = ["test", "tests"].contains(&name)
        || name.starts_with("test_")
        || ["_test", "_tests", "Test", "Tests"].iter().any(|end| name.ends_with(end));
    is_test.then(|| path.to_owned())
}
