//! Walks a folder and lists the entries to copy, within the limits on a workspace's size.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{self, TreeEntry};
use super::folder::{self, Access, FileKind, FileStat, Folder};
use super::git::Repository;
use super::ignore_stack::{IGNORE_FILE, IGNORE_FILE_LIMIT, IgnoreStack};
use super::limits::SizeCounter;
use super::messages::cannot;
use super::patterns::Patterns;
use super::task_folder;
use crate::record::Failure;
use crate::record::folder as records;

/// The rules for which of a project's files are copied.
pub struct CopyFilter<'a> {
    pub exclude: &'a Patterns,
    pub include: &'a Patterns,
    /// Absolute paths that are never copied.
    pub leave_out: &'a [PathBuf],
    /// The repository whose ignore rules apply, if any.
    pub repository: Option<Repository>,
}

/// Whether git ignores the folder being walked, and whether `include` selects it.
#[derive(Clone, Copy, Default)]
struct Scope {
    ignored: bool,
    included: bool,
}

/// A walk over one folder that collects its entries in sorted order.
pub struct Listing<'a> {
    root: Arc<Path>,
    access: Access,
    filter: Option<CopyFilter<'a>>,
    /// The ignore files read so far, by absolute path.
    ignores: IgnoreStack,
    /// The tracked files. git is only run when the first ignored path is found.
    tracked: Option<BTreeSet<PathBuf>>,
    /// Whether this is a user's checkout, where tasks are ordinary files and unreadable entries are
    /// skipped.
    is_checkout: bool,
    entries: Vec<TreeEntry>,
    counter: SizeCounter,
}

impl<'a> Listing<'a> {
    fn new(root: &Path, access: Access, filter: Option<CopyFilter<'a>>) -> Self {
        let repository = filter.as_ref().and_then(|filter| filter.repository.as_ref());
        let ignores = repository.map(|found| found.ignores_above(root)).unwrap_or_default();
        Self {
            root: root.into(),
            access,
            filter,
            ignores,
            tracked: None,
            is_checkout: false,
            entries: Vec::new(),
            counter: SizeCounter::default(),
        }
    }

    pub fn of_everything(root: &Path, access: Access) -> Result<Vec<TreeEntry>, Failure> {
        Self::new(root, access, None).whole()
    }

    pub fn of_project(root: &Path, filter: CopyFilter<'a>) -> Result<Vec<TreeEntry>, Failure> {
        Self::new(root, Access::AsPermitted, Some(filter)).whole()
    }

    /// Lists what an agent that works in place could change. `tracked` is used instead of running
    /// git.
    pub fn of_checkout(
        root: &Path,
        filter: CopyFilter<'a>,
        tracked: BTreeSet<PathBuf>,
    ) -> Result<Vec<TreeEntry>, Failure> {
        let listing = Self::new(root, Access::AsPermitted, Some(filter));
        Self { tracked: Some(tracked), is_checkout: true, ..listing }.whole()
    }

    /// Lists one path below `root` and the folders above it, even if git ignores that path.
    pub fn of_path(
        root: &Path,
        path: &Path,
        filter: CopyFilter<'a>,
    ) -> Result<Vec<TreeEntry>, Failure> {
        let mut listing = Self::new(root, Access::AsPermitted, Some(filter));
        let origin = root.join(path);
        let unreadable = cannot("read", &origin);
        let mut folder = Folder::open(root, Access::AsPermitted).map_err(&unreadable)?;
        let mut reached = PathBuf::new();
        for name in path {
            listing.read_ignore_file(&folder, &reached);
            reached.push(name);
            let Some(stat) = folder.stat(name).map_err(&unreadable)? else {
                return Ok(Vec::new());
            };
            if listing.leaves_out(&reached, stat.kind) {
                return Ok(Vec::new());
            }
            listing.push(&reached, stat, false)?;
            if stat.kind != FileKind::Folder && reached == path {
                return Ok(listing.entries);
            }
            folder = folder.enter(name).map_err(&unreadable)?;
        }
        listing.walk(&folder, path, Scope::default())?;
        Ok(listing.entries)
    }

    fn whole(mut self) -> Result<Vec<TreeEntry>, Failure> {
        let folder = Folder::open(&self.root, self.access).map_err(cannot("read", &self.root))?;
        self.walk(&folder, Path::new(""), Scope::default())?;
        Ok(self.entries)
    }

