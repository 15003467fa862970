//! Letting one oracle have the host's ports to itself, against the trials of every run of nano.
//!
//! Each claim is an abstract unix socket. Like a port, its name is shared by all users in one network
//! namespace, and is free again when its process dies.

use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

/// The number of names for shared claims, and so the most that can exist at once.
const SHARED_NAMES: usize = 4096;
/// A socket's whole name has at most 107 bytes.
const MAX_GROUP_BYTES: usize = 80;
const EXCLUSIVE: &str = "exclusive";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How some commands use the host's ports.
#[derive(Clone, Copy)]
pub(super) enum PortUse {
    Shared,
    Exclusive,
}

/// A trial's use of the host's ports, which ends when this is dropped. Its holder must not wait for
/// another trial.
pub(super) struct PortClaim {
    _name: UnixDatagram,
}

impl PortClaim {
    /// Waits for the claims that conflict with this one. Fails on a host without abstract sockets.
    pub async fn take(kind: PortUse) -> io::Result<Self> {
        let probe = UnixDatagram::unbound()?;
        let is_taken = |name: &str| address(name).and_then(|it| probe.connect_addr(&it)).is_ok();
        loop {
            // Each side takes its own name before it looks for the other's, so one always sees both.
            let name = match kind {
                PortUse::Shared => fastrand::usize(..SHARED_NAMES).to_string(),
                PortUse::Exclusive => EXCLUSIVE.to_owned(),
            };
            match (UnixDatagram::bind_addr(&address(&name)?), kind) {
                (Err(error), _) if error.kind() != ErrorKind::AddrInUse => return Err(error),
                (Ok(_name), PortUse::Shared) if !is_taken(EXCLUSIVE) => return Ok(Self { _name }),
                (Ok(_name), PortUse::Exclusive) => {
                    for shared in 0..SHARED_NAMES {
                        while is_taken(&shared.to_string()) {
                            tokio::time::sleep(POLL_INTERVAL).await;
                        }
                    }
                    return Ok(Self { _name });
                }
                _ => {}
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Runs with different values of `NANO_PORT_GROUP` never wait for each other.
fn address(name: &str) -> io::Result<SocketAddr> {
    let group = std::env::var("NANO_PORT_GROUP").unwrap_or_default();
    let group = crate::text::tail(&group, MAX_GROUP_BYTES);
    SocketAddr::from_abstract_name(format!("nano-ports-{group}-{name}"))
}
