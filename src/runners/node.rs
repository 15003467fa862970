//! `node --test`.

use super::adapter::{Language, Runner, RunsTests, Selection, after_options, has_option};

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
