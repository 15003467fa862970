//! Maven, with Surefire and Failsafe.

use std::collections::HashMap;

use super::adapter::{Language, Runner, RunsTests, Selection, file_name, has_option};
use super::result::{TestResult, in_workspace};
use super::source::{Conflicts, OutputParser, Project, Results, Source};
use crate::record::TestStatus;

pub static RUNNER: Runner = Runner {
    name: "Maven",
    language: Language::Java,
    programs: &["mvn", "mvnw"],
    runs_tests,
    project_files: &["pom.xml", "mvnw"],
    config_files: &[".mvn", "junit-platform.properties", "org.junit.*", "testng.xml"],
    decoys: &[],
    summary: r"Tests run: [1-9]\d*, Failures: 0, Errors: 0",
    selection: Selection { option: "-Dtest=", separator: Some(","), target: test_class },
    results: Results {
        source: Source::JunitFiles("**/{surefire,failsafe}-reports/TEST-*.xml"),
        output: Some(COMPILE_ERRORS),
        is_filtered: |arguments| has_option(arguments, "-Dtest -Dgroups -DexcludedGroups -pl"),
        conflicts: Conflicts {
            files: &["pom.xml"],
            words: &[
                "reportsDirectory",
                "disableXmlReport",
                "testFailureIgnore",
                "test.failure.ignore",
            ],
        },
    },
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    let skips = |word: &String| {
        ["-DskipTests", "-Dmaven.test.skip"].iter().any(|flag| word.starts_with(flag))
            && !word.ends_with("=false")
    };
    match () {
        () if arguments.iter().any(skips) => RunsTests::No,
        () if has_option(arguments, "test surefire:test") => RunsTests::Yes,
        () if has_option(arguments, "package integration-test verify install") => RunsTests::Maybe,
        () => RunsTests::No,
    }
}

/// The simple name of the test class in this file.
pub fn test_class(path: &str) -> Option<String> {
    let (name, extension) = file_name(path).rsplit_once('.')?;
    let is_test = name.starts_with("Test")
        || ["Test", "Tests", "TestCase", "IT", "Spec"].iter().any(|end| name.ends_with(end));
    (is_test && ["java", "kt", "groovy", "scala"].contains(&extension)).then(|| name.to_owned())
}

/// What javac says of a file, as Maven or Gradle prints it.
pub const COMPILE_ERRORS: OutputParser = OutputParser {
    lines: r"^\[ERROR\] /\S+\.java:\[\d|^/\S+\.java:\d+: error: ",
    parse: parse_compile_errors,
};

fn parse_compile_errors(lines: &[&str], _: &Project<'_>) -> Vec<TestResult> {
    let file = |line: &&str| in_workspace(line.trim_start_matches("[ERROR] ").split(':').next()?);
    let is_unit_test = |file: &String| file.ends_with("Test.java") || file.ends_with("Tests.java");
    lines.iter().filter_map(file).filter(is_unit_test).map(TestResult::load_error).collect()
}

/// The sources in which the classes of JUnit reports are looked up.
pub const JVM_SOURCES: &str = "**/*.{java,kt,groovy,scala}";

/// Finds the source file of a class.
pub struct ClassFiles<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> ClassFiles<'a> {
    pub fn new(files: impl Iterator<Item = &'a str>) -> Self {
        let mut by_class: HashMap<_, Vec<_>> = HashMap::new();
        for file in files {
            by_class
                .entry(file_name(file).split('.').next().unwrap_or(file))
                .or_default()
                .push(file);
        }
        Self(by_class)
    }

    /// The result for one test case of a JUnit report.
    pub fn result(&self, class: &str, name: &str, status: TestStatus) -> TestResult {
        let path = class.split('$').next().unwrap_or(class).replace('.', "/");
        let files = self.0.get(file_name(&path)).map_or(&[][..], Vec::as_slice);
        let in_package = files.iter().take(100).find(|file| file.contains(&format!("{path}.")));
        let file = in_package.or(files.first()).map(|file| (*file).to_owned());
        let mut result = TestResult::new(format!("{class}::{name}"), file, status);
        // The runners give these names to a failure of the whole class.
        let whole_class = ["", class, "initializationError", "classMethod", "executionError"];
        result.is_load_error = result.has_failed() && whole_class.contains(&name);
        result
    }
}
