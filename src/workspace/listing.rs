//! Walking a folder to list what travels, within the limits on a workspace's size.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::{self, Access, Facts, Folder, Kind};
use super::git::Repository;
use super::patterns::{IGNORE_FILE, IGNORE_FILE_LIMIT, Ignores, Patterns};
use super::template::Entry;
use super::{MANIFEST_NAMES, cannot};
use crate::record::folder as records;
use crate::record::{Failure, FailureKind};
use crate::text;

const MOST_ENTRIES: usize = 500_000;
const MOST_BYTES: u64 = 20 << 30;
const MOST_LEVELS: usize = 128;
/// Leaves room for the folder above it within `PATH_MAX`.
const LONGEST_PATH: usize = 3000;

/// What lies beside a manifest and is not for the agent.
const RESERVED_NAMES: [&str; 7] = [
    "settings.json",
    "hidden",
    "hidden.patch",
    "solution",
    "solution.patch",
    "cassette.yaml",
    "expected.json",
];

pub fn is_too_deep(path: &Path) -> bool {
    let length = path.as_os_str().len();
    length > LONGEST_PATH || (length > MOST_LEVELS && path.iter().count() > MOST_LEVELS)
}

/// A running total, held to the limits.
#[derive(Default)]
pub struct Tally {
    entries: usize,
    bytes: u64,
}

impl Tally {
    pub fn add(&mut self, root: &Path, path: &Path, size: u64) -> Result<(), Failure> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        let excess = if self.entries > MOST_ENTRIES {
            format!("more than {MOST_ENTRIES} files and folders")
        } else if self.bytes > MOST_BYTES {
            format!("more than {}", text::size(MOST_BYTES))
        } else if is_too_deep(path) {
            format!("a path of more than {MOST_LEVELS} levels or {LONGEST_PATH} bytes")
        } else {
            return Ok(());
        };
        let (root, path) = (root.display(), text::one_line(&path.to_string_lossy(), 100));
        let message = format!(
            "{root} is too large to copy: it holds {excess} (reached at {path}); leave some of it out, as with `exclude`"
        );
        Err(Failure::new(FailureKind::Task, message))
    }
}

/// What stays behind when a project's files are copied.
pub struct Filter<'a> {
    pub exclude: &'a Patterns,
    pub include: &'a Patterns,
    /// Absolute.
    pub leave_out: &'a [PathBuf],
    /// Whose ignore rules apply, if any.
    pub repository: Option<Repository>,
}

/// What git makes of the folder being walked.
#[derive(Clone, Copy, Default)]
struct Scope {
    ignored: bool,
    included: bool,
}

pub struct Listing<'a> {
    root: Arc<Path>,
    access: Access,
    filter: Option<Filter<'a>>,
    /// By absolute path.
    ignores: Ignores,
    /// Asked of git when the first ignored path turns up, so that most folders need no git.
    tracked: Option<BTreeSet<PathBuf>>,
    /// A user's checkout, where tasks are files like any other and some things cannot be read.
    is_checkout: bool,
    entries: Vec<Entry>,
    tally: Tally,
}

impl<'a> Listing<'a> {
    fn new(root: &Path, access: Access, filter: Option<Filter<'a>>) -> Self {
        let repository = filter.as_ref().and_then(|filter| filter.repository.as_ref());
        let ignores = repository.map(|found| found.ignores_above(root)).unwrap_or_default();
        let (entries, tally) = Default::default();
        Self {
            root: root.into(),
            access,
            filter,
            ignores,
            tracked: None,
            is_checkout: false,
            entries,
            tally,
        }
    }

    pub fn of_everything(root: &Path, access: Access) -> Result<Vec<Entry>, Failure> {
        Self::new(root, access, None).whole()
    }

    pub fn of_project(root: &Path, filter: Filter<'a>) -> Result<Vec<Entry>, Failure> {
        Self::new(root, Access::AsPermitted, Some(filter)).whole()
    }

    /// What an agent that works in place could change. `tracked` stands in for asking git.
    pub fn of_checkout(
        root: &Path,
        filter: Filter<'a>,
        tracked: BTreeSet<PathBuf>,
    ) -> Result<Vec<Entry>, Failure> {
        let listing = Self::new(root, Access::AsPermitted, Some(filter));
        Self { tracked: Some(tracked), is_checkout: true, ..listing }.whole()
    }

    /// One path below `root` and the folders above it. Being named, it travels even if ignored.
    pub fn of_path(root: &Path, path: &Path, filter: Filter<'a>) -> Result<Vec<Entry>, Failure> {
        let mut listing = Self::new(root, Access::AsPermitted, Some(filter));
        let origin = root.join(path);
        let unreadable = cannot("read", &origin);
        let mut folder = Folder::open(root, Access::AsPermitted).map_err(&unreadable)?;
        let mut reached = PathBuf::new();
        for name in path {
            listing.read_ignore_file(&folder, &reached);
            reached.push(name);
            let Some(facts) = folder.facts(name).map_err(&unreadable)? else {
                return Ok(Vec::new());
            };
            if listing.leaves_out(&reached, facts.kind) {
                return Ok(Vec::new());
            }
            listing.push(&reached, facts, false)?;
            if facts.kind != Kind::Folder && reached == path {
                return Ok(listing.entries);
            }
            folder = folder.enter(name).map_err(&unreadable)?;
        }
        listing.walk(&folder, path, Scope::default())?;
        Ok(listing.entries)
    }

    fn whole(mut self) -> Result<Vec<Entry>, Failure> {
        let folder = Folder::open(&self.root, self.access).map_err(cannot("read", &self.root))?;
        self.walk(&folder, Path::new(""), Scope::default())?;
        Ok(self.entries)
    }

