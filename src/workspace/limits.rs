//! The limits on the size and depth of a workspace.

use std::path::Path;

use crate::record::{Failure, FailureKind};
use crate::text;

const MAX_ENTRIES: usize = 500_000;
const MAX_BYTES: u64 = 20 << 30;
const MAX_LEVELS: usize = 128;
/// Leaves room for the folder above it within `PATH_MAX`.
const MAX_PATH_BYTES: usize = 3000;

/// Whether a path has too many levels or bytes.
pub fn is_too_deep(path: &Path) -> bool {
    let length = path.as_os_str().len();
    length > MAX_PATH_BYTES || (length > MAX_LEVELS && path.iter().count() > MAX_LEVELS)
}

/// A count of entries and bytes that fails when it exceeds the limits of a workspace.
#[derive(Default)]
pub struct SizeCounter {
    entries: usize,
    bytes: u64,
}

impl SizeCounter {
    pub fn add(&mut self, root: &Path, path: &Path, size: u64) -> Result<(), Failure> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        let excess = if self.entries > MAX_ENTRIES {
            format!("more than {MAX_ENTRIES} files and folders")
        } else if self.bytes > MAX_BYTES {
            format!("more than {}", text::size(MAX_BYTES))
        } else if is_too_deep(path) {
            format!("a path of more than {MAX_LEVELS} levels or {MAX_PATH_BYTES} bytes")
        } else {
            return Ok(());
        };
        let root = root.display();
        let path = text::one_line(&path.to_string_lossy(), 100);
        let message = format!(
            "{root} is too large to copy: it holds {excess} (reached at {path}); leave some of it out, as with `exclude`"
        );
        Err(Failure::new(FailureKind::Task, message))
    }
}
