//! `go test`.

use std::collections::HashMap;
use std::path::Path;

use super::adapter::{
    Language, Runner, RunsTests, Selection, after_options, has_option, option_value,
};
use super::result::{Session, TestResult, in_workspace, join, values};
use super::source::{Conflicts, Hook, OutputParser, Project, Results, Source, Variable};
use crate::record::TestStatus;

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
    results: Results {
        source: Source::Hook(Hook {
            id: "go",
            files: &[("go.sh", include_str!("hooks/go.sh"))],
            variable: GOFLAGS,
            parse: parse_report,
            is_per_binary: true,
            is_partial: false,
        }),
        output: Some(OutputParser {
            lines: r"^FAIL\s+\S+ \[(build|setup) failed\]",
            parse: parse_output,
        }),
        is_filtered: |arguments| has_option(arguments, "-run -skip -short"),
        conflicts: Conflicts { files: &[], words: &["=wasm", "= wasm", "=\"wasm", "='wasm"] },
    },
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    match after_options(arguments, "-C") {
        // These patterns are the usual way to only compile the tests.
        _ if matches!(option_value(arguments, "-run"), Some("^$" | "NONE" | "XXX" | "xxx")) => {
            RunsTests::No
        }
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

/// The variable hides what `go env -w` stored, so that is its default.
const GOFLAGS: Variable = Variable {
    name: "GOFLAGS",
    setup: r#"case ${GOFLAGS-} in *-exec=*) ;; *) export GOFLAGS="-exec=$NANO_HOOKS/go.sh \
${GOFLAGS:-$(sed -n 's/^GOFLAGS=//p' "${GOENV:-$HOME/.config/go/env}" 2>/dev/null)}" ;; esac"#,
    programs: &["go"],
};

/// Reads what `hooks/go.sh` wrote about one package.
fn parse_report(report: &str) -> Session {
    let folder = values(report, "folder").next().and_then(in_workspace);
    let package = folder.clone().unwrap_or_default();
    let declared = values(report, "declares").filter_map(|line| line.split_once(":func "));
    let files: HashMap<_, _> = declared.map(|(file, function)| (function, file)).collect();
    let status = values(report, "status").last();
    let output = || values(report, "output");
    let verdict = output().last().filter(|line| line.ends_with("PASS") || line.ends_with("FAIL"));
    let has_passed = verdict.is_some_and(|line| line.ends_with("PASS"));

    let mut session = Session::default();
    for (name, status) in output().filter_map(result_line) {
        // Tests of test helpers print results of their own, which fail no package.
        let function = name.split('/').next().unwrap_or(name);
        let file = files.get(function).filter(|_| !(has_passed && status == TestStatus::Failed));
        let Some(file) = file else { continue };
        let file = folder.as_ref().map(|folder| join(folder, file));
        let name = if package == "." { name.to_owned() } else { format!("{package}::{name}") };
        session.tests.push(TestResult::new(name, file, status));
    }
    session.has_exited_with_failure = status.is_some_and(|status| status != "0");
    let has_failed = session.has_exited_with_failure || (verdict.is_some() && !has_passed);
    if has_failed && !session.tests.iter().any(TestResult::has_failed) {
        session.tests.extend(folder.map(TestResult::load_error));
    }
    // A `TestMain` may rightly end at once, when its tests need what this host lacks.
    let is_skipped = files.contains_key("TestMain") && output().next().is_none();
    if status.is_none() || (verdict.is_none() && !is_skipped) {
        session.unfinished = Some(format!("the package {package}"));
    }
    session
}

/// Reads `--- PASS: TestName (0.00s)`, which may follow output that has no line end.
fn result_line(line: &str) -> Option<(&str, TestStatus)> {
    let (status, rest) = line.rsplit_once("--- ")?.1.split_once(": ")?;
    let status = match status {
        "PASS" => TestStatus::Passed,
        "FAIL" => TestStatus::Failed,
        "SKIP" => TestStatus::Skipped,
        _ => return None,
    };
    Some((rest.split(' ').next()?, status))
}

/// Finds the folder of each package that did not build, from its import path.
fn parse_output(lines: &[&str], project: &Project<'_>) -> Vec<TestResult> {
    let read_module = |root: &Path| {
        let manifest = (project.read)(&root.join("go.mod"))?;
        let name = values(&manifest, "module").next()?.trim().trim_matches('"').to_owned();
        Some((name, root.to_string_lossy().into_owned()))
    };
    let Some((module, root)) = project.folder.ancestors().find_map(read_module) else {
        return Vec::new();
    };
    let folder = |line: &&str| match line.split_whitespace().nth(1)?.strip_prefix(&module)? {
        "" if root.is_empty() => Some(".".to_owned()),
        "" => Some(root.clone()),
        rest => Some(join(&root, rest.strip_prefix('/')?)),
    };
    lines.iter().filter_map(folder).map(TestResult::load_error).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "folder /workspace/p\ndeclares p_test.go:func TestA\n";

    fn parsed(rest: &str) -> (Vec<String>, bool) {
        let session = parse_report(&format!("{HEAD}{rest}"));
        let describe = |test: &TestResult| format!("{} {:?}", test.name, test.status);
        (session.tests.iter().map(describe).collect(), session.unfinished.is_none())
    }

    #[test]
    fn results_are_read_with_their_files() {
        let report = "output === RUN   TestA\noutput no newline--- PASS: TestA (0.00s)\n\
            output     --- SKIP: TestA/x_y (0.00s)\noutput \x16--- PASS: TestA/z (0.00s)\n\
            output --- FAIL: TestPrintedByAHelper (0.00s)\noutput PASS\nstatus 0\n";
        let expected = ["p::TestA Passed", "p::TestA/x_y Skipped", "p::TestA/z Passed"];
        assert_eq!(parsed(report), (expected.map(String::from).to_vec(), true));
        let first = &parse_report(&format!("{HEAD}{report}")).tests[0];
        assert_eq!(first.file.as_deref(), Some("p/p_test.go"));
    }

    #[test]
    fn only_a_test_main_may_end_before_any_test() {
        let main = "declares p_test.go:func TestMain\n";
        assert_eq!(parsed("status 0\n"), (vec![], false));
        assert_eq!(parsed(&format!("{main}status 0\n")), (vec![], true));
        assert_eq!(parsed(&format!("{main}output === RUN   TestA\nstatus 0\n")), (vec![], false));
    }

    #[test]
    fn a_package_that_did_not_build_is_named_by_its_folder() {
        let read = |path: &Path| (path == "app/go.mod").then(|| "module ex.com/m\r\n".to_owned());
        let lines = [
            "FAIL\tex.com/m/p [build failed]",
            "FAIL\tex.com/m [setup failed]",
            "FAIL\tex.com/more",
        ];
        let found = parse_output(&lines, &Project { folder: Path::new("app/p"), read: &read });
        assert_eq!(found, ["app/p", "app"].map(|folder| TestResult::load_error(folder.into())));
    }
}
