//! The things that a sandbox refuses, and what a user can do about each.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// The most refusals of one kind that are kept.
const MAX_OF_A_KIND: usize = 3;

/// Something that a command tried, and that would have worked outside the sandbox. It displays as a
/// clause that says what was refused and what to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refusal {
    Network(SocketAddrV4),
    /// The use of the network, when the address is not known.
    AnyNetwork,
    /// A connection to a loopback port on which a process outside listens.
    HostService(u16),
    /// A fixed port that was in use outside, so that the command got another.
    PortTaken(u16),
    Udp,
    Ipv6,
    /// A connection to a unix socket outside. An abstract name starts with `@`.
    HostSocket(String),
    UnixDatagram,
    Tracing,
    SharedIpc,
    HostTmp(String),
    Read(String),
    Write(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NETWORK: &str = "if the task needs that, set `network: true`";
        const NAMESPACES: &str = "if the task needs that, use a host with the `namespaces` tier";
        match self {
            Self::Network(address) => write!(f, "a connection to {address}; {NETWORK}"),
            Self::AnyNetwork => {
                write!(f, "the network; fetch what is needed in `setup`, or set `network: true`")
            }
            Self::HostService(port) => write!(
                f,
                "a connection to port {port}, where a process outside the sandbox listens; start \
                 the server in the oracle, or set `network: true`"
            ),
            Self::PortTaken(port) => write!(
                f,
                "port {port}, which is in use outside the sandbox, and gave another in its place; \
                 if the task needs exactly that port, set `serial: true`"
            ),
            Self::Udp => write!(f, "to send a UDP datagram; {NETWORK}"),
            Self::Ipv6 => write!(f, "an IPv6 socket; use 127.0.0.1, or set `network: true`"),
            Self::HostSocket(name) => write!(
                f,
                "a connection to the unix socket {name}, which is outside the sandbox; start the \
                 server in the oracle, with its socket in $TMPDIR"
            ),
            Self::UnixDatagram => write!(
                f,
                "a unix datagram socket; if the task needs one, set `unix_sockets: true`, which \
                 opens the host's sockets too"
            ),
            Self::Tracing => write!(f, "ptrace, as debuggers and LeakSanitizer use; {NAMESPACES}"),
            Self::SharedIpc => write!(f, "System V IPC or a message queue; {NAMESPACES}"),
            Self::HostTmp(path) => write!(f, "{path}; use $TMPDIR in place of /tmp"),
            Self::Read(path) => {
                write!(f, "access to {path}; if commands must read it, pass `--allow-read`")
            }
            Self::Write(path) => write!(
                f,
                "a change to {path}; commands can change only the workspace, $HOME and $TMPDIR"
            ),
        }
    }
}

/// The refusals of one sandbox so far, with only the first few of each kind.
#[derive(Default)]
pub(super) struct RefusalLog(Mutex<BTreeSet<Refusal>>);

impl RefusalLog {
    pub fn add(&self, refusal: Refusal) {
        let mut refusals = self.lock();
        let kind = std::mem::discriminant(&refusal);
        if refusals.iter().filter(|it| std::mem::discriminant(*it) == kind).count() < MAX_OF_A_KIND
        {
            refusals.insert(refusal);
        }
    }

    /// Adds a refusal, and returns the error that the command gets.
    pub fn note(&self, refusal: Refusal, error: Errno) -> io::Error {
        self.add(refusal);
        error.into()
    }

    pub fn remove(&self, refusal: &Refusal) {
        self.lock().remove(refusal);
    }

    pub fn all(&self) -> Vec<Refusal> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<Refusal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
