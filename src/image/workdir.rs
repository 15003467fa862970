//! An image's files at a task's `workdir`, copied into the cache as the start of its workspace.

use std::fs;
use std::path::PathBuf;

use super::Image;
use super::digest::Digest;
use super::options::ImageOptions;
use crate::cache::{CacheEntry, EntryInfo, EntryKind};
use crate::record::Failure;
use crate::sandbox;

const FILES: &str = "files";

/// A folder in the cache that nothing prunes while this value lives.
pub struct WorkdirFiles(CacheEntry);

impl WorkdirFiles {
    /// The folder is empty if the image has nothing at `workdir`.
    pub fn of(image: &Image, workdir: &str, options: &ImageOptions) -> Result<Self, Failure> {
        let key = Digest::of(format!("{} {workdir}", image.key));
        loop {
            let (entry, is_finished) = options.lock("workdir", &key)?;
            let files = Self(entry);
            if is_finished {
                return Ok(files);
            }
            let folder = files.path();
            let unwritable = |error| Failure::io("write", &folder, &error);
            fs::create_dir(&folder).map_err(unwritable)?;
            // nano made this stream from a walk, so no entry lies below a symlink.
            sandbox::pack(&image.layers, workdir, |tar| {
                tar::Archive::new(options.interruptible(tar)).unpack(&folder)
            })?;
            let description = format!("{workdir} of {}", image.digest);
            let bytes = sandbox::layer_size(&folder);
            let info = EntryInfo { kind: EntryKind::Image, description, bytes };
            files.0.finish(&info).map_err(unwritable)?;
        }
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join(FILES)
    }
}
