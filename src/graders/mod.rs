//! Gives a trial a score for each of its task's graders, and combines these into one.

mod calls;
mod command;
mod evidence;
mod files;
mod judge;
mod score;
mod work;

pub use command::{mark_command, mark_tests, of_command};
pub use judge::{Judge, JudgeSession};
pub use score::{Mark, Scorecard, mean_score, reaches};
pub use work::Work;

use crate::record::Failure;
use crate::task::{Check, FileCheck, MatchCheck, MatchedText};
use crate::workspace::MAX_IGNORED_LISTED;

/// Scores a `match`, `file` or `tool` grader. The other kinds give `None`.
pub fn inspect(check: &Check, work: &Work<'_>) -> Result<Option<Mark>, Failure> {
    Ok(match check {
        Check::Match(check) => Some(files::search(check, work)?),
        Check::File(check) => Some(files::find(check, work)?),
        Check::Tool(check) => Some(calls::count(check, &work.result.transcript)),
        Check::Run(_) | Check::Judge(_) => None,
    })
}

/// Whether a grader needs the workspace, and not only the trial's records.
pub fn needs_workspace(check: &Check) -> bool {
    matches!(
        check,
        Check::Run(_)
            | Check::File(_)
            | Check::Match(MatchCheck { text: MatchedText::File(_), .. })
    )
}

/// Whether a grader may read one of the `ignored` files, or one that this list has no room for.
pub fn may_read(check: &Check, ignored: &[String]) -> bool {
    match check {
        Check::File(FileCheck { pattern, .. })
        | Check::Match(MatchCheck { text: MatchedText::File(pattern), .. }) => {
            let glob = globset::Glob::new(pattern).map(|glob| glob.compile_matcher());
            let is_named = |path: &String| {
                path.starts_with(pattern) || glob.as_ref().is_ok_and(|glob| glob.is_match(path))
            };
            ignored.len() >= MAX_IGNORED_LISTED || ignored.iter().any(is_named)
        }
        check => needs_workspace(check),
    }
}
