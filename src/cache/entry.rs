//! One folder of the cache, held by a lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::record::folder;

const LOCK: &str = "lock";
/// Written last and removed first, so an entry without it is unfinished.
const INFO: &str = "entry.json";

/// What a cache entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// The output of a setup step.
    Step,
    /// A workspace and a HOME with that output in place, for one trial at a time.
    Slot,
    /// The test results of a control run.
    Control,
    /// One layer of an image, unpacked or built.
    Layer,
    /// What an image's name stands for, or its files at a task's `workdir`.
    Image,
}

/// The description of a finished cache entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EntryInfo {
    pub kind: EntryKind,
    /// The command, or the task.
    pub description: String,
    pub bytes: u64,
}

/// A locked folder of the cache. The kernel drops the lock however the process ends.
pub struct CacheEntry {
    path: PathBuf,
    lock: File,
}

impl CacheEntry {
    /// Creates the folder if need be. `None` if somebody else's lock is in the way.
    pub(super) fn try_lock(path: &Path, exclusive: bool) -> io::Result<Option<Self>> {
        let open = || {
            fs::create_dir_all(path)?;
            File::options().read(true).append(true).create(true).open(path.join(LOCK))
        };
        let lock = match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        match if exclusive { lock.try_lock() } else { lock.try_lock_shared() } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The entry may have been pruned between the open and the lock.
        let is_current = lock.metadata()?.nlink() > 0;
        Ok(is_current.then(|| Self { path: path.to_owned(), lock }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` for an entry that is unfinished. The time is that of its last use.
    pub(super) fn read_info(path: &Path) -> Option<(EntryInfo, SystemTime)> {
        let file = File::open(path.join(INFO)).ok()?;
        let used = file.metadata().and_then(|it| it.modified()).ok()?;
        Some((serde_json::from_reader(io::BufReader::new(file)).ok()?, used))
    }

    /// Marks the entry as finished, and as used now.
    pub fn finish(&self, info: &EntryInfo) -> io::Result<()> {
        folder::write_json(&self.path.join(INFO), info)
    }

    /// Whether the entry is finished. If so, it counts as used now.
    pub(super) fn touch(&self) -> bool {
        let is_finished = Self::read_info(&self.path).is_some();
        if is_finished && let Ok(file) = File::open(self.path.join(INFO)) {
            let _ = file.set_modified(SystemTime::now());
        }
        is_finished
    }

    /// Deletes all that the entry holds. It needs the exclusive lock.
    pub fn empty(&self) -> io::Result<()> {
        crate::remove::tree(&self.path.join(INFO))?;
        for child in self.path.read_dir()? {
            let child = child?;
            if child.file_name() != LOCK {
                crate::sandbox::remove_tree(&child.path())?;
            }
        }
        Ok(())
    }

    /// Deletes the entry itself. It needs the exclusive lock.
    pub fn delete(self) -> io::Result<()> {
        self.empty()?;
        fs::remove_file(self.path.join(LOCK))?;
        // Another run may be using the name again already.
        let _ = fs::remove_dir(&self.path);
        drop(self.lock);
        Ok(())
    }
}
