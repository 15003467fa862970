//! Knowing which listening sockets are the sandbox's own, without keeping them open.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{Timespec, epoll};

use super::address::Address;

/// A socket on which a command listens, or has listened.
pub(super) struct OwnListener {
    pub inode: u64,
    /// Where it really listens.
    pub address: Address,
    /// The port that commands know it by.
    pub port: Option<u16>,
    /// An epoll set that contains only this socket. The kernel removes the socket when its last
    /// descriptor is closed.
    watch: OwnedFd,
}

impl OwnListener {
    /// `port` is `None` if commands know it by its real address.
    pub fn new(socket: &OwnedFd, address: Address, port: Option<u16>) -> io::Result<Self> {
        let watch = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&watch, socket, epoll::EventData::new_u64(0), epoll::EventFlags::HUP)?;
        let inode = rustix::fs::fstat(socket)?.st_ino;
        Ok(Self { inode, port: port.or(address.endpoint().port()), address, watch })
    }

    /// Whether the socket is neither closed nor shut down.
    pub fn is_listening(&self) -> bool {
        let mut events = Vec::with_capacity(1);
        let buffer = rustix::buffer::spare_capacity(&mut events);
        let members = format!("/proc/self/fdinfo/{}", self.watch.as_raw_fd());
        epoll::wait(&self.watch, buffer, Some(&Timespec::default())) == Ok(0)
            && fs::read_to_string(members).is_ok_and(|members| members.contains("tfd:"))
    }

    /// Returns the address to connect to, if a connection to `wanted` is meant for this listener.
    pub fn route(&self, wanted: SocketAddrV4) -> Option<SocketAddrV4> {
        let real = self.address.as_ipv4()?;
        if self.port != Some(wanted.port()) && real.port() != wanted.port() {
            return None;
        }
        let ip = if wanted.ip().is_unspecified() { Ipv4Addr::LOCALHOST } else { *wanted.ip() };
        let accepts = *real.ip() == ip || real.ip().is_unspecified();
        match ip {
            _ if !accepts => None,
            _ if ip.is_loopback() => Some(SocketAddrV4::new(ip, real.port())),
            // The host's own name often resolves to the address of its network card.
            _ if real.ip().is_unspecified() && UdpSocket::bind((ip, 0)).is_ok() => {
                Some(SocketAddrV4::new(Ipv4Addr::LOCALHOST, real.port()))
            }
            _ => None,
        }
    }
}

/// The inodes of all the host's TCP sockets that listen on this port.
pub(super) fn host_listeners(port: u16) -> Vec<u64> {
    const LISTEN: &str = "0A";
    let suffix = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open) {
        for line in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<_> = line.split_whitespace().collect();
            // Listeners come first.
            let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] = fields[..] else { break };
            inodes.extend(inode.parse::<u64>().ok().filter(|_| local.ends_with(&suffix)));
        }
    }
    inodes
}

/// Whether any process on the host has an abstract unix socket of this name.
pub(super) fn host_has_abstract(name: &[u8]) -> bool {
    // The table shows each NUL byte as `@`.
    let shown = name.iter().map(|byte| if *byte == 0 { b'@' } else { *byte });
    let ending: Vec<u8> = b" @".iter().copied().chain(shown).chain([b'\n']).collect();
    fs::read("/proc/net/unix").is_ok_and(|table| memchr::memmem::find(&table, &ending).is_some())
}
