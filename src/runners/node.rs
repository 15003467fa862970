//! `node --test`.

use super::adapter::{Language, Runner, RunsTests, Selection, after_options, has_option};
use super::events;
use super::source::{Conflicts, Hook, Results, Source, Variable};

pub static RUNNER: Runner = Runner {
    name: "node --test",
    language: Language::JavaScript,
    programs: &["node", "nodejs", "tsx"],
    runs_tests,
    project_files: &[],
    config_files: &["package.json", "node.config.json"],
    decoys: &[],
    // Node counts a file that exits early as a test that passed, and names it by its path.
    summary: r"^ *(ok \d+ -|✔) (.* )?([^ .(][^ .\n]*|\S*[\d.])( \([\d.]+ms\))?$",
    selection: Selection::words(test_script),
    results: Results {
        source: Source::Hook(Hook {
            id: "node",
            files: &[REPORT, ("node.cjs", include_str!("hooks/node.cjs"))],
            variable: NODE_OPTIONS,
            parse: events::parse,
            is_per_binary: false,
            is_partial: false,
        }),
        output: None,
        is_filtered: |arguments| {
            has_option(arguments, "--test-name-pattern --test-skip-pattern --test-only")
        },
        conflicts: CONFLICTS,
    },
};

/// Node's options that may be followed by their value as another word.
pub const VALUED_OPTIONS: &str = "-r --require --import --loader --experimental-loader -C \
    --conditions --env-file --test-reporter --test-reporter-destination --test-name-pattern \
    --test-concurrency --test-timeout";

fn runs_tests(arguments: &[String]) -> RunsTests {
    // What follows a script's name is for the script.
    let own = &arguments[..arguments.len() - after_options(arguments, VALUED_OPTIONS).len()];
    if has_option(own, "--test") { RunsTests::unless(own, "--watch") } else { RunsTests::No }
}

/// The path itself, if it is JavaScript or TypeScript and is not in a folder of test data.
pub fn test_script(path: &str) -> Option<String> {
    let (_, extension) = path.rsplit_once('.')?;
    let is_script = ["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"].contains(&extension);
    let data = ["fixtures", "__fixtures__", "__mocks__", "__snapshots__", "testdata"];
    (is_script && !path.split('/').any(|part| data.contains(&part))).then(|| path.to_owned())
}

pub const REPORT: (&str, &str) = ("report.cjs", include_str!("hooks/report.cjs"));

pub const NODE_OPTIONS: Variable = Variable {
    name: "NODE_OPTIONS",
    setup: r#"case ${NODE_OPTIONS-} in *"$NANO_HOOKS"*) ;; *) for NANO_HOOK in "$NANO_HOOKS"/*.cjs
        do export NODE_OPTIONS="--require=$NANO_HOOK${NODE_OPTIONS:+ $NODE_OPTIONS}"; done ;; esac"#,
    programs: &["node"],
};

/// Node's permission model would refuse to load a hook.
pub const CONFLICTS: Conflicts =
    Conflicts { files: &[], words: &["--permission", "--experimental-permission"] };
