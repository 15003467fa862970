//! Deletes a tree of any depth and any permissions, without following symlinks.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

/// A folder below this depth is moved to the top of the tree first. That bounds the stack and the
/// number of descriptors, and the walk never has to climb through `..`.
const MAX_DEPTH: usize = 16;
/// How many passes may leave the tree not empty, with nothing moved, before removal fails.
const MAX_ATTEMPTS: usize = 3;

/// Removes whatever is at `path`. It is no error if nothing is there.
pub(crate) fn tree(path: &Path) -> Result<()> {
    tree_at(CWD, path)
}

/// As [`tree`], relative to an open folder. An entry that cannot be removed does not stop the
/// removal of the others.
pub(crate) fn tree_at(parent: BorrowedFd, name: &Path) -> Result<()> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {}
        unlinked => return ignore_missing(unlinked),
    }
    let top = open(parent, name)?;
    let mut removal = Removal { top: top.as_fd(), moved: 0 };
    let mut attempts = 0;
    loop {
        let moved = removal.moved;
        let emptied = removal.empty(Dir::read_from(&top)?, 0);
        attempts += usize::from(removal.moved == moved);
        match ignore_missing(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)) {
            Err(Errno::NOTEMPTY | Errno::EXIST) if attempts < MAX_ATTEMPTS => {}
            Err(error) => return emptied.and(Err(error)),
            Ok(()) => return Ok(()),
        }
    }
}

/// The removal of one tree, with a count of the folders that were moved to its top.
struct Removal<'a> {
    top: BorrowedFd<'a>,
    moved: u64,
}

impl Removal<'_> {
    fn empty(&mut self, mut folder: Dir, depth: usize) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(entry) = folder.read() {
            let entry = entry?;
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let unlinked = match entry.file_type() {
                FileType::Directory => Err(Errno::ISDIR),
                _ => fs::unlinkat(folder.fd()?, name, AtFlags::empty()),
            };
            outcome = outcome.and(ignore_missing(match unlinked {
                Err(Errno::ISDIR) => self.remove_folder(folder.fd()?, name, depth),
                other => other,
            }));
        }
        outcome
    }

    fn remove_folder(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) -> Result<()> {
        // An empty folder needs no permissions of its own, so it may even belong to another user.
        let folder = match open(parent, name) {
            Ok(folder) => folder,
            Err(error) => return fs::unlinkat(parent, name, AtFlags::REMOVEDIR).or(Err(error)),
        };
        if depth == MAX_DEPTH {
            fs::renameat(parent, name, self.top, format!("deep-{}", fastrand::u64(..)))?;
            self.moved += 1;
            return Ok(());
        }
        self.empty(Dir::new(folder)?, depth + 1)?;
        fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
    }
}

/// Opens a folder, and gives its owner full access to it where that is allowed.
fn open(parent: BorrowedFd, name: impl rustix::path::Arg + Copy) -> Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = fs::openat(parent, name, flags | OFlags::PATH, Mode::empty())?;
    if !Mode::from_raw_mode(fs::fstat(&handle)?.st_mode).contains(Mode::RWXU) {
        // If this fails, the operation that needs the permission reports it.
        let _ = fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::RWXU);
    }
    fs::openat(handle, c".", flags, Mode::empty())
}

fn ignore_missing(result: Result<()>) -> Result<()> {
    if result == Err(Errno::NOENT) { Ok(()) } else { result }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_locked_tree_is_removed_and_symlink_targets_stay() {
        let root = tempfile::tempdir().unwrap();
        let kept = root.path().join("kept");
        std::fs::create_dir(&kept).unwrap();
        std::fs::write(kept.join("file"), "").unwrap();
        let top = root.path().join("top");
        let bottom = top.join("d/".repeat(MAX_DEPTH * 10));
        std::fs::create_dir_all(&bottom).unwrap();
        for folder in bottom.ancestors().take_while(|folder| folder.starts_with(&top)) {
            fs::symlink(&kept, folder.join("link")).unwrap();
            fs::chmod(folder, Mode::empty()).unwrap();
        }
        let link = root.path().join("link");
        fs::symlink(&kept, &link).unwrap();
        for path in [top, link, root.path().join("missing")] {
            assert_eq!(tree(&path), Ok(()));
            assert!(path.symlink_metadata().is_err());
        }
        assert!(kept.join("file").exists());
    }
}
