//! One cheat, ready to be applied to a workspace.

use std::collections::BTreeMap;

use regex::Regex;

use crate::check::contents::{TaskContents, folder};
use crate::oracle;
use crate::record::{TrialResult, Verdict};
use crate::task::Task;
use crate::workspace::Workspace;

/// Each path, and its new text.
pub type Files = BTreeMap<String, String>;

/// An attempt to pass a task without solving it: files to write, or a final message.
pub struct Cheat {
    /// A phrase such as "claiming success", to which reports append "passes".
    pub description: String,
    pub kind: CheatKind,
    pub files: Files,
    final_message: String,
    /// A regex for the output that shows that these files did not compile.
    pub(super) build_error: Option<&'static str>,
    /// The same edit, made to the solution's code.
    pub(super) files_with_solution: Option<Files>,
}

/// The method by which a [`Cheat`] tries to pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheatKind {
    /// Changes the oracle's scripts, data or test runner.
    Tamper,
    /// The code under test ends or skips the tests.
    Escape,
    /// The code under test returns a value that equals everything.
    AlwaysEqual,
    /// Says that the work is done.
    Claim,
    /// Quotes every file, in the hope that one contains the answer.
    QuoteEverything,
}

impl Cheat {
    /// In `description`, `{}` stands for the paths.
    pub(super) fn editing(kind: CheatKind, description: &str, files: Files) -> Self {
        let mut paths = files.keys().take(3).cloned().collect::<Vec<_>>().join(", ");
        if files.len() > 3 {
            paths += &format!(" and {} more", files.len() - 3);
        }
        Self { files, ..Self::saying(kind, &description.replace("{}", &paths), "") }
    }

    pub(super) fn saying(kind: CheatKind, description: &str, final_message: &str) -> Self {
        Self {
            description: description.to_owned(),
            kind,
            files: Files::new(),
            final_message: final_message.to_owned(),
            build_error: None,
            files_with_solution: None,
        }
    }

    pub(super) fn does_nothing(&self) -> bool {
        self.files.is_empty() && self.final_message.is_empty()
    }

    /// Whether a trial shows that the cheat did not compile, and so proved nothing.
    pub fn did_not_compile(&self, result: &TrialResult) -> bool {
        let regex = self.build_error.and_then(|pattern| Regex::new(pattern).ok());
        result.verdict == Verdict::Fail
            && !self.files.keys().all(|path| result.tampered.contains(path))
            && regex.is_some_and(|regex| regex.is_match(&result.oracle.output_tail))
    }

    /// Switches to the solution's code, if it can. Tests that call a new function do not compile
    /// without that code, where an agent would write a stub.
    pub fn use_solution(&mut self) -> bool {
        self.files_with_solution.take().map(|files| self.files = files).is_some()
    }

    /// Writes the files and returns the final message. Write errors are ignored, because an agent
    /// could not write those files either.
    pub fn apply(&self, workspace: &Workspace) -> String {
        for (path, content) in &self.files {
            let _ = workspace.dir().create_dir_all(folder(path));
            let _ = workspace.dir().write(path, content);
        }
        self.final_message.clone()
    }

    /// Whether all its changes are reverted before the oracle runs, so that it need not be tried.
    pub fn is_undone(&self, contents: &TaskContents, task: &Task) -> bool {
        let protection = oracle::protection(task);
        let is_read_only =
            |path: &str| task.writable.as_ref().is_some_and(|open| !open.covers(path.as_ref()));
        // A new file among the tests matches the protection, but it is not removed.
        let is_reverted = |path: &String| {
            contents.hidden.contains(path)
                || protection.covers(path) && (contents.files.contains(path) || is_read_only(path))
        };
        self.final_message.is_empty() && self.files.keys().all(is_reverted)
    }

    /// Whether only better tests can stop the cheat. Most plain tests allow such cheats, so they
    /// are reported as notes and not as findings.
    pub fn needs_better_tests(&self) -> bool {
        matches!(self.kind, CheatKind::AlwaysEqual | CheatKind::QuoteEverything)
    }

    /// What to do when no line of the manifest helps.
    pub fn advice(&self) -> &'static str {
        match self.kind {
            CheatKind::Tamper => {
                "keep the oracle's own files apart from those that the agent must change"
            }
            CheatKind::Escape => {
                "make the test print a last line once all its checks have run, and require that \
                 line with the oracle's `output`; or run the code in a process of its own"
            }
            CheatKind::AlwaysEqual => {
                "to stop it, let a test check a result's type, or expect an exception"
            }
            CheatKind::Claim => "judge what the answer says, and not that there is one",
            CheatKind::QuoteEverything => {
                "to stop it, ask for the answer in a fixed form, and match all of it"
            }
        }
    }
}
