//! `cargo test`.

use std::collections::HashSet;
use std::iter;

use super::adapter::{Language, Runner, RunsTests, Selection, after_options, has_option};
use super::result::{Session, TestResult, in_workspace, join, values};
use super::source::{Conflicts, Hook, OutputParser, Project, Results, Source, Variable};
use crate::policy::in_list;
use crate::record::TestStatus;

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
    results: Results {
        source: Source::Hook(Hook {
            id: "cargo",
            files: &[HOOK_FILE],
            variable: TARGET_RUNNER,
            parse: parse_report,
            is_per_binary: true,
            is_partial: true,
        }),
        output: Some(OUTPUT),
        is_filtered,
        conflicts: CONFLICTS,
    },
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

/// Whether a word may be a pattern for the names of tests. An option's value counts as one too.
pub fn is_filtered(arguments: &[String]) -> bool {
    let is_plain = |word: &String| in_list("test t nextest run r", word) || word.starts_with('-');
    !arguments.iter().all(is_plain) || has_option(arguments, "--ignored --skip")
}

pub const HOOK_FILE: (&str, &str) = ("cargo.sh", include_str!("hooks/cargo.sh"));

pub const TARGET_RUNNER: Variable = Variable {
    name: "_RUNNER",
    setup: r#"for NANO_HOOK in X86_64 AARCH64; do for NANO_LIBC in GNU MUSL; do
        eval "export CARGO_TARGET_${NANO_HOOK}_UNKNOWN_LINUX_${NANO_LIBC}_RUNNER=\"\
\${CARGO_TARGET_${NANO_HOOK}_UNKNOWN_LINUX_${NANO_LIBC}_RUNNER:-sh $NANO_HOOKS/cargo.sh}\""
        done; done"#,
    programs: &[],
};

/// The variable would replace a project's own target runner.
pub const CONFLICTS: Conflicts =
    Conflicts { files: &[".cargo/config.toml", ".cargo/config"], words: &["runner =", "runner="] };

pub const OUTPUT: OutputParser = OutputParser {
    lines: r"^test \S+\.rs - .*\(line \d+\).* \.\.\. \w+|^error(\[\w+\])?: |^ *--> \S+\.rs:",
    parse: parse_output,
};

/// The files of the modules around a Rust test, such as `src/tax/tests.rs` for
/// `shop::tax::tests::rounds`. Its own `file` is only the root of its crate.
pub fn module_files(test: &TestResult) -> Vec<String> {
    let Some(root) = test.file.as_deref().filter(|file| file.ends_with(".rs")) else {
        return Vec::new();
    };
    let mut module = root.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
    let path = test.name.rsplit_once("::").map_or("", |(path, _)| path);
    let files = path.split("::").skip(1).flat_map(|name| {
        module = join(&module, name);
        [format!("{module}.rs"), format!("{module}/mod.rs")]
    });
    files.collect()
}

/// What `hooks/cargo.sh` wrote about one run of a test binary.
pub struct BinaryRun<'a> {
    report: &'a str,
    /// The name of the target, such as `it` for `tests/it.rs`.
    target: &'a str,
    file: Option<String>,
}

impl<'a> BinaryRun<'a> {
    pub fn new(report: &'a str) -> Self {
        let binary = values(report, "binary").next().unwrap_or_default();
        let target = binary.rsplit_once('-').map_or(binary, |(name, _hash)| name);
        let folder = values(report, "folder").next().and_then(in_workspace);
        let file = folder.zip(values(report, "source").next()).map(|(folder, source)| {
            // The source is relative to the root of the Cargo workspace, which may be further up.
            let starts = iter::once(0).chain(folder.match_indices('/').map(|(at, _)| at + 1));
            let mut members = starts.map(|at| format!("{}/", &folder[at..]));
            join(&folder, members.find_map(|it| source.strip_prefix(&it)).unwrap_or(source))
        });
        Self { report, target, file }
    }

    /// The binary's source file, or else its target.
    fn name(&self) -> String {
        self.file.as_deref().unwrap_or(self.target).to_owned()
    }

    pub fn test(&self, name: &str, status: TestStatus) -> TestResult {
        TestResult::new(format!("{}::{name}", self.target), self.file.clone(), status)
    }

    fn has_libtest(&self) -> bool {
        self.report.lines().any(|line| line == "libtest")
    }

    /// The status that the binary's exit status and its summary give together.
    pub fn status(&self) -> TestStatus {
        let has_failures = values(self.report, "summary").any(|line| line.contains("FAILED."));
        let has_passed = !has_failures && values(self.report, "status").last() == Some("0");
        if has_passed { TestStatus::Passed } else { TestStatus::Failed }
    }

    pub fn session(&self, tests: Vec<TestResult>) -> Session {
        let status = values(self.report, "status").last();
        let lacks_summary = self.has_libtest() && values(self.report, "summary").next().is_none();
        Session {
            tests,
            unfinished: (status.is_none() || lacks_summary).then(|| self.name()),
            has_exited_with_failure: status.is_some_and(|status| status != "0"),
        }
    }
}