    /// Lists a folder's content. Returns false, and lists nothing, if the whole folder is left out.
    fn walk(&mut self, folder: &Folder, path: &Path, scope: Scope) -> Result<bool, Failure> {
        let mut names = folder.names().map_err(self.unreadable(path))?;
        if self.filter.is_some() {
            let is_root = path.as_os_str().is_empty();
            if !self.is_checkout
                && task_folder::has_private_files(folder, |name| contains(&names, name))
            {
                if !is_root {
                    return Ok(false);
                }
                names.retain(|name| !task_folder::is_private(name));
            }
            let has_plan = contains(&names, records::RUN) || contains(&names, records::VARIANTS);
            if !is_root && has_plan && contains(&names, records::LOCK) {
                return Ok(false);
            }
            if contains(&names, IGNORE_FILE) {
                self.read_ignore_file(folder, path);
            }
        }
        for name in names {
            self.visit(folder, &name, &entry::join(path, &name), scope)?;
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
        let Some(stat) = folder.stat(name).map_err(self.unreadable(path))? else { return Ok(()) };
        if self.leaves_out(path, stat.kind) {
            return Ok(());
        }
        if self.is_checkout && !folder.may_read(name, stat.kind) {
            return Ok(());
        }
        let is_folder = stat.kind == FileKind::Folder;
        let scope = self.scope(path, is_folder, above);
        let untracked = scope.ignored && !self.is_tracked(path)?;
        let unwanted = untracked && !scope.included;
        let searchable =
            |filter: &CopyFilter<'_>| is_folder && filter.include.may_match_below(path);
        if unwanted && !self.filter.as_ref().is_some_and(searchable) {
            return Ok(());
        }
        // The originals must be readable by path. The copies get the mode that was listed.
        let needed = if is_folder { 0o500 } else { 0o400 };
        if self.access == Access::Forced && stat.mode & needed != needed {
            folder.set_mode(name, stat.mode | needed).map_err(self.unreadable(path))?;
        }
        self.push(path, stat, untracked)?;
        if is_folder {
            let listed = self.entries.len();
            let inner = folder.enter(name).map_err(self.unreadable(path))?;
            if !self.walk(&inner, path, scope)? || (unwanted && self.entries.len() == listed) {
                self.entries.pop();
            }
        }
        Ok(())
    }

    fn push(&mut self, path: &Path, stat: FileStat, untracked: bool) -> Result<(), Failure> {
        self.counter.add(&self.root, path, stat.size)?;
        self.entries.push(TreeEntry {
            path: path.into(),
            root: self.root.clone(),
            stat,
            untracked,
        });
        Ok(())
    }

    fn leaves_out(&self, path: &Path, kind: FileKind) -> bool {
        let filters = |filter: &CopyFilter<'_>| {
            path.file_name().is_some_and(|name| name == ".git" || name == ".nano")
                || filter.exclude.decide(path, kind == FileKind::Folder) == Some(true)
                || (filter.leave_out.iter())
                    .any(|left| left.ends_with(path) && *left == self.root.join(path))
        };
        kind == FileKind::Special || self.filter.as_ref().is_some_and(filters)
    }

    fn scope(&self, path: &Path, is_folder: bool, above: Scope) -> Scope {
        let Some(CopyFilter { repository: Some(_), include, .. }) = self.filter else {
            return above;
        };
        Scope {
            ignored: above.ignored || self.ignores.ignores(&self.root.join(path), is_folder),
            included: include.decide(path, is_folder).unwrap_or(above.included),
        }
    }

    /// Whether git tracks this file, or anything in this folder.
    fn is_tracked(&mut self, path: &Path) -> Result<bool, Failure> {
        if self.tracked.is_none()
            && let Some(CopyFilter { repository: Some(repository), .. }) = &self.filter
        {
            self.tracked = Some(repository.tracked_below(&self.root)?);
        }
        let first = self.tracked.as_ref().and_then(|all| all.range(path.to_owned()..).next());
        Ok(first.is_some_and(|tracked| tracked.starts_with(path)))
    }

    fn read_ignore_file(&mut self, folder: &Folder, path: &Path) {
        if let Some(CopyFilter { repository: Some(_), .. }) = self.filter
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

fn contains(sorted_names: &[OsString], name: &str) -> bool {
    sorted_names.binary_search_by(|listed| listed.as_os_str().cmp(name.as_ref())).is_ok()
}
