//! A workspace and a HOME in the cache, which keep what setup installed from one trial to the next.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cache::{Cache, CacheEntry, EntryInfo, EntryKind};
use crate::record::Failure;
use crate::workspace::{self, Baseline, Template};

/// A cache entry that one trial at a time works in.
///
/// Its path is the same in every run, so setup's output stays valid in tiers that mount nothing.
pub(super) struct Slot {
    entry: CacheEntry,
    /// The folder of the cache. Only files that come from there stay in the slot.
    lasting: PathBuf,
    description: String,
    /// What lasts in the workspace and in HOME.
    bytes: [Cell<u64>; 2],
}

impl Slot {
    /// Tasks of one `group` have the same cached steps, and so share their slots.
    pub fn lock(cache: &Cache, group: &str, description: String) -> Result<Self, Failure> {
        let entry = cache.lock_any(&format!("slot-{group}"))?;
        Ok(Self {
            entry,
            lasting: cache.entries()?.to_owned(),
            description,
            bytes: Default::default(),
        })
    }

    pub fn path(&self) -> &Path {
        self.entry.path()
    }

    /// Makes the slot's workspace or HOME a copy of `template`.
    pub fn sync(&self, template: &Arc<Template>, dest: &Path) -> Result<Baseline, Failure> {
        self.bytes[usize::from(dest.ends_with("home"))].set(template.bytes(&self.lasting));
        template.sync_to(dest, &self.lasting)
    }

    pub fn empty(&self) {
        let _ = self.entry.empty();
    }
}

impl Drop for Slot {
    /// Nothing that an agent or an oracle wrote stays. After a kill, the next sync removes it.
    fn drop(&mut self) {
        let info = EntryInfo {
            kind: EntryKind::Slot,
            description: std::mem::take(&mut self.description),
            bytes: self.bytes.iter().map(Cell::get).sum(),
        };
        let mut folders = ["workspace", "home"].into_iter().map(|name| self.path().join(name));
        let rolled_back = folders.try_for_each(|folder| workspace::roll_back(&folder));
        if rolled_back.and_then(|()| self.entry.finish(&info)).is_err() {
            self.empty();
        }
    }
}
