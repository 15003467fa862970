//! The broker's side of `socket`, `socketpair`, `bind`, `listen` and `getsockname`.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Shutdown, SocketFlags, SocketType};
use rustix::process::{self, Resource};

use super::address::{Address, Endpoint};
use super::caller::Caller;
use super::held::{Binding, HeldSocket, MadeSocket, MadeSockets};
use super::listener::OwnListener;
use super::notifications::{Call, Response};
use super::policy::{Policy, SOCKET_KIND, UnixSockets};
use super::ports::{self, PortReservations};
use crate::sandbox::checked;
use crate::sandbox::refusal::{Refusal, RefusalLog};

/// The broker looks for closed sockets when it has this many descriptors, or twice as many as after
/// the last look.
const MIN_SWEEP: usize = 128;
/// The shortest time between two searches for copies of closed sockets.
pub(super) const SEARCH_INTERVAL: Duration = Duration::from_millis(50);

/// The sockets of one sandbox, shared by the broker's threads.
pub(super) struct Sockets {
    pub policy: Policy,
    pub refusals: RefusalLog,
    table: Mutex<SocketTable>,
}

/// What the broker knows about the sandbox's sockets.
#[derive(Default)]
pub(super) struct SocketTable {
    pub made: MadeSockets,
    pub listeners: Vec<Arc<OwnListener>>,
    /// The inodes of sockets that were dropped when their connection failed.
    pub failed: HashSet<u64>,
    reservations: PortReservations,
    /// Whether any socket has another port than the one that it asked for.
    has_moved_port: bool,
    next_sweep: usize,
    /// Whether a thread is searching for copies of closed sockets.
    is_searching: bool,
}

impl Sockets {
    pub fn new(policy: Policy) -> Self {
        Self { policy, refusals: RefusalLog::default(), table: Mutex::default() }
    }

