//! The sockets of which the broker keeps a copy, so that it can bind and connect them for commands.
//!
//! Containers deny `pidfd_getfd`, so a socket cannot be fetched from a command when it is needed.
//! A copy keeps a socket open, so it is dropped as soon as the socket connects or listens.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::address::Address;
use super::caller::socket_inode;
use crate::sandbox::process_tree::ProcessTree;

/// A socket that the broker made for a command.
#[derive(Clone)]
pub(super) struct HeldSocket {
    pub fd: Arc<OwnedFd>,
    pub inode: u64,
    pub family: i32,
    /// `SOCK_STREAM` or the like.
    pub kind: i32,
    /// The port that commands know it by, if the broker has bound it.
    pub port: Option<u16>,
}

impl HeldSocket {
    /// Whether this socket has the port or the name of `wanted`.
    pub fn occupies(&self, wanted: &Address) -> bool {
        let Ok(own) = Address::of(&self.fd) else { return false };
        match wanted.endpoint().port() {
            Some(port) => self.port.or(own.endpoint().port()) == Some(port),
            None => self.family == libc::AF_UNIX && own == *wanted,
        }
    }
}

/// The held sockets of one sandbox.
#[derive(Default)]
pub(super) struct HeldSockets {
    pub by_inode: HashMap<u64, HeldSocket>,
    process_tree: ProcessTree,
}

impl HeldSockets {
    /// Drops those of the chosen sockets that no command has open any more. The broker does not see
    /// `close`, so it must look.
    pub fn drop_closed(&mut self, chosen: impl Fn(&HeldSocket) -> bool) {
        let mut closed: HashSet<u64> =
            self.by_inode.values().filter(|held| chosen(held)).map(|held| held.inode).collect();
        if closed.is_empty() {
            return;
        }
        for process in self.process_tree.descendants(&HashSet::new()) {
            let open = fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten();
            for link in open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()) {
                if let Some(inode) = socket_inode(link.as_os_str().as_bytes()) {
                    closed.remove(&inode);
                }
            }
        }
        self.by_inode.retain(|inode, _| !closed.contains(inode));
    }
}
