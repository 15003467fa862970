//! Finding the descendants of this process in `/proc`. This process is a subreaper, so orphans
//! remain its descendants.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::DirEntryExt;

use rustix::process::{self, Pid, Signal};

/// One process, as `/proc/PID/stat` describes it.
#[derive(Clone, Copy)]
pub(super) struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub is_zombie: bool,
    /// In clock ticks since the host started.
    pub start_time: u64,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
        // The process chooses its own name, which may contain brackets, so find the last one.
        let rest = &stat[memchr::memrchr(b')', &stat[..length])? + 1..length];
        let fields: Vec<_> = str::from_utf8(rest).ok()?.split_whitespace().take(22).collect();
        // A process that is being reaped has -1 for its group.
        let id = |index: usize| fields.get(index)?.parse().ok().filter(|id: &i32| *id >= 0);
        Some(Self {
            pid,
            parent: Pid::from_raw(id(1)?),
            group: Pid::from_raw(id(2)?),
            is_zombie: fields[0] == "Z",
            start_time: fields.get(19)?.parse().ok()?,
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }

    /// Kills the process and its whole group, so that a new fork cannot escape. Every supervisor
    /// and command leads its own session, so the group contains no unrelated process.
    pub fn kill(&self) {
        let ours = [Pid::INIT, process::getpid()];
        if let Some(group) = self.group.filter(|group| !ours.contains(group)) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        let _ = process::kill_process(self.pid, Signal::KILL);
    }
}

/// A scanner that lists the descendants of this process.
#[derive(Default)]
pub(super) struct ProcessTree {
    /// Processes that are known not to be descendants. Each has its inode in `/proc`, because
    /// process ids are reused.
    unrelated: HashSet<(Pid, u64)>,
}

impl ProcessTree {
    /// An upper bound on the number of descendants. It is much faster than [`Self::descendants`].
    pub fn upper_bound(&self) -> usize {
        list_processes().filter(|entry| !self.unrelated.contains(entry)).count()
    }

    /// Lists every descendant, except the `excluded` children and their descendants.
    pub fn descendants(&mut self, excluded: &HashSet<Pid>) -> impl Iterator<Item = Process> {
        let known = std::mem::take(&mut self.unrelated);
        let mut ancestry = AncestryCache::new();
        ancestry.0.extend(excluded.iter().map(|pid| (*pid, false)));
        let own = process::getpid();
        list_processes().filter(move |(pid, _)| *pid != own).filter_map(move |entry| {
            if !known.contains(&entry) {
                let process = Process::read(entry.0)?;
                if ancestry.includes(process)? {
                    return Some(process);
                }
            }
            self.unrelated.insert(entry);
            None
        })
    }
}

/// Whether a process or thread descends from this one; `None` if there is none of that id.
pub(super) fn is_descendant(pid: Pid) -> Option<bool> {
    // An ancestor may exit during the search. The next try finds the process's new parent.
    (0..3)
        .find_map(|_| AncestryCache::new().includes(Process::read(pid)?))
        .map(|found| found && pid != process::getpid())
}

/// A cache of which processes descend from this one.
struct AncestryCache(HashMap<Pid, bool>);

impl AncestryCache {
    fn new() -> Self {
        Self(HashMap::from([(process::getpid(), true)]))
    }

    /// Whether the process descends from this one. Returns `None` if an ancestor has just exited.
    fn includes(&mut self, mut process: Process) -> Option<bool> {
        let mut line = Vec::new();
        let belongs = loop {
            if let Some(belongs) = self.0.get(&process.pid) {
                break *belongs;
            }
            line.push(process.pid);
            let Some(parent) = process.parent else { break false };
            if let Some(belongs) = self.0.get(&parent) {
                break *belongs;
            }
            process = Process::read(parent)?;
        };
        self.0.extend(line.into_iter().map(|pid| (pid, belongs)));
        Some(belongs)
    }
}

/// Lists the id and the inode of every process in `/proc`.
fn list_processes() -> impl Iterator<Item = (Pid, u64)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.ino()))
    })
}
