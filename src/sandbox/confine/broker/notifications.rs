//! Receiving the system calls that the seccomp filter sends to the broker, and answering them.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::process::Pid;

use super::caller::Caller;
use crate::sandbox::checked;

/// The broker's end of the seccomp filter.
pub(in crate::sandbox::confine) struct Notifications {
    pub listener: OwnedFd,
    /// Whether a signal can interrupt a call that the broker is already making. The caller then
    /// makes it again.
    pub calls_can_repeat: bool,
}

/// A system call whose caller waits for an answer.
#[derive(Clone)]
pub(super) struct Call {
    pub caller: Caller,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    id: u64,
    source: Arc<Notifications>,
}

/// The broker's response to a system call that it allows.
pub(super) enum Response {
    /// The broker has made the call itself.
    Done,
    /// Let the kernel make the call.
    Proceed,
    /// Return this socket to the caller.
    Descriptor { socket: Arc<OwnedFd>, close_on_exec: bool },
    /// Another thread will answer.
    Later,
}

impl Notifications {
    /// Waits for the next call. Returns `None` if the listener is broken.
    pub(super) fn receive(self: &Arc<Self>) -> Option<Call> {
        loop {
            // SAFETY: all zeroes is a valid notification, and what the kernel asks for.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                Ok(_) => {
                    return Some(Call {
                        caller: Caller(Pid::from_raw(call.pid as i32)?),
                        number: call.data.nr.into(),
                        arguments: call.data.args,
                        id: call.id,
                        source: self.clone(),
                    });
                }
                // The caller died first.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(_) => return None,
            }
        }
    }

    fn control<T>(&self, request: libc::Ioctl, value: &mut T) -> io::Result<i64> {
        let value = std::ptr::from_mut(value);
        // SAFETY: each request in this file is given a live value of the type that it is defined with.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, value) })
    }
}

impl Call {
    /// An argument of type `int`, whose upper half the kernel ignores.
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Whether this may be a call that the broker has made already.
    pub fn may_be_repeated(&self) -> bool {
        self.source.calls_can_repeat
    }

    /// Fails unless the caller is still waiting. Only then was its process id still its own when
    /// something was opened by it.
    pub fn check_waiting(&self) -> io::Result<()> {
        self.source.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id }).map(drop)
    }

    /// Gives the caller a descriptor without answering it, and returns the descriptor's number.
    pub fn give(&self, socket: &OwnedFd, close_on_exec: bool) -> io::Result<i32> {
        self.add_fd(socket, close_on_exec, 0)
    }

    fn add_fd(
        &self,
        socket: &OwnedFd,
        close_on_exec: bool,
        flags: libc::c_ulong,
    ) -> io::Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: flags as u32,
            srcfd: socket.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        Ok(self.source.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)? as i32)
    }

    pub fn reply(&self, answer: io::Result<Response>) {
        let mut response = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        let outcome = match answer {
            Ok(Response::Later) => return,
            Ok(Response::Done) => Ok(()),
            Ok(Response::Proceed) => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(())
            }
            // The caller may close the socket at once, so the broker's descriptor goes first.
            Ok(Response::Descriptor { socket, close_on_exec }) if !self.may_be_repeated() => {
                self.give(&socket, close_on_exec).map(|fd| response.val = fd.into())
            }
            // A signal between two steps would leave the caller a socket that it does not know of.
            Ok(Response::Descriptor { socket, close_on_exec }) => {
                match self.add_fd(&socket, close_on_exec, libc::SECCOMP_ADDFD_FLAG_SEND) {
                    Ok(_) => return,
                    Err(error) => Err(error),
                }
            }
            Err(error) => Err(error),
        };
        response.error =
            outcome.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EPERM), |()| 0);
        let _ = self.source.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }
}
