//! Emulation of `chmod`, `chown` and `utime`, which Landlock does not restrict. The broker makes
//! these calls for the caller, through a handle to a file that it has checked to be in the trial's
//! folders.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::process::{self, Pid};

/// The same on every architecture.
const SYS_FCHMODAT2: c_long = 452;

pub(super) const CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// A requested change to a file's mode, owner or times.
pub(super) struct MetadataChange {
    target: OwnedFd,
    attribute: Attribute,
}

/// The attribute to change, with its new value.
enum Attribute {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
}

impl MetadataChange {
    /// Decodes a system call and opens the file that it names.
    pub fn read(caller: Pid, call: c_long, [a, b, c, d, e, _]: [u64; 6]) -> io::Result<Self> {
        let caller = Caller(caller);
        let (target, attribute) = match call {
            libc::SYS_fchmod => (caller.descriptor(a as i32), Attribute::Mode(b)),
            libc::SYS_fchmodat => (caller.file(a as i32, b, 0), Attribute::Mode(c)),
            SYS_FCHMODAT2 => (caller.file(a as i32, b, d as i32), Attribute::Mode(c)),
            libc::SYS_fchown => (caller.descriptor(a as i32), Attribute::Owner(b, c)),
            libc::SYS_fchownat => (caller.file(a as i32, b, e as i32), Attribute::Owner(c, d)),
            libc::SYS_utimensat if b == 0 => (caller.descriptor(a as i32), caller.times(c, 1)?),
            libc::SYS_utimensat => (caller.file(a as i32, b, d as i32), caller.times(c, 1)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (caller.file(AT_FDCWD, a, 0), Attribute::Mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (caller.file(AT_FDCWD, a, 0), Attribute::Owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => {
                (caller.file(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW), Attribute::Owner(b, c))
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (caller.file(AT_FDCWD, a, 0), caller.times(b, 0)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utimes => (caller.file(AT_FDCWD, a, 0), caller.times(b, 1000)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat if b == 0 => (caller.descriptor(a as i32), caller.times(c, 1000)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (caller.file(a as i32, b, 0), caller.times(c, 1000)?),
            _ => return Err(Errno::NOSYS.into()),
        };
        Ok(Self { target: target?, attribute })
    }

    /// Makes the change if the file is in a writable folder, or is a pipe, a socket or an in-memory
    /// file.
    pub fn apply_within(self, writable: &[PathBuf]) -> io::Result<()> {
        let handle = format!("/proc/self/fd/{}", self.target.as_raw_fd());
        let path = std::fs::read_link(&handle)?;
        let is_nameless = |kind: &str| path.as_os_str().as_bytes().starts_with(kind.as_bytes());
        if !writable.iter().any(|folder| path.starts_with(folder))
            && !["pipe:", "socket:", "/memfd:"].into_iter().any(is_nameless)
        {
            return Err(Errno::PERM.into());
        }
        match self.attribute {
            Attribute::Mode(mode) => Ok(fs::chmod(handle, Mode::from_raw_mode(mode as u32))?),
            Attribute::Times(times) => Ok(fs::utimensat(CWD, handle, &times, AtFlags::empty())?),
            // tar and npm expect root to be able to give files away. They stay root's.
            Attribute::Owner(..) if process::geteuid().is_root() => Ok(()),
            Attribute::Owner(user, group) => {
                std::os::unix::fs::chown(handle, Some(user as u32), Some(group as u32))
            }
        }
    }
}

/// The thread that made the system call.
struct Caller(Pid);

impl Caller {
    fn descriptor(&self, fd: i32) -> io::Result<OwnedFd> {
        let name = if fd == AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = fs::open(format!("/proc/{}/{name}", self.0), flags, Mode::empty());
        Ok(opened.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })?)
    }

    /// Opens what the caller means by a folder's descriptor, a path and `AT_` flags.
    fn file(&self, folder: i32, path: u64, at_flags: i32) -> io::Result<OwnedFd> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let read = self.memory()?.read_at(&mut bytes, path).map_err(|_| Errno::FAULT)?;
        let end = memchr::memchr(0, &bytes[..read]).ok_or(Errno::NAMETOOLONG)?;
        let path = Path::new(std::ffi::OsStr::from_bytes(&bytes[..end]));
        if end == 0 && at_flags & AT_EMPTY_PATH != 0 {
            return self.descriptor(folder);
        }
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, at_flags & AT_SYMLINK_NOFOLLOW != 0);
        if path.is_relative() {
            return Ok(fs::openat(self.descriptor(folder)?, path, flags, Mode::empty())?);
        }
        // libc names open files this way, and here `self` would be the supervisor.
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"]
            .into_iter()
            .find_map(|prefix| path.strip_prefix(prefix).ok())
            .map(|rest| Path::new(&format!("/proc/{}/fd", self.0)).join(rest));
        Ok(fs::open(own.as_deref().unwrap_or(path), flags, Mode::empty())?)
    }

    /// Reads two times. Each is seconds, followed by a fraction in units of `nanoseconds` unless
    /// that is 0.
    fn times(&self, address: u64, nanoseconds: i64) -> io::Result<Attribute> {
        let mut times = [Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }; 2];
        if address != 0 {
            let mut words = [[0; 8]; 4];
            let width = if nanoseconds == 0 { 1 } else { 2 };
            let wanted = words[..2 * width].as_flattened_mut();
            self.memory()?.read_exact_at(wanted, address).map_err(|_| Errno::FAULT)?;
            let words = words.map(i64::from_ne_bytes);
            times = [0, width].map(|at| Timespec {
                tv_sec: words[at],
                tv_nsec: words[at + 1].saturating_mul(nanoseconds),
            });
        }
        Ok(Attribute::Times(Timestamps { last_access: times[0], last_modification: times[1] }))
    }

    fn memory(&self) -> io::Result<File> {
        File::open(format!("/proc/{}/mem", self.0))
    }
}
