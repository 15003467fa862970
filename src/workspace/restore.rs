//! Walks the tree that the agent left, restores the protected paths and takes the diff of the rest.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::Timespec;

use super::caches::{EntryFacts, Provenance};
use super::cmake;
use super::copy::{self, Baseline, ChangeHint};
use super::diff::{self, Diff, Side};
use super::discarded::DiscardedChanges;
use super::entry::TreeEntry;
use super::folder::{self, Access, FileKind, FileStat, Folder};
use super::handle::Workspace;
use super::intact::IntactFolders;
use super::layer::HiddenFiles;
use super::limits;
use super::messages::{cannot, label};
use super::protection::{Protection, ProtectionLevel};
use super::scope::{Scope, ScopeRules, is_output, level_of};
use crate::record::{Discarded, Failure};

/// How many paths [`Changes::ignored`] lists at most.
pub(crate) const MAX_IGNORED_LISTED: usize = 10;

/// The changes that the agent made to a workspace, split into those kept and those undone.
#[derive(Debug, Default)]
pub struct Changes {
    /// The protected paths that the agent changed.
    pub tampered: Vec<String>,
    /// The changes that were undone.
    pub tampered_patch: Vec<u8>,
    /// The caches and the build output whose changes were undone.
    pub discarded: Vec<Discarded>,
    /// The paths that stay changed, without ignored build output.
    pub changed: Vec<String>,
    pub patch: Vec<u8>,
    /// The ignored build output of the starting state that stays deleted. It is in no patch.
    pub deleted_output: Vec<PathBuf>,
    /// The first of the changed paths that stay and are in no patch, because git ignores them.
    pub ignored: Vec<String>,
    pub warnings: Vec<String>,
}

impl Baseline {
    /// Restores what is protected or conflicts with `hidden`, and takes the diff of the rest. No
    /// process of the trial may still be running.
    pub fn restore_and_diff(
        &self,
        workspace: &Workspace,
        protection: &Protection,
        hidden: Option<&HiddenFiles>,
    ) -> Result<Changes, Failure> {
        let mut walk = RestoreWalk {
            start: self,
            rules: ScopeRules { template: &self.template, protection, hidden },
            intact: IntactFolders::new(self),
            began: folder::now(),
            kept: Diff::default(),
            undone: Diff::default(),
            discarded: DiscardedChanges::default(),
            exempt_by_prompt: None,
            sources: Vec::new(),
            deleted_output: Vec::new(),
            ignored: Vec::new(),
            restored: false,
            too_deep: None,
        };
        let failed = cannot("restore", Path::new(""));
        let root = workspace.root(Access::Forced).map_err(&failed)?;
        if FileStat::of(&root).map_err(&failed)?.mode != self.root_mode {
            root.set_mode(".".as_ref(), self.root_mode).map_err(&failed)?;
        }
        let scope = Scope { verdict: protection.at_root(), ..Scope::default() };
        walk.compare_folder(&root, Path::new(""), self.template.children(None), scope)?;
        if walk.restored {
            refresh_mtimes(workspace, walk.sources).map_err(&failed)?;
        }
        let mut warnings = Vec::from_iter(walk.too_deep.map(|path| {
            let path = crate::text::one_line(&label(&path), 80);
            format!("paths that were too deep to be checked were removed, first at {path}")
        }));
        warnings.extend(walk.exempt_by_prompt.map(|path| {
            format!(
                "the agent changed {}, which belongs to the tests but is not protected, because the prompt names it; add it to `protect`, with a `!` before it if that is the job",
                label(&path)
            )
        }));
        let discarded = walk.discarded.finish();
        let (changed, patch) = walk.kept.finish("changes.patch", &mut warnings);
        let (tampered, tampered_patch) = walk.undone.finish("tampered.patch", &mut warnings);
        let deleted_output = walk.deleted_output;
        Ok(Changes {
            tampered,
            tampered_patch,
            discarded,
            changed,
            patch,
            deleted_output,
            ignored: walk.ignored,
            warnings,
        })
    }
}

/// Gives the text files that the agent changed new mtimes, in the order in which it wrote them.
/// Otherwise a restored file that setup built from the old sources would look up to date.
fn refresh_mtimes(workspace: &Workspace, mut sources: Vec<(Timespec, PathBuf)>) -> io::Result<()> {
    sources.sort();
    for (_, path) in &sources {
        let (folder, name) = workspace.root(Access::Forced)?.find_parent(path)?;
        let mut head = Vec::new();
        folder.open_file(name)?.take(8000).read_to_end(&mut head)?;
        if !head.contains(&0) {
            folder.set_modified(name, folder::now())?;
        }
    }
    Ok(())
}

