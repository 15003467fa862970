//! Reaching the memory and the files of the thread that made a system call, through `/proc`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use crate::sandbox::descriptors::socket_inode;

/// The thread that made a system call.
#[derive(Clone, Copy)]
pub(super) struct Caller(pub Pid);

/// A file that is open only as a name. It stays the same file whatever happens to its path, so what
/// is checked is what is used.
pub(super) struct FileHandle(OwnedFd);

impl Caller {
    pub fn memory(self) -> io::Result<File> {
        File::open(format!("/proc/{}/mem", self.0))
    }

    pub fn writable_memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(format!("/proc/{}/mem", self.0))
    }

    pub fn read(self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        Ok(self.memory()?.read_exact_at(bytes, address).map_err(|_| Errno::FAULT)?)
    }

    /// The inode of one of the caller's sockets.
    pub fn socket_inode(self, fd: i32) -> io::Result<u64> {
        let link = fs::readlink(format!("/proc/{}/fd/{fd}", self.0), Vec::new());
        Ok(socket_inode(link.map_err(missing_descriptor)?.as_bytes()).ok_or(Errno::NOTSOCK)?)
    }

    /// Duplicates one of the caller's descriptors. It needs Linux 6.9, and containers deny it.
    pub fn duplicate(self, fd: i32) -> io::Result<OwnedFd> {
        const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
        let thread = process::pidfd_open(self.0, PIDFD_THREAD)?;
        Ok(process::pidfd_getfd(thread, fd, PidfdGetfdFlags::empty())?)
    }

    pub fn descriptor(self, fd: i32) -> io::Result<FileHandle> {
        let name = if fd == AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = fs::open(format!("/proc/{}/{name}", self.0), flags, Mode::empty());
        Ok(FileHandle(opened.map_err(missing_descriptor)?))
    }

    /// Like [`Self::open`], for a path at this address of the caller's memory.
    pub fn file(self, folder: i32, path: u64, at_flags: i32) -> io::Result<FileHandle> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let read = self.memory()?.read_at(&mut bytes, path).map_err(|_| Errno::FAULT)?;
        let end = memchr::memchr(0, &bytes[..read]).ok_or(Errno::NAMETOOLONG)?;
        if end == 0 && at_flags & AT_EMPTY_PATH != 0 {
            return self.descriptor(folder);
        }
        self.open(folder, OsStr::from_bytes(&bytes[..end]).as_ref(), at_flags)
    }

    /// Opens what the caller means by a folder's descriptor, a path and `AT_` flags.
    pub fn open(self, folder: i32, path: &Path, at_flags: i32) -> io::Result<FileHandle> {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, at_flags & AT_SYMLINK_NOFOLLOW != 0);
        if path.is_relative() {
            let folder = self.descriptor(folder)?;
            return Ok(FileHandle(fs::openat(folder.0, path, flags, Mode::empty())?));
        }
        // libc names open files this way, and here `self` would be the supervisor.
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"]
            .into_iter()
            .find_map(|prefix| path.strip_prefix(prefix).ok())
            .map(|rest| Path::new(&format!("/proc/{}/fd", self.0)).join(rest));
        Ok(FileHandle(fs::open(own.as_deref().unwrap_or(path), flags, Mode::empty())?))
    }
}

impl FileHandle {
    /// A path by which the broker reaches exactly this file.
    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// Where the file is, with no symlinks.
    pub fn location(&self) -> io::Result<PathBuf> {
        std::fs::read_link(self.path())
    }
}

fn missing_descriptor(error: Errno) -> Errno {
    if error == Errno::NOENT { Errno::BADF } else { error }
}
