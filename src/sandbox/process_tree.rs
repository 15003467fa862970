//! Finding this process's descendants in `/proc`. It is a subreaper, so none can get away.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::DirEntryExt;

use rustix::process::{self, Pid, Signal};

#[derive(Clone, Copy)]
pub(super) struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub is_zombie: bool,
    pub resident_pages: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
        // The name before it is the process's own choice, brackets included.
        let rest = &stat[memchr::memrchr(b')', &stat[..length])? + 1..length];
        let fields: Vec<_> = str::from_utf8(rest).ok()?.split_whitespace().take(22).collect();
        // A process that is being reaped has -1 for its group.
        let id = |index: usize| fields.get(index)?.parse().ok().filter(|id: &i32| *id >= 0);
        Some(Self {
            pid,
            parent: Pid::from_raw(id(1)?),
            group: Pid::from_raw(id(2)?),
            is_zombie: fields[0] == "Z",
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }

    /// Kills it with its group, which no fork can outrun. Every supervisor and command leads a
    /// session, so a group holds no outsider.
    pub fn kill(&self) {
        let ours = [Pid::INIT, process::getpid()];
        if let Some(group) = self.group.filter(|group| !ours.contains(group)) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        let _ = process::kill_process(self.pid, Signal::KILL);
    }
}

#[derive(Default)]
pub(super) struct ProcessTree {
    /// Processes known not to belong, each with its inode in `/proc`, since ids are reused.
    strangers: HashSet<(Pid, u64)>,
}

impl ProcessTree {
    /// How many processes may belong. Far quicker than [`Self::members`].
    pub fn upper_bound(&self) -> usize {
        listing().filter(|entry| !self.strangers.contains(entry)).count()
    }

    /// Every descendant, except the `spared` children and theirs.
    pub fn members(&mut self, spared: &HashSet<Pid>) -> impl Iterator<Item = Process> {
        let known = std::mem::take(&mut self.strangers);
        let mut lineage = Lineage::new();
        lineage.0.extend(spared.iter().map(|pid| (*pid, false)));
        let own = process::getpid();
        listing().filter(move |(pid, _)| *pid != own).filter_map(move |entry| {
            if !known.contains(&entry) {
                let process = Process::read(entry.0)?;
                if lineage.includes(process)? {
                    return Some(process);
                }
            }
            self.strangers.insert(entry);
            None
        })
    }
}

/// Whether a process or thread descends from this one; `None` if there is none of that id.
pub(super) fn is_descendant(pid: Pid) -> Option<bool> {
    // An ancestor may exit under the search; the next try finds the process adopted.
    (0..3)
        .find_map(|_| Lineage::new().includes(Process::read(pid)?))
        .map(|found| found && pid != process::getpid())
}

struct Lineage(HashMap<Pid, bool>);

impl Lineage {
    fn new() -> Self {
        Self(HashMap::from([(process::getpid(), true)]))
    }

    /// `None` if an ancestor has just gone.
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

fn listing() -> impl Iterator<Item = (Pid, u64)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.ino()))
    })
}
