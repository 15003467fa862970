//! CTest.

use super::adapter::{Language, Runner, RunsTests, Selection};
use super::result::TestResult;
use super::source::{Conflicts, OutputParser, Project, Results, Source};
use crate::record::TestStatus;

pub static RUNNER: Runner = Runner {
    name: "CTest",
    language: Language::C,
    programs: &["ctest"],
    runs_tests: |arguments| {
        RunsTests::unless(arguments, NO_RUN).maybe_with(arguments, "-Q --quiet --preset")
    },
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
    results: Results {
        source: Source::Output,
        output: Some(OutputParser { lines: r"^ *(\d+/\d+ +)?Test +#\d+: ", parse: parse_output }),
        is_filtered: |_| false,
        conflicts: Conflicts::NONE,
    },
};

const NO_RUN: &str = "-N --show-only --print-labels --list-presets -h --help --version -S \
    --script --build-and-test";

/// Reads lines such as `1/2 Test #1: plain .......   Passed    0.00 sec`.
fn parse_output(lines: &[&str], _: &Project<'_>) -> Vec<TestResult> {
    let result = |line: &&str| {
        let (name, rest) = line.split_once(": ")?.1.rsplit_once(" ..")?;
        let status = match rest.trim_start_matches(['.', ' ', '*']) {
            rest if rest.starts_with("Passed") => TestStatus::Passed,
            rest if rest.starts_with("Skipped") || rest.contains("(Disabled)") => {
                TestStatus::Skipped
            }
            _ => TestStatus::Failed,
        };
        Some(TestResult::new(name, None, status))
    };
    lines.iter().filter_map(result).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn each_ending_of_a_test_is_read() {
        for (line, name, status) in [
            ("1/4 Test #1: a: b ...............   Passed    0.00 sec", "a: b", TestStatus::Passed),
            ("2/4 Test #2: c.d ................***Skipped   0.00 sec", "c.d", TestStatus::Skipped),
            ("3/4 Test #3: e ...***Not Run (Disabled)   0.00 sec", "e", TestStatus::Skipped),
            ("4/4 Test #4: f ...***Exception: SegFault  0.01 sec", "f", TestStatus::Failed),
        ] {
            let found = parse_output(&[line], &Project { folder: Path::new(""), read: &|_| None });
            assert_eq!(found, [TestResult::new(name, None, status)]);
        }
    }
}
