//! Layers as entries of the cache, each keyed by all that lies below it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::digest::Digest;
use super::error::failure;
use super::options::ImageOptions;
use crate::cache::{CacheEntry, EntryInfo, EntryKind};
use crate::record::Failure;
use crate::sandbox::{self, RootFs};

/// An overlay mount takes 500, and a trial adds some.
pub(super) const MAX_STACK: usize = 400;
/// The folder of an entry that the sandbox takes as a layer.
const LAYER: &str = "layer";
/// A random number that tells two runs of one build step apart.
const RUN_ID: &str = "run-id";

/// What a layer is made from.
pub(super) enum Recipe {
    /// The tar with this digest, which gives the same files every time.
    Tar(Digest),
    /// The build step with this digest. Should it be pruned and run again, it may give other files,
    /// so the layers that were built on its first run must not be used with its second.
    Step(Digest),
}

/// Layers that lie on each other, held so that nothing prunes them.
#[derive(Clone)]
pub(super) struct LayerStack {
    key: Digest,
    entries: Vec<Arc<CacheEntry>>,
}

impl LayerStack {
    pub fn empty(options: &ImageOptions) -> Result<Self, Failure> {
        let key = Digest::of(format!("layers 1 {}", options.host.image_ids()?));
        Ok(Self { key, entries: Vec::new() })
    }

    /// Stands for the files of the whole stack.
    pub fn key(&self) -> &Digest {
        &self.key
    }

    /// Lowest first.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.entries.iter().map(|entry| entry.path().join(LAYER)).collect()
    }

    /// Adds a layer if the cache has it, and says whether it does.
    pub fn push_cached(
        &mut self,
        recipe: &Recipe,
        options: &ImageOptions,
    ) -> Result<bool, Failure> {
        let (entry, is_finished) = options.lock("layer", &self.next_key(recipe))?;
        if is_finished {
            self.hold(recipe, entry)?;
        } else {
            let _ = entry.delete();
        }
        Ok(is_finished)
    }

    /// Adds a layer, and calls `fill` to make it unless the cache has it. Says whether it was made.
    pub fn push(
        &mut self,
        recipe: &Recipe,
        description: &str,
        options: &ImageOptions,
        mut fill: impl FnMut(&RootFs) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        if self.entries.len() >= MAX_STACK {
            return Err(failure(format!(
                "the image has more layers than the limit of {MAX_STACK}"
            )));
        }
        let mut was_made = false;
        loop {
            let (entry, is_finished) = options.lock("layer", &self.next_key(recipe))?;
            if is_finished {
                return self.hold(recipe, entry).map(|()| was_made);
            }
            if let Err(failure) = self.make(&entry, description, &mut fill) {
                let _ = entry.delete();
                return Err(failure);
            }
            was_made = true;
        }
    }

    fn make(
        &self,
        entry: &CacheEntry,
        description: &str,
        fill: impl FnOnce(&RootFs) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let root = RootFs { layers: self.folders(), top: entry.path().join(LAYER) };
        fs::create_dir(&root.top).map_err(|error| Failure::io("create", &root.top, &error))?;
        fill(&root)?;
        let info = EntryInfo {
            kind: EntryKind::Layer,
            description: description.to_owned(),
            bytes: sandbox::layer_size(&root.top),
        };
        fs::write(entry.path().join(RUN_ID), fastrand::u128(..).to_string())
            .and_then(|()| entry.finish(&info))
            .map_err(|error| Failure::io("write", entry.path(), &error))
    }

    fn next_key(&self, recipe: &Recipe) -> Digest {
        Digest::of(match recipe {
            Recipe::Tar(digest) => format!("{} tar {digest}", self.key),
            Recipe::Step(digest) => format!("{} step {digest}", self.key),
        })
    }

    fn hold(&mut self, recipe: &Recipe, entry: CacheEntry) -> Result<(), Failure> {
        self.key = self.next_key(recipe);
        if let Recipe::Step(_) = recipe {
            let path = entry.path().join(RUN_ID);
            let id =
                fs::read_to_string(&path).map_err(|error| Failure::io("read", &path, &error))?;
            self.key = Digest::of(format!("{} {id}", self.key));
        }
        self.entries.push(Arc::new(entry));
        Ok(())
    }
}
