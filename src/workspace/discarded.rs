//! Counts the changes to caches and build output that were undone, within a fixed size.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::messages::label;
use crate::record::Discarded;

const MAX_PLACES: usize = 50;
/// Python writes one of these into every package, and they would crowd out the other places.
const BYTECODE: &str = "__pycache__";

/// The undone changes that are not tampering, counted by the place that they are in.
#[derive(Default)]
pub(super) struct DiscardedChanges(BTreeMap<String, Discarded>);

impl DiscardedChanges {
    /// Counts one file. Its first `depth` names are the cache or the ignored path that it is in.
    pub fn add(&mut self, file: &Path, depth: usize) {
        let top: PathBuf = file.iter().take(depth).collect();
        let mut place = match top.extension() {
            _ if top.ends_with(BYTECODE) => format!("**/{BYTECODE}"),
            Some(extension) if top == file => format!("**/*.{}", label(Path::new(extension))),
            _ => label(&top),
        };
        if self.0.len() >= MAX_PLACES && !self.0.contains_key(&place) {
            place = "**".to_owned();
        }
        let new = |place: &String| Discarded { path: place.clone(), files: 0, first: label(file) };
        self.0.entry(place).or_insert_with_key(new).files += 1;
    }

    pub fn finish(self) -> Vec<Discarded> {
        self.0.into_values().collect()
    }
}
