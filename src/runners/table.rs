//! The list of known runners, and of the other programs whose files steer an oracle.

use super::adapter::Runner;
use super::{
    cargo, ctest, go, gradle, jest, maven, mocha, nextest, node, pytest, unittest, vitest,
};

pub static RUNNERS: [&Runner; 12] = [
    &pytest::RUNNER,
    &unittest::RUNNER,
    &go::RUNNER,
    &cargo::RUNNER,
    &nextest::RUNNER,
    &node::RUNNER,
    &jest::RUNNER,
    &vitest::RUNNER,
    &mocha::RUNNER,
    &maven::RUNNER,
    &gradle::RUNNER,
    &ctest::RUNNER,
];

pub const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];

/// The names of the files, in any folder, that say what `program` does.
pub fn project_files(program: &str) -> &'static [&'static str] {
    match program {
        "npm" | "npx" | "yarn" | "pnpm" | "bun" => &["package.json"],
        "make" | "gmake" => MAKEFILES,
        "tox" => pytest::RUNNER.project_files,
        "nox" => &["noxfile.py"],
        "just" => &["justfile", "Justfile", ".justfile"],
        "rake" => &["Rakefile", "rakefile"],
        "deno" => &["deno.json", "deno.jsonc"],
        _ => runner_of(program).map_or(&[], |runner| runner.project_files),
    }
}

/// The names that must not appear in the folder where `program` runs, because it would load them.
pub fn decoys(program: &str) -> impl Iterator<Item = &'static str> + use<> {
    let runner = runner_of(if program == "doctest" { "unittest" } else { program });
    runner.into_iter().flat_map(|runner| runner.decoys).copied()
}

fn runner_of(program: &str) -> Option<&'static Runner> {
    RUNNERS.into_iter().find(|runner| runner.programs.contains(&program))
}