fn parse_report(report: &str) -> Session {
    let run = BinaryRun::new(report);
    if !run.has_libtest() {
        return run.session(vec![run.test("main", run.status())]);
    }
    let runs_ignored =
        values(report, "argument").any(|word| in_list("--ignored --include-ignored", word));
    let ignored: HashSet<_> = values(report, "ignored").filter(|_| !runs_ignored).collect();
    let failed: HashSet<_> = values(report, "failed").collect();
    let status = |name| match () {
        () if failed.contains(name) => TestStatus::Failed,
        () if ignored.contains(name) => TestStatus::Skipped,
        () => TestStatus::Passed,
    };
    let mut tests: Vec<_> = values(report, "listed").map(|it| run.test(it, status(it))).collect();
    if run.status() == TestStatus::Failed && !tests.iter().any(TestResult::has_failed) {
        tests = vec![TestResult::load_error(run.name())];
    }
    // Code under test can run the binary again with a filter, and still list every test.
    let expected = tests.iter().filter(|test| test.status == TestStatus::Passed).count();
    let count = |summary: &str| summary.split_once(" passed;")?.0.rsplit(' ').next()?.parse().ok();
    let passed: Option<usize> = values(report, "summary").filter_map(count).max();
    let mut session = run.session(tests);
    if run.status() == TestStatus::Passed && passed.is_some_and(|passed| passed < expected) {
        session.unfinished = Some(run.name());
    }
    session
}

/// Finds the doc tests, which no target runner sees, and the test files that did not compile.
fn parse_output(lines: &[&str], project: &Project<'_>) -> Vec<TestResult> {
    let folder = project.folder.to_string_lossy();
    let doc_test = |line: &&str| {
        let (name, rest) = line.strip_prefix("test ")?.split_once("(line ")?;
        let status = match rest.rsplit_once(" ... ")?.1 {
            "ok" => TestStatus::Passed,
            "FAILED" => TestStatus::Failed,
            _ => TestStatus::Skipped,
        };
        let file = join(&folder, name.split(' ').next()?);
        Some(TestResult::new(name.trim_end_matches([' ', '-']), Some(file), status))
    };
    let compile_error = |pair: &[&str]| {
        let file = pair[1].trim_start().strip_prefix("--> ")?.split(':').next()?;
        integration_test(file).filter(|_| pair[0].starts_with("error"))?;
        Some(TestResult::load_error(join(&folder, file)))
    };
    lines.iter().filter_map(doc_test).chain(lines.windows(2).filter_map(compile_error)).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const HEAD: &str = "folder /workspace/rust/crates/app\nbinary it-b258bc5f310a207c\n\
        source crates/app/tests/it.rs\nargument target/debug/deps/it-b258bc5f310a207c\n";
    const FILE: &str = "rust/crates/app/tests/it.rs";

    #[test]
    fn a_quiet_run_gives_each_test_its_name_and_file() {
        let session = parse_report(&format!(
            "{HEAD}argument --quiet\nsummary test result: FAILED. 1 passed; 1 failed; 1 ignored\n\
             libtest\nlisted m::bad\nlisted ok\nlisted slow\nignored slow\nfailed m::bad\nstatus 101\n"
        ));
        let test = |name, status| TestResult::new(name, Some(FILE.to_owned()), status);
        let expected = [
            test("it::m::bad", TestStatus::Failed),
            test("it::ok", TestStatus::Passed),
            test("it::slow", TestStatus::Skipped),
        ];
        assert_eq!((session.tests, session.unfinished), (expected.to_vec(), None));
    }

    #[test]
    fn only_a_harness_of_its_own_may_end_without_a_summary() {
        assert_eq!(parse_report(&format!("{HEAD}status 0\n")).unfinished, None);
        let early = parse_report(&format!("{HEAD}libtest\nstatus 0\n"));
        assert_eq!(early.unfinished.as_deref(), Some(FILE));
    }

    #[test]
    fn a_binary_that_passes_fewer_tests_than_it_lists_is_unfinished() {
        for (passed, expected) in [(1, Some(FILE)), (2, None)] {
            let summary = format!("summary test result: ok. {passed} passed; 0 failed");
            let report = format!("{HEAD}{summary}\nlibtest\nlisted a\nlisted b\nstatus 0\n");
            assert_eq!(parse_report(&report).unfinished.as_deref(), expected);
        }
    }

    #[test]
    fn doc_tests_and_errors_are_read_from_the_output() {
        let lines = [
            "test src/lib.rs - add (line 5) ... ok",
            "error[E0425]: cannot find function `sub` in crate `app`",
            " --> tests/it.rs:1:24",
            " --> tests/only_warned.rs:1:1",
        ];
        let found = parse_output(&lines, &Project { folder: Path::new(""), read: &|_| None });
        let file = Some("src/lib.rs".to_owned());
        let doc_test = TestResult::new("src/lib.rs - add", file, TestStatus::Passed);
        assert_eq!(found, [doc_test, TestResult::load_error("tests/it.rs".into())]);
    }
}
