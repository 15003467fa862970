//! The `match` and `file` graders.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::score::Mark;
use super::work::Work;
use crate::record::Failure;
use crate::report::figures::some_of;
use crate::task::{FileCheck, MatchCheck, MatchedText};
use crate::text;
use crate::workspace::Workspace;

const MAX_FILE_BYTES: u64 = 16 << 20;
const PATTERN_WIDTH: usize = 100;

pub fn find(check: &FileCheck, work: &Work<'_>) -> Result<Mark, Failure> {
    let FileCheck { pattern, absent } = check;
    let mut found = paths(work.files()?, pattern)?;
    if found.is_empty() {
        found = paths(work.files()?, &format!("{pattern}/**"))?;
    }
    let names = Vec::from_iter(found.iter().map(|path| path.to_string_lossy()));
    Ok(match &names[..] {
        [] => Mark::pass_if(*absent, format!("no file matches {pattern}")),
        names => Mark::pass_if(!absent, format!("found {}", some_of(names))),
    })
}

pub fn search(check: &MatchCheck, work: &Work<'_>) -> Result<Mark, Failure> {
    let MatchCheck { pattern, text, absent } = check;
    let shown = text::one_line(pattern.as_str(), PATTERN_WIDTH);
    let finding = match text {
        MatchedText::Reply => Finding::of(pattern, &work.result.final_message, "the final message"),
        MatchedText::Diff => match Finding::of(pattern, work.patch, "the diff") {
            Finding::Nowhere(_) if work.result.patch_gap().is_some() => {
                Finding::Unknown("the diff, which leaves out some changes".to_owned())
            }
            finding => finding,
        },
        MatchedText::File(path) => search_files(pattern, work.files()?, path)?,
    };
    Ok(match finding {
        Finding::At(place) => Mark::pass_if(!absent, format!("`{shown}` matches in {place}")),
        Finding::Nowhere(place) => Mark::pass_if(*absent, format!("`{shown}` is not in {place}")),
        // Or the agent could satisfy `absent` by making the text unreadable.
        Finding::Unknown(place) => {
            Mark::pass_if(false, format!("cannot look for `{shown}` in {place}"))
        }
    })
}

/// The outcome of a search, with a description of the place.
enum Finding {
    At(String),
    Nowhere(String),
    /// Nothing was found, but not all of the text could be read.
    Unknown(String),
}

impl Finding {
    /// It gives a line number and quotes nothing, since a file's text has not been masked.
    fn of(pattern: &Regex, text: &str, name: &str) -> Self {
        let Some(found) = pattern.find(text) else { return Self::Nowhere(name.to_owned()) };
        let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..found.start()]).count() + 1;
        Self::At(format!("{name}, line {line}"))
    }
}

fn search_files(pattern: &Regex, workspace: &Workspace, glob: &str) -> Result<Finding, Failure> {
    let paths = paths(workspace, glob)?;
    let mut unknown = paths.is_empty().then(|| format!("{glob}, which does not exist"));
    for path in paths {
        let name = path.to_string_lossy();
        match workspace.read(&path, MAX_FILE_BYTES) {
            Ok(bytes) => {
                let text = String::from_utf8_lossy(&bytes);
                let finding = Finding::of(pattern, text.trim_start_matches('\u{feff}'), &name);
                if let Finding::At(_) = finding {
                    return Ok(finding);
                }
            }
            Err(_) => {
                let limit = text::size(MAX_FILE_BYTES);
                unknown = Some(format!("{name}, which is not a readable file of at most {limit}"));
            }
        }
    }
    Ok(unknown.map_or_else(|| Finding::Nowhere(glob.to_owned()), Finding::Unknown))
}

/// The files that `pattern` names. A file of exactly that name wins, as with `app/[id].tsx`.
fn paths(workspace: &Workspace, pattern: &str) -> Result<Vec<PathBuf>, Failure> {
    let glob = |pattern: &str| {
        workspace
            .glob(pattern)
            .map_err(|error| Failure::io("search for", Path::new(pattern), &error))
    };
    let exact = glob(&globset::escape(pattern))?;
    if exact.is_empty() { glob(pattern) } else { Ok(exact) }
}
