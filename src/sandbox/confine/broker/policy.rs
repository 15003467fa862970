//! What the broker lets one sandbox's commands do.

use std::path::{Path, PathBuf};

use crate::sandbox::confine::landlock;
use crate::sandbox::protocol::SandboxPlan;

/// The mask for the kind of a socket. The other bits of its type are flags.
pub(in crate::sandbox::confine) const SOCKET_KIND: i32 = 0xF;

/// The part of a sandbox's plan that the broker enforces.
pub(in crate::sandbox::confine) struct Policy {
    pub network: bool,
    pub unix_sockets: UnixSockets,
    writable: [PathBuf; 3],
}

/// Which unix sockets commands can reach, and what decides it.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sandbox::confine) enum UnixSockets {
    /// Only the sandbox's own, and the broker need not look at them.
    JudgedByLandlock,
    /// Only the sandbox's own.
    JudgedByBroker,
    /// The host's too, because the task has asked for that.
    Open,
}

impl Policy {
    pub fn new(plan: &SandboxPlan) -> Self {
        let unix_sockets = match plan.unix_sockets {
            _ if plan.landlock_abi >= landlock::SOCKET_FILES_ABI => UnixSockets::JudgedByLandlock,
            true => UnixSockets::Open,
            false => UnixSockets::JudgedByBroker,
        };
        let writable = [&plan.workspace, &plan.home, &plan.tmp].map(PathBuf::clone);
        Self { network: plan.network, unix_sockets, writable }
    }

    /// Whether any `connect` may have to be refused. A filter cannot tell a socket's family from its
    /// descriptor, so the broker must then make all of them.
    pub fn judges_connections(&self) -> bool {
        !self.network || self.unix_sockets == UnixSockets::JudgedByBroker
    }

    /// A datagram can be sent to any address with no `connect`, where the broker does not see it.
    pub fn allows_unix_kind(&self, kind: i32) -> bool {
        self.unix_sockets != UnixSockets::JudgedByBroker
            || [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(&kind)
    }

    /// Whether a path with no symlinks is in the workspace, HOME or TMPDIR.
    pub fn owns(&self, path: &Path) -> bool {
        self.writable.iter().any(|folder| path.starts_with(folder))
    }
}