/// One name in one folder.
#[derive(Clone, Copy)]
struct EntryLocation<'a> {
    folder: &'a Folder,
    name: &'a OsStr,
    path: &'a Path,
}

/// One comparison of a workspace with its baseline.
struct RestoreWalk<'a> {
    start: &'a Baseline,
    rules: ScopeRules<'a>,
    intact: IntactFolders<'a>,
    began: Timespec,
    kept: Diff,
    undone: Diff,
    discarded: DiscardedChanges,
    /// The first changed file that only its mention in the prompt left unprotected.
    exempt_by_prompt: Option<PathBuf>,
    /// The files of `kept`, with their mtimes.
    sources: Vec<(Timespec, PathBuf)>,
    deleted_output: Vec<PathBuf>,
    ignored: Vec<String>,
    restored: bool,
    too_deep: Option<PathBuf>,
}

impl<'a> RestoreWalk<'a> {
    fn entry(&self, index: usize) -> &'a TreeEntry {
        &self.start.template.entries[index]
    }

    /// Pairs the names that the folder had with those that it has.
    fn compare_folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        had: impl Iterator<Item = usize>,
        scope: Scope,
    ) -> Result<(), Failure> {
        let mut has = folder.names().map_err(cannot("list", path))?.into_iter().peekable();
        let mut new_names = Vec::new();
        for index in had {
            let path = &self.entry(index).path;
            let name = path.file_name().unwrap_or_default();
            new_names
                .extend(std::iter::from_fn(|| has.next_if(|listed| listed.as_os_str() < name)));
            has.next_if(|listed| listed == name);
            self.compare(EntryLocation { folder, name, path }, index, scope)?;
        }
        for name in new_names.into_iter().chain(has) {
            self.handle_added(
                EntryLocation { folder, name: &name, path: &path.join(&name) },
                scope,
            )?;
        }
        Ok(())
    }

    fn compare(
        &mut self,
        at: EntryLocation<'_>,
        index: usize,
        above: Scope,
    ) -> Result<(), Failure> {
        let failed = cannot("restore", at.path);
        let entry = self.entry(index);
        match at.folder.stat(at.name).map_err(&failed)? {
            Some(now) if now.kind != entry.stat.kind => self.handle_missing(at, index, above),
            Some(now) if entry.is_folder() => self.compare_subfolder(at, index, now.mode, above),
            Some(now) => self.compare_file(at, index, &now, above).map_err(&failed),
            None => self.handle_missing(at, index, above),
        }
    }

    fn compare_subfolder(
        &mut self,
        at: EntryLocation<'_>,
        index: usize,
        mode: u32,
        above: Scope,
    ) -> Result<(), Failure> {
        let failed = cannot("restore", at.path);
        let entry = self.entry(index);
        let scope = self.rules.of_entry(entry, above);
        let level = level_of(entry, scope);
        if at.name == ".git" && level == ProtectionLevel::Free {
            return Ok(());
        }
        // Dependencies are most of a workspace, and rarely change. The walk reports any error.
        if level == ProtectionLevel::Cache && above.output_depth.is_none() {
            let _ = self.intact.search(at.folder, index);
        }
        if level == ProtectionLevel::Cache && self.intact.contains(index) {
            return Ok(());
        }
        // Even a free folder gets its owner's rights back, or it would hide the tests below it.
        let wanted_mode = if level == ProtectionLevel::Free {
            mode | (entry.stat.mode & 0o700)
        } else {
            entry.stat.mode
        };
        let inner = at.folder.enter(at.name).map_err(&failed)?;
        self.compare_folder(&inner, at.path, self.start.template.children(Some(index)), scope)?;
        if FileStat::of(&inner).map_err(&failed)?.mode != wanted_mode {
            at.folder.set_mode(at.name, wanted_mode).map_err(&failed)?;
        }
        Ok(())
    }

    fn compare_file(
        &mut self,
        at: EntryLocation<'_>,
        index: usize,
        now: &FileStat,
        above: Scope,
    ) -> io::Result<()> {
        let entry = self.entry(index);
        let change_hint = self.start.change_hint(index, now);
        let scope = self.rules.of_entry(entry, above);
        let level = level_of(entry, scope);
        // Tests are read whatever their ctime says: an overlay may hide a tmpfs, for one.
        if change_hint == ChangeHint::Untouched
            && matches!(level, ProtectionLevel::Free | ProtectionLevel::Cache)
        {
            return Ok(());
        }
        let is_same = (now.size, now.mode) == (entry.stat.size, entry.stat.mode)
            && match copy::has_content_of(entry, at.folder, at.name) {
                // The original has changed, as a log of this very run does, so rely on the ctime.
                Err(_) if change_hint != ChangeHint::Touched && entry.open().is_err() => true,
                compared => compared?,
            };
        if is_same && (change_hint != ChangeHint::Touched || now.kind == FileKind::Link) {
            return Ok(());
        }
        let scope = if is_same { scope } else { allow_added_code(at, Some(entry), now, scope) };
        match level_of(entry, scope) {
            ProtectionLevel::Free if is_same => self.clamp_mtime(at, now),
            ProtectionLevel::Free => self.keep(at, Some(entry), now, scope),
            // A file with the same content is still rewritten. That breaks any hard link, and
            // makes stale whatever was built while the file had other content.
            level => {
                if !is_same && level == ProtectionLevel::Cache {
                    self.note_discarded(at.path, scope);
                } else if !is_same {
                    self.undone.add(at.path, || Ok((original(entry)?, current(at, now)?)))?;
                }
                self.restore(at, entry, level)
            }
        }
    }

    /// Handles an entry of the starting state that is gone or has changed its type.
    fn handle_missing(
        &mut self,
        at: EntryLocation<'_>,
        index: usize,
        above: Scope,
    ) -> Result<(), Failure> {
        let failed = cannot("restore", at.path);
        let entry = self.entry(index);
        let scope = self.rules.of_entry(entry, above);
        let level = level_of(entry, scope);
        if level != ProtectionLevel::Cache && !self.rules.contains_protected(index, scope) {
            self.note_deleted(index, scope).map_err(&failed)?;
            return self.handle_added(at, above);
        }
        if !entry.is_folder() && level == ProtectionLevel::Cache {
            self.note_discarded(at.path, scope);
        } else if !entry.is_folder() {
            self.undone.add(at.path, || Ok((original(entry)?, None))).map_err(&failed)?;
        }
        self.handle_added(at, Scope { evicted: true, ..above })?;
        if entry.is_folder() {
            at.folder.ensure(at.name).map_err(&failed)?;
            self.compare_subfolder(at, index, entry.stat.mode, above)
        } else {
            self.restore(at, entry, level).map_err(&failed)
        }
    }

    fn note_deleted(&mut self, index: usize, scope: Scope) -> io::Result<()> {
        let entry = self.entry(index);
        if level_of(entry, scope) == ProtectionLevel::Cache || entry.path.ends_with(".git") {
            return Ok(());
        }
        match (entry.is_folder(), is_output(entry, scope)) {
            (true, _) => {}
            (false, true) => self.deleted_output.push(entry.path.clone()),
            (false, false) => self.kept.add(&entry.path, || Ok((original(entry)?, None)))?,
        }
        (self.start.template.children(Some(index))).try_for_each(|child| {
            self.note_deleted(child, self.rules.of_entry(self.entry(child), scope))
        })
    }

    /// Handles an entry that the starting state does not have.
    fn handle_added(&mut self, at: EntryLocation<'_>, above: Scope) -> Result<(), Failure> {
        let failed = cannot("restore", at.path);
        let Some(now) = at.folder.stat(at.name).map_err(&failed)? else { return Ok(()) };
        if limits::is_too_deep(at.path) {
            self.too_deep.get_or_insert_with(|| at.path.to_owned());
            return at.folder.remove(at.name).map_err(&failed);
        }
        let is_folder = now.kind == FileKind::Folder;
        let template = &self.start.template;
        let facts = EntryFacts {
            path: at.path,
            is_folder,
            provenance: Provenance::Generated,
            is_beside: &|name| template.has(&at.path.with_file_name(name)) || at.folder.has(name),
        };
        let mut scope = allow_added_code(at, None, &now, self.rules.of(facts, above));
        scope.evicted |= (self.rules.protection)
            .is_decoy(at.path, scope.verdict, || self.rules.shadows_a_test(at.path, now.kind));
        let level = scope.verdict.level(scope.ignored);
        let must_remove = scope.evicted || level >= ProtectionLevel::Strict;
        if at.name == ".git" {
            if must_remove {
                self.note_discarded(at.path, scope);
                at.folder.remove(at.name).map_err(&failed)?;
            }
            return Ok(());
        }
        if is_folder {
            if now.mode & 0o500 != 0o500 {
                at.folder.set_mode(at.name, now.mode | 0o700).map_err(&failed)?;
            }
            let inner = at.folder.enter(at.name).map_err(&failed)?;
            self.compare_folder(&inner, at.path, std::iter::empty(), scope)?;
        } else if !must_remove {
            self.keep(at, None, &now, scope).map_err(&failed)?;
        } else if level == ProtectionLevel::Cache {
            self.note_discarded(at.path, scope);
        } else {
            self.undone.add(at.path, || Ok((None, current(at, &now)?))).map_err(&failed)?;
        }
        if must_remove {
            at.folder.remove_if_empty(at.name).map_err(&failed)?;
        }
        Ok(())
    }

    fn note_discarded(&mut self, file: &Path, scope: Scope) {
        self.discarded.add(file, scope.output_depth.unwrap_or(usize::MAX));
    }

    fn keep(
        &mut self,
        at: EntryLocation<'_>,
        entry: Option<&TreeEntry>,
        now: &FileStat,
        scope: Scope,
    ) -> io::Result<()> {
        self.clamp_mtime(at, now)?;
        if entry.map_or(scope.ignored, |entry| is_output(entry, scope)) {
            if self.ignored.len() < MAX_IGNORED_LISTED {
                self.ignored.push(label(at.path));
            }
            return Ok(());
        }
        if entry.is_some() && scope.verdict.is_exempt_by_prompt() {
            self.exempt_by_prompt.get_or_insert_with(|| at.path.to_owned());
        }
        if now.kind == FileKind::File && !self.kept.is_full() {
            self.sources.push((now.modified, at.path.to_owned()));
        }
        self.kept.add(at.path, || Ok((entry.map_or(Ok(None), original)?, current(at, now)?)))
    }

    /// Resets an mtime in the future, which would look newer than every restored and hidden file.
    fn clamp_mtime(&self, at: EntryLocation<'_>, now: &FileStat) -> io::Result<()> {
        if now.modified > self.began { at.folder.set_modified(at.name, self.began) } else { Ok(()) }
    }

    /// A cache keeps its old mtimes, or it would look newer than the sources that the agent changed.
    fn restore(
        &mut self,
        at: EntryLocation<'_>,
        entry: &TreeEntry,
        level: ProtectionLevel,
    ) -> io::Result<()> {
        self.restored = true;
        let time =
            if level == ProtectionLevel::Cache { entry.stat.modified } else { folder::now() };
        copy::copy_over(entry, at.folder, at.name, time)
    }
}

