//! Signs that a command failed because of the host, and measurements that confirm them.
//!
//! The agent's code can forge any sign, so a sign earns only a second run. Only a measurement that
//! is made after the trial's processes and files are gone can turn a FAIL into an ERROR.

use std::fmt;
use std::path::Path;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::record::{Failure, FailureKind};

/// With fewer bytes than this free, a disk is full.
const FULL_BELOW: u64 = 256 << 10;
/// With this much free, or half its size, a disk has room for honest work.
const ENOUGH_SPACE: u64 = 1 << 30;
const ENOUGH_INODES: u64 = 10_000;
const ENOUGH_PROCESSES: usize = 64;
/// A host that gives a thread less than this share of a CPU is overloaded.
const ENOUGH_CPU_SHARE: f64 = 0.7;
const MAX_CPU_PROBE: Duration = Duration::from_millis(100);

/// What the common shells, runtimes and build tools print, in lower case.
const MESSAGES: [(&str, HostTrouble); 14] = [
    ("no space left on device", HostTrouble::DiskFull),
    ("disk quota exceeded", HostTrouble::DiskFull),
    ("database or disk is full", HostTrouble::DiskFull),
    ("resource temporarily unavailable", HostTrouble::NoProcess),
    ("cannot fork", HostTrouble::NoProcess),
    ("can't fork", HostTrouble::NoProcess),
    ("can't start new thread", HostTrouble::NoProcess),
    ("unable to create native thread", HostTrouble::NoProcess),
    ("failed to create new os thread", HostTrouble::NoProcess),
    (" eagain\n", HostTrouble::NoProcess),
    ("signal: killed", HostTrouble::Signal),
    ("signal: terminated", HostTrouble::Signal),
    ("(signal: 9, sigkill", HostTrouble::Signal),
    ("(signal: 15, sigterm", HostTrouble::Signal),
];

/// The exit statuses after SIGHUP, SIGINT, SIGKILL and SIGTERM, which usually come from outside.
pub(super) const SIGNAL_STATUSES: [i32; 4] = [129, 130, 137, 143];

/// A way in which the host can make honest work fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HostTrouble {
    DiskFull,
    NoProcess,
    Overload,
    Signal,
    /// A fixed port was in use outside the sandbox.
    PortTaken,
}

impl HostTrouble {
    /// The trouble that a command's output speaks of.
    pub fn named_in(output: &str) -> Option<Self> {
        let output = output.to_ascii_lowercase();
        MESSAGES.into_iter().find(|(text, _)| output.contains(text)).map(|(_, trouble)| trouble)
    }

    /// Whether a command's output says that it could not listen on a port.
    pub fn names_taken_port(output: &str) -> bool {
        let output = output.to_ascii_lowercase();
        ["address already in use", "eaddrinuse"].iter().any(|text| output.contains(text))
    }

    /// Measures whether the host has this trouble now. `scratch` is a folder on the trial's disk.
    pub fn persists(self, scratch: &Path) -> bool {
        match self {
            Self::DiskFull => Disk::of(scratch).is_some_and(|disk| disk.is_short()),
            Self::NoProcess => !can_start_threads(ENOUGH_PROCESSES),
            Self::Overload => cpu_share(MAX_CPU_PROBE * 3) < ENOUGH_CPU_SHARE,
            // Nothing tells who sent a signal. One that comes twice is taken to be the trial's own.
            Self::Signal => false,
            // The agent's code could ask for any port that the host uses.
            Self::PortTaken => false,
        }
    }

    /// The ERROR for a failure that this trouble explains.
    pub fn failure(self, what: &str) -> Failure {
        let advice = self.advice();
        let message = format!("{what}, but {self}, which is not the agent's doing; {advice}");
        Failure::new(FailureKind::Io, message)
    }

