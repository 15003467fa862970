//! Copying a template for one trial, and remembering how each file arrived.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self as sys, AtFlags, Mode, SeekFrom, Timespec};
use rustix::io::Errno;

use super::cannot;
use super::folder::{self, Access, Facts, Folder, Kind, NEW_FILE};
use super::template::{Entry, Template};
use crate::record::Failure;

/// From this many entries on, a second thread pays for itself.
const WORTH_A_THREAD: usize = 1000;
/// Smaller files are not searched for holes.
const MAY_BE_SPARSE: u64 = 1 << 20;
/// ext4, XFS, Btrfs, F2FS and overlayfs, on which a write through `mmap` moves a file's ctime.
/// On tmpfs, for one, it need not.
const KEEP_CTIME: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x794C_7630];

/// One copy of a template, as it arrived.
pub struct Baseline {
    pub(super) template: Arc<Template>,
    /// For each entry of the template that is a file.
    arrived: Vec<Option<Facts>>,
    /// The file system's clock when the copy ended, if its ctimes show every write.
    finished: Option<Timespec>,
    pub(super) root_mode: u32,
}

/// What a file's facts say of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    Untouched,
    /// As it arrived, but an edit could have left the same ctime.
    Doubtful,
    Touched,
}

impl Baseline {
    pub(super) fn stamp(&self, index: usize, now: &Facts) -> Stamp {
        match self.arrived[index] {
            Some(then) if then == *now && Some(then.changed) < self.finished => Stamp::Untouched,
            Some(then) if then == *now => Stamp::Doubtful,
            _ => Stamp::Touched,
        }
    }
}

impl Template {
    /// Creates `dest`, and remembers how each file arrived.
    pub fn copy_to(self: &Arc<Self>, dest: &Path) -> Result<Baseline, Failure> {
        let uncreated = cannot("create", dest);
        fs::create_dir_all(dest).map_err(&uncreated)?;
        let root = Folder::open(dest, Access::Forced).map_err(&uncreated)?;
        let folders = || self.entries.iter().filter(|entry| entry.is_folder());
        for folder in folders() {
            sys::mkdirat(&root, &folder.path, Mode::RWXU)
                .map_err(|errno| uncreated(errno.into()))?;
        }
        let arrived = copy_on_two_threads(&self.entries, &root)?;
        // Last, and from the inside out: a folder may be read-only.
        for Entry { path, facts, .. } in folders().rev() {
            sys::utimensat(&root, path, &folder::modified_at(facts.modified), AtFlags::empty())
                .and_then(|()| sys::chmodat(&root, path, facts.mode.into(), AtFlags::empty()))
                .map_err(|errno| uncreated(errno.into()))?;
        }
        root.set_modified(".".as_ref(), folder::now()).map_err(&uncreated)?;
        let Facts { changed, mode, .. } = Facts::of(&root).map_err(&uncreated)?;
        let keeps_ctime =
            sys::fstatfs(&root).is_ok_and(|it| KEEP_CTIME.contains(&(it.f_type as _)));
        let finished = keeps_ctime.then_some(changed);
        Ok(Baseline { template: self.clone(), arrived, finished, root_mode: mode })
    }
}

fn copy_on_two_threads(entries: &[Entry], root: &Folder) -> Result<Vec<Option<Facts>>, Failure> {
    let copy_all = |entries: &[Entry]| -> Result<Vec<_>, Failure> {
        let copy = |entry: &Entry| copy_new(entry, root).map_err(cannot("copy", &entry.path));
        entries.iter().map(copy).collect()
    };
    if entries.len() < WORTH_A_THREAD {
        return copy_all(entries);
    }
    let (front, back) = entries.split_at(entries.len() / 2);
    std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, || copy_all(back));
        let mut arrived = copy_all(front)?;
        arrived.extend(match helper {
            Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            Err(_) => copy_all(back)?,
        });
        Ok(arrived)
    })
}

/// Nobody else has been in the new tree yet, so whole paths are safe here.
fn copy_new(entry: &Entry, root: &Folder) -> io::Result<Option<Facts>> {
    let Entry { path, facts, .. } = entry;
    match facts.kind {
        Kind::File => {
            let mut copy = File::from(sys::openat(root, path, NEW_FILE, facts.mode.into())?);
            fill(&mut copy, entry)?;
            sys::futimens(&copy, &folder::modified_at(facts.modified))?;
            let arrived = Facts::of(&copy)?;
            if arrived.mode == facts.mode {
                return Ok(Some(arrived));
            }
            sys::fchmod(&copy, facts.mode.into())?;
            Facts::of(&copy).map(Some)
        }
        Kind::Link => {
            sys::symlinkat(entry.target()?, root, path)?;
            root.set_modified(path.as_os_str(), facts.modified).map(|()| None)
        }
        Kind::Folder | Kind::Special => Ok(None),
    }
}

/// Copies a file or symlink into the place of whatever has this name.
pub fn copy_over(entry: &Entry, folder: &Folder, name: &OsStr, time: Timespec) -> io::Result<()> {
    match entry.facts.kind {
        Kind::Link => folder.create_link(name, &entry.target()?)?,
        _ => fill(&mut folder.create_file(name, entry.facts.mode)?, entry)?,
    }
    folder.set_modified(name, time)
}

/// `io::copy` uses `copy_file_range`, which shares blocks where the file system can. Holes stay holes.
fn fill(copy: &mut File, entry: &Entry) -> io::Result<()> {
    let (original, size) = (entry.open()?, entry.facts.size);
    if size < MAY_BE_SPARSE {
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
pub fn has_content_of(entry: &Entry, folder: &Folder, name: &OsStr) -> io::Result<bool> {
    if entry.facts.kind == Kind::Link {
        return Ok(entry.target()? == folder.read_link(name)?);
    }
    let (mut original, mut copy) = (entry.open()?, folder.open_file(name)?);
    let mut left = entry.facts.size;
    let chunk = left.min(64 << 10) as usize;
    let (mut ours, mut theirs) = (vec![0; chunk], vec![0; chunk]);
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
