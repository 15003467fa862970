//! The user, host name and network of the `namespaces` tier.

use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::{fs, io};

use rustix::net::{self, AddressFamily, SocketType};
use rustix::process;
use rustix::thread::{self, UnshareFlags};

use super::SetupContext;
use crate::sandbox::checked;

/// Commands are an ordinary user even when nano is root, so tar and npm try no `chown`.
pub(super) const AGENT_ID: u32 = 1000;

static OUTER_IDS: OnceLock<(u32, u32)> = OnceLock::new();

/// Returns the host's user and group ids. The fork server calls this first, because they cannot be
/// read inside a new user namespace.
pub(in crate::sandbox) fn remember_ids() -> (u32, u32) {
    *OUTER_IDS.get_or_init(|| (process::geteuid().as_raw(), process::getegid().as_raw()))
}

/// Sets up the other namespaces. The process is already the first one in new user and pid
/// namespaces.
pub(super) fn enter(network: bool) -> Result<(), String> {
    let (user, group) = remember_ids();
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{AGENT_ID} {user} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{AGENT_ID} {group} 1")))
        .step("map the user into its namespace")?;
    unshare(network)
}

/// As [`enter`], for a process whose ids are mapped already.
pub(super) fn unshare(network: bool) -> Result<(), String> {
    let mut kinds = UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
    kinds.set(UnshareFlags::NEWNET, !network);
    // SAFETY: the table of descriptors is not among what is unshared.
    unsafe { thread::unshare_unsafe(kinds) }.step("create namespaces")?;
    // The one name that resolves on every host.
    rustix::system::sethostname(b"localhost").step("set the host name")?;
    if network { Ok(()) } else { raise_loopback().step("bring up loopback") }
}

fn raise_loopback() -> io::Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the request outlives the call that reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
