//! Socket addresses, as commands pass them to the kernel.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::Errno;

use super::notifications::Call;
use crate::sandbox::checked;

const MAX_BYTES: usize = size_of::<libc::sockaddr_storage>();

/// The broker's own copy of a `sockaddr`, which no command can change.
#[derive(Clone, PartialEq)]
pub(super) struct Address(Vec<u8>);

/// What an [`Address`] names.
#[derive(Debug, PartialEq)]
pub(super) enum Endpoint<'a> {
    Ipv4(SocketAddrV4),
    Ipv6 {
        port: u16,
    },
    File(&'a Path),
    Abstract(&'a [u8]),
    /// An unnamed unix socket, another family, or too few bytes.
    Other,
}

impl Address {
    /// Copies the address that is given to `bind` or `connect`.
    pub fn read(call: &Call) -> io::Result<Self> {
        let length = usize::try_from(call.int(2)).ok().filter(|length| *length <= MAX_BYTES);
        let mut bytes = vec![0; length.ok_or(Errno::INVAL)?];
        call.caller.read(call.arguments[1], &mut bytes)?;
        Ok(Self(bytes))
    }

    /// The address that a socket is bound to.
    pub fn of(socket: &OwnedFd) -> io::Result<Self> {
        let mut bytes = vec![0; MAX_BYTES];
        let mut length = MAX_BYTES as libc::socklen_t;
        let fd = socket.as_raw_fd();
        // SAFETY: the length is that of the buffer.
        checked(unsafe { libc::getsockname(fd, bytes.as_mut_ptr().cast(), &mut length) })?;
        bytes.truncate(length as usize);
        Ok(Self(bytes))
    }

    pub fn ipv4(address: SocketAddrV4) -> Self {
        let port = address.port().to_be_bytes();
        Self([&family(libc::AF_INET)[..], &port, &address.ip().octets(), &[0; 8]].concat())
    }

    pub fn file(path: &str) -> Self {
        Self([&family(libc::AF_UNIX), path.as_bytes()].concat())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        let Some((family, rest)) = self.0.split_first_chunk() else { return Endpoint::Other };
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_INET, &[high, low, a, b, c, d, ..]) => Endpoint::Ipv4(SocketAddrV4::new(
                [a, b, c, d].into(),
                u16::from_be_bytes([high, low]),
            )),
            (libc::AF_INET6, &[high, low, ..]) => {
                Endpoint::Ipv6 { port: u16::from_be_bytes([high, low]) }
            }
            (libc::AF_UNIX, [0, name @ ..]) => Endpoint::Abstract(name),
            (libc::AF_UNIX, [_, ..]) => {
                let end = memchr::memchr(0, rest).unwrap_or(rest.len());
                Endpoint::File(OsStr::from_bytes(&rest[..end]).as_ref())
            }
            _ => Endpoint::Other,
        }
    }

    pub fn is_unix(&self) -> bool {
        matches!(self.endpoint(), Endpoint::File(_) | Endpoint::Abstract(_))
    }

    pub fn as_ipv4(&self) -> Option<SocketAddrV4> {
        if let Endpoint::Ipv4(address) = self.endpoint() { Some(address) } else { None }
    }

    pub fn connect(&self, socket: &OwnedFd) -> Result<(), Errno> {
        let length = self.0.len() as libc::socklen_t;
        // SAFETY: the length is that of the bytes, which the kernel only copies.
        let status = unsafe { libc::connect(socket.as_raw_fd(), self.0.as_ptr().cast(), length) };
        checked(status).map(drop).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

impl Endpoint<'_> {
    /// The port, unless there is none or the kernel is to choose it.
    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Ipv4(address) => Some(address.port()),
            Self::Ipv6 { port } => Some(*port),
            _ => None,
        }
        .filter(|port| *port != 0)
    }
}

fn family(number: i32) -> [u8; 2] {
    (number as u16).to_ne_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_the_kernel_reads_it() {
        let local = "127.0.0.2:258".parse().unwrap();
        assert_eq!(Address::ipv4(local).endpoint(), Endpoint::Ipv4(local));
        for (path, expected) in [
            ("a/b", Endpoint::File("a/b".as_ref())),
            ("a\0rest", Endpoint::File("a".as_ref())),
            ("\0a\0b", Endpoint::Abstract(b"a\0b")),
            ("", Endpoint::Other),
        ] {
            assert_eq!(Address::file(path).endpoint(), expected);
        }
        for length in 0..8 {
            assert_eq!(
                Address(Address::ipv4(local).0[..length].into()).endpoint(),
                Endpoint::Other
            );
        }
    }
}
