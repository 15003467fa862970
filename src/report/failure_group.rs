//! The trials that did not pass, and the commands that reproduce them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use clap::Args;

use super::figures::{as_line, some_of};
use super::run::{Run, State, Task, Trial};
use crate::record::{FailureKind, ModelSource, OracleRecord, TestStatus, Verdict, folder};
use crate::{model, text};

const CLUE_WIDTH: usize = 160;

/// The trials of one task that went wrong in the same way.
pub struct FailureGroup<'a> {
    run: &'a Run,
    task: &'a Task,
    first: &'a Trial,
    times: usize,
}

/// ERRORs, then FAILs, then what the budget cut, which says nothing of its task. Trials that were
/// interrupted or never started are only counted, by the summary.
pub fn failure_groups(run: &Run) -> impl Iterator<Item = FailureGroup<'_>> {
    let rank = |trial: &Trial| match (trial.effect(), trial.error_kind) {
        _ if trial.state == State::NeverStarted => None,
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
                    let unseen = FailureGroup { run, task, first, times: 0 };
                    by_reason.entry(&first.reason).or_insert(unseen).times += 1;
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
        self.first.effect()
    }

    pub fn task(&self) -> &str {
        &self.task.id
    }

    /// ` (trial 2 of 3)`, ` (2 of 3 trials)`, or nothing for a task's only trial.
    pub fn extent(&self) -> String {
        match (self.times, self.task.trials.len()) {
            (_, 1) => String::new(),
            (1, all) => format!(" (trial {} of {all})", self.first.number),
            (times, all) => format!(" ({times} of {all} trials)"),
        }
    }

    /// One harmless line.
    pub fn reason(&self) -> &str {
        &self.first.reason
    }

    /// What the oracle objected to, in one harmless line: the tests that failed, or else the line
    /// of its output that most looks like a failure.
    pub fn clue(&self) -> Option<String> {
        let result = self.run.result(self.task, self.first.number).ok();
        let oracle = result.filter(|result| result.verdict != Verdict::Pass)?.oracle;
        let failed = Vec::from_iter(failed_tests(&oracle));
        if !failed.is_empty() {
            return Some(format!("failed: {}", some_of(&failed)));
        }
        let mut lines = oracle.output_tail.lines().map(str::trim).filter(|line| !line.is_empty());
        let line = lines.clone().find(|line| reads_as_failure(line)).or_else(|| lines.next_back());
        line.map(|line| as_line(line, CLUE_WIDTH))
    }

    pub fn command(&self) -> String {
        command(self.run, self.task, self.first)
    }
}

pub(super) fn failed_tests(oracle: &OracleRecord) -> impl Iterator<Item = &str> {
    let failed = |status| matches!(status, TestStatus::Failed | TestStatus::Error);
    oracle.tests.iter().filter(move |test| failed(test.status)).map(|test| &*test.name)
}

/// By the habits of the common test runners and compilers.
fn reads_as_failure(line: &str) -> bool {
    let starts = ["FAIL", "--- FAIL", "not ok ", "E   ", "✖ ", "error:", "error["];
    let first_word = line.split([' ', ':']).next().unwrap_or_default();
    starts.iter().any(|start| line.starts_with(start))
        || first_word.ends_with("Error")
        || line.ends_with("... FAILED")
}

/// A shell command that replays the trial. An ERROR's cassette ends early, so that is run afresh.
pub(super) fn command(run: &Run, task: &Task, trial: &Trial) -> String {
    let cassette = run.trial_folder(task, trial.number).join(folder::CASSETTE);
    let mut words = vec![program(), "run".to_owned(), operand(Path::new(&task.path))];
    if trial.verdict != Verdict::Error && cassette.exists() {
        words.extend(without_model_flags(&run.info.flags));
        words.extend(["--cassette".to_owned(), operand(&cassette)]);
    } else {
        words.extend(run.info.flags.iter().cloned());
        words.extend((run.info.model.source == ModelSource::Replay).then(|| "--replay".to_owned()));
    }
    Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
}

/// A replay asks no model.
fn without_model_flags(flags: &[String]) -> Vec<String> {
    static MODEL_FLAGS: LazyLock<clap::Command> =
        LazyLock::new(|| model::Options::augment_args(clap::Command::new("run")));
    let (mut words, mut kept) = (flags.iter(), Vec::new());
    while let Some(word) = words.next() {
        let long = word.strip_prefix("--");
        match MODEL_FLAGS.get_arguments().find(|flag| long.is_some() && flag.get_long() == long) {
            Some(flag) if flag.get_action().takes_values() => _ = words.next(),
            Some(_) => {}
            None => kept.push(word.clone()),
        }
    }
    kept
}

/// The name that nano is installed under: `nano` may well be the editor.
fn program() -> String {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called).file_name().map_or("nano".into(), |name| name.to_string_lossy().into())
}

fn operand(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.starts_with('-') { format!("./{path}") } else { path.into() }
}

/// Quotes for a shell. What a log could not show as it is goes in `$'...'`, as octal escapes.
fn quoted(word: &str) -> String {
    let printable = !word.contains(['\n', '\t']) && text::escape_for_log(word) == word;
    if let (true, Ok(quoted)) = (printable, shlex::try_quote(word)) {
        return quoted.into();
    }
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'/' | b'.' | b'-' | b'_' | b' ' => {
            char::from(byte).to_string()
        }
        _ => format!("\\{byte:03o}"),
    };
    format!("$'{}'", String::from_iter(word.bytes().map(spell)))
}
