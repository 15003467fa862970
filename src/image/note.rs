//! Small facts in the cache that save a request or a long read, such as what a tag stands for.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::Digest;
use super::options::ImageOptions;
use crate::cache::{CacheEntry, EntryInfo, EntryKind};
use crate::record::{Failure, folder};

const FILE: &str = "note.json";
/// A folder and two small files, on a usual disk.
const SIZE: u64 = 12 << 10;

/// A JSON value in the cache. Until it is first written, others who open it wait.
pub(super) struct Note(CacheEntry);

impl Note {
    /// `subject` holds all that the value depends on.
    pub fn open(subject: &str, options: &ImageOptions) -> Result<Self, Failure> {
        Ok(Self(options.lock("image", &Digest::of(subject))?.0))
    }

    /// `None` if it was never written, or if this version of nano cannot read it.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.0.path().join(FILE)).ok()?).ok()
    }

    /// Replaces the value atomically, so others can be reading it.
    pub fn write(&self, description: String, value: &impl Serialize) -> Result<(), Failure> {
        let info = EntryInfo { kind: EntryKind::Image, description, bytes: SIZE };
        folder::write_json(&self.0.path().join(FILE), value)
            .and_then(|()| self.0.finish(&info))
            .map_err(|error| Failure::io("write", self.0.path(), &error))
    }
}
