//! Best-effort limits on a sandbox's memory and processes, with no cgroup.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use super::spawn::CommandId;
use crate::sandbox::process_tree::{Process, ProcessTree};

const MAX_PROCESSES: usize = 1024;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(1);

/// A periodic check of a sandbox's memory use and number of processes.
pub(super) struct Watchdog {
    memory: u64,
    due: Instant,
    /// Whether the host's own processes are excluded from the count, which takes one full scan.
    excludes_host: bool,
}

impl Watchdog {
    /// `isolated` is true if no process outside the sandbox is visible.
    pub fn new(memory: u64, isolated: bool) -> Self {
        Self { memory, due: Instant::now(), excludes_host: isolated }
    }

    /// Schedules the first check when the first process starts. Most commands end before it.
    pub fn schedule_first_check(&mut self) {
        self.due = Instant::now() + MIN_INTERVAL;
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// A quick test of whether there may be too many processes.
    pub fn may_exceed_process_limit(&self, process_tree: &ProcessTree) -> bool {
        self.excludes_host && process_tree.upper_bound() > MAX_PROCESSES
    }

    /// If a limit is exceeded, returns the command that uses the largest share.
    pub fn command_over_limit(&mut self, process_tree: &mut ProcessTree) -> Option<CommandId> {
        let started = Instant::now();
        let descendants: Vec<_> = process_tree.descendants(&HashSet::new()).collect();
        let resident: u64 = descendants.iter().map(resident).sum();
        let command_over_limit = if descendants.len() > MAX_PROCESSES {
            heaviest(&descendants, |_| 1, 0)
        } else if resident > self.memory {
            heaviest(&descendants, own_memory, self.memory)
        } else {
            None
        };
        self.excludes_host = true;
        self.due = Instant::now() + (started.elapsed() * 50).clamp(MIN_INTERVAL, MAX_INTERVAL);
        command_over_limit
    }
}

/// Returns the command with the largest weight, if the total weight exceeds `limit`.
fn heaviest(descendants: &[Process], weigh: fn(&Process) -> u64, limit: u64) -> Option<CommandId> {
    let mut weights = HashMap::<_, u64>::new();
    for process in descendants {
        *weights.entry(CommandId::of(process.pid)).or_default() += weigh(process);
    }
    let total: u64 = weights.values().sum();
    weights
        .into_iter()
        .max_by_key(|(_, weight)| *weight)
        .filter(|_| total > limit)
        .map(|(command_id, _)| command_id)
}

fn resident(process: &Process) -> u64 {
    process.resident_pages * rustix::param::page_size() as u64
}

/// The memory of a process without mapped files, and with shared pages counted once. It is slower
/// to read than the resident size.
fn own_memory(process: &Process) -> u64 {
    let rollup =
        fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).unwrap_or_default();
    let kibibytes = rollup.lines().filter_map(|line| {
        let amount = line.strip_prefix("Pss_Anon:").or_else(|| line.strip_prefix("Pss_Shmem:"))?;
        amount.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    kibibytes.reduce(|a, b| a + b).map_or_else(|| resident(process), |sum| sum * 1024)
}
