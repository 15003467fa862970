//! Copies a template for one trial, and records the metadata of each copied file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustix::fs::{self as sys, AtFlags, Mode, SeekFrom, Timespec};
use rustix::io::Errno;

use super::entry::TreeEntry;
use super::folder::{self, Access, FileKind, FileStat, Folder, NEW_FILE};
use super::messages::cannot;
use super::parallel;
use super::template::Template;
use crate::record::Failure;

/// Smaller files are not searched for holes.
const MIN_SPARSE_BYTES: u64 = 1 << 20;
/// ext4, XFS, Btrfs, F2FS and overlayfs, on which a write through `mmap` moves a file's ctime.
/// On tmpfs, for one, it need not.
const KEEP_CTIME: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x794C_7630];

/// The state of one copy of a template, recorded before the agent runs.
pub struct Baseline {
    pub(super) template: Arc<Template>,
    /// The metadata of each copied file, by its index in the template.
    pub(super) copied: Vec<Option<FileStat>>,
    /// The file system's clock when the copy ended, if its ctimes show every write.
    finished: Option<Timespec>,
    pub(super) root_mode: u32,
}

/// What a file's metadata says about whether it has changed since it was copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeHint {
    Untouched,
    /// The metadata is the same, but an edit could have left the same ctime.
    Ambiguous,
    Touched,
}

impl Baseline {
    pub(super) fn change_hint(&self, index: usize, now: &FileStat) -> ChangeHint {
        match self.copied[index] {
            Some(then) if then == *now && Some(then.changed) < self.finished => {
                ChangeHint::Untouched
            }
            Some(then) if then == *now => ChangeHint::Ambiguous,
            _ => ChangeHint::Touched,
        }
    }
}

impl Template {
    /// Copies the template to a new folder `dest`, and records the metadata of each file.
    pub fn copy_to(self: &Arc<Self>, dest: &Path) -> Result<Baseline, Failure> {
        self.copy_missing(dest, vec![OnceLock::new(); self.entries.len()])
    }

    /// As [`Self::copy_to`], where `dest` holds the files for which `copied` has metadata, and
    /// nothing else but the folders above them.
    pub(super) fn copy_missing(
        self: &Arc<Self>,
        dest: &Path,
        copied: Vec<OnceLock<FileStat>>,
    ) -> Result<Baseline, Failure> {
        let is_reused = copied.iter().any(|stat| stat.get().is_some());
        let uncreated = cannot("create", dest);
        fs::create_dir_all(dest).map_err(&uncreated)?;
        let root = Folder::open(dest, Access::Forced).map_err(&uncreated)?;
        let folders = || self.entries.iter().filter(|entry| entry.is_folder());
        for folder in folders() {
            match sys::mkdirat(&root, &folder.path, Mode::RWXU) {
                Err(Errno::EXIST) if is_reused => {}
                created => created.map_err(|errno| uncreated(errno.into()))?,
            }
        }
        let files = self.entries.iter().zip(&copied).filter(|(entry, _)| !entry.is_folder());
        let missing = Vec::from_iter(files.filter(|(_, stat)| stat.get().is_none()));
        parallel::try_sum(&missing, |(entry, stat)| {
            let new = copy_new(entry, &root).map_err(cannot("copy", &entry.path))?;
            Ok::<_, Failure>(new.is_some_and(|new| stat.set(new).is_ok()).into())
        })?;
        let copied = copied.into_iter().map(OnceLock::into_inner).collect();
        // Last, and from the inside out: a folder may be read-only.
        for TreeEntry { path, stat, .. } in folders().rev() {
            let is_right = |now: FileStat| (now.mode, now.modified) == (stat.mode, stat.modified);
            if is_reused && root.stat(path.as_os_str()).is_ok_and(|now| now.is_some_and(is_right)) {
                continue;
            }
            sys::utimensat(&root, path, &folder::modified_at(stat.modified), AtFlags::empty())
                .and_then(|()| sys::chmodat(&root, path, stat.mode.into(), AtFlags::empty()))
                .map_err(|errno| uncreated(errno.into()))?;
        }
        root.set_modified(".".as_ref(), folder::now()).map_err(&uncreated)?;
        let FileStat { changed, mode, .. } = FileStat::of(&root).map_err(&uncreated)?;
        let keeps_ctime =
            sys::fstatfs(&root).is_ok_and(|it| KEEP_CTIME.contains(&(it.f_type as _)));
        let finished = keeps_ctime.then_some(changed);
        Ok(Baseline { template: self.clone(), copied, finished, root_mode: mode })
    }
}

/// Copies one entry. Nothing else has used the new tree yet, so whole paths are safe here.
fn copy_new(entry: &TreeEntry, root: &Folder) -> io::Result<Option<FileStat>> {
    let TreeEntry { path, stat, .. } = entry;
    match stat.kind {
        FileKind::File => {
            let mut copy = File::from(sys::openat(root, path, NEW_FILE, stat.mode.into())?);
            copy_content(&mut copy, entry)?;
            sys::futimens(&copy, &folder::modified_at(stat.modified))?;
            let copied = FileStat::of(&copy)?;
            if copied.mode == stat.mode {
                return Ok(Some(copied));
            }
            sys::fchmod(&copy, stat.mode.into())?;
            FileStat::of(&copy).map(Some)
        }
        FileKind::Link => {
            sys::symlinkat(entry.target()?, root, path)?;
            root.set_modified(path.as_os_str(), stat.modified).map(|()| None)
        }
        FileKind::Folder | FileKind::Special => Ok(None),
    }
}

/// Copies a file or symlink into the place of whatever has this name.
pub fn copy_over(
    entry: &TreeEntry,
    folder: &Folder,
    name: &OsStr,
    time: Timespec,
) -> io::Result<()> {
    match entry.stat.kind {
        FileKind::Link => folder.create_link(name, &entry.target()?)?,
        _ => copy_content(&mut folder.create_file(name, entry.stat.mode)?, entry)?,
    }
    folder.set_modified(name, time)
}

/// `io::copy` uses `copy_file_range`, which shares blocks where the file system can. Holes stay holes.
fn copy_content(copy: &mut File, entry: &TreeEntry) -> io::Result<()> {
    let original = entry.open()?;
    let size = entry.stat.size;
    if size < MIN_SPARSE_BYTES {
        return io::copy(&mut original.take(size), copy).map(drop);
    }
    let mut end = 0;
    while end < size {
        let start = match sys::seek(&original, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = sys::seek(&original, SeekFrom::Hole(start))?;
        (&original).seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut (&original).take(end - start), copy)?;
    }
    copy.set_len(size)
}

/// Whether a file or symlink of the same kind and size as `entry` also has its content.
pub fn has_content_of(entry: &TreeEntry, folder: &Folder, name: &OsStr) -> io::Result<bool> {
    if entry.stat.kind == FileKind::Link {
        return Ok(entry.target()? == folder.read_link(name)?);
    }
    let mut original = entry.open()?;
    let mut copy = folder.open_file(name)?;
    let mut left = entry.stat.size;
    let chunk = left.min(64 << 10) as usize;
    let mut ours = vec![0; chunk];
    let mut theirs = vec![0; chunk];
    while left > 0 {
        let length = left.min(chunk as u64) as usize;
        original.read_exact(&mut ours[..length])?;
        copy.read_exact(&mut theirs[..length])?;
        if ours[..length] != theirs[..length] {
            return Ok(false);
        }
        left -= length as u64;
    }
    Ok(true)
}