    pub fn table(&self) -> MutexGuard<'_, SocketTable> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn create(self: &Arc<Self>, call: &Call) -> io::Result<Response> {
        let [family, flags, protocol] = [0, 1, 2].map(|index| call.int(index));
        let kind = flags & SOCKET_KIND;
        if family == libc::AF_UNIX && !self.policy.allows_unix_kind(kind) {
            return Err(self.refusals.note(Refusal::UnixDatagram, Errno::ACCESS));
        }
        self.table().make_room()?;
        let fd = Arc::new(new_socket(family, flags, protocol)?);
        if family != libc::AF_UNIX && !self.policy.network {
            tie_to_loopback(&fd, kind)?;
        }
        let inode = rustix::fs::fstat(&fd)?.st_ino;
        self.table().made.by_inode.insert(inode, MadeSocket::default());
        if Caller(rustix::thread::gettid()).duplicate(fd.as_raw_fd()).is_err() {
            self.keep_copy(inode, fd.clone());
        }
        Ok(Response::Descriptor { socket: fd, close_on_exec: flags & libc::SOCK_CLOEXEC != 0 })
    }

    /// Keeps a copy of a socket, until the socket is forgotten or the commands have closed it.
    pub fn keep_copy(self: &Arc<Self>, inode: u64, copy: Arc<OwnedFd>) {
        let mut table = self.table();
        table.made.by_inode.entry(inode).and_modify(|made| made.copy = Some(copy));
        if !table.is_searching {
            let sockets = self.clone();
            let search = move || sockets.search_for_closed_copies();
            table.is_searching = std::thread::Builder::new().spawn(search).is_ok();
        }
    }

    /// Runs for as long as there is a copy.
    fn search_for_closed_copies(&self) {
        let mut interval = SEARCH_INTERVAL;
        loop {
            std::thread::sleep(interval);
            let mut table = self.table();
            let started = Instant::now();
            table.made.drop_closed_copies();
            interval = (started.elapsed() * 50).clamp(SEARCH_INTERVAL, SEARCH_INTERVAL * 20);
            table.is_searching = table.made.by_inode.values().any(|made| made.copy.is_some());
            if !table.is_searching {
                return;
            }
        }
    }

    /// The socket in a call's first argument, which has this inode. `None` if it is connected, is
    /// listening, or was made by the kernel.
    pub fn held(&self, call: &Call, inode: u64) -> io::Result<Option<HeldSocket>> {
        let table = self.table();
        let Some(made) = table.made.by_inode.get(&inode) else { return Ok(None) };
        let fd = match &made.copy {
            Some(copy) => copy.clone(),
            None => Arc::new(call.caller.duplicate(call.int(0))?),
        };
        // The caller may have swapped the descriptor since its inode was read.
        if rustix::fs::fstat(&fd)?.st_ino != inode {
            return Err(Errno::BADF.into());
        }
        made.hold(inode, fd).map(Some)
    }

    /// A unix socket is bound by the kernel, since Landlock judges the new file. A caller that swaps
    /// in a TCP socket gains nothing, because [`Self::listen`] refuses it.
    pub fn bind(&self, call: &Call) -> io::Result<Response> {
        let Some(socket) = self.held(call, call.caller.socket_inode(call.int(0))?)? else {
            return Ok(Response::Proceed);
        };
        let address = Address::read(call)?;
        let mut table = self.table();
        table.made.drop_closed(|made| made.occupies(&address));
        if socket.family == libc::AF_UNIX || self.policy.network {
            return Ok(Response::Proceed);
        }
        let wanted = address.as_ipv4().ok_or(Errno::INVAL)?;
        if socket.port.is_some() {
            return if call.may_be_repeated() {
                Ok(Response::Done)
            } else {
                Err(Errno::INVAL.into())
            };
        }
        let own = table.real_addresses(socket.kind, wanted.port());
        if let Some(real) = own.first().map(|own| SocketAddrV4::new(*wanted.ip(), own.port())) {
            // The sandbox has this port already, so the kernel decides whether it can be shared.
            match own.contains(&real) {
                true => net::bind(&socket.fd, &real)?,
                false => ports::bind_unshared(&socket.fd, real)?,
            }
        } else if wanted.port() == 0 {
            ports::bind_unshared(&socket.fd, wanted)?;
        } else if table.reservations.bind(&socket.fd, wanted)? {
            table.has_moved_port = true;
            self.refusals.add(Refusal::PortTaken(wanted.port()));
        }
        if socket.kind == libc::SOCK_DGRAM {
            self.refusals.add(Refusal::Udp);
        }
        let real = Address::of(&socket.fd)?.as_ipv4().ok_or(Errno::INVAL)?;
        let port = address.endpoint().port().unwrap_or(real.port());
        let binding = Some(Binding { kind: socket.kind, port, real });
        table.made.by_inode.entry(socket.inode).and_modify(|made| made.binding = binding);
        Ok(Response::Done)
    }

    pub fn listen(&self, call: &Call) -> io::Result<Response> {
        let inode = call.caller.socket_inode(call.int(0))?;
        let Some(socket) = self.held(call, inode)? else {
            // Only the backlog could change. A socket that was shut down must not listen again,
            // because it could get another port.
            let is_known = self.table().listeners.iter().any(|own| own.inode == inode);
            let by_kernel = self.policy.unix_sockets == UnixSockets::JudgedByLandlock && !is_known;
            return Ok(if by_kernel { Response::Proceed } else { Response::Done });
        };
        let is_confined_tcp = socket.family == libc::AF_INET && !self.policy.network;
        if is_confined_tcp && socket.port.is_none() {
            // This fails if the socket was bound without the broker.
            ports::bind_unshared(&socket.fd, SocketAddrV4::new(0.into(), 0))?;
        }
        net::listen(&socket.fd, call.int(1))?;
        let address = Address::of(&socket.fd)?;
        if is_confined_tcp || matches!(address.endpoint(), Endpoint::Abstract(_)) {
            self.add_listener(OwnListener::new(&socket.fd, address, socket.port)?);
        }
        self.table().made.by_inode.remove(&inode);
        Ok(Response::Done)
    }

    pub fn add_listener(&self, listener: OwnListener) {
        // The command was only waiting for its own server.
        listener.port.inspect(|port| self.refusals.remove(&Refusal::HostService(*port)));
        self.table().listeners.push(Arc::new(listener));
    }

    /// Answers `getsockname` for a moved socket with the port that it asked for.
    pub fn name(&self, call: &Call) -> io::Result<Response> {
        let Some(shown) = self.table().moved_address(call) else { return Ok(Response::Proceed) };
        let [_, buffer, length, ..] = call.arguments;
        let memory = call.caller.writable_memory()?;
        call.check_waiting()?;
        let mut room = [0; size_of::<libc::socklen_t>()];
        let bytes = shown.bytes();
        let written = memory.read_exact_at(&mut room, length).and_then(|()| {
            let fits = bytes.len().min(u32::from_ne_bytes(room) as usize);
            memory.write_all_at(&bytes[..fits], buffer)?;
            memory.write_all_at(&(bytes.len() as u32).to_ne_bytes(), length)
        });
        Ok(written.map(|()| Response::Done).map_err(|_| Errno::FAULT)?)
    }
}

