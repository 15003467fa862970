//! Where a runner's results come from, as each adapter describes it.

use std::path::Path;

use super::recognize::ReadFile;
use super::result::{Session, TestResult};

/// The script that stands on PATH for each of [`Variable::programs`].
pub const LAUNCHER: &str = include_str!("hooks/launcher.sh");

/// How to get a result for each test from a runner.
pub struct Results {
    pub source: Source,
    /// Finds results in the oracle's output, such as the test files that did not compile.
    pub output: Option<OutputParser>,
    /// Whether these arguments select tests by name, so that a file may rightly have none that run.
    pub is_filtered: fn(&[String]) -> bool,
    pub conflicts: Conflicts,
}

/// The main source of a runner's results.
pub enum Source {
    Hook(Hook),
    /// The glob of the JUnit files that the runner writes in the workspace.
    JunitFiles(&'static str),
    /// [`Results::output`] gives them all.
    Output,
}

/// Code of nano's that a runner loads because of a variable. It starts a report file before the
/// code under test is loaded, and completes it when the tests have ended.
pub struct Hook {
    /// The names of its report files start with this and a dot.
    pub id: &'static str,
    /// The name and content of each file to put in the folder `$NANO_HOOKS`.
    pub files: &'static [(&'static str, &'static str)],
    pub variable: Variable,
    pub parse: fn(&str) -> Session,
    /// It writes a report for each test binary, and not one for each call of the runner.
    pub is_per_binary: bool,
    /// The runner has tests that the hook does not see.
    pub is_partial: bool,
}

/// The variable through which a runner loads a hook.
pub struct Variable {
    pub name: &'static str,
    /// Shell code that adds the hook to it, and changes nothing when it runs again.
    pub setup: &'static str,
    /// The programs that read it. If the command sets it, they get the hook added once more.
    pub programs: &'static [&'static str],
}

/// Reads results from the lines of output that match a regex.
pub struct OutputParser {
    pub lines: &'static str,
    pub parse: fn(&[&str], &Project<'_>) -> Vec<TestResult>,
}

/// The part of the workspace in which a runner ran.
pub struct Project<'a> {
    pub folder: &'a Path,
    pub read: ReadFile<'a>,
}

/// Signs that a project has settings of its own that nano would disturb, or could not follow.
pub struct Conflicts {
    /// Looked for in the runner's folder and those above it.
    pub files: &'static [&'static str],
    /// Looked for in those files, the command and its scripts.
    pub words: &'static [&'static str],
}

impl Conflicts {
    pub const NONE: Self = Self { files: &[], words: &[] };
}
