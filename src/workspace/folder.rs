//! A directory handle for trees that may be hostile. No operation follows a symlink, opens a
//! special file or writes into a file that already exists.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

const UNFOLLOWED: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const LISTABLE: OFlags = UNFOLLOWED.union(OFlags::DIRECTORY);

/// Without `NONBLOCK`, a file swapped for a FIFO would hang the open.
pub const READABLE: OFlags = UNFOLLOWED.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);
pub const NEW_FILE: OFlags =
    UNFOLLOWED.union(OFlags::WRONLY).union(OFlags::CREATE).union(OFlags::EXCL);

/// The type of a directory entry. The order of the variants is part of task digests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A FIFO, socket or device.
    Special,
}

/// The metadata of a directory entry, as `lstat` reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStat {
    pub kind: FileKind,
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub modified: Timespec,
    /// The ctime, which no process can set.
    pub changed: Timespec,
}

impl FileStat {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(sys::fstat(file)?.into())
    }
}

impl From<sys::Stat> for FileStat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between targets")]
    fn from(stat: sys::Stat) -> Self {
        Self {
            kind: match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => FileKind::File,
                FileType::Directory => FileKind::Folder,
                FileType::Symlink => FileKind::Link,
                _ => FileKind::Special,
            },
            mode: stat.st_mode & 0o777,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            modified: Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ },
            changed: Timespec { tv_sec: stat.st_ctime as _, tv_nsec: stat.st_ctime_nsec as _ },
        }
    }
}

/// What to do when file permissions deny an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Fail, because the tree belongs to the user.
    AsPermitted,
    /// Restore the owner's permissions and retry, because the tree belongs to a trial.
    Forced,
}

/// An open directory whose operations never follow a symlink.
pub struct Folder {
    fd: OwnedFd,
    access: Access,
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Folder {
    /// Opens a folder. `path` itself is trusted, so symlinks in it are followed.
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Self::reopen(sys::open(path, flags, Mode::empty())?.as_fd(), access)
    }

    pub fn reopen(handle: BorrowedFd<'_>, access: Access) -> io::Result<Self> {
        let fd = with_access(handle, access, || sys::openat(handle, ".", LISTABLE, Mode::empty()))?;
        Ok(Self { fd, access })
    }

    fn with_access<T>(&self, operation: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
        with_access(self.as_fd(), self.access, operation)
    }

    /// Opens an `O_PATH` handle, which needs no permissions on the entry.
    fn pin(&self, name: &OsStr) -> Result<OwnedFd, Errno> {
        self.with_access(|| sys::openat(self, name, UNFOLLOWED | OFlags::PATH, Mode::empty()))
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        match sys::openat(self, name, LISTABLE, Mode::empty()) {
            Err(Errno::ACCESS) => Self::reopen(self.pin(name)?.as_fd(), self.access),
            opened => Ok(Self { fd: opened?, access: self.access }),
        }
    }

