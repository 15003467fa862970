//! The workspace as searches see it: in order of name, through its handle, less what rules hide.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::vec;

use cap_std::fs::FileType;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use tokio_util::sync::CancellationToken;

use super::files::{Files, Target};
use crate::policy::{Policy, absolute, normalize};
use crate::sandbox::WORKSPACE;
use crate::text::count;

const MAX_GITIGNORE_BYTES: u64 = 256 << 10;
const MAX_GITIGNORE_LINE: usize = 512;

pub const STOPPED: &str = "The search was stopped before its end.";

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub files: &'a Files<'a>,
    pub policy: &'a Policy,
    pub cancel: &'a CancellationToken,
}

pub struct Entry {
    /// From the workspace.
    pub path: PathBuf,
    pub kind: FileType,
    pub is_ignored: bool,
}

/// What becomes of the files that a `.gitignore` names.
#[derive(Clone, Copy, PartialEq)]
pub enum Ignored {
    Skip,
    Mark,
}

/// What a walk could not show.
#[derive(Default)]
pub struct Gaps {
    pub hidden: usize,
    pub unreadable: usize,
}

impl Gaps {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        [(self.hidden, "left out by permission rules"), (self.unreadable, "could not be read")]
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, why)| format!("[{} {why}.]", count(number, "path")))
    }
}

/// A `.gitignore`, and the folder that it is in.
struct IgnoreList(PathBuf, Gitignore);

/// A folder that the walk is in.
struct Level {
    path: PathBuf,
    entries: vec::IntoIter<(std::ffi::OsString, FileType)>,
    gitignore: Option<IgnoreList>,
    is_ignored: bool,
}

impl View<'_> {
    /// Whether a rule hides `path`, which lies below `start`, under either name that it has.
    pub fn hides(&self, start: &Target, path: &Path) -> bool {
        let rest = path.strip_prefix(start.relative()).unwrap_or(path).to_string_lossy();
        let real = format!("{WORKSPACE}/{}", path.to_string_lossy());
        let named = normalize(&format!("{}/{rest}", absolute(&start.name)));
        self.policy.hides(&real) || named != real && self.policy.hides(&named)
    }

    /// Visits all but folders, at most `depth` levels down. Follows no symlink and skips `.git`.
    pub fn walk(
        &self,
        start: &Target,
        depth: usize,
        ignored: Ignored,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<Gaps, String> {
        let above = start.relative().ancestors().skip(1);
        let above: Vec<_> = above.filter_map(|folder| self.gitignore(folder)).collect();
        let top = self.enter(start.relative().to_owned(), false);
        let mut levels = vec![top.map_err(|error| start.fault(&error))?];
        let mut gaps = Gaps::default();
        while let Some(level) = levels.last_mut() {
            if self.cancel.is_cancelled() {
                return Err(STOPPED.to_owned());
            }
            let Some((name, kind)) = level.entries.next() else {
                levels.pop();
                continue;
            };
            let (path, in_ignored) = (level.path.join(&name), level.is_ignored);
            let lists = levels.iter().rev().filter_map(|level| level.gitignore.as_ref());
            let mut verdicts = lists.chain(&above).map(|IgnoreList(folder, list)| {
                list.matched(path.strip_prefix(folder).unwrap_or(&path), kind.is_dir())
            });
            let is_ignored =
                in_ignored || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore());
            if name == ".git" || is_ignored && ignored == Ignored::Skip {
                continue;
            }
            if self.hides(start, &path) {
                gaps.hidden += 1;
            } else if !kind.is_dir() {
                if visit(Entry { path, kind, is_ignored }).is_break() {
                    break;
                }
            } else if levels.len() < depth {
                match self.enter(path, is_ignored) {
                    Ok(level) => levels.push(level),
                    Err(_) => gaps.unreadable += 1,
                }
            }
        }
        Ok(gaps)
    }

    fn enter(&self, path: PathBuf, is_ignored: bool) -> std::io::Result<Level> {
        let entries = self.files.entries(&path)?;
        let has_list = !is_ignored && entries.iter().any(|(name, _)| name == ".gitignore");
        let gitignore = has_list.then(|| self.gitignore(&path)).flatten();
        Ok(Level { path, entries: entries.into_iter(), gitignore, is_ignored })
    }

    fn gitignore(&self, folder: &Path) -> Option<IgnoreList> {
        let (file, _) = self.files.open(&folder.join(".gitignore")).ok()?;
        let mut bytes = Vec::new();
        file.take(MAX_GITIGNORE_BYTES).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut builder = GitignoreBuilder::new(".");
        for line in text.trim_start_matches('\u{feff}').lines() {
            // Like git, pass over a line that is no pattern.
            if line.len() <= MAX_GITIGNORE_LINE {
                let _ = builder.add_line(None, line);
            }
        }
        Some(IgnoreList(folder.to_owned(), builder.build().ok()?))
    }
}
