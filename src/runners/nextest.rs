//! cargo-nextest.

use super::adapter::{Language, Runner, RunsTests, after_options};
use super::cargo;

pub static RUNNER: Runner = Runner {
    name: "cargo nextest",
    language: Language::Rust,
    programs: &["cargo", "cargo-nextest"],
    runs_tests,
    project_files: &["Cargo.toml"],
    config_files: &["nextest.toml"],
    decoys: &["build.rs"],
    summary: r"^ *Summary .* [1-9]\d* passed",
    selection: cargo::SELECTION,
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    let [command, rest @ ..] = cargo::subcommand(arguments) else { return RunsTests::No };
    match after_options(rest, "-P --profile --color --config-file --manifest-path") {
        [action, rest @ ..] if command == "nextest" && (action == "run" || action == "r") => {
            RunsTests::unless(rest, "--no-run -h --help")
        }
        _ => RunsTests::No,
    }
}
