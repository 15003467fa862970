//! The seccomp policy: which system calls each tier refuses, and which go to the broker.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    EACCES, EAFNOSUPPORT, EINVAL, ENOPROTOOPT, ENOSYS, EOPNOTSUPP, EPERM, EPROTONOSUPPORT, c_long,
};
use rustix::process::Pid;

use super::broker::{Broker, METADATA_CALLS, Notifications, Policy, SOCKET_KIND, UnixSockets};
use super::filter::{self, Decision, allow, ask_broker, by_argument, by_bits, if_null, refuse};
use super::landlock;
use crate::sandbox::protocol::SandboxPlan;

type Cases = Vec<(c_long, Decision)>;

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
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_unlink,
];

/// The calls with which a program starts to use [`SHARED_WITH_HOST`]. The broker refuses them, so
/// that the result can say so.
const REPORTED: &[c_long] =
    &[libc::SYS_ptrace, libc::SYS_shmget, libc::SYS_semget, libc::SYS_msgget, libc::SYS_mq_open];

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

/// Their first argument is the process to signal.
const PROCESS_SIGNALS: &[c_long] = &[libc::SYS_tgkill, libc::SYS_rt_tgsigqueueinfo];
/// Their first argument can be any thread, and so one that the broker has started.
const THREAD_SIGNALS: &[c_long] = &[libc::SYS_tkill, libc::SYS_rt_sigqueueinfo];

/// They change the owner of a file, or the ids of a process.
const ID_CHANGES: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
];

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

/// Installs a filter that has no cases, to learn whether the host allows one with these flags.
pub(super) fn check_allowed(flags: libc::c_ulong) -> io::Result<()> {
    let fd = filter::install(&[], flags)?;
    if flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
        // SAFETY: with that flag `seccomp` returns a new descriptor, which nothing else owns.
        drop(unsafe { OwnedFd::from_raw_fd(fd) });
    }
    Ok(())
}

/// Makes the calls that need a second user or group succeed and do nothing.
pub(super) fn fake_ids() -> io::Result<()> {
    filter::install(&Vec::from_iter(each(ID_CHANGES, refuse(0))), 0).map(drop)
}

/// Installs the filter of the `landlock` tier, and returns its end for the broker.
pub(super) fn restrict_landlock(plan: &SandboxPlan, broker: &Broker) -> io::Result<Notifications> {
    let mut cases = common();
    cases.extend(each(SHARED_WITH_HOST, refuse(EPERM)));
    cases.extend(each(REPORTED, ask_broker()));
    cases.extend(each(XATTR_WRITES, refuse(EOPNOTSUPP)));
    cases.extend(each(METADATA_CALLS, ask_broker()));
    let requests = IOCTLS.map(|request| (request as i32, refuse(EPERM)));
    cases.push((libc::SYS_ioctl, by_argument(1, requests, allow())));
    // The broker must be able to read every command's memory, so this succeeds and does nothing.
    cases.push((libc::SYS_prctl, by_argument(0, [(libc::PR_SET_DUMPABLE, refuse(0))], allow())));
    cases
        .extend(limit_and_priority_calls(|index| by_argument(index, [(0, allow())], ask_broker())));
    cases.extend(signals(plan, broker.thread));
    cases.extend(socket_creation(broker.policy()));
    if broker.policy().judges_connections() {
        cases.extend(connections(broker.policy()));
    }
    if plan.landlock_abi < landlock::TRUNCATE_ABI {
        cases.extend(truncation());
    }

    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let killable = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let (fd, calls_can_repeat) = match filter::install(&cases, listen | killable) {
        // RHEL 9 has Landlock from a later kernel, but not this flag.
        Err(error) if error.raw_os_error() == Some(EINVAL) => {
            (filter::install(&cases, listen)?, true)
        }
        outcome => (outcome?, false),
    };
    // SAFETY: with that flag `seccomp` returns a new descriptor, which nothing else owns.
    Ok(Notifications { listener: unsafe { OwnedFd::from_raw_fd(fd) }, calls_can_repeat })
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
    let mut cases = vec![(libc::SYS_kill, by_argument(0, targets, others.clone()))];
    cases.extend(each(PROCESS_SIGNALS, by_argument(0, shielded.clone(), allow())));
    cases.extend(each(THREAD_SIGNALS, by_argument(0, shielded, others)));
    cases.push((libc::SYS_pidfd_send_signal, refuse(ENOSYS)));
    // A descriptor can signal its owner, and these cannot be blocked: libc keeps 32 to 34.
    let unblockable =
        [libc::SIGKILL, libc::SIGSTOP, 32, 33, 34].map(|signal| (signal, refuse(EPERM)));
    let chosen = by_argument(2, unblockable, allow());
    cases.push((libc::SYS_fcntl, by_argument(1, [(F_SETSIG, chosen)], allow())));
    cases
}

