//! Walks the workspace for searches, in order of name, and leaves out what permission rules hide.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::vec;

use cap_std::fs::FileType;
use tokio_util::sync::CancellationToken;

use super::files::{Files, ResolvedPath};
use crate::policy::{Policy, absolute, normalize};
use crate::sandbox::WORKSPACE;
use crate::text::count;
use crate::workspace::{IGNORE_FILE, IgnoreStack};

const MAX_GITIGNORE_BYTES: u64 = 256 << 10;
const MAX_GITIGNORE_LINE: usize = 512;

pub const STOPPED: &str = "The search was stopped before its end.";

/// The workspace as search tools see it, without the paths that permission rules hide.
#[derive(Clone, Copy)]
pub struct SearchView<'a> {
    pub files: &'a Files<'a>,
    pub policy: &'a Policy,
    pub cancel: &'a CancellationToken,
}

/// A file or symlink that a walk found.
pub struct WalkEntry {
    /// The path relative to the workspace.
    pub path: PathBuf,
    pub kind: FileType,
    pub is_ignored: bool,
}

/// Whether a walk skips or only marks the files that a `.gitignore` matches.
#[derive(Clone, Copy, PartialEq)]
pub enum Ignored {
    Skip,
    Mark,
}

/// The numbers of paths that a walk left out, by reason.
#[derive(Default)]
pub struct SkippedPaths {
    pub hidden: usize,
    pub unreadable: usize,
}

impl SkippedPaths {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        [(self.hidden, "left out by permission rules"), (self.unreadable, "could not be read")]
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, why)| format!("[{} {why}.]", count(number, "path")))
    }
}

/// A folder that the walk is in.
struct Level {
    path: PathBuf,
    entries: vec::IntoIter<(std::ffi::OsString, FileType)>,
    is_ignored: bool,
}

impl SearchView<'_> {
    /// Whether a rule hides `path`, which lies below `start`, under either name that it has.
    pub fn hides(&self, start: &ResolvedPath, path: &Path) -> bool {
        let rest = path.strip_prefix(start.relative()).unwrap_or(path).to_string_lossy();
        let real = format!("{WORKSPACE}/{}", path.to_string_lossy());
        let named = normalize(&format!("{}/{rest}", absolute(&start.name)));
        self.policy.hides(&real) || named != real && self.policy.hides(&named)
    }

    /// Visits all but folders, at most `depth` levels down. Follows no symlink and skips `.git`.
    pub fn walk(
        &self,
        start: &ResolvedPath,
        depth: usize,
        ignored: Ignored,
        mut visit: impl FnMut(WalkEntry) -> ControlFlow<()>,
    ) -> Result<SkippedPaths, String> {
        let mut ignores = IgnoreStack::with_max_line_bytes(MAX_GITIGNORE_LINE);
        for folder in start.relative().ancestors().skip(1) {
            self.read_ignore_file(folder, &mut ignores);
        }
        let top = self.enter(start.relative().to_owned(), false, &mut ignores);
        let mut levels = vec![top.map_err(|error| start.describe_error(&error))?];
        let mut skipped = SkippedPaths::default();
        while let Some(level) = levels.last_mut() {
            if self.cancel.is_cancelled() {
                return Err(STOPPED.to_owned());
            }
            let Some((name, kind)) = level.entries.next() else {
                ignores.remove(&level.path);
                levels.pop();
                continue;
            };
            let path = level.path.join(&name);
            let is_ignored = level.is_ignored || ignores.ignores(&path, kind.is_dir());
            if name == ".git" || is_ignored && ignored == Ignored::Skip {
                continue;
            }
            if self.hides(start, &path) {
                skipped.hidden += 1;
            } else if !kind.is_dir() {
                if visit(WalkEntry { path, kind, is_ignored }).is_break() {
                    break;
                }
            } else if levels.len() < depth {
                match self.enter(path, is_ignored, &mut ignores) {
                    Ok(level) => levels.push(level),
                    Err(_) => skipped.unreadable += 1,
                }
            }
        }
        Ok(skipped)
    }

    fn enter(
        &self,
        path: PathBuf,
        is_ignored: bool,
        ignores: &mut IgnoreStack,
    ) -> std::io::Result<Level> {
        let entries = self.files.entries(&path)?;
        if !is_ignored && entries.iter().any(|(name, _)| name == IGNORE_FILE) {
            self.read_ignore_file(&path, ignores);
        }
        Ok(Level { path, entries: entries.into_iter(), is_ignored })
    }

    fn read_ignore_file(&self, folder: &Path, ignores: &mut IgnoreStack) {
        let mut content = Vec::new();
        if let Ok((file, _)) = self.files.open(&folder.join(IGNORE_FILE))
            && file.take(MAX_GITIGNORE_BYTES).read_to_end(&mut content).is_ok()
        {
            ignores.add(folder, &content);
        }
    }
}
