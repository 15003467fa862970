//! Emulation of `chmod`, `chown` and `utime`, which Landlock does not restrict, and of `truncate`,
//! which it restricts only from Linux 6.2. The broker makes these calls for the caller, through a
//! handle to a file that it has checked to be in the trial's folders.

use std::io;
use std::os::unix::ffi::OsStrExt;

use libc::{AT_FDCWD, c_long};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::process;

use super::caller::{Caller, FileHandle};
use super::notifications::Call;
use super::policy::Policy;
use crate::sandbox::refusal::{Refusal, RefusalLog};

/// The same on every architecture.
const SYS_FCHMODAT2: c_long = 452;

pub(in crate::sandbox::confine) const CALLS: &[c_long] = &[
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

/// A requested change to a file's mode, owner, times or length.
pub(super) struct MetadataChange {
    target: FileHandle,
    attribute: Attribute,
}

/// The attribute to change, with its new value.
enum Attribute {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
    Length(u64),
}

impl MetadataChange {
    /// Decodes a system call and opens the file that it names.
    pub fn read(call: &Call) -> io::Result<Self> {
        let Call { caller, arguments: [a, b, c, d, e, _], .. } = *call;
        let (target, attribute) = match call.number {
            libc::SYS_truncate => (caller.file(AT_FDCWD, a, 0), Attribute::Length(b)),
            libc::SYS_fchmod => (caller.descriptor(a as i32), Attribute::Mode(b)),
            libc::SYS_fchmodat => (caller.file(a as i32, b, 0), Attribute::Mode(c)),
            SYS_FCHMODAT2 => (caller.file(a as i32, b, d as i32), Attribute::Mode(c)),
            libc::SYS_fchown => (caller.descriptor(a as i32), Attribute::Owner(b, c)),
            libc::SYS_fchownat => (caller.file(a as i32, b, e as i32), Attribute::Owner(c, d)),
            libc::SYS_utimensat if b == 0 => (caller.descriptor(a as i32), times(caller, c, 1)?),
            libc::SYS_utimensat => (caller.file(a as i32, b, d as i32), times(caller, c, 1)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (caller.file(AT_FDCWD, a, 0), Attribute::Mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (caller.file(AT_FDCWD, a, 0), Attribute::Owner(b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => {
                (caller.file(AT_FDCWD, a, libc::AT_SYMLINK_NOFOLLOW), Attribute::Owner(b, c))
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utime => (caller.file(AT_FDCWD, a, 0), times(caller, b, 0)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_utimes => (caller.file(AT_FDCWD, a, 0), times(caller, b, 1000)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat if b == 0 => (caller.descriptor(a as i32), times(caller, c, 1000)?),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_futimesat => (caller.file(a as i32, b, 0), times(caller, c, 1000)?),
            _ => return Err(Errno::NOSYS.into()),
        };
        Ok(Self { target: target?, attribute })
    }

    /// Makes the change if the file is in a writable folder, or is a pipe, a socket or an in-memory
    /// file.
    pub fn apply(self, policy: &Policy, refusals: &RefusalLog) -> io::Result<()> {
        let handle = self.target.path();
        let path = self.target.location()?;
        let is_nameless = |kind: &str| path.as_os_str().as_bytes().starts_with(kind.as_bytes());
        if !policy.owns(&path) && !["pipe:", "socket:", "/memfd:"].into_iter().any(is_nameless) {
            return Err(refusals.note(Refusal::Write(path.to_string_lossy().into()), Errno::PERM));
        }
        match self.attribute {
            Attribute::Mode(mode) => Ok(fs::chmod(handle, Mode::from_raw_mode(mode as u32))?),
            Attribute::Times(times) => Ok(fs::utimensat(CWD, handle, &times, AtFlags::empty())?),
            Attribute::Length(_) if !std::fs::metadata(&handle)?.is_file() => {
                Err(Errno::INVAL.into())
            }
            Attribute::Length(length) => {
                // Without `NONBLOCK`, a command that has a lease on the file could stall the broker.
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                Ok(fs::ftruncate(fs::open(handle, flags, Mode::empty())?, length)?)
            }
            // tar and npm expect root to be able to give files away. They stay root's.
            Attribute::Owner(..) if process::geteuid().is_root() => Ok(()),
            Attribute::Owner(user, group) => {
                std::os::unix::fs::chown(handle, Some(user as u32), Some(group as u32))
            }
        }
    }
}

/// Reads two times. Each is seconds, followed by a fraction in units of `nanoseconds` unless that
/// is 0.
fn times(caller: Caller, address: u64, nanoseconds: i64) -> io::Result<Attribute> {
    let mut times = [Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW }; 2];
    if address != 0 {
        let mut words = [[0; 8]; 4];
        let width = if nanoseconds == 0 { 1 } else { 2 };
        caller.read(address, words[..2 * width].as_flattened_mut())?;
        let words = words.map(i64::from_ne_bytes);
        times = [0, width].map(|at| Timespec {
            tv_sec: words[at],
            tv_nsec: words[at + 1].saturating_mul(nanoseconds),
        });
    }
    Ok(Attribute::Times(Timestamps { last_access: times[0], last_modification: times[1] }))
}
