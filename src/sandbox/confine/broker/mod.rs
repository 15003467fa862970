//! The broker, an unconfined thread of the supervisor that decides on the system calls that
//! Landlock cannot restrict.
//!
//! A call goes on to the kernel only if it was judged by its registers alone, or if Landlock judges
//! it too. Any other is made here instead, since its caller could change its memory or swap a
//! descriptor after the check.

mod address;
mod caller;
mod connect;
mod held;
mod listener;
mod metadata;
mod notifications;
mod policy;
mod ports;
mod processes;
mod sockets;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use rustix::io::Errno;
use rustix::process::{self, Pid};

use self::address::Address;
use self::listener::OwnListener;
pub(super) use self::metadata::CALLS as METADATA_CALLS;
use self::metadata::MetadataChange;
pub(super) use self::notifications::Notifications;
use self::notifications::{Call, Response};
pub(super) use self::policy::{Policy, SOCKET_KIND, UnixSockets};
use self::sockets::Sockets;
use crate::sandbox::protocol::SandboxPlan;
use crate::sandbox::refusal::Refusal;

/// A handle to the broker thread.
pub(in crate::sandbox) struct Broker {
    pub(super) thread: Pid,
    notifications: mpsc::Sender<Notifications>,
    sockets: Arc<Sockets>,
}

impl Broker {
    /// Fails on a host where the broker could not keep a command from the network.
    pub(super) fn check_allowed() -> io::Result<()> {
        sockets::check_loopback()
    }

    pub(super) fn start(plan: &SandboxPlan) -> io::Result<Self> {
        let sockets = Arc::new(Sockets::new(Policy::new(plan)));
        let shared = sockets.clone();
        let (notifications, receiver) = mpsc::channel::<Notifications>();
        let (id_sender, id_receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _ = id_sender.send(rustix::thread::gettid());
            let Ok(notifications) = receiver.recv().map(Arc::new) else { return };
            while let Some(call) = notifications.receive() {
                call.reply(decide(&shared, &call));
            }
        })?;
        Ok(Self { thread: id_receiver.recv().map_err(io::Error::other)?, notifications, sockets })
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.sockets.policy
    }

    /// Passes the filter's calls to the thread, which then starts to handle them.
    pub(super) fn serve(&self, notifications: Notifications) {
        let _ = self.notifications.send(notifications);
    }

    /// Lets commands connect to a listener that the supervisor has made.
    pub fn admit(&self, listener: &OwnedFd) -> io::Result<()> {
        self.sockets.add_listener(OwnListener::new(listener, Address::of(listener)?, None)?);
        Ok(())
    }

    /// What commands have been refused so far.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.sockets.refusals.all()
    }
}

fn decide(sockets: &Arc<Sockets>, call: &Call) -> io::Result<Response> {
    let refuse = |refusal, error| Err(sockets.refusals.note(refusal, error));
    match call.number {
        _ if call.caller.0 == process::getpid() => Ok(Response::Proceed),
        libc::SYS_socket => sockets.create(call),
        libc::SYS_socketpair => sockets::datagram_pair(call),
        libc::SYS_bind => sockets.bind(call),
        libc::SYS_listen => sockets.listen(call),
        libc::SYS_getsockname => sockets.name(call),
        libc::SYS_connect => connect::connect(sockets, call),
        libc::SYS_ptrace => refuse(Refusal::Tracing, Errno::PERM),
        libc::SYS_shmget | libc::SYS_semget | libc::SYS_msgget | libc::SYS_mq_open => {
            refuse(Refusal::SharedIpc, Errno::PERM)
        }
        libc::SYS_kill if call.int(0) < 0 => {
            processes::signal_many(call.caller.0, call.int(0), call.int(1))
        }
        libc::SYS_setpriority | libc::SYS_ioprio_set => processes::only_in_sandbox(call.int(1)),
        number if number == libc::SYS_truncate || METADATA_CALLS.contains(&number) => {
            let change = MetadataChange::read(call)?;
            call.check_waiting()?;
            change.apply(&sockets.policy, &sockets.refusals).map(|()| Response::Done)
        }
        _ => processes::only_in_sandbox(call.int(0)),
    }
}
