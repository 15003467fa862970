//! Deleting a tree that a task has made as awkward as it could.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

/// A folder below this depth is moved to the top first, which bounds stack and descriptors.
const DEEPEST: usize = 32;
/// How often to find the tree not yet empty, with nothing moved, before giving up.
const TRIES: usize = 3;

/// Follows no symlink, and copes with any modes and any depth.
pub(super) fn tree(path: &Path) -> Result<()> {
    let top = open(CWD, path)?;
    let mut removal = Removal { top: top.as_fd(), moved: 0 };
    let mut tries = 0;
    loop {
        let moved = removal.moved;
        let emptied = removal.empty(top.as_fd(), 0);
        tries += usize::from(removal.moved == moved);
        match fs::rmdir(path) {
            Err(Errno::NOTEMPTY) if tries < TRIES => {}
            Err(error) => return emptied.and(Err(error)),
            Ok(()) => return Ok(()),
        }
    }
}

struct Removal<'a> {
    top: BorrowedFd<'a>,
    moved: u64,
}

impl Removal<'_> {
    fn empty(&mut self, folder: BorrowedFd, depth: usize) -> Result<()> {
        let mut outcome = Ok(());
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let unlinked = match entry.file_type() {
                FileType::Directory => Err(Errno::ISDIR),
                _ => fs::unlinkat(folder, name, AtFlags::empty()),
            };
            outcome = outcome.and(match unlinked {
                Err(Errno::ISDIR) => self.remove_folder(folder, name, depth),
                other => other,
            });
        }
        outcome
    }

    fn remove_folder(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) -> Result<()> {
        let folder = open(parent, name)?;
        if depth == DEEPEST {
            fs::renameat(parent, name, self.top, format!("deep-{}", fastrand::u64(..)))?;
            self.moved += 1;
            return Ok(());
        }
        self.empty(folder.as_fd(), depth + 1)?;
        fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
    }
}

/// Opens a folder and gives its owner full access to it.
fn open(parent: BorrowedFd, name: impl rustix::path::Arg + Copy) -> Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = fs::openat(parent, name, flags | OFlags::PATH, Mode::empty())?;
    if !Mode::from_raw_mode(fs::fstat(&handle)?.st_mode).contains(Mode::RWXU) {
        fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::RWXU)?;
    }
    fs::openat(handle, c".", flags, Mode::empty())
}