/// The broker makes every socket that it may have to connect.
fn socket_creation(policy: &Policy) -> Cases {
    let brokered = if policy.judges_connections() { ask_broker() } else { allow() };
    let (ipv4, ipv6) = if policy.network {
        (brokered.clone(), brokered.clone())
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
    let unix =
        if policy.unix_sockets == UnixSockets::JudgedByLandlock { allow() } else { brokered };
    let families = [
        (libc::AF_INET, ipv4),
        (libc::AF_INET6, ipv6),
        (libc::AF_UNIX, unix),
        // Resolvers ask it which addresses the host has.
        (libc::AF_NETLINK, by_argument(2, [(libc::NETLINK_ROUTE, allow())], refuse(EACCES))),
    ];
    let datagrams = if policy.allows_unix_kind(libc::SOCK_DGRAM) { allow() } else { ask_broker() };
    let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| (kind, allow()));
    let pair = [(libc::AF_UNIX, by_bits(1, SOCKET_KIND, connected, datagrams))];
    vec![
        (libc::SYS_socket, by_argument(0, families, refuse(EAFNOSUPPORT))),
        (libc::SYS_socketpair, by_argument(0, pair, refuse(EAFNOSUPPORT))),
    ]
}

/// The calls that give a socket an address or a peer. Sending and receiving are left to the kernel.
fn connections(policy: &Policy) -> Cases {
    // TCP Fast Open connects with the first data, and with no `connect` for the broker to judge.
    let no_fast_open =
        |index| by_bits(index, libc::MSG_FASTOPEN, [(0, allow())], refuse(EOPNOTSUPP));
    let tcp = by_argument(2, [(libc::TCP_FASTOPEN_CONNECT, refuse(ENOPROTOOPT))], allow());
    let join = if policy.network { allow() } else { refuse(EACCES) };
    let ip = by_argument(2, MULTICAST_JOINS.map(|option| (option, join.clone())), allow());
    let options = [(libc::IPPROTO_IP, ip), (libc::IPPROTO_TCP, tcp)];
    let mut cases = vec![
        (libc::SYS_sendto, no_fast_open(3)),
        (libc::SYS_sendmsg, no_fast_open(2)),
        (libc::SYS_sendmmsg, no_fast_open(3)),
        (libc::SYS_setsockopt, by_argument(1, options, allow())),
        (libc::SYS_getsockname, if policy.network { allow() } else { ask_broker() }),
    ];
    cases.extend(each(&[libc::SYS_bind, libc::SYS_listen, libc::SYS_connect], ask_broker()));
    cases
}

/// Closes the ways to truncate a file without opening it for writing, which Landlock does judge.
fn truncation() -> Cases {
    let open = |index| {
        // With both bits of the access mode set, a file is opened for neither reading nor writing.
        let unwritable = [libc::O_RDONLY, libc::O_WRONLY | libc::O_RDWR];
        let cases = unwritable.map(|mode| (libc::O_TRUNC | mode, refuse(EACCES)));
        by_bits(index, libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR, cases, allow())
    };
    vec![
        (libc::SYS_truncate, ask_broker()),
        (libc::SYS_openat, open(2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, open(1)),
        // Its flags are in memory. Programs fall back to `openat`.
        (libc::SYS_openat2, refuse(ENOSYS)),
    ]
}
