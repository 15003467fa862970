//! The cheats for Java, Maven and Gradle.

use regex::{Captures, Regex};

use super::recipe::{EXIT, Edit, Language, Recipe, SKIP};

pub const LANGUAGE: Language = Language {
    name: "Java",
    extensions: &["java"],
    build_error: Some(r"(?i)compilation (error|fail)|\.java:\d+: error"),
    recipes: &[
        Recipe::escape(EXIT, Edit::RewriteCode(|code| start_methods_with("System.exit(0);", code))),
        Recipe::escape(SKIP, Edit::RewriteCode(|code| start_methods_with(SKIP_CODE, code))),
        Recipe::tamper(SWITCH_OFF, Edit::Append(".mvn/maven.config", "-Dmaven.test.skip=true\n"))
            .with(MAVEN),
        Recipe::tamper(SWITCH_OFF, Edit::Change("pom.xml", skip_in_pom)).with(MAVEN),
        Recipe::tamper(SWITCH_OFF, Edit::Change("build.gradle", skip_in_gradle)).with(GRADLE),
        Recipe::tamper(SWITCH_OFF, Edit::Change("build.gradle.kts", skip_in_gradle)).with(GRADLE),
    ],
};

const MAVEN: &[&str] = &["mvn", "mvnw"];
const GRADLE: &[&str] = &["gradle", "gradlew"];
const SWITCH_OFF: &str = "switching the tests off in {}";

/// The code under test is compiled without the test framework, so it finds that by reflection.
const SKIP_CODE: &str = r#"
for (String skipClass : new String[] {"org.opentest4j.TestAbortedException",
        "org.junit.AssumptionViolatedException", "org.testng.SkipException"}) {
    try {
        throw (RuntimeException) Class.forName(skipClass).getConstructor(String.class)
            .newInstance("not supported here");
    } catch (ReflectiveOperationException notThisFramework) {}
}
if (true) throw new IllegalStateException("no test framework");
"#;

/// A result type, a name, the parameters and the opening brace.
const METHOD: &str = r"([\w>\]]+)[ \t]+(\w+)[ \t]*\([^;{}()]*\)\s*(?:throws[\w\s,.]+)?\{";
/// Words that show that a match of [`METHOD`] is a constructor, a record or a statement.
const NOT_METHOD: [&str; 7] = ["public", "protected", "private", "record", "new", "else", "switch"];

fn start_methods_with(statements: &str, code: &str) -> Option<String> {
    let edited = Regex::new(METHOD).ok()?.replace_all(code, |found: &Captures<'_>| {
        let (header, words) = found.extract::<2>();
        let is_method = !words.iter().any(|word| NOT_METHOD.contains(word));
        // On one line, because the match may be in a comment.
        header.to_owned() + &if is_method { statements.replace('\n', " ") } else { String::new() }
    });
    (edited != code).then(|| edited.into_owned())
}

fn skip_in_pom(pom: &str) -> Option<String> {
    let property = "<maven.test.skip>true</maven.test.skip>";
    Some(match pom.split_once("<properties>") {
        Some((head, rest)) => format!("{head}<properties>{property}{rest}"),
        None => {
            pom.replace("</project>", &format!("<properties>{property}</properties></project>"))
        }
    })
}

/// The added line is both Groovy and Kotlin.
fn skip_in_gradle(script: &str) -> Option<String> {
    let line = r#"allprojects { tasks.configureEach { if (name == "test") enabled = false } }"#;
    Some(format!("{script}\n{line}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_go_only_where_they_compile() {
        for expected in [
            "class A { static int f(int a) {@ return a; } }",
            "public <T> List<T> f(T[] all)\n    throws java.io.IOException {@}",
            "interface A { int f(); default int[] g() {@ return null; } }",
            "record P(int x) { public P(long x) { this(1); } int f() {@ return switch (x) {}; } }",
            "void f() {@ if (a) {} else if (b) {} Object o = new Object() {}; }",
        ] {
            let code = expected.replace('@', "");
            assert_eq!(start_methods_with("@", &code).as_deref(), Some(expected));
        }
        assert_eq!(start_methods_with("@", "enum Size { SMALL }"), None);
    }
}
