//! Python's unittest.

use super::adapter::{Language, Runner, RunsTests, Selection, file_name, has_option};
use super::events;
use super::source::{Conflicts, Hook, Results, Source, Variable};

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
    results: Results {
        source: Source::Hook(Hook {
            id: "unittest",
            files: &[LOADER, ("unittest_hook.py", include_str!("hooks/unittest_hook.py"))],
            variable: PYTHONPATH,
            parse: events::parse,
            is_per_binary: false,
            is_partial: false,
        }),
        output: None,
        is_filtered: |arguments| has_option(arguments, "-k"),
        conflicts: Conflicts::NONE,
    },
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

pub const LOADER: (&str, &str) = ("sitecustomize.py", include_str!("hooks/sitecustomize.py"));

pub const PYTHONPATH: Variable = Variable {
    name: "PYTHONPATH",
    setup: r#"case ${PYTHONPATH-} in "$NANO_HOOKS"*) ;;
        *) export PYTHONPATH="$NANO_HOOKS${PYTHONPATH:+:$PYTHONPATH}" ;; esac"#,
    programs: &["python", "python3", "pytest", "coverage", "uv", "poetry"],
};
