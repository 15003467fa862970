//! Gradle.

use super::adapter::{Language, Runner, RunsTests, Selection, has_option};
use super::maven;
use super::source::{Conflicts, Results, Source};

pub static RUNNER: Runner = Runner {
    name: "Gradle",
    language: Language::Java,
    programs: &["gradle", "gradlew"],
    runs_tests,
    project_files: &["build.gradle*", "settings.gradle*", "gradlew", "gradle-wrapper.*"],
    config_files: &[
        "*.gradle",
        "*.gradle.kts",
        "gradle.properties",
        "buildSrc",
        "junit-platform.properties",
        "org.junit.*",
    ],
    decoys: &[],
    summary: r"^> Task \S*[tT]est( FROM-CACHE)?$",
    selection: Selection { option: "--tests ", separator: None, target: maven::test_class },
    results: Results {
        source: Source::JunitFiles("**/test-results/*/TEST-*.xml"),
        output: Some(maven::COMPILE_ERRORS),
        is_filtered: |arguments| has_option(arguments, "--tests"),
        conflicts: Conflicts {
            files: &["build.gradle", "build.gradle.kts"],
            words: &["junitXml", "testResultsDir", "ignoreFailures"],
        },
    },
};

fn runs_tests(arguments: &[String]) -> RunsTests {
    let tasks = || arguments.iter().filter_map(|word| word.rsplit(':').next());
    let is_test_task = |task| ["check", "build"].contains(&task) || task.ends_with("Test");
    match () {
        () if has_option(arguments, "-m --dry-run help") => RunsTests::No,
        () if has_option(arguments, "-x --exclude-task") => RunsTests::Maybe,
        () if tasks().any(|task| task == "test") => RunsTests::Yes,
        () if tasks().any(is_test_task) => RunsTests::Maybe,
        () => RunsTests::No,
    }
}
