//! cargo-nextest.

use super::adapter::{Language, Runner, RunsTests, after_options};
use super::cargo;
use super::result::{Session, values};
use super::source::{Hook, Results, Source};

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
    results: Results {
        source: Source::Hook(Hook {
            id: "nextest",
            files: &[cargo::HOOK_FILE],
            variable: cargo::TARGET_RUNNER,
            parse: parse_report,
            is_per_binary: true,
            is_partial: false,
        }),
        output: Some(cargo::OUTPUT),
        is_filtered: cargo::is_filtered,
        conflicts: cargo::CONFLICTS,
    },
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    let [command, rest @ ..] = cargo::subcommand(arguments) else { return RunsTests::No };
    match after_options(rest, "-P --profile --color --config-file --manifest-path") {
        [action, rest @ ..] if command == "nextest" && (action == "run" || action == "r") => {
            RunsTests::unless(rest, "--no-run -h --help").maybe_with(rest, "--no-tests")
        }
        _ => RunsTests::No,
    }
}

/// nextest runs a binary once for each test, and looks only at its exit status.
fn parse_report(report: &str) -> Session {
    let run = cargo::BinaryRun::new(report);
    let name = values(report, "argument").skip(1).find(|word| !word.starts_with('-'));
    let mut session = run.session(Vec::new());
    if session.unfinished.is_none() || session.has_exited_with_failure {
        session.tests.extend(name.map(|name| run.test(name, run.status())));
    }
    session
}
