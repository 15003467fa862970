//! The broker's side of `connect`. A command reaches the sandbox's own sockets, and others only with
//! the network.

use std::io;
use std::net::SocketAddrV4;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, Shutdown, sockopt};
use rustix::process;

use super::address::{Address, Endpoint};
use super::caller::FileHandle;
use super::held::HeldSocket;
use super::listener::{self, OwnListener};
use super::notifications::{Call, Response};
use super::policy::UnixSockets;
use super::sockets::{self, Sockets};
use crate::sandbox::refusal::Refusal;
use crate::sandbox::signals;

/// Where a socket may connect to, and what ensures that the address still means the same.
enum Target {
    /// Whatever the address names.
    Any(Address),
    /// Exactly this socket file.
    File(FileHandle),
    /// A listener of the sandbox. It could close just before the connection is made, so the peer is
    /// checked afterwards.
    Own(Address, Arc<OwnListener>),
}

/// A connection that the broker has allowed and is making.
struct Connection {
    sockets: Arc<Sockets>,
    socket: HeldSocket,
    target: Target,
}

pub(super) fn connect(sockets: &Arc<Sockets>, call: &Call) -> io::Result<Response> {
    let inode = call.caller.socket_inode(call.int(0))?;
    let address = Address::read(call)?;
    let is_unix = address.is_unix();
    if is_unix && sockets.policy.unix_sockets == UnixSockets::JudgedByLandlock {
        // Landlock also refuses a TCP socket that the caller swaps in.
        return Ok(Response::Proceed);
    }
    let Some(socket) = sockets.held(call, inode)? else {
        let has_failed = sockets.table().failed.contains(&inode);
        return answer(call, Err(if has_failed { Errno::CONNREFUSED } else { Errno::ISCONN }));
    };
    let target = match address.endpoint() {
        _ if is_unix != (socket.family == libc::AF_UNIX) => return Err(Errno::INVAL.into()),
        Endpoint::File(path) => socket_file(sockets, call, path)?,
        Endpoint::Abstract(_) if sockets.policy.unix_sockets == UnixSockets::Open => {
            Target::Any(address)
        }
        Endpoint::Abstract(name) => abstract_socket(sockets, &address, name)?,
        // Without the network, a datagram socket cannot send.
        _ if sockets.policy.network || socket.kind == libc::SOCK_DGRAM => Target::Any(address),
        Endpoint::Ipv4(wanted) => tcp_listener(sockets, wanted)?,
        _ => return Err(Errno::AFNOSUPPORT.into()),
    };
    // Each waiting connection has one reference, and up to two descriptors.
    if Arc::strong_count(sockets) > sockets::descriptor_share() {
        return Err(Errno::AGAIN.into());
    }
    // A command can make any `connect` block, and the supervisor needs the broker to kill it.
    let connection = Connection { sockets: sockets.clone(), socket, target };
    let call = call.clone();
    std::thread::Builder::new().stack_size(128 << 10).spawn(move || connection.make(&call))?;
    Ok(Response::Later)
}

fn socket_file(sockets: &Sockets, call: &Call, path: &Path) -> io::Result<Target> {
    let file = call.caller.open(libc::AT_FDCWD, path, 0)?;
    let location = file.location()?;
    if sockets.policy.unix_sockets == UnixSockets::Open || sockets.policy.owns(&location) {
        return Ok(Target::File(file));
    }
    let refusal = Refusal::HostSocket(location.to_string_lossy().into());
    Err(sockets.refusals.note(refusal, Errno::ACCESS))
}

fn abstract_socket(sockets: &Sockets, address: &Address, name: &[u8]) -> io::Result<Target> {
    let table = sockets.table();
    match table.listeners.iter().find(|own| own.address == *address && own.is_listening()) {
        Some(own) => Ok(Target::Own(address.clone(), own.clone())),
        None if listener::host_has_abstract(name) => {
            let refusal = Refusal::HostSocket(format!("@{}", String::from_utf8_lossy(name)));
            Err(sockets.refusals.note(refusal, Errno::CONNREFUSED))
        }
        None => Err(Errno::CONNREFUSED.into()),
    }
}

