//! The broker, an unconfined thread of the supervisor that decides on the system calls that
//! Landlock cannot restrict.
//!
//! A call goes on to the kernel only if it was judged by its registers alone. One with a pointer is
//! made here instead, since its caller could change the memory after the check.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Shutdown, SocketFlags, SocketType};
use rustix::process::{self, Pid};

use super::seccomp::SOCKET_KIND;
use super::{landlock, metadata};
use crate::sandbox::checked;
use crate::sandbox::process_tree::{self, ProcessTree};
use crate::sandbox::protocol::SandboxPlan;

/// A handle to the broker thread.
pub(super) struct Broker {
    pub thread: Pid,
    listener: mpsc::Sender<OwnedFd>,
}

impl Broker {
    pub fn start(plan: &SandboxPlan) -> io::Result<Self> {
        let writable = [&plan.workspace, &plan.home, &plan.tmp].map(PathBuf::clone);
        if !plan.network && plan.landlock_abi >= landlock::MIN_ABI {
            loopback_socket(libc::SOCK_STREAM)?;
        }
        let (listener, listener_receiver) = mpsc::channel();
        let (id_sender, id_receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _ = id_sender.send(rustix::thread::gettid());
            if let Ok(listener) = listener_receiver.recv() {
                CallHandler { listener, writable }.serve();
            }
        })?;
        Ok(Self { thread: id_receiver.recv().map_err(io::Error::other)?, listener })
    }

    /// Passes the seccomp listener to the thread, which then starts to handle calls.
    pub fn listen(self, listener: OwnedFd) {
        let _ = self.listener.send(listener);
    }
}

/// The broker's response to a system call that it allows.
enum Response {
    /// The broker has made the call itself.
    Done,
    /// Let the kernel make the call.
    Proceed,
    /// Return this socket to the caller.
    Descriptor { socket: OwnedFd, close_on_exec: bool },
}

/// The state of the broker thread: the seccomp listener and the folders that commands may change.
struct CallHandler {
    listener: OwnedFd,
    writable: [PathBuf; 3],
}

impl CallHandler {
    fn serve(&self) {
        loop {
            // SAFETY: all zeroes is a valid notification, and what the kernel asks for.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                Ok(()) => self.reply(call.id, self.decide(&call)),
                // The caller died first.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
                Err(_) => return,
            }
        }
    }

    fn decide(&self, call: &libc::seccomp_notif) -> io::Result<Response> {
        let [first, second, ..] = call.data.args.map(|argument| argument as i32);
        let caller = Pid::from_raw(call.pid as i32).ok_or(Errno::SRCH)?;
        match libc::c_long::from(call.data.nr) {
            libc::SYS_socket => Ok(Response::Descriptor {
                socket: loopback_socket(second)?,
                close_on_exec: second & libc::SOCK_CLOEXEC != 0,
            }),
            libc::SYS_kill if caller == process::getpid() => Ok(Response::Proceed),
            libc::SYS_kill if first < 0 => signal_many(caller, first, second),
            libc::SYS_setpriority | libc::SYS_ioprio_set => only_in_sandbox(second),
            number if metadata::CALLS.contains(&number) => {
                let change = metadata::MetadataChange::read(caller, number, call.data.args)?;
                // What was read is the caller's only if it is still waiting.
                self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
                change.apply_within(&self.writable).map(|()| Response::Done)
            }
            _ => only_in_sandbox(first),
        }
    }

    fn reply(&self, id: u64, answer: io::Result<Response>) {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        let outcome = match answer {
            Ok(Response::Done) => Ok(()),
            Ok(Response::Proceed) => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(())
            }
            Ok(Response::Descriptor { socket, close_on_exec }) => {
                let mut add_fd = libc::seccomp_notif_addfd {
                    id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: socket.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                match self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut add_fd) {
                    Ok(()) => return,
                    failed => failed,
                }
            }
            Err(error) => Err(error),
        };
        response.error =
            outcome.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EPERM), |()| 0);
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    fn control<T>(&self, request: libc::Ioctl, value: &mut T) -> io::Result<()> {
        let value = std::ptr::from_mut(value);
        // SAFETY: each request above is given a live value of the type that it is defined with.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, value) }).map(drop)
    }
}

/// Creates an IPv4 socket that is bound to the device `lo`. Changing that needs a capability.
fn loopback_socket(kind: i32) -> io::Result<OwnedFd> {
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, kind & libc::SOCK_NONBLOCK != 0);
    let kind = SocketType::from_raw((kind & SOCKET_KIND) as _);
    let socket = net::socket_with(AddressFamily::INET, kind, flags, None)?;
    let set = |level, name, value: &[u8]| {
        let fd = socket.as_raw_fd();
        let length = value.len() as libc::socklen_t;
        // SAFETY: the length is that of the value.
        checked(unsafe { libc::setsockopt(fd, level, name, value.as_ptr().cast(), length) })
    };
    set(libc::SOL_SOCKET, libc::SO_BINDTODEVICE, b"lo")?;
    if kind == SocketType::STREAM {
        // A connection to another host can only time out; this makes it seconds, not minutes.
        set(libc::IPPROTO_TCP, libc::TCP_SYNCNT, &1i32.to_ne_bytes())?;
        return Ok(socket);
    }
    // A datagram can name its own device, so this socket can never send. It serves libc, which
    // connects one to each address of `localhost`, and so learns to put 127.0.0.1 before ::1.
    match net::shutdown(&socket, Shutdown::Write) {
        // Linux shuts the socket down even when it reports that it is not connected.
        Ok(()) | Err(Errno::NOTCONN) => Ok(socket),
        Err(error) => Err(error.into()),
    }
}

/// Allows a call only if its target process is in the sandbox.
fn only_in_sandbox(target: i32) -> io::Result<Response> {
    match Pid::from_raw(target.max(0)).and_then(process_tree::is_descendant) {
        Some(true) => Ok(Response::Proceed),
        Some(false) => Err(Errno::PERM.into()),
        None => Err(Errno::SRCH.into()),
    }
}

/// Handles `kill` of a process group, or of -1, which here means the sandbox's other commands.
fn signal_many(caller: Pid, target: i32, signal: i32) -> io::Result<Response> {
    let mut process_tree = ProcessTree::default();
    let nobody = HashSet::new();
    let mut descendants = process_tree.descendants(&nobody);
    if target != -1 {
        let group = target.checked_neg().and_then(Pid::from_raw);
        let is_ours = descendants.any(|descendant| descendant.group == group);
        return if is_ours { Ok(Response::Proceed) } else { Err(Errno::SRCH.into()) };
    }
    for descendant in descendants {
        if !Path::new(&format!("/proc/{}/task/{caller}", descendant.pid)).exists() {
            // SAFETY: no memory is involved.
            unsafe { libc::kill(descendant.pid.as_raw_pid(), signal) };
        }
    }
    Ok(Response::Done)
}
