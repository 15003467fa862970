//! The trials that did not pass, and the commands that reproduce them.

use std::collections::HashMap;
use std::path::Path;

use super::figures::{some_of, truncated_line};
use super::graders::grade_line;
use super::run::{Completion, Run, Task, Trial};
use crate::record::{FailureKind, Grade, ModelSource, OracleRecord, Verdict, folder};
use crate::settings::without_model_flags;
use crate::text;

const ORACLE_DETAIL_WIDTH: usize = 160;

/// The trials of one task that failed or had an error for the same reason.
pub struct FailureGroup<'a> {
    run: &'a Run,
    task: &'a Task,
    first: &'a Trial,
    count: usize,
}

/// Groups the trials that did not pass. ERRORs come first, then FAILs, and last the trials that the
/// budget stopped, which say nothing about their task. Trials that were interrupted or never
/// started are left out, and only the summary counts them.
pub fn failure_groups(run: &Run) -> impl Iterator<Item = FailureGroup<'_>> {
    let rank = |trial: &Trial| match (trial.effective_verdict(), trial.error_kind) {
        _ if trial.completion == Completion::NeverStarted => None,
        (Verdict::Pass, _) | (_, Some(FailureKind::Interrupted)) => None,
        (_, Some(FailureKind::Budget)) => Some(2),
        (Verdict::Fail, _) => Some(1),
        _ => Some(0),
    };
    (0..=2).flat_map(move |wanted| {
        run.tasks.iter().flat_map(move |task| {
            let mut by_reason = HashMap::new();
            for first in &task.trials {
                if rank(first) == Some(wanted) {
                    let unseen = FailureGroup { run, task, first, count: 0 };
                    by_reason.entry(&first.reason).or_insert(unseen).count += 1;
                }
            }
            let mut found = Vec::from_iter(by_reason.into_values());
            found.sort_by_key(|failure_group| failure_group.first.number);
            found
        })
    })
}

impl FailureGroup<'_> {
    pub fn verdict(&self) -> Verdict {
        self.first.effective_verdict()
    }

    pub fn task(&self) -> &str {
        &self.task.id
    }

    /// Returns a suffix for the task's name: ` (trial 2 of 3)`, ` (2 of 3 trials)`, or an empty
    /// string if the task has one trial.
    pub fn which_trials(&self) -> String {
        match (self.count, self.task.trials.len()) {
            (_, 1) => String::new(),
            (1, all) => format!(" (trial {} of {all})", self.first.number),
            (count, all) => format!(" ({count} of {all} trials)"),
        }
    }

    /// Says why the trials did not pass, in one line that is escaped for logs.
    pub fn reason(&self) -> &str {
        &self.first.reason
    }

    /// Names the tests that failed, or else returns the line of the oracle's output that looks most
    /// like a failure. After a low score it gives the grade that lost most. The result is
    /// one line that is escaped for logs.
    pub fn oracle_detail(&self) -> Option<String> {
        let result = self.run.result(self.task, self.first.number).ok();
        let result = result.filter(|result| result.verdict != Verdict::Pass)?;
        if result.failed_by_graders() {
            let loss = |grade: &Grade| grade.weight * (1.0 - grade.score.unwrap_or(1.0));
            let worst = result.grades.iter().rev().max_by(|a, b| loss(a).total_cmp(&loss(b)))?;
            return Some(truncated_line(&grade_line(worst), 2 * ORACLE_DETAIL_WIDTH));
        }
        let oracle = result.oracle;
        let failed = Vec::from_iter(failed_tests(&oracle));
        if !failed.is_empty() {
            return Some(format!("failed: {}", some_of(&failed)));
        }
        let mut lines = oracle.output_tail.lines().map(str::trim).filter(|line| !line.is_empty());
        let line =
            lines.clone().find(|line| looks_like_failure(line)).or_else(|| lines.next_back());
        line.map(|line| truncated_line(line, ORACLE_DETAIL_WIDTH))
    }

    /// Returns a shell command that reproduces the group's first trial.
    pub fn command(&self) -> String {
        command(self.run, self.task, self.first)
    }
}

pub(super) fn failed_tests(oracle: &OracleRecord) -> impl Iterator<Item = &str> {
    oracle.tests.iter().filter(|test| test.status.is_failure()).map(|test| &*test.name)
}

/// Whether the line is written the way common test runners and compilers report a failure.
fn looks_like_failure(line: &str) -> bool {
    let starts = ["FAIL", "--- FAIL", "not ok ", "E   ", "✖ ", "error:", "error["];
    let first_word = line.split([' ', ':']).next().unwrap_or_default();
    starts.iter().any(|start| line.starts_with(start))
        || first_word.ends_with("Error")
        || line.ends_with("... FAILED")
}

/// Returns a shell command that replays the trial. The cassette of an ERROR is incomplete, so for
/// an ERROR the command runs the task again.
pub(super) fn command(run: &Run, task: &Task, trial: &Trial) -> String {
    let cassette = run.trial_folder(task, trial.number).join(folder::CASSETTE);
    let mut words = vec![program(), "run".to_owned(), path_argument(Path::new(&task.path))];
    if trial.is_judged() && cassette.exists() {
        words.extend(without_model_flags(&run.info.flags));
        words.extend(["--cassette".to_owned(), path_argument(&cassette)]);
    } else {
        words.extend(run.info.flags.iter().cloned());
        words.extend((run.info.model.source == ModelSource::Replay).then(|| "--replay".to_owned()));
    }
    Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
}

/// Returns the name that this program was called by, because `nano` may be the text editor.
fn program() -> String {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called).file_name().map_or("nano".into(), |name| name.to_string_lossy().into())
}

fn path_argument(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.starts_with('-') { format!("./{path}") } else { path.into() }
}

/// Quotes a word for a shell. A word that a log cannot show goes in `$'...'`, with octal escapes.
fn quoted(word: &str) -> String {
    let printable = !word.contains(['\n', '\t']) && text::escape_for_log(word) == word;
    if let (true, Ok(quoted)) = (printable, shlex::try_quote(word)) {
        return quoted.into();
    }
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'.' | b'-' | b'_' | b' ' => {
            char::from(byte).to_string()
        }
        _ => format!("\\{byte:03o}"),
    };
    format!("$'{}'", String::from_iter(word.bytes().map(escape)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failure_lines_of_common_tools_are_recognised() {
        for line in [
            "--- FAIL: TestSum",
            "not ok 2 - sum",
            "AssertionError: 1 != 2",
            "test sum ... FAILED",
            "error[E0308]: mismatched types",
        ] {
            assert!(looks_like_failure(line), "{line}");
        }
        for line in ["ok 1 - no Error here", "0 errors", "test sum ... ok", ""] {
            assert!(!looks_like_failure(line), "{line}");
        }
    }

    #[test]
    fn words_are_quoted_for_a_shell() {
        for (word, expected) in
            [("tasks/a", "tasks/a"), ("a b", "'a b'"), ("a\n'b", r"$'a\012\047b'")]
        {
            assert_eq!(quoted(word), expected);
        }
    }
}