    /// The sorted names in the folder. Each handle can be listed only once.
    // Inlined, its buffer would be in every frame of a recursive walk.
    #[inline(never)]
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut entries = sys::RawDir::new(self, &mut buffer);
        let mut names = Vec::new();
        while let Some(entry) = entries.next() {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// The metadata of an entry, or `None` if there is no such entry.
    pub fn stat(&self, name: &OsStr) -> io::Result<Option<FileStat>> {
        match self.with_access(|| sys::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?.into())),
        }
    }

    pub fn kind(&self, name: &OsStr) -> io::Result<Option<FileKind>> {
        Ok(self.stat(name)?.map(|stat| stat.kind))
    }

    /// Whether something is at `path`. Only a hint: symlinks on the way are followed.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        sys::statat(self, path.as_ref(), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    pub fn may_read(&self, name: &OsStr, kind: FileKind) -> bool {
        let search =
            if kind == FileKind::Folder { sys::Access::EXEC_OK } else { sys::Access::empty() };
        kind == FileKind::Link
            || sys::accessat(self, name, sys::Access::READ_OK | search, AtFlags::empty()).is_ok()
    }

    pub fn open_file(&self, name: &OsStr) -> io::Result<File> {
        let stat = self.stat(name)?.ok_or(Errno::NOENT)?;
        if stat.kind != FileKind::File {
            return Err(io::Error::other("it is not a plain file"));
        }
        let open = || sys::openat(self, name, READABLE, Mode::empty());
        match open() {
            Err(Errno::ACCESS) if self.access == Access::Forced => {
                self.set_mode(name, stat.mode | 0o400)?;
                let file = open()?;
                sys::fchmod(&file, Mode::from_raw_mode(stat.mode))?;
                Ok(file.into())
            }
            file => Ok(file?.into()),
        }
    }

    pub fn read_link(&self, name: &OsStr) -> io::Result<OsString> {
        Ok(OsString::from_vec(sys::readlinkat(self, name, Vec::new())?.into_bytes()))
    }

    pub fn set_mode(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        Ok(set_mode(self.pin(name)?.as_fd(), |_| mode)?)
    }

    pub fn set_modified(&self, name: &OsStr, time: Timespec) -> io::Result<()> {
        Ok(sys::utimensat(self, name, &modified_at(time), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Creates an empty file, replacing whatever has this name.
    pub fn create_file(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let file = self.replace(name, || sys::openat(self, name, NEW_FILE, Mode::RUSR))?;
        sys::fchmod(&file, Mode::from_raw_mode(mode))?;
        Ok(file.into())
    }

    pub fn write(&self, name: &OsStr, mode: u32, content: &[u8]) -> io::Result<()> {
        self.create_file(name, mode)?.write_all(content)?;
        self.set_modified(name, now())
    }

    pub fn create_link(&self, name: &OsStr, target: &OsStr) -> io::Result<()> {
        self.replace(name, || sys::symlinkat(target, self, name))
    }

    /// Opens a subfolder. If the name is missing or is not a folder, a new folder replaces it.
    pub fn ensure(&self, name: &OsStr) -> io::Result<Self> {
        if self.kind(name)? != Some(FileKind::Folder) {
            self.replace(name, || sys::mkdirat(self, name, Mode::RWXU))?;
            self.set_mode(name, 0o755)?;
        }
        self.enter(name)
    }

    fn replace<T>(&self, name: &OsStr, create: impl Fn() -> Result<T, Errno>) -> io::Result<T> {
        match self.with_access(&create) {
            Err(Errno::EXIST) => {
                self.remove(name)?;
                Ok(self.with_access(&create)?)
            }
            created => Ok(created?),
        }
    }

    /// The folder that holds `path`, and the last name. A symlink on the way is `NotFound`.
    pub fn find_parent(self, path: &Path) -> io::Result<(Self, &OsStr)> {
        self.descend(path, |folder, name| match folder.enter(name) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => Err(Errno::NOENT.into()),
            entered => entered,
        })
    }

    /// As [`Self::find_parent`], making the folders on the way.
    pub fn make_parent(self, path: &Path) -> io::Result<(Self, &OsStr)> {
        self.descend(path, Self::ensure)
    }

    fn descend(
        mut self,
        path: &Path,
        step: impl Fn(&Self, &OsStr) -> io::Result<Self>,
    ) -> io::Result<(Self, &OsStr)> {
        let outside = || io::Error::other("the path does not lie in the workspace");
        let mut last = None;
        for component in path.components().filter(|component| *component != Component::CurDir) {
            let Component::Normal(name) = component else { return Err(outside()) };
            if let Some(parent) = last.replace(name) {
                self = step(&self, parent)?;
            }
        }
        Ok((self, last.ok_or_else(outside)?))
    }

    pub fn move_to(&self, name: &OsStr, other: &Self) -> io::Result<()> {
        Ok(self.with_access(|| sys::renameat(self, name, other, name))?)
    }

    /// Removes a file, symlink or empty folder. Returns false for a folder that is not empty.
    pub fn remove_if_empty(&self, name: &OsStr) -> io::Result<bool> {
        let unlink = |flags| self.with_access(|| sys::unlinkat(self, name, flags));
        let removed = match unlink(AtFlags::empty()) {
            Err(Errno::ISDIR) => unlink(AtFlags::REMOVEDIR),
            removed => removed,
        };
        match removed {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes whatever has this name, with everything below it.
    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        // The first attempt also restores this folder's own permissions, if they are in the way.
        if !self.remove_if_empty(name)? {
            crate::remove::tree_at(self.as_fd(), name.as_ref())?;
        }
        Ok(())
    }
}

fn with_access<T>(
    folder: BorrowedFd<'_>,
    access: Access,
    operation: impl Fn() -> Result<T, Errno>,
) -> Result<T, Errno> {
    match operation() {
        Err(Errno::ACCESS) if access == Access::Forced => {
            set_mode(folder, |mode| mode | 0o700)?;
            operation()
        }
        result => result,
    }
}

/// `fchmod` refuses an `O_PATH` handle and `fchmodat` follows symlinks, hence `/proc`.
fn set_mode(handle: BorrowedFd<'_>, change: impl FnOnce(u32) -> u32) -> Result<(), Errno> {
    let stat = FileStat::from(sys::fstat(handle)?);
    if stat.kind == FileKind::Link {
        return Err(Errno::LOOP);
    }
    let path = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
    sys::chmod(path, Mode::from_raw_mode(change(stat.mode)))
}

pub fn modified_at(time: Timespec) -> Timestamps {
    let last_access = Timespec { tv_sec: 0, tv_nsec: sys::UTIME_OMIT };
    Timestamps { last_access, last_modification: time }
}

/// The precise time. The kernel stamps files from a coarser clock, by which a file that nano
/// writes could look no newer than the agent's last build.
pub fn now() -> Timespec {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timespec { tv_sec: elapsed.as_secs() as _, tv_nsec: elapsed.subsec_nanos() as _ }
}

pub fn read_whole(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let size = FileStat::of(&file)?.size;
    if size > limit {
        let message = format!("it is larger than {}", crate::text::size(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let mut content = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut content)?;
    Ok(content)
}
