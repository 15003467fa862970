//! One walk over the tree that the agent left: protected paths are put back, the rest is the diff.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::Timespec;

use super::copy::{self, Baseline, Stamp};
use super::diff::{self, Diff, Side};
use super::folder::{self, Access, Facts, Folder, Kind};
use super::layer::Hidden;
use super::protection::{Hold, Protection, Standing};
use super::template::Entry;
use super::{Workspace, cannot, label, listing};
use crate::record::Failure;

#[derive(Debug, Default)]
pub struct Changes {
    pub tampered: Vec<String>,
    /// The changes that were undone.
    pub tampered_patch: Vec<u8>,
    /// What stays changed, less ignored build output.
    pub changed: Vec<String>,
    pub patch: Vec<u8>,
    pub warnings: Vec<String>,
}

impl Baseline {
    /// Puts back what is protected or in the way of `hidden`, and takes the diff of the rest.
    /// No process of the trial may be alive.
    pub fn restore_and_diff(
        &self,
        workspace: &Workspace,
        protection: &Protection,
        hidden: Option<&Hidden>,
    ) -> Result<Changes, Failure> {
        let mut walk = Walk {
            start: self,
            protection,
            hidden,
            began: folder::now(),
            kept: Diff::default(),
            undone: Diff::default(),
            sources: Vec::new(),
            restored: false,
            too_deep: None,
        };
        let failed = cannot("settle", Path::new(""));
        let root = workspace.root(Access::Forced).map_err(&failed)?;
        if Facts::of(&root).map_err(&failed)?.mode != self.root_mode {
            root.set_mode(".".as_ref(), self.root_mode).map_err(&failed)?;
        }
        let scope = Scope { standing: protection.at_root(), ignored: false, evicted: false };
        walk.compare_folder(&root, Path::new(""), self.template.children(None), scope)?;
        if walk.restored {
            renew(workspace, walk.sources).map_err(&failed)?;
        }
        let mut warnings = Vec::from_iter(walk.too_deep.map(|path| {
            let path = crate::text::one_line(&label(&path), 80);
            format!("what lay too deep to be checked was removed, first at {path}")
        }));
        let (changed, patch) = walk.kept.finish("changes.patch", &mut warnings);
        let (tampered, tampered_patch) = walk.undone.finish("tampered.patch", &mut warnings);
        Ok(Changes { tampered, tampered_patch, changed, patch, warnings })
    }
}

/// What was put back may be setup's build of the old sources, and now looks up to date. So the
/// text files that the agent changed become newer still, in the order in which it wrote them.
fn renew(workspace: &Workspace, mut sources: Vec<(Timespec, PathBuf)>) -> io::Result<()> {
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

/// What is known of a path from the rules and the folders above it.
#[derive(Clone, Copy)]
struct Scope {
    standing: Standing,
    /// By the ignore files of the start.
    ignored: bool,
    /// In the way of something protected or hidden.
    evicted: bool,
}

/// One name in one folder.
#[derive(Clone, Copy)]
struct Place<'a> {
    folder: &'a Folder,
    name: &'a OsStr,
    path: &'a Path,
}

struct Walk<'a> {
    start: &'a Baseline,
    protection: &'a Protection,
    hidden: Option<&'a Hidden>,
    began: Timespec,
    kept: Diff,
    undone: Diff,
    /// The files of `kept`, with their mtimes.
    sources: Vec<(Timespec, PathBuf)>,
    restored: bool,
    too_deep: Option<PathBuf>,
}

