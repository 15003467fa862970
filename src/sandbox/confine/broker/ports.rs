//! Giving a command the fixed port that it asks for, or a free one if something outside has it.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, sockopt};

/// The fixed ports that this sandbox has reserved against all others on the host.
///
/// The kernel lets two sockets bind to one port with `SO_REUSEADDR`, and refuses only the second
/// `listen`, when it is too late to move. So a sandbox first takes an abstract socket that is named
/// after the port, which the kernel frees when the supervisor ends.
#[derive(Default)]
pub(super) struct PortReservations(pub HashMap<u16, UnixDatagram>);

impl PortReservations {
    /// Binds the sandbox's first socket on a port. Returns whether it had to be moved to another.
    pub fn bind(&mut self, socket: &OwnedFd, wanted: SocketAddrV4) -> Result<bool> {
        if self.reserve(wanted.port()) {
            match bind_unshared(socket, wanted) {
                Err(Errno::ADDRINUSE) => {}
                outcome => return outcome.map(|()| false),
            }
        }
        bind_unshared(socket, SocketAddrV4::new(*wanted.ip(), 0)).map(|()| true)
    }

    fn reserve(&mut self, port: u16) -> bool {
        if self.0.contains_key(&port) {
            return true;
        }
        let name = SocketAddr::from_abstract_name(format!("nano-port-{port}"));
        let lock = name.and_then(|name| UnixDatagram::bind_addr(&name));
        lock.map(|lock| self.0.insert(port, lock)).is_ok()
    }
}

/// Binds without `SO_REUSEPORT`, with which the socket could share a listener's connections.
pub(super) fn bind_unshared(socket: &OwnedFd, address: SocketAddrV4) -> Result<()> {
    let shares = sockopt::socket_reuseport(socket)?;
    sockopt::set_socket_reuseport(socket, false)?;
    let outcome = match address.port() {
        0 => bind_to_free_port(socket, address),
        _ => net::bind(socket, &address),
    };
    sockopt::set_socket_reuseport(socket, shares).and(outcome)
}

/// A socket gives up a port that the kernel chose when it is shut down, and can then get another
/// unseen. It keeps one that was named until it is closed.
fn bind_to_free_port(socket: &OwnedFd, address: SocketAddrV4) -> Result<()> {
    const ATTEMPTS: usize = 16;
    let kind = sockopt::socket_type(socket)?;
    let attempt = || {
        let probe = net::socket_with(AddressFamily::INET, kind, SocketFlags::CLOEXEC, None)?;
        net::bind(&probe, &address)?;
        let free = net::getsockname(probe)?;
        net::bind(socket, &free)
    };
    let mut attempts = std::iter::repeat_with(attempt).take(ATTEMPTS);
    attempts.find(|outcome| *outcome != Err(Errno::ADDRINUSE)).unwrap_or(Err(Errno::ADDRINUSE))
}
