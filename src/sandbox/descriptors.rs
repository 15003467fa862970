//! Finding the sockets that a process has open, through `/proc`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::process_tree::{Process, ProcessTree};

/// Names one process, even after another has been given its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pid: i32,
    start_time: u64,
}

/// A sandbox's processes, sorted by whether they have the client's end of one connection.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ConnectionOwners {
    pub owners: Vec<ProcessId>,
    pub others: Vec<ProcessId>,
}

impl ConnectionOwners {
    pub(super) fn find(tree: &mut ProcessTree, client: SocketAddrV4, server: SocketAddrV4) -> Self {
        let socket =
            tcp_socket(client, server).map(|inode| PathBuf::from(format!("socket:[{inode}]")));
        let is_socket = |link| socket.is_some() && fs::read_link(link).ok() == socket;
        let mut found = Self::default();
        for process in tree.descendants(&HashSet::new()) {
            let id = ProcessId { pid: process.pid.as_raw_pid(), start_time: process.start_time };
            if descriptor_links(process).any(is_socket) {
                found.owners.push(id);
            } else if !process.is_zombie {
                found.others.push(id);
            }
        }
        found
    }
}

/// The link in `/proc` to each file that a process has open.
pub(super) fn descriptor_links(process: Process) -> impl Iterator<Item = PathBuf> {
    let own = PathBuf::from(format!("/proc/{}", process.pid));
    // Once its first thread has ended, a process shows its files only under the others.
    let threads = if process.is_zombie { entries(&own.join("task")).collect() } else { vec![own] };
    threads.into_iter().flat_map(|thread| entries(&thread.join("fd")))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Reads the inode from a link in `/proc/PID/fd`, if that names a socket.
pub(super) fn socket_inode(link: &[u8]) -> Option<u64> {
    str::from_utf8(link.strip_prefix(b"socket:[")?.strip_suffix(b"]")?).ok()?.parse().ok()
}

/// The inode of the TCP socket with these two addresses. An IPv6 socket can have them too.
fn tcp_socket(local: SocketAddrV4, remote: SocketAddrV4) -> Option<u64> {
    let find = |table: &str, addresses: [SocketAddr; 2]| {
        let wanted = addresses.map(table_address).join(" ");
        let mut lines = BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok);
        lines.find(|line| line.contains(&wanted))?.split_whitespace().nth(9)?.parse().ok()
    };
    let mapped = |address: SocketAddrV4| (address.ip().to_ipv6_mapped(), address.port()).into();
    find("/proc/net/tcp", [local, remote].map(SocketAddr::from))
        .or_else(|| find("/proc/net/tcp6", [local, remote].map(mapped)))
}

/// An address as the tables in `/proc/net` write it.
fn table_address(address: SocketAddr) -> String {
    let bytes = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", String::from_iter(words), address.port())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn the_client_of_a_connection_is_found_in_either_family() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port());
        let ipv4 = TcpStream::connect(server).unwrap();
        // Some hosts have no IPv6.
        let ipv6 = TcpStream::connect((server.ip().to_ipv6_mapped(), server.port()));
        for client in [ipv4].into_iter().chain(ipv6) {
            let local = SocketAddrV4::new(*server.ip(), client.local_addr().unwrap().port());
            let inode = rustix::fs::fstat(&client).unwrap().st_ino;
            assert_eq!(tcp_socket(local, server), Some(inode));
        }
    }
}