    /// Gives false, having listed nothing, for a folder that stays behind whole.
    fn walk(&mut self, folder: &Folder, path: &Path, scope: Scope) -> Result<bool, Failure> {
        let mut names = folder.names().map_err(self.unreadable(path))?;
        if self.filter.is_some() {
            let is_root = path.as_os_str().is_empty();
            if !self.is_checkout && is_task(folder, &names) {
                if !is_root {
                    return Ok(false);
                }
                names.retain(|name| {
                    !MANIFEST_NAMES.iter().chain(&RESERVED_NAMES).any(|n| name == n)
                });
            }
            if !is_root && holds(&names, records::RUN) && holds(&names, records::LOCK) {
                return Ok(false);
            }
            if holds(&names, IGNORE_FILE) {
                self.read_ignore_file(folder, path);
            }
        }
        for name in names {
            self.visit(folder, &name, &path.join(&name), scope)?;
        }
        Ok(true)
    }

    fn visit(
        &mut self,
        folder: &Folder,
        name: &OsStr,
        path: &Path,
        above: Scope,
    ) -> Result<(), Failure> {
        let Some(facts) = folder.facts(name).map_err(self.unreadable(path))? else { return Ok(()) };
        if self.leaves_out(path, facts.kind) {
            return Ok(());
        }
        if self.is_checkout && !folder.may_read(name, facts.kind) {
            return Ok(());
        }
        let is_folder = facts.kind == Kind::Folder;
        let scope = self.scope(path, is_folder, above);
        let untracked = scope.ignored && !self.is_tracked(path)?;
        let unwanted = untracked && !scope.included;
        let searchable = |filter: &Filter<'_>| is_folder && filter.include.may_match_below(path);
        if unwanted && !self.filter.as_ref().is_some_and(searchable) {
            return Ok(());
        }
        // The originals must be readable by path. The copies get the mode that was listed.
        let needed = if is_folder { 0o500 } else { 0o400 };
        if self.access == Access::Forced && facts.mode & needed != needed {
            folder.set_mode(name, facts.mode | needed).map_err(self.unreadable(path))?;
        }
        self.push(path, facts, untracked)?;
        if is_folder {
            let listed = self.entries.len();
            let inner = folder.enter(name).map_err(self.unreadable(path))?;
            if !self.walk(&inner, path, scope)? || (unwanted && self.entries.len() == listed) {
                self.entries.pop();
            }
        }
        Ok(())
    }

    fn push(&mut self, path: &Path, facts: Facts, untracked: bool) -> Result<(), Failure> {
        self.tally.add(&self.root, path, facts.size)?;
        self.entries.push(Entry { path: path.into(), root: self.root.clone(), facts, untracked });
        Ok(())
    }

    fn leaves_out(&self, path: &Path, kind: Kind) -> bool {
        let filters = |filter: &Filter<'_>| {
            path.file_name().is_some_and(|name| name == ".git" || name == ".nano")
                || filter.exclude.decide(path, kind == Kind::Folder) == Some(true)
                || (filter.leave_out.iter())
                    .any(|left| left.ends_with(path) && *left == self.root.join(path))
        };
        kind == Kind::Special || self.filter.as_ref().is_some_and(filters)
    }

    fn scope(&self, path: &Path, is_folder: bool, above: Scope) -> Scope {
        let Some(Filter { repository: Some(_), include, .. }) = self.filter else { return above };
        Scope {
            ignored: above.ignored || self.ignores.ignores(&self.root.join(path), is_folder),
            included: include.decide(path, is_folder).unwrap_or(above.included),
        }
    }

    /// Whether git tracks this file, or anything in this folder.
    fn is_tracked(&mut self, path: &Path) -> Result<bool, Failure> {
        if self.tracked.is_none()
            && let Some(Filter { repository: Some(repository), .. }) = &self.filter
        {
            self.tracked = Some(repository.tracked_below(&self.root)?);
        }
        let first = self.tracked.as_ref().and_then(|all| all.range(path.to_owned()..).next());
        Ok(first.is_some_and(|tracked| tracked.starts_with(path)))
    }

    fn read_ignore_file(&mut self, folder: &Folder, path: &Path) {
        if let Some(Filter { repository: Some(_), .. }) = self.filter
            && let Ok(file) = folder.open_file(IGNORE_FILE.as_ref())
            && let Ok(content) = folder::read_whole(file, IGNORE_FILE_LIMIT)
        {
            self.ignores.add(&self.root.join(path), &content);
        }
    }

    fn unreadable(&self, path: &Path) -> impl FnOnce(io::Error) -> Failure {
        move |error| cannot("read", &self.root.join(path))(error)
    }
}

fn holds(sorted_names: &[OsString], name: &str) -> bool {
    sorted_names.binary_search_by(|held| held.as_os_str().cmp(name.as_ref())).is_ok()
}

/// Other tools call their files `task.yaml` too, so one that shows no sign of nano is just a file.
fn is_task(folder: &Folder, names: &[OsString]) -> bool {
    let mentions_a_key = |content: Vec<u8>| {
        ["prompt", "oracle", "extends"]
            .iter()
            .any(|key| memchr::memmem::find(&content, key.as_bytes()).is_some())
    };
    MANIFEST_NAMES.iter().filter(|manifest| holds(names, manifest)).any(|manifest| {
        let content = folder.open_file(manifest.as_ref());
        RESERVED_NAMES.iter().any(|name| holds(names, name))
            || content
                .and_then(|file| folder::read_whole(file, 1 << 20))
                .map_or(true, mentions_a_key)
    })
}
