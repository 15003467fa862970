//! `cargo test`.

use super::adapter::{Language, Runner, RunsTests, Selection, after_options};

pub static RUNNER: Runner = Runner {
    name: "cargo test",
    language: Language::Rust,
    programs: &["cargo"],
    runs_tests: |arguments| match subcommand(arguments) {
        [command, rest @ ..] if command == "test" || command == "t" => {
            RunsTests::unless(rest, "--no-run --list -h --help")
        }
        _ => RunsTests::No,
    },
    project_files: &["Cargo.toml"],
    config_files: &[],
    decoys: &["build.rs"],
    summary: r"^test result: ok\. [1-9]\d* passed",
    selection: SELECTION,
};

pub const SELECTION: Selection =
    Selection { option: "--test ", separator: None, target: integration_test };

/// The arguments from the subcommand on.
pub fn subcommand(arguments: &[String]) -> &[String] {
    after_options(arguments, "-C -Z --config --color")
}

/// The name of the target that `tests/NAME.rs` or `tests/NAME/main.rs` is.
fn integration_test(path: &str) -> Option<String> {
    let parts: Vec<_> = path.strip_suffix(".rs")?.split('/').collect();
    match parts[..] {
        _ if parts.contains(&"src") => None,
        [.., "tests", name] | [.., "tests", name, "main"] => Some(name.to_owned()),
        _ => None,
    }
}
