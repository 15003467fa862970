//! The seccomp policy: which system calls each tier refuses, and which go to the broker.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{EACCES, EAFNOSUPPORT, ENOSYS, EOPNOTSUPP, EPERM, EPROTONOSUPPORT, c_long};
use rustix::process::Pid;

use super::filter::{self, Decision, allow, ask_broker, by_argument, by_bits, if_null, refuse};
use super::{landlock, metadata};
use crate::sandbox::protocol::SandboxPlan;

type Cases = Vec<(c_long, Decision)>;

/// The mask for the kind of a socket. The other bits of its type are flags.
pub(super) const SOCKET_KIND: i32 = 0xF;

/// Calls that need no capability and that no namespace confines.
const KERNEL_INTERFACES: &[c_long] = &[
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_setns,
];

/// Calls that fail with `ENOSYS`, so that programs fall back to others. A filter sees neither the
/// flags of `clone3` nor what goes through an io_uring.
const ABSENT: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];

/// Without namespaces these reach other processes, or objects that outlive the trial.
const SHARED_WITH_HOST: &[c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

const XATTR_WRITES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// Requests that type into a terminal, or change a file that is open only for reading.
const IOCTLS: [u32; 8] = [
    0x5412,      // TIOCSTI
    0x541C,      // TIOCLINUX
    0x4008_6602, // FS_IOC_SETFLAGS
    0x4008_7602, // FS_IOC_SETVERSION
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x401C_5820, // FS_IOC_FSSETXATTR
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x800C_6613, // FS_IOC_SET_ENCRYPTION_POLICY
];

/// The kernel announces these on a device of the caller's choice.
const MULTICAST_JOINS: [i32; 4] = [
    libc::IP_ADD_MEMBERSHIP,
    libc::IP_ADD_SOURCE_MEMBERSHIP,
    libc::MCAST_JOIN_GROUP,
    libc::MCAST_JOIN_SOURCE_GROUP,
];

/// Their first argument is a process or thread, which they slow down or starve.
const SCHEDULING: &[c_long] = &[
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
];

/// Their first argument is the process or thread to signal.
const DIRECTED_SIGNALS: &[c_long] =
    &[libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];

pub(super) fn restrict_namespaces() -> io::Result<()> {
    let mut cases = common();
    cases.extend(limit_and_priority_calls(|index| {
        by_argument(index, [(1, refuse(EPERM))], allow())
    }));
    // Other families, such as vsock, know no network namespace.
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let families = families.map(|family| (family, allow()));
    cases.push((libc::SYS_socket, by_argument(0, families, refuse(EAFNOSUPPORT))));
    filter::install(&cases, 0).map(drop)
}

/// Installs the filter of the `landlock` tier, and returns the listener on which the broker
/// receives calls.
pub(super) fn restrict_landlock(plan: &SandboxPlan, broker: Pid) -> io::Result<OwnedFd> {
    let mut cases = common();
    cases.extend(each(SHARED_WITH_HOST, refuse(EPERM)));
    cases.extend(each(XATTR_WRITES, refuse(EOPNOTSUPP)));
    cases.extend(each(metadata::CALLS, ask_broker()));
    let requests = IOCTLS.map(|request| (request as i32, refuse(EPERM)));
    cases.push((libc::SYS_ioctl, by_argument(1, requests, allow())));
    cases
        .extend(limit_and_priority_calls(|index| by_argument(index, [(0, allow())], ask_broker())));
    cases.extend(signals(plan, broker));
    cases.extend(sockets(plan));

    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let fd = filter::install(&cases, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)?;
    // SAFETY: with that flag `seccomp` returns a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn each(calls: &[c_long], decision: Decision) -> impl Iterator<Item = (c_long, Decision)> {
    calls.iter().map(move |call| (*call, decision.clone()))
}

/// A new user namespace would bring capabilities, and with them mounts and every other namespace.
fn common() -> Cases {
    let no_user_namespace = by_bits(0, libc::CLONE_NEWUSER, [(0, allow())], refuse(EPERM));
    each(&[libc::SYS_clone, libc::SYS_unshare], no_user_namespace)
        .chain(each(KERNEL_INTERFACES, refuse(EPERM)))
        .chain(each(ABSENT, refuse(ENOSYS)))
        .collect()
}

/// The calls that change another process's limits or priority. `target` judges the argument that
/// names the process.
fn limit_and_priority_calls(target: impl Fn(u32) -> Decision) -> Cases {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    let one_process = |kind| by_argument(0, [(kind, target(1))], refuse(EPERM));
    let mut cases: Cases = each(SCHEDULING, target(0)).collect();
    cases.push((libc::SYS_prlimit64, if_null(2, allow(), target(0))));
    cases.push((libc::SYS_setpriority, one_process(libc::PRIO_PROCESS as i32)));
    cases.push((libc::SYS_ioprio_set, one_process(IOPRIO_WHO_PROCESS)));
    cases
}

/// Landlock counts the supervisor as part of the sandbox, so it is shielded here.
fn signals(plan: &SandboxPlan, broker: Pid) -> Cases {
    const F_SETSIG: i32 = 10;
    let supervisor = rustix::process::getpid().as_raw_pid();
    let broker = broker.as_raw_pid();
    let shielded = [supervisor, broker, -supervisor].map(|id| (id, refuse(EPERM)));
    let others = if plan.landlock_abi >= landlock::SCOPES_ABI { allow() } else { ask_broker() };
    let targets = shielded.clone().into_iter().chain([(0, allow()), (-1, ask_broker())]);
    let mut cases = vec![(libc::SYS_kill, by_argument(0, targets, others))];
    cases.extend(each(DIRECTED_SIGNALS, by_argument(0, shielded, allow())));
    cases.push((libc::SYS_pidfd_send_signal, refuse(ENOSYS)));
    // A descriptor can signal its owner, and these cannot be blocked: libc keeps 32 to 34.
    let unblockable =
        [libc::SIGKILL, libc::SIGSTOP, 32, 33, 34].map(|signal| (signal, refuse(EPERM)));
    let chosen = by_argument(2, unblockable, allow());
    cases.push((libc::SYS_fcntl, by_argument(1, [(F_SETSIG, chosen)], allow())));
    cases
}

/// Only making a socket is filtered, never its use, which event loops depend on.
fn sockets(plan: &SandboxPlan) -> Cases {
    let (ipv4, ipv6) = if plan.network {
        (allow(), allow())
    } else {
        let only = |protocol| {
            let brokered = [0, protocol].map(|protocol| (protocol, ask_broker()));
            by_argument(2, brokered, refuse(EPROTONOSUPPORT))
        };
        let kinds = [
            (libc::SOCK_STREAM, only(libc::IPPROTO_TCP)),
            (libc::SOCK_DGRAM, only(libc::IPPROTO_UDP)),
        ];
        // No IPv6 socket stays tied to loopback: `bind` to a link-local address moves it to any
        // device, and needs no capability.
        (by_bits(1, SOCKET_KIND, kinds, refuse(EACCES)), refuse(EAFNOSUPPORT))
    };
    let unix_is_safe = plan.unix_sockets || plan.landlock_abi >= landlock::SOCKET_FILES_ABI;
    let unix = if unix_is_safe { allow() } else { refuse(EACCES) };
    let families = [
        (libc::AF_INET, ipv4),
        (libc::AF_INET6, ipv6),
        (libc::AF_UNIX, unix.clone()),
        // Resolvers ask it which addresses the host has.
        (libc::AF_NETLINK, by_argument(2, [(libc::NETLINK_ROUTE, allow())], refuse(EACCES))),
    ];
    // One of a pair of datagram sockets can still send to any address.
    let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| (kind, allow()));
    let pair = [(libc::AF_UNIX, by_bits(1, SOCKET_KIND, connected, unix))];
    let join = if plan.network { allow() } else { refuse(EACCES) };
    let options = by_argument(2, MULTICAST_JOINS.map(|option| (option, join.clone())), allow());
    vec![
        (libc::SYS_setsockopt, by_argument(1, [(libc::IPPROTO_IP, options)], allow())),
        (libc::SYS_socket, by_argument(0, families, refuse(EAFNOSUPPORT))),
        (libc::SYS_socketpair, by_argument(0, pair, refuse(EAFNOSUPPORT))),
    ]
}