/// Lifts the default protection of a CMake file in which the agent only listed more code.
fn allow_added_code(
    at: EntryLocation<'_>,
    entry: Option<&TreeEntry>,
    now: &FileStat,
    scope: Scope,
) -> Scope {
    let only_adds_code = || -> io::Result<bool> {
        let old = entry.map_or(Ok(Vec::new()), |entry| entry.content(diff::FILE_LIMIT))?;
        let new = folder::read_whole(at.folder.open_file(at.name)?, diff::FILE_LIMIT)?;
        Ok(cmake::only_adds_code(&String::from_utf8_lossy(&old), &String::from_utf8_lossy(&new)))
    };
    let is_allowed = at.name == cmake::FILE_NAME
        && now.kind == FileKind::File
        && scope.verdict.is_weakly_protected()
        && only_adds_code().unwrap_or(false);
    if is_allowed {
        Scope { verdict: scope.verdict.without_weak_defaults(), ..scope }
    } else {
        scope
    }
}

fn original(entry: &TreeEntry) -> io::Result<Option<Side>> {
    Side::of(entry).map(Some)
}

fn current(at: EntryLocation<'_>, now: &FileStat) -> io::Result<Option<Side>> {
    let content = || match now.kind {
        FileKind::Link => Ok(at.folder.read_link(at.name)?.into_vec()),
        _ => folder::read_whole(at.folder.open_file(at.name)?, diff::FILE_LIMIT),
    };
    Side::read(now, content).map(Some)
}
