//! The sockets that the broker has made, and that it may still have to bind or connect.
//!
//! Where it can, the broker borrows such a socket from its caller for each call. Containers deny
//! that, so there it keeps a copy. A copy keeps a socket open, so it is dropped as soon as the socket
//! connects or listens, or is found to be closed.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use rustix::net::sockopt;

use super::address::Address;
use crate::sandbox::descriptors::{descriptor_links, socket_inode};
use crate::sandbox::process_tree::ProcessTree;

/// A socket of a command, which stays open for as long as this exists.
pub(super) struct HeldSocket {
    pub fd: Arc<OwnedFd>,
    pub inode: u64,
    pub family: i32,
    /// `SOCK_STREAM` or the like.
    pub kind: i32,
    /// The port that commands know it by, if the broker has bound it.
    pub port: Option<u16>,
}

/// What the broker remembers of a socket between calls.
#[derive(Default)]
pub(super) struct MadeSocket {
    pub copy: Option<Arc<OwnedFd>>,
    pub binding: Option<Binding>,
    /// Whether the last periodic search found it in no command.
    pub was_missed: bool,
}

/// The address that the broker gave a socket.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub kind: i32,
    /// The port that commands know the socket by.
    pub port: u16,
    pub real: SocketAddrV4,
}

impl MadeSocket {
    pub fn port(&self) -> Option<u16> {
        self.binding.map(|binding| binding.port)
    }

    /// `fd` must be this socket.
    pub fn hold(&self, inode: u64, fd: Arc<OwnedFd>) -> io::Result<HeldSocket> {
        let family = sockopt::socket_domain(&fd)?.as_raw().into();
        let kind = sockopt::socket_type(&fd)?.as_raw() as i32;
        Ok(HeldSocket { fd, inode, family, kind, port: self.port() })
    }

    /// Whether the broker counts the port or the name of `wanted` as this socket's, or keeps it so.
    pub fn occupies(&self, wanted: &Address) -> bool {
        let own = self.copy.as_ref().and_then(|copy| Address::of(copy).ok());
        match wanted.endpoint().port() {
            Some(port) => self.port().or_else(|| own?.endpoint().port()) == Some(port),
            None => wanted.is_unix() && own.as_ref() == Some(wanted),
        }
    }
}

/// The sockets of one sandbox that neither listen nor are connected.
#[derive(Default)]
pub(super) struct MadeSockets {
    pub by_inode: HashMap<u64, MadeSocket>,
    process_tree: ProcessTree,
}

impl MadeSockets {
    /// Forgets those of the chosen sockets that no command has open any more. The broker does not
    /// see `close`, so it must look.
    pub fn drop_closed(&mut self, chosen: impl Fn(&MadeSocket) -> bool) {
        let (closed, _) = self.search(chosen);
        self.by_inode.retain(|inode, _| !closed.contains(inode));
    }

    /// Forgets each copied socket that two searches in a row have missed. One search can miss a
    /// socket that is just moving to another descriptor or process.
    pub fn drop_closed_copies(&mut self) {
        // Another reference means that the broker is still handing the socket over, or is using it.
        let is_idle_copy = |made: &MadeSocket| made.copy.as_ref().map(Arc::strong_count) == Some(1);
        let (mut missed, open) = self.search(is_idle_copy);
        if !missed.is_empty() && open.into_iter().any(has_queued_descriptors) {
            missed.clear();
        }
        self.by_inode.retain(|inode, made| {
            let was_missed = std::mem::replace(&mut made.was_missed, missed.contains(inode));
            !(was_missed && made.was_missed)
        });
    }

    /// Returns the chosen sockets that no command has open, and the links to all that are open.
    fn search(&mut self, chosen: impl Fn(&MadeSocket) -> bool) -> (HashSet<u64>, Vec<PathBuf>) {
        let chosen = self.by_inode.iter().filter(|(_, made)| chosen(made));
        let mut missed: HashSet<u64> = chosen.map(|(inode, _)| *inode).collect();
        let mut open = Vec::new();
        if missed.is_empty() {
            return (missed, open);
        }
        for link in self.process_tree.descendants(&HashSet::new()).flat_map(descriptor_links) {
            let target = fs::read_link(&link).unwrap_or_default();
            if let Some(inode) = socket_inode(target.as_os_str().as_bytes()) {
                missed.remove(&inode);
                open.push(link);
            }
        }
        (missed, open)
    }
}

/// Whether descriptors were sent to the socket at this link, and wait there to be received.
fn has_queued_descriptors(link: PathBuf) -> bool {
    let info = fs::read_to_string(link.to_string_lossy().replace("/fd/", "/fdinfo/"));
    let info = info.unwrap_or_default();
    info.lines().filter_map(|line| line.strip_prefix("scm_fds:")).any(|count| count.trim() != "0")
}
