//! Temporary folders that are deleted even if nano is killed.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::fork_server::{self, ForkServerRequest};
use super::paths;
use crate::record::{Failure, FailureKind};

/// When more folders than this wait for deletion, a trial deletes its own, so that the disk cannot
/// fill.
const MAX_PENDING_DELETES: usize = 4;

/// The parent of every scratch folder. Its path goes into shell lines, so it must need no quoting.
pub(super) static PARENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let resolved = |path: PathBuf| path.canonicalize().unwrap_or(path);
    Some(resolved(std::env::temp_dir()))
        .filter(|path| path.is_absolute() && path.to_str().is_some_and(paths::is_plain))
        .unwrap_or_else(|| resolved("/tmp".into()))
});

static DELETER: Mutex<Option<(SyncSender<PathBuf>, JoinHandle<()>)>> = Mutex::new(None);

/// A private temporary folder on the host for one trial. Dropping it deletes it in the background,
/// whatever the permissions in it. It is also deleted if nano dies.
pub struct Scratch {
    /// This is empty after [`Self::keep`].
    path: PathBuf,
    sandboxes: AtomicU32,
}

impl Scratch {
    pub fn new() -> Result<Self, Failure> {
        let name: String = std::iter::repeat_with(fastrand::lowercase).take(12).collect();
        let path = PARENT.join(format!("nano-{name}"));
        // The fork server is told first, so that the folder can never be left behind.
        fork_server::notify(&ForkServerRequest::Watch(path.clone()));
        if let Err(error) = DirBuilder::new().mode(0o700).create(&path) {
            fork_server::notify(&ForkServerRequest::Forget(path));
            let parent = PARENT.display();
            let message = format!(
                "cannot make a folder in {parent}: {error}; point TMPDIR at a writable one"
            );
            return Err(Failure::new(FailureKind::Io, message));
        }
        Ok(Self { path, sandboxes: AtomicU32::new(0) })
    }

    /// The folder, which is empty at first. Callers put `workspace`, `home` and the like below it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Cancels the folder's deletion, and returns its path.
    pub fn keep(mut self) -> PathBuf {
        fork_server::notify(&ForkServerRequest::Forget(self.path.clone()));
        std::mem::take(&mut self.path)
    }

    /// Returns a new number for the folder names of a sandbox that uses this scratch folder.
    pub(super) fn next_number(&self) -> u32 {
        self.sandboxes.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        if !path.as_os_str().is_empty() && !delete_later(path.clone()) {
            delete(path);
        }
    }
}

fn delete_later(path: PathBuf) -> bool {
    let mut deleter = DELETER.lock().unwrap_or_else(PoisonError::into_inner);
    if deleter.is_none() {
        let (queue, paths) = mpsc::sync_channel(MAX_PENDING_DELETES);
        let thread = thread::Builder::new().spawn(|| paths.into_iter().for_each(delete));
        *deleter = thread.ok().map(|thread| (queue, thread));
    }
    deleter.as_ref().is_some_and(|(queue, _)| queue.try_send(path).is_ok())
}

/// Deletes a folder. If that fails because a dying process still writes to it, the fork server
/// tries again once all processes are dead.
fn delete(path: PathBuf) {
    if super::remove_tree(&path).is_ok() {
        fork_server::notify(&ForkServerRequest::Forget(path));
    }
}

/// Waits until every [`Scratch`] that has been dropped is deleted.
pub fn wait_for_deletions() {
    // The lock is kept, so that a second caller waits too.
    let mut deleter = DELETER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((queue, thread)) = deleter.take() {
        drop(queue);
        let _ = thread.join();
    }
}

/// Waits until every [`Scratch`] and every process is gone. Called once, before nano exits.
pub fn finish_deleting() {
    wait_for_deletions();
    super::spare::dismiss();
    fork_server::shut_down();
}
