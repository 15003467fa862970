//! `go test`.

use super::adapter::{Language, Runner, RunsTests, Selection, after_options};

pub static RUNNER: Runner = Runner {
    name: "go test",
    language: Language::Go,
    programs: &["go"],
    runs_tests,
    project_files: &["go.mod"],
    config_files: &["go.work", "go.env"],
    decoys: &[],
    summary: r"^ok\s",
    selection: Selection::words(package),
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    match after_options(arguments, "-C") {
        [command, rest @ ..] if command == "test" => {
            RunsTests::unless(rest, "-c -n -h -list --list -test.list -bench -fuzz")
        }
        _ => RunsTests::No,
    }
}

/// The package whose tests are in this file, or use it as data.
fn package(path: &str) -> Option<String> {
    let path = format!("./{path}");
    let of_data = path.split_once("/testdata/");
    let (folder, _) = of_data.or_else(|| path.strip_suffix("_test.go")?.rsplit_once('/'))?;
    Some(folder.to_owned())
}
