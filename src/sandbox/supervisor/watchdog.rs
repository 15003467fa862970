//! Best-effort limits on a sandbox's memory and processes, with no cgroup.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, Instant};

use super::spawn::Tag;
use crate::sandbox::process_tree::{Process, ProcessTree};

const MOST_PROCESSES: usize = 1024;
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Watchdog {
    memory: u64,
    due: Instant,
    /// Until then, the host's own processes look like a crowd.
    knows_strangers: bool,
}

impl Watchdog {
    /// `alone`: no other process is in sight.
    pub fn new(memory: u64, alone: bool) -> Self {
        Self { memory, due: Instant::now(), knows_strangers: alone }
    }

    /// Called as the first process starts. Most commands end before they are ever counted.
    pub fn wake(&mut self) {
        self.due = Instant::now() + SHORTEST_REST;
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn is_crowded(&self, process_tree: &ProcessTree) -> bool {
        self.knows_strangers && process_tree.upper_bound() > MOST_PROCESSES
    }

    /// If a limit is passed, the command that has the largest share in it.
    pub fn offender(&mut self, process_tree: &mut ProcessTree) -> Option<Tag> {
        let started = Instant::now();
        let members: Vec<_> = process_tree.members(&HashSet::new()).collect();
        let resident: u64 = members.iter().map(resident).sum();
        let offender = if members.len() > MOST_PROCESSES {
            heaviest(&members, |_| 1, 0)
        } else if resident > self.memory {
            heaviest(&members, own_memory, self.memory)
        } else {
            None
        };
        self.knows_strangers = true;
        self.due = Instant::now() + (started.elapsed() * 50).clamp(SHORTEST_REST, LONGEST_REST);
        offender
    }
}

fn heaviest(members: &[Process], weigh: fn(&Process) -> u64, limit: u64) -> Option<Tag> {
    let mut weights = HashMap::<_, u64>::new();
    for member in members {
        *weights.entry(Tag::of(member.pid)).or_default() += weigh(member);
    }
    let total: u64 = weights.values().sum();
    weights
        .into_iter()
        .max_by_key(|(_, weight)| *weight)
        .filter(|_| total > limit)
        .map(|(tag, _)| tag)
}

fn resident(process: &Process) -> u64 {
    process.resident_pages * rustix::param::page_size() as u64
}

/// Leaves out mapped files, and counts what is shared once. Slower to find out.
fn own_memory(process: &Process) -> u64 {
    let rollup =
        fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).unwrap_or_default();
    let kibibytes = rollup.lines().filter_map(|line| {
        let amount = line.strip_prefix("Pss_Anon:").or_else(|| line.strip_prefix("Pss_Shmem:"))?;
        amount.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    kibibytes.reduce(|a, b| a + b).map_or_else(|| resident(process), |sum| sum * 1024)
}
