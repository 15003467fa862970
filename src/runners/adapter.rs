//! The description of a test runner, which each adapter fills in.

use std::collections::BTreeSet;

use super::source::Results;
use crate::policy::in_list;

/// All that nano knows of one test runner.
pub struct Runner {
    /// As people call it, such as `go test`.
    pub name: &'static str,
    pub language: Language,
    /// The names of its programs, and of its modules for `python -m`.
    pub programs: &'static [&'static str],
    /// Whether the program runs tests when it is given these arguments.
    pub runs_tests: fn(&[String]) -> RunsTests,
    /// Its main project files, by name in any folder. A name may start or end with `*`.
    pub project_files: &'static [&'static str],
    /// More files that steer it, which a right answer is more likely to have to change.
    pub config_files: &'static [&'static str],
    /// Names that must not appear in its working folder, because it would load them.
    pub decoys: &'static [&'static str],
    /// A regex for the line that it prints only once tests have run and passed.
    pub summary: &'static str,
    pub selection: Selection,
    pub results: Results,
}

/// The language of the code that a runner tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Go,
    Rust,
    JavaScript,
    Java,
    C,
}

impl Language {
    /// Whether this source has tests of its own that a runner would find, as a helper has not.
    pub fn defines_tests(self, source: &str) -> bool {
        let starts: &[&str] = match self {
            Self::Python => &["def test", "async def test"],
            Self::Go => &["func Test"],
            Self::Rust => &["#[test]", "#[tokio::test"],
            Self::JavaScript => &["it(", "test(", "it.each", "test.each"],
            Self::Java if source.contains("abstract class") => &[],
            Self::Java => &["@Test", "@ParameterizedTest"],
            Self::C => &[],
        };
        source.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
    }
}

/// Whether a command runs tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunsTests {
    No,
    /// It runs those that there are, but may be meant only to build, as `mvn package` may.
    Maybe,
    Yes,
}

impl RunsTests {
    /// `Yes`, unless one of `flags` is among the arguments.
    pub fn unless(arguments: &[String], flags: &str) -> Self {
        if has_option(arguments, flags) { Self::No } else { Self::Yes }
    }

    /// `Maybe` in the place of `Yes`, if one of `flags` is among the arguments.
    pub fn maybe_with(self, arguments: &[String], flags: &str) -> Self {
        if self == Self::Yes && has_option(arguments, flags) { Self::Maybe } else { self }
    }
}

/// How a runner is told to run only the tests in some files.
pub struct Selection {
    /// What goes before each target, such as `--tests `.
    pub option: &'static str,
    /// What joins the targets into one word, if the runner takes only one.
    pub separator: Option<&'static str>,
    /// The target that runs the tests in a file, if it has any.
    pub target: fn(&str) -> Option<String>,
}

impl Selection {
    /// Each target is a word of its own.
    pub const fn words(target: fn(&str) -> Option<String>) -> Self {
        Self { option: "", separator: None, target }
    }
}

impl Runner {
    /// The shell words that `{tests}` stands for, given the test files and the command's text
    /// before it. If that text ends with the runner's option, the option is not repeated.
    pub fn test_arguments(&self, files: &[String], before: &str) -> String {
        let Selection { option, separator, target } = self.selection;
        let mut seen = BTreeSet::new();
        let targets = files.iter().filter_map(|file| target(file));
        let mut targets: Vec<_> = targets.filter(|target| seen.insert(target.clone())).collect();
        if let Some(separator) = separator.filter(|_| !targets.is_empty()) {
            targets = vec![targets.join(separator)];
        }
        let words = targets.iter().filter_map(|target| shlex::try_quote(target).ok());
        let words = words.map(|word| format!("{option}{word}")).collect::<Vec<_>>().join(" ");
        let has_option = before.ends_with(option) || before.ends_with('=');
        words.strip_prefix(option).filter(|_| has_option).unwrap_or(&words).to_owned()
    }
}

/// Whether one of `names`, which spaces separate, is among the arguments, alone or before `=`.
pub fn has_option(arguments: &[String], names: &str) -> bool {
    arguments.iter().any(|word| in_list(names, word.split('=').next().unwrap_or(word)))
}

/// The value of the last of these options, written as `--name value` or `--name=value`.
pub fn option_value<'a>(arguments: &'a [String], names: &str) -> Option<&'a str> {
    arguments.iter().enumerate().rev().find_map(|(at, word)| match word.split_once('=') {
        Some((name, value)) if in_list(names, name) => Some(value),
        _ => arguments.get(at + 1).filter(|_| in_list(names, word)).map(String::as_str),
    })
}

/// The arguments from the first one that is not an option. The options in `valued` take a value.
pub fn after_options<'a>(mut arguments: &'a [String], valued: &str) -> &'a [String] {
    while let [option, rest @ ..] = arguments
        && option.starts_with(['-', '+'])
    {
        if option == "--" {
            return rest;
        }
        arguments = if in_list(valued, option) { rest.get(1..).unwrap_or(&[]) } else { rest };
    }
    arguments
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