/// Refuses as a network namespace would, in which nothing else listens.
fn tcp_listener(sockets: &Sockets, wanted: SocketAddrV4) -> io::Result<Target> {
    let route = |own: &Arc<OwnListener>| {
        let real = own.route(wanted).filter(|_| own.is_listening())?;
        Some(Target::Own(Address::ipv4(real), own.clone()))
    };
    if let Some(target) = sockets.table().listeners.iter().find_map(route) {
        return Ok(target);
    }
    if !wanted.ip().is_loopback() && !wanted.ip().is_unspecified() {
        return Err(sockets.refusals.note(Refusal::Network(wanted), Errno::NETUNREACH));
    }
    if has_outside_listener(sockets, wanted.port()) {
        sockets.refusals.add(Refusal::HostService(wanted.port()));
    }
    Err(Errno::CONNREFUSED.into())
}

fn has_outside_listener(sockets: &Sockets, port: u16) -> bool {
    let listening = listener::host_listeners(port);
    let table = sockets.table();
    let is_own = |inode: &u64| {
        table.made.by_inode.contains_key(inode)
            || table.listeners.iter().any(|own| own.inode == *inode)
    };
    !listening.iter().all(is_own)
}

/// A repeated call finds the work of the first one, which is no error.
fn answer(call: &Call, outcome: Result<(), Errno>) -> io::Result<Response> {
    match outcome {
        Err(Errno::ISCONN) if call.may_be_repeated() => Ok(Response::Done),
        Err(Errno::ALREADY) if call.may_be_repeated() => Err(Errno::INPROGRESS.into()),
        outcome => Ok(outcome.map(|()| Response::Done)?),
    }
}

impl Connection {
    fn make(self, call: &Call) {
        let address = match &self.target {
            Target::Any(address) | Target::Own(address, _) => address.clone(),
            Target::File(file) => Address::file(&file.path()),
        };
        let outcome = match address.connect(&self.socket.fd) {
            // On loopback the result is nearly always there at once. Connecting again collects it,
            // and leaves a refused socket ready for another try.
            Err(Errno::INPROGRESS) if self.has_ended(Duration::ZERO) => {
                address.connect(&self.socket.fd)
            }
            Err(Errno::INPROGRESS) => return self.finish_in_background(call),
            outcome => outcome,
        };
        let outcome = outcome.and_then(|()| self.check_peer());
        // A datagram socket can connect again.
        if outcome.is_ok() && self.socket.kind != libc::SOCK_DGRAM {
            self.sockets.table().made.by_inode.remove(&self.socket.inode);
        }
        // From now on the caller's `close` must end the connection.
        drop(self);
        call.reply(answer(call, outcome));
    }

    fn finish_in_background(self, call: &Call) {
        // The search for closed copies tells this thread when to give up.
        if let Ok(copy) = self.socket.fd.try_clone() {
            self.sockets.keep_copy(self.socket.inode, copy.into());
        }
        call.reply(Err(Errno::INPROGRESS.into()));
        while !self.has_ended(sockets::SEARCH_INTERVAL) {
            if !self.sockets.table().made.by_inode.contains_key(&self.socket.inode) {
                // A command that has only hidden the socket must not get a peer that is unchecked.
                let _ = net::shutdown(&self.socket.fd, Shutdown::Both);
                return;
            }
        }
        let is_connected = net::getpeername(&self.socket.fd).is_ok() && self.check_peer().is_ok();
        let mut table = self.sockets.table();
        table.made.by_inode.remove(&self.socket.inode);
        if !is_connected {
            table.failed.insert(self.socket.inode);
        }
    }

    /// Waits until the attempt to connect has succeeded or failed.
    fn has_ended(&self, timeout: Duration) -> bool {
        signals::wait_for(&mut [PollFd::new(&self.socket.fd, PollFlags::OUT)], Some(timeout))[0]
    }

    /// Ends the connection if something outside took the address of the sandbox's listener.
    fn check_peer(&self) -> Result<(), Errno> {
        let Target::Own(address, own) = &self.target else { return Ok(()) };
        let is_own = match address.endpoint().port() {
            // A server for one client closes its listener as soon as it has accepted.
            Some(port) => own.is_listening() || !has_outside_listener(&self.sockets, port),
            // The kernel names the process that called `listen`, which is the broker.
            None => sockopt::socket_peercred(&self.socket.fd)
                .is_ok_and(|peer| peer.pid == process::getpid()),
        };
        if is_own {
            return Ok(());
        }
        let _ = net::shutdown(&self.socket.fd, Shutdown::Both);
        Err(Errno::CONNREFUSED)
    }
}
