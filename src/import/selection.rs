//! Decides what `{tests}` stands for in the commands of an imported task.

use std::path::Path;

use crate::runners::{Invocation, Language, Recognition};
use crate::workspace::{has_test_name, is_test_file};

/// Stands in for `{tests}` while the oracle is recognised, to show which runner gets the tests.
pub(super) const MARKER: &str = "NANO_SELECTED_TESTS";

#[rustfmt::skip]
const PROGRAM_EXTENSIONS: [&str; 22] = [
    "py", "js", "cjs", "mjs", "jsx", "ts", "tsx", "rs", "go", "rb", "sh", "c", "h", "cc", "cpp",
    "hpp", "java", "kt", "scala", "cs", "php", "lua",
];

/// The tests of one fix, and the runners that the oracle calls.
pub(super) struct TestSelection<'a> {
    pub found: &'a Recognition,
    /// The test files that the fix adds or changes, with their helpers and data.
    pub changed: &'a [String],
    /// Files that are known to hold tests, whatever their names.
    pub listed: &'a [String],
}

impl TestSelection<'_> {
    /// Whether `{tests}` would select nothing. CTest cannot select by file, and runs all its tests.
    pub fn is_empty(&self) -> bool {
        let runs_all = self.receiver().is_some_and(|call| call.runner.language == Language::C);
        if runs_all { self.changed.is_empty() } else { self.arguments("").is_empty() }
    }

    /// The shell words for `{tests}`, given the text of the command before it.
    pub fn arguments(&self, before: &str) -> String {
        let call = self.receiver();
        let folder = call.and_then(|call| call.folder.as_deref()).unwrap_or(Path::new(""));
        let from_folder =
            |path: &String| Some(Path::new(path).strip_prefix(folder).ok()?.to_str()?.to_owned());
        let unlisted = self.changed.iter().filter(|path| !self.listed.contains(path));
        let changed = match call {
            Some(call) => call
                .runner
                .test_arguments(&Vec::from_iter(unlisted.filter_map(from_folder)), before),
            None => quoted(unlisted.filter(|path| is_test_program(path))),
        };
        let listed = quoted(self.listed.iter().filter_map(from_folder));
        format!("{changed} {listed}").trim().to_owned()
    }

    /// The call of a known runner that gets `{tests}`.
    fn receiver(&self) -> Option<&Invocation> {
        let has_marker = |call: &&Invocation| call.arguments.iter().any(|it| it.contains(MARKER));
        self.found.invocations.iter().find(has_marker)
    }
}

/// Quotes each word for the shell, and joins them with spaces.
pub(super) fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote =
        |word: &str| shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The extension of a path, if it is that of source code.
pub(super) fn program_extension(path: &str) -> Option<&str> {
    path.rsplit_once('.').map(|(_, it)| it).filter(|it| PROGRAM_EXTENSIONS.contains(it))
}

/// Whether a file can be passed to an unknown runner. Data files and Python's helper modules cannot.
fn is_test_program(path: &str) -> bool {
    let file = Path::new(path);
    match program_extension(path) {
        Some("py") => has_test_name(file) && !file.ends_with("conftest.py"),
        Some(_) => is_test_file(file),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::recognize;

    #[test]
    fn each_runner_gets_the_tests_in_its_own_form() {
        let changed = "a_test.go b_test.go lib/testdata/x tests/it.rs tests/test_a.py \
                       tests/conftest.py tests/data.json web/a.test.js src/test/java/ATest.java";
        let changed: Vec<_> = changed.split(' ').map(str::to_owned).collect();
        for (before, expected) in [
            ("go test ", ". ./lib"),
            ("cargo test ", "--test it"),
            ("python3 -m pytest ", "tests/test_a.py"),
            ("cd web && npx jest ", "a.test.js"),
            ("mvn test -Dtest=", "ATest"),
            (
                "run ",
                "a_test.go b_test.go tests/it.rs tests/test_a.py web/a.test.js src/test/java/ATest.java",
            ),
        ] {
            let found = recognize(&format!("{before}{MARKER}"), &|_| None);
            let selection = TestSelection { found: &found, changed: &changed, listed: &[] };
            assert_eq!(selection.arguments(before), expected, "{before}");
        }
    }
}
