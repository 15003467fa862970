//! Imports a repository's commits as tasks.

mod chores;
mod diff;
mod draft;
mod names;
mod task;
mod test_paths;

use std::error::Error;
use std::path::{Path, PathBuf};

pub use self::draft::CommitFlags;
use self::draft::Importer;
pub use self::task::CommitTask;
use super::destination::Destination;
use super::git::Git;
use crate::text;

/// A commit that makes no task.
pub struct SkippedCommit {
    pub what: String,
    pub why: &'static str,
}

/// The commits of a revision or a range, which become tasks one by one, the newest first.
pub struct Commits<'a> {
    importer: Importer<'a>,
    /// Each commit that is left, with its parents, as `git rev-list` prints them.
    lines: std::vec::IntoIter<String>,
}

impl<'a> Commits<'a> {
    /// Lists `revisions` of the repository around the current folder.
    pub fn list(
        revisions: &str,
        flags: &'a CommitFlags,
        destination: &mut Destination<'_>,
    ) -> Result<Self, Box<dyn Error>> {
        let top = Git(Path::new(".")).text(&["rev-parse", "--show-toplevel"]).map_err(|fault| {
            format!("{fault}; `import commit` reads the repository that it is run in")
        })?;
        let top: PathBuf = Path::new(top.trim_end_matches('\n')).canonicalize()?;
        let listed = rev_list(Git(&top), revisions, destination)?;
        let lines: Vec<_> = listed.lines().map(str::to_owned).collect();
        if lines.is_empty() {
            let fault = format!("the range {revisions} holds no commit; the older end goes first");
            return Err(fault.into());
        }
        let is_range = revisions.contains("..") || lines.len() > 1;
        let importer = Importer::new(top, flags, is_range)?;
        Ok(Self { importer, lines: lines.into_iter() })
    }

    /// The top folder of the repository.
    pub fn repository(&self) -> &Path {
        &self.importer.top
    }

    /// The number of commits that have not been read.
    pub fn left(&self) -> usize {
        self.lines.len()
    }

    /// Reads the next commit. `Err` means that git failed.
    pub fn read(&mut self) -> Result<Option<Result<CommitTask, SkippedCommit>>, String> {
        let Some(line) = self.lines.next() else { return Ok(None) };
        let (commit, parents) = line.split_once(' ').unwrap_or((&line, ""));
        let format =
            ["log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", commit, "--"];
        let message = Git(self.repository()).text(&format)?;
        let subject = text::one_line(message.lines().next().unwrap_or_default(), 50);
        let skipped = |why| SkippedCommit { what: format!("{commit:.7} {subject}"), why };
        Ok(Some(self.importer.draft(commit, parents, &message)?.map_err(skipped)))
    }
}

fn rev_list(
    git: Git<'_>,
    revisions: &str,
    destination: &mut Destination<'_>,
) -> Result<String, String> {
    // With a range, `--no-walk` has no effect.
    let list = |walk, revisions| {
        git.text(&["rev-list", walk, "--parents", "--end-of-options", revisions, "--"])
    };
    let fault = match list("--no-walk", revisions) {
        Ok(listed) => return Ok(listed),
        Err(fault) => fault,
    };
    let is_complete = git.text(&["rev-parse", "--is-shallow-repository"])?.trim() == "false";
    if let Some((tip, number)) = last_commits(revisions).filter(|_| is_complete)
        && let Ok(listed) = list("--do-walk", tip)
    {
        destination
            .warn(&format!("{tip}~{number} is before the first commit, so all of {tip} is read"));
        return Ok(listed);
    }
    Err(format!(
        "{fault}; see `git log` for what this clone holds, and fetch the rest if it is shallow"
    ))
}

/// The branch and the number in a range such as `main~200..main`.
fn last_commits(range: &str) -> Option<(&str, u32)> {
    let (start, end) = range.split_once("..")?;
    let (tip, number) = start.rsplit_once('~')?;
    (tip == end || (tip == "HEAD" && end.is_empty())).then_some((tip, number.parse().ok()?))
}
