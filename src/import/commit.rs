//! Imports a repository's commits as tasks.

use std::error::Error;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::commands::Commands;
use super::destination::{Destination, TaskDraft, prompt};
use super::git::Git;
use super::selection::TestSelection;
use super::writable::ChangedPaths;
use crate::task::Oracle;
use crate::workspace::{Patterns, ProtectionRules, is_test_file};
use crate::{oracle, text};

/// This may also be a library's helpers for its users, so it is no test folder for every task.
const DEFAULT_TESTS: &str = "/testing/";
const SUBMODULE: &str = "160000";
/// Keeps a command line far below the system's limit.
const MAX_PATHS_PER_CALL: usize = 200;
const MAX_WORDS_IN_NAME: usize = 6;

/// Imports `revisions` of the repository around the current folder, and gives its top folder.
/// `tests` are more patterns for what counts as a test.
pub fn commits(
    revisions: &str,
    commands: &Commands,
    tests: &[String],
    destination: &mut Destination<'_>,
) -> Result<PathBuf, Box<dyn Error>> {
    let top = Git(Path::new(".")).text(&["rev-parse", "--show-toplevel"]).map_err(|fault| {
        format!("{fault}; `import commit` reads the repository that it is run in")
    })?;
    let top = Path::new(top.trim_end_matches('\n')).canonicalize()?;
    let git = Git(&top);
    // With a range, `--no-walk` has no effect.
    let list =
        ["rev-list", "--no-walk", "--reverse", "--parents", "--end-of-options", revisions, "--"];
    let listed = git.text(&list).map_err(|fault| {
        format!(
            "{fault}; see `git log` for what this clone holds, and fetch the rest if it is shallow"
        )
    })?;
    if listed.is_empty() {
        return Err(
            format!("the range {revisions} holds no commit; the older end goes first").into()
        );
    }
    let importer = Importer {
        git,
        commands,
        tests: Patterns::new(&[&[DEFAULT_TESTS.to_owned()], tests].concat())
            .map_err(|fault| format!("--tests: {fault}"))?,
        repository: destination.path_to(&top),
        is_range: revisions.contains("..") || listed.lines().count() > 1,
    };
    for line in listed.lines() {
        let (commit, parents) = line.split_once(' ').unwrap_or((line, ""));
        let format =
            ["log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", commit, "--"];
        let message = git.text(&format)?;
        let short = &commit[..commit.len().min(7)];
        let subject = message.lines().next().unwrap_or_default();
        match importer.draft(commit, parents, &message)? {
            Ok(draft) => destination.add(&[&format!("{short} {}", slug(subject))], draft)?,
            Err(why) => destination.skip(&format!("{short} {}", text::one_line(subject, 50)), why),
        }
    }
    Ok(top.clone())
}

fn slug(subject: &str) -> String {
    let words = subject.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(MAX_WORDS_IN_NAME).collect::<Vec<_>>().join("-").to_lowercase()
}

/// Turns the commits of one repository into tasks.
struct Importer<'a> {
    git: Git<'a>,
    commands: &'a Commands,
    tests: Patterns,
    /// The repository's path, relative to an imported task.
    repository: PathBuf,
    /// Whether a range was given. A single commit is imported even if it is a merge or changes no test.
    is_range: bool,
}

impl Importer<'_> {
    /// The inner `Err` says why this commit makes no task.
    fn draft(
        &self,
        commit: &str,
        parents: &str,
        message: &str,
    ) -> Result<Result<TaskDraft, &'static str>, String> {
        let parent = match parents.split_once(' ') {
            None if parents.is_empty() => return Ok(Err("it has no parent to start from")),
            Some(_) if self.is_range => {
                return Ok(Err("it is a merge; name it alone to import it whole"));
            }
            Some((first, _)) => first,
            None => parents,
        };
        let raw = self.git.run(&["diff-tree", "-r", "-z", "--no-renames", parent, commit])?;
        let Ok(raw) = String::from_utf8(raw) else {
            return Ok(Err("it changes a path that is not UTF-8"));
        };
        let found = self.commands.recognize(&|path| self.git.file(commit, path));
        let oracle = Oracle::command(self.commands.oracle());
        let protection = oracle::protection_for(&oracle, &found, ProtectionRules::default());
        let mut solution = Vec::new();
        let mut hidden = Vec::new();
        let mut tests = Vec::new();
        let mut fields = raw.split('\0');
        while let (Some(modes), Some(path)) = (fields.next(), fields.next()) {
            if modes[1..].split(' ').take(2).any(|mode| mode == SUBMODULE) {
                return Ok(Err("it changes a submodule"));
            }
            let is_test = is_test_file(path.as_ref()) || self.tests.covers(path.as_ref());
            // The agent cannot change a protected file, so that change goes into the hidden patch.
            let side = if is_test || protection.covers_committed(path) {
                &mut hidden
            } else {
                &mut solution
            };
            side.push(path.to_owned());
            tests.extend((is_test && !modes.ends_with('D')).then(|| path.to_owned()));
        }
        let prompt = prompt(&without_trailers(message));
        let selection = TestSelection { found: &found, changed: &tests, listed: &[] };
        let names_tests = self.commands.oracle().contains("{tests}");
        let why_not = [
            (solution.is_empty(), "it changes nothing but tests and protected files"),
            (tests.is_empty() && self.is_range, "it adds or changes no test"),
            (names_tests && selection.is_empty(), "it changes no test file for {tests}"),
            (prompt.is_empty(), "it has no message to use as the prompt"),
        ];
        if let Some((_, why)) = why_not.into_iter().find(|(holds, _)| *holds) {
            return Ok(Err(why));
        }

        let top_names = self.git.top_names(parent)?;
        let change = ChangedPaths { solution: &solution, hidden: &hidden, top_names: &top_names };
        let mut manifest = json!({
            "prompt": prompt,
            "tags": ["commit"],
            "workspace": {"git": self.repository.to_string_lossy(), "rev": parent},
        });
        self.commands.complete(&mut manifest, &change, &selection, &[("base_commit", parent)]);
        let mut draft =
            TaskDraft::new(manifest, [("solution.patch", self.patch(parent, commit, &solution)?)]);
        if !hidden.is_empty() {
            draft.files.insert("hidden.patch".into(), self.patch(parent, commit, &hidden)?);
        }
        Ok(Ok(draft))
    }

    /// A rename is a deletion and a new file, since its two ends may be on different sides.
    fn patch(&self, parent: &str, commit: &str, paths: &[String]) -> Result<Vec<u8>, String> {
        let mut patch = Vec::new();
        for paths in paths.chunks(MAX_PATHS_PER_CALL) {
            let mut args =
                vec!["diff-tree", "-r", "-p", "--binary", "--no-renames", parent, commit, "--"];
            args.extend(paths.iter().map(String::as_str));
            patch.extend(self.git.run(&args)?);
        }
        Ok(patch)
    }
}

/// Removes trailers such as `Signed-off-by:`, which name people and say nothing about the job.
fn without_trailers(message: &str) -> String {
    let is_trailer = |line: &&str| {
        line.split_once(": ").is_some_and(|(key, _)| {
            let key = key.to_lowercase();
            !key.contains(' ') && (key.ends_with("-by") || key == "change-id" || key == "cc")
        })
    };
    message.lines().filter(|line| !is_trailer(line)).collect::<Vec<_>>().join("\n")
}
