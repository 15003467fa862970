//! Blocking signals, and waiting for child processes and file descriptors.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::checked;

pub(super) fn no_signals() -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: all zeroes is a valid set, and `sigemptyset` only writes to it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        set.assume_init()
    }
}

pub(super) fn all_signals() -> libc::sigset_t {
    let mut set = no_signals();
    // SAFETY: the set is initialised.
    unsafe { libc::sigfillset(&mut set) };
    set
}

/// Blocks every signal, in this process and in those that it forks.
pub(super) fn block_all() {
    // SAFETY: neither call installs a handler. An inherited "ignore" would discard exit statuses.
    unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &all_signals(), std::ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// A descriptor that becomes readable when a child process exits or stops.
pub(super) struct ChildEvents(OwnedFd);

impl ChildEvents {
    pub fn new() -> io::Result<Self> {
        let mut set = no_signals();
        // SAFETY: the set is initialised, and the new descriptor has no other owner.
        unsafe {
            libc::sigaddset(&mut set, libc::SIGCHLD);
            let fd = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            checked(fd)?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    pub fn clear(&self) {
        let _ = rustix::io::read(self, &mut [0; size_of::<libc::signalfd_siginfo>()]);
    }

    pub fn wait(&self, timeout: Duration) {
        wait_for(&mut [PollFd::new(self, PollFlags::IN)], Some(timeout));
        self.clear();
    }
}

impl AsFd for ChildEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until a descriptor is ready or the time is up, and returns which ones are ready.
pub(super) fn wait_for(descriptors: &mut [PollFd], timeout: Option<Duration>) -> Vec<bool> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let _ = poll(descriptors, timeout.as_ref());
    descriptors.iter().map(|descriptor| !descriptor.revents().is_empty()).collect()
}