impl SocketTable {
    /// The real addresses of the open sockets that commands know by this port.
    fn real_addresses(&self, kind: i32, port: u16) -> Vec<SocketAddrV4> {
        let bound = (self.made.by_inode.values().filter_map(|made| made.binding))
            .filter(|binding| binding.kind == kind && binding.port == port)
            .map(|binding| binding.real);
        let listening = (self.listeners.iter())
            .filter(|own| kind == libc::SOCK_STREAM && own.port == Some(port) && own.is_listening())
            .filter_map(|own| own.address.as_ipv4());
        bound.chain(listening).collect()
    }

    /// The address that the caller's socket asked for, if it has another.
    fn moved_address(&self, call: &Call) -> Option<Address> {
        let inode = self.has_moved_port.then(|| call.caller.socket_inode(call.int(0)))?.ok()?;
        let (real, port) = match self.made.by_inode.get(&inode) {
            Some(made) => made.binding.map(|binding| (binding.real, binding.port))?,
            None => {
                let own = self.listeners.iter().find(|own| own.inode == inode)?;
                (own.address.as_ipv4()?, own.port?)
            }
        };
        (real.port() != port).then(|| Address::ipv4(SocketAddrV4::new(*real.ip(), port)))
    }

    fn descriptors(&self) -> usize {
        self.made.by_inode.len() + self.listeners.len() + self.reservations.0.len()
    }

    /// Forgets closed sockets when there are many, and fails if too many are still open.
    fn make_room(&mut self) -> io::Result<()> {
        let limit = descriptor_share();
        if self.descriptors() + self.failed.len() < self.next_sweep.max(MIN_SWEEP).min(limit) {
            return Ok(());
        }
        self.made.drop_closed(|_| true);
        self.listeners.retain(|own| own.is_listening());
        self.failed.clear();
        let bound = self.made.by_inode.values().map(MadeSocket::port);
        let used: HashSet<_> = bound.chain(self.listeners.iter().map(|own| own.port)).collect();
        self.reservations.0.retain(|port, _| used.contains(&Some(*port)));
        self.next_sweep = 2 * self.descriptors();
        if self.descriptors() < limit { Ok(()) } else { Err(Errno::MFILE.into()) }
    }
}

/// Answers a request for a pair of datagram sockets, of which each could send to any address, with
/// a pair of sequenced-packet sockets. These also keep messages apart, and reach only each other.
pub(super) fn datagram_pair(call: &Call) -> io::Result<Response> {
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, call.int(1) & libc::SOCK_NONBLOCK != 0);
    let (first, second) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    let memory = call.caller.writable_memory()?;
    // This fails unless the caller is still waiting, so the memory is the caller's.
    let give = |socket| call.give(socket, call.int(1) & libc::SOCK_CLOEXEC != 0);
    let numbers = [give(&first)?, give(&second)?].map(i32::to_ne_bytes);
    memory.write_all_at(numbers.as_flattened(), call.arguments[3]).map_err(|_| Errno::FAULT)?;
    Ok(Response::Done)
}

/// How many of the supervisor's descriptors one kind of use may take. It needs the rest to run and
/// to kill commands.
pub(super) fn descriptor_share() -> usize {
    process::getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 5)
}

/// Fails on a host where a socket cannot be tied to loopback.
pub(super) fn check_loopback() -> io::Result<()> {
    tie_to_loopback(&new_socket(libc::AF_INET, libc::SOCK_STREAM, 0)?, libc::SOCK_STREAM)
}

fn new_socket(family: i32, flags: i32, protocol: i32) -> io::Result<OwnedFd> {
    // SAFETY: no memory is involved, and the new descriptor has no other owner.
    unsafe {
        let fd = checked(libc::socket(family, flags | libc::SOCK_CLOEXEC, protocol))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Binds an IPv4 socket to the device `lo`. Changing that needs a capability.
fn tie_to_loopback(socket: &OwnedFd, kind: i32) -> io::Result<()> {
    let fd = socket.as_raw_fd();
    // SAFETY: the length is that of the name.
    checked(unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, c"lo".as_ptr().cast(), 2)
    })?;
    if kind == libc::SOCK_STREAM {
        return Ok(());
    }
    // A datagram can name its own device, so this socket can never send. It serves libc, which
    // connects one to each address of `localhost`, and so learns to put 127.0.0.1 before ::1.
    match net::shutdown(socket, Shutdown::Write) {
        // Linux shuts the socket down even when it reports that it is not connected.
        Ok(()) | Err(Errno::NOTCONN) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
