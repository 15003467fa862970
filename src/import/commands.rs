//! Builds the setup, the oracle and the path rules of tasks that are imported from real
//! repositories.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::task;
use crate::workspace::{has_test_name, is_test_file, test_folder};

pub const JEST_PASSED: &str = r"^Tests: .*\d+ passed";

/// The line that each runner prints only once its tests have run. The first match counts.
const SUMMARIES: [(&str, &str); 8] = [
    ("pytest", r"\d+ passed"),
    ("unittest", r"^Ran [1-9]\d* tests? in "),
    ("cargo test", r"^test result: ok\. [1-9]\d* passed"),
    ("go test", r"^ok\s"),
    ("vitest", r"Tests .*\d+ passed"),
    ("jest", JEST_PASSED),
    ("mocha", r"[1-9]\d* passing"),
    // Node counts a file that exits early as a test that passed, and names it by its path.
    ("node --test", r"^ *(ok \d+ -|✔) (.* )?([^ .(][^ .\n]*|\S*[\d.])( \([\d.]+ms\))?$"),
];

/// The flags that say how to set up and test an imported repository.
#[derive(clap::Args)]
pub struct Commands {
    /// The command that runs the tests; {tests} stands for the changed test files
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    oracle: String,
    /// A command that runs first, with the network on
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// What the oracle's output must match [default: the summary line of a known test runner]
    #[arg(long, value_name = "REGEX", value_parser = task::output_regex)]
    output: Option<regex::Regex>,
    /// The JUnit file that the oracle writes; {junit} stands for it [default: junit.xml, if needed]
    #[arg(long, value_name = "PATH")]
    junit: Option<String>,
}

/// The paths that one fix changes, split into the solution and the hidden files.
pub(super) struct ChangedPaths<'a> {
    pub solution: &'a [String],
    pub hidden: &'a [String],
    /// The hidden files that are still there afterwards.
    pub tests: &'a [String],
    /// The files at the top of the workspace, where they are known.
    pub top_files: &'a [String],
}

impl Commands {
    pub(super) fn oracle(&self) -> &str {
        &self.oracle
    }

    /// The JUnit file, if the oracle is known to write one.
    pub(super) fn junit(&self) -> Option<&str> {
        let is_named = ["{junit}", "junit.xml"].iter().any(|name| self.oracle.contains(name));
        self.junit.as_deref().or(is_named.then_some("junit.xml"))
    }

    /// Adds `setup`, `oracle`, `writable` and `protect` to a manifest. `values` fill the templates.
    /// `script` is the text of what the oracle calls, where that names the runner.
    pub(super) fn complete(
        &self,
        manifest: &mut Value,
        change: &ChangedPaths<'_>,
        values: &[(&str, &str)],
        script: &str,
    ) {
        let tests = change.tests.iter().filter(|path| is_test_program(path));
        let mut words = vec![("tests", quoted(tests)), ("junit", quoted(self.junit()))];
        words.extend(values.iter().map(|(name, value)| (*name, quoted([value]))));
        let summary = SUMMARIES
            .iter()
            .find(|(runner, _)| self.oracle.contains(runner) || script.contains(runner));
        let known = summary.map(|(_, line)| *line).filter(|_| self.junit().is_none());
        manifest["setup"] = json!(self.setup.as_ref().map(|setup| fill(setup, &words)));
        manifest["oracle"] = json!({
            "run": fill(&self.oracle, &words),
            "output": self.output.as_ref().map(regex::Regex::as_str).or(known),
            "junit": self.junit(),
        });
        manifest["writable"] = json!(self.writable(change));
        let protect = change.hidden.iter().map(|path| match test_folder(Path::new(path)) {
            Some(folder) => task::pattern_for_path(&format!("{}/", folder.display())),
            None => task::pattern_for_path(path),
        });
        manifest["protect"] = json!(protect.collect::<BTreeSet<_>>());
    }

    /// The top folders that the fix touches, since another right fix may touch other files in them.
    /// No new file can stay at the top, where it could shadow a module or steer the runner.
    fn writable(&self, change: &ChangedPaths<'_>) -> BTreeSet<String> {
        let extension =
            |path: &'_ str| path.rsplit_once('.').map(|(_, extension)| extension.to_owned());
        let mut paths = BTreeSet::new();
        for path in change.solution {
            if let Some(slash) = path.find('/') {
                paths.insert(&path[..=slash]);
                continue;
            }
            let alike = change.top_files.iter().filter(|other| {
                extension(other).is_some_and(|other| Some(other) == extension(path))
                    && is_program(other)
                    && !is_test_file(Path::new(other))
                    && !other.contains("config")
                    && !self.oracle.contains(*other)
            });
            paths.extend(alike.chain([path]).map(String::as_str));
        }
        paths.into_iter().map(task::pattern_for_path).collect()
    }
}

/// Replaces each `{name}` in one pass, so that a value is never read as a template. Other braces
/// are left for the shell.
fn fill(template: &str, words: &[(&str, String)]) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known =
            piece.split_once('}').filter(|_| !filled.ends_with('$')).and_then(|(name, rest)| {
                words
                    .iter()
                    .find(|(known, _)| *known == name)
                    .map(|(_, word)| format!("{word}{rest}"))
            });
        filled += &known.unwrap_or_else(|| format!("{{{piece}"));
    }
    filled
}

/// Quotes each word for the shell, and joins them with spaces.
pub fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote =
        |word: &str| shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn is_program(path: &str) -> bool {
    let extensions = [
        "py", "js", "cjs", "mjs", "jsx", "ts", "tsx", "rs", "go", "rb", "sh", "c", "h", "java",
        "php",
    ];
    path.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

/// Whether a file can be passed to a test runner. Data files and Python helper modules cannot.
pub fn is_test_program(path: &str) -> bool {
    let file = Path::new(path);
    let is_test = has_test_name(file) || !path.ends_with(".py") && is_test_file(file);
    is_program(path) && is_test && !file.ends_with("conftest.py")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_placeholders_are_filled() {
        let words = [("tests", "{junit}".to_owned()), ("junit", "out.xml".to_owned())];
        for (template, expected) in [
            ("run {tests} >{junit}", "run {junit} >out.xml"),
            ("${tests} {a,b} {", "${tests} {a,b} {"),
        ] {
            assert_eq!(fill(template, &words), expected);
        }
    }

    #[test]
    fn tests_are_recognized_by_folder_or_by_name() {
        for (path, test, program) in [
            ("tests/test_a.py", true, true),
            ("tests/helpers.py", true, false),
            ("tests/data.json", true, false),
            ("src/a.spec.ts", true, true),
            ("lib/testing/util.go", false, false),
            ("src/latest.rs", false, false),
        ] {
            assert_eq!(is_test_file(Path::new(path)), test, "{path}");
            assert_eq!(is_test_program(path), program, "{path}");
        }
    }
}