    fn advice(self) -> &'static str {
        match self {
            Self::DiskFull => "free some space, or point TMPDIR at a larger disk",
            Self::NoProcess => {
                "raise `ulimit -u` or the container's process limit, or lower --jobs"
            }
            Self::Overload => "lower --jobs, or raise oracle.timeout",
            Self::Signal | Self::PortTaken => "run it again",
        }
    }
}

impl fmt::Display for HostTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DiskFull => "the disk was full",
            Self::NoProcess => "a process could not start",
            Self::Overload => "the host was overloaded",
            Self::Signal => "a process was ended by a signal",
            Self::PortTaken => "a port was in use",
        })
    }
}

/// The size and the free space of a file system, as this user may use it.
pub(super) struct Disk {
    bytes: u64,
    free_bytes: u64,
    /// 0 where the file system has no fixed number.
    inodes: u64,
    free_inodes: u64,
}

impl Disk {
    pub fn of(folder: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
        let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        Some(Self {
            bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
            free_bytes: free.saturating_mul(disk.f_frsize),
            inodes: disk.f_files,
            free_inodes: disk.f_ffree,
        })
    }

    pub fn free_bytes(folder: &Path) -> Option<u64> {
        Self::of(folder).map(|disk| disk.free_bytes)
    }

    pub fn is_full(folder: &Path) -> bool {
        Self::of(folder).is_some_and(|disk| {
            disk.free_bytes < FULL_BELOW.min(disk.bytes / 16)
                || disk.free_inodes < (disk.inodes / 16).min(16)
        })
    }

    fn is_short(&self) -> bool {
        self.free_bytes < ENOUGH_SPACE.min(self.bytes / 2)
            || self.free_inodes < ENOUGH_INODES.min(self.inodes / 2)
    }
}

/// Threads count against the same limits as processes.
fn can_start_threads(count: usize) -> bool {
    let release = RwLock::new(());
    std::thread::scope(|scope| {
        let _held = release.write();
        let builder = || std::thread::Builder::new().stack_size(64 << 10);
        (0..count).all(|_| builder().spawn_scoped(scope, || drop(release.read())).is_ok())
    })
}

/// The share of one CPU that this thread gets while it spins for `time`. It sees other processes,
/// CPU affinity and a container's quota alike.
pub(super) fn cpu_share(time: Duration) -> f64 {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let used_before = used();
    let started = Instant::now();
    while started.elapsed() < time {
        std::hint::spin_loop();
    }
    used().saturating_sub(used_before).div_duration_f64(started.elapsed())
}

/// When and for how long to measure the CPU during a command with this time limit.
pub(super) fn cpu_probe(timeout: Duration) -> (Duration, Duration) {
    (timeout / 2, MAX_CPU_PROBE.min(timeout / 3))
}

/// Whether a command that timed out was kept from the CPU. One that only slept was not.
pub(super) fn was_starved(cpu_time: Duration, timeout: Duration, share: f64) -> bool {
    share < ENOUGH_CPU_SHARE && cpu_time.div_duration_f64(timeout) >= share * 0.3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_names_the_trouble() {
        for (output, expected) in [
            ("head: error writing 'x': No space left on device", Some(HostTrouble::DiskFull)),
            ("bash: fork: retry: Resource temporarily unavailable", Some(HostTrouble::NoProcess)),
            ("Error: spawn node EAGAIN\n    at x", Some(HostTrouble::NoProcess)),
            ("go: signal: killed", Some(HostTrouble::Signal)),
            ("FAILED test_fork - assert 1 == 2", None),
        ] {
            assert_eq!(HostTrouble::named_in(output), expected, "{output}");
        }
    }

    #[test]
    fn only_a_command_that_wanted_a_busy_cpu_was_starved() {
        let starved = |millis, share| {
            was_starved(Duration::from_millis(millis), Duration::from_secs(1), share)
        };
        assert!(starved(60, 0.06));
        assert!(!starved(5, 0.2), "it slept");
        assert!(!starved(1000, 0.98), "it spun on an idle host");
    }
}