impl<'a> Walk<'a> {
    fn entry(&self, index: usize) -> &'a Entry {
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
            new_names.extend(std::iter::from_fn(|| has.next_if(|held| held.as_os_str() < name)));
            has.next_if(|held| held == name);
            self.compare(Place { folder, name, path }, index, scope)?;
        }
        for name in new_names.into_iter().chain(has) {
            self.added(Place { folder, name: &name, path: &path.join(&name) }, scope)?;
        }
        Ok(())
    }

    fn compare(&mut self, at: Place<'_>, index: usize, above: Scope) -> Result<(), Failure> {
        let failed = cannot("settle", at.path);
        let entry = self.entry(index);
        match at.folder.facts(at.name).map_err(&failed)? {
            Some(now) if now.kind != entry.facts.kind => self.lost(at, index, above),
            Some(now) if entry.is_folder() => self.still_a_folder(at, index, now.mode, above),
            Some(now) => self.still_a_leaf(at, index, &now, above).map_err(&failed),
            None => self.lost(at, index, above),
        }
    }

    fn still_a_folder(
        &mut self,
        at: Place<'_>,
        index: usize,
        mode: u32,
        above: Scope,
    ) -> Result<(), Failure> {
        let failed = cannot("settle", at.path);
        let entry = self.entry(index);
        let scope = self.scope_of(entry, above);
        let hold = hold_on(entry, scope);
        if at.name == ".git" && hold == Hold::Free {
            return Ok(());
        }
        // Even a free folder gets its owner's rights back, or it would hide the tests below it.
        let due =
            if hold == Hold::Free { mode | (entry.facts.mode & 0o700) } else { entry.facts.mode };
        let inner = at.folder.enter(at.name).map_err(&failed)?;
        self.compare_folder(&inner, at.path, self.start.template.children(Some(index)), scope)?;
        if Facts::of(&inner).map_err(&failed)?.mode != due {
            at.folder.set_mode(at.name, due).map_err(&failed)?;
        }
        Ok(())
    }

    fn still_a_leaf(
        &mut self,
        at: Place<'_>,
        index: usize,
        now: &Facts,
        above: Scope,
    ) -> io::Result<()> {
        let (entry, stamp) = (self.entry(index), self.start.stamp(index, now));
        let scope = self.scope_of(entry, above);
        let hold = hold_on(entry, scope);
        // Tests are read whatever their ctime says: an overlay may hide a tmpfs, for one.
        if stamp == Stamp::Untouched && matches!(hold, Hold::Free | Hold::Cache) {
            return Ok(());
        }
        let is_same = (now.size, now.mode) == (entry.facts.size, entry.facts.mode)
            && match copy::has_content_of(entry, at.folder, at.name) {
                // The original has changed, as a log of this very run does, so the ctime must do.
                Err(_) if stamp != Stamp::Touched && entry.open().is_err() => true,
                compared => compared?,
            };
        if is_same && (stamp != Stamp::Touched || now.kind == Kind::Link) {
            return Ok(());
        }
        match hold {
            Hold::Free if is_same => self.undo_postdating(at, now),
            Hold::Free => self.keep(at, Some(entry), now, scope),
            // Only touched, it is still written anew: that cuts a hard link, and outdates whatever
            // was built while it held something else.
            hold => {
                if !is_same && hold != Hold::Cache {
                    self.undone.add(at.path, || Ok((original(entry)?, current(at, now)?)))?;
                }
                self.restore(at, entry, hold)
            }
        }
    }

    /// An entry of the start is gone, or has become another kind of thing.
    fn lost(&mut self, at: Place<'_>, index: usize, above: Scope) -> Result<(), Failure> {
        let failed = cannot("settle", at.path);
        let entry = self.entry(index);
        let scope = self.scope_of(entry, above);
        let hold = hold_on(entry, scope);
        if hold != Hold::Cache && !self.holds_something_protected(index, scope) {
            self.note_deleted(index, scope).map_err(&failed)?;
            return self.added(at, above);
        }
        if !entry.is_folder() && hold != Hold::Cache {
            self.undone.add(at.path, || Ok((original(entry)?, None))).map_err(&failed)?;
        }
        self.added(at, Scope { evicted: true, ..above })?;
        if entry.is_folder() {
            at.folder.ensure(at.name).map_err(&failed)?;
            self.still_a_folder(at, index, entry.facts.mode, above)
        } else {
            self.restore(at, entry, hold).map_err(&failed)
        }
    }

    /// A cache does not count: it should not bring back a package that the agent removed.
    fn holds_something_protected(&self, index: usize, scope: Scope) -> bool {
        let mut children = self.start.template.children(Some(index)).peekable();
        match hold_on(self.entry(index), scope) {
            Hold::Cache => false,
            Hold::Free if self.entry(index).path.ends_with(".git") => false,
            hold if children.peek().is_none() => hold != Hold::Free,
            _ => children.any(|child| {
                self.holds_something_protected(child, self.scope_of(self.entry(child), scope))
            }),
        }
    }

    fn note_deleted(&mut self, index: usize, scope: Scope) -> io::Result<()> {
        let entry = self.entry(index);
        if hold_on(entry, scope) == Hold::Cache || entry.path.ends_with(".git") {
            return Ok(());
        }
        if !entry.is_folder() && !is_output(entry, scope) {
            self.kept.add(&entry.path, || Ok((original(entry)?, None)))?;
        }
        (self.start.template.children(Some(index)))
            .try_for_each(|child| self.note_deleted(child, self.scope_of(self.entry(child), scope)))
    }

    /// Deals with whatever is at a place that the start has no claim on.
    fn added(&mut self, at: Place<'_>, above: Scope) -> Result<(), Failure> {
        let failed = cannot("settle", at.path);
        let Some(now) = at.folder.facts(at.name).map_err(&failed)? else { return Ok(()) };
        if listing::is_too_deep(at.path) {
            self.too_deep.get_or_insert_with(|| at.path.to_owned());
            return at.folder.remove(at.name).map_err(&failed);
        }
        let is_folder = now.kind == Kind::Folder;
        let mut scope = self.scope(at.path, is_folder, above, &|name| at.folder.has(name));
        scope.evicted |= (self.protection)
            .is_decoy(at.path, scope.standing, || self.shadows_a_test(at.path, now.kind));
        let hold = scope.standing.hold(scope.ignored);
        let goes = scope.evicted || hold >= Hold::Strict;
        if at.name == ".git" {
            return if goes { at.folder.remove(at.name).map_err(&failed) } else { Ok(()) };
        }
        if is_folder {
            if now.mode & 0o500 != 0o500 {
                at.folder.set_mode(at.name, now.mode | 0o700).map_err(&failed)?;
            }
            let inner = at.folder.enter(at.name).map_err(&failed)?;
            self.compare_folder(&inner, at.path, std::iter::empty(), scope)?;
        } else if !goes {
            self.keep(at, None, &now, scope).map_err(&failed)?;
        } else if hold != Hold::Cache {
            self.undone.add(at.path, || Ok((None, current(at, &now)?))).map_err(&failed)?;
        }
        if goes {
            at.folder.remove_if_empty(at.name).map_err(&failed)?;
        }
        Ok(())
    }

    /// Python imports the package `test_x/` or the extension `test_x.so` before `test_x.py`.
    fn shadows_a_test(&self, path: &Path, kind: Kind) -> bool {
        let module = match path.extension() {
            None if kind != Kind::File => path.with_extension("py"),
            Some(ending) if ending == "so" => path.with_extension("").with_extension("py"),
            _ => return false,
        };
        let is_hidden = |path| self.hidden.is_some_and(|hidden| hidden.claims(path));
        let is_protected = || module.to_str().is_some_and(|name| self.protection.covers(name));
        (is_hidden(&module) && !is_hidden(path))
            || (self.start.template.has(&module) && is_protected())
    }

    fn keep(
        &mut self,
        at: Place<'_>,
        entry: Option<&Entry>,
        now: &Facts,
        scope: Scope,
    ) -> io::Result<()> {
        self.undo_postdating(at, now)?;
        if entry.map_or(scope.ignored, |entry| is_output(entry, scope)) {
            return Ok(());
        }
        if now.kind == Kind::File && !self.kept.is_full() {
            self.sources.push((now.modified, at.path.to_owned()));
        }
        self.kept.add(at.path, || Ok((entry.map_or(Ok(None), original)?, current(at, now)?)))
    }

    /// Output dated in the future would outrank every restored and hidden file.
    fn undo_postdating(&self, at: Place<'_>, now: &Facts) -> io::Result<()> {
        if now.modified > self.began { at.folder.set_modified(at.name, self.began) } else { Ok(()) }
    }

    /// A cache keeps its old mtimes, or it would look newer than the sources that the agent changed.
    fn restore(&mut self, at: Place<'_>, entry: &Entry, hold: Hold) -> io::Result<()> {
        self.restored = true;
        let time = if hold == Hold::Cache { entry.facts.modified } else { folder::now() };
        copy::copy_over(entry, at.folder, at.name, time)
    }

    fn scope_of(&self, entry: &Entry, above: Scope) -> Scope {
        self.scope(&entry.path, entry.is_folder(), above, &|_| false)
    }

    fn scope(
        &self,
        path: &Path,
        is_folder: bool,
        above: Scope,
        is_beside_now: &dyn Fn(&str) -> bool,
    ) -> Scope {
        let template = &self.start.template;
        let is_beside =
            |name: &str| template.has(&path.with_file_name(name)) || is_beside_now(name);
        Scope {
            standing: self.protection.step(above.standing, path, is_folder, &is_beside),
            ignored: above.ignored || template.ignores().ignores(path, is_folder),
            evicted: above.evicted
                || self.hidden.is_some_and(|hidden| hidden.displaces(path, is_folder)),
        }
    }
}

fn is_output(entry: &Entry, scope: Scope) -> bool {
    scope.ignored && entry.untracked
}

fn hold_on(entry: &Entry, scope: Scope) -> Hold {
    let least = if scope.evicted { Hold::Strict } else { Hold::Free };
    scope.standing.hold(is_output(entry, scope)).max(least)
}

fn original(entry: &Entry) -> io::Result<Option<Side>> {
    Side::of(entry).map(Some)
}

fn current(at: Place<'_>, now: &Facts) -> io::Result<Option<Side>> {
    let content = || match now.kind {
        Kind::Link => Ok(at.folder.read_link(at.name)?.into_vec()),
        _ => folder::read_whole(at.folder.open_file(at.name)?, diff::FILE_LIMIT),
    };
    Side::read(now, content).map(Some)
}
