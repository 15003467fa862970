//! The cache on disk: folders with a key and a lock, which runs share and which are pruned by size.

mod entry;
mod store;

pub use entry::{CacheEntry, EntryInfo, EntryKind};
pub use store::{Cache, DEFAULT_MAX_SIZE, Lookup, default_folder};
