//! Maven, with Surefire and Failsafe.

use super::adapter::{Language, Runner, RunsTests, Selection, file_name, has_option};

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
