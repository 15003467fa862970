//! The right of one thread to write a trial's folder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// A trial's right to write its folder. A thread that hangs cannot be killed, so it loses its lease
/// instead, and cannot later overwrite the result that was written for it.
#[derive(Default)]
pub struct Lease {
    is_revoked: AtomicBool,
    writing: Mutex<()>,
}

impl Lease {
    /// Keeps the lease from being revoked while the guard lives. `None` if it is revoked already.
    pub fn hold(&self) -> Option<MutexGuard<'_, ()>> {
        let guard = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        (!self.is_revoked()).then_some(guard)
    }

    /// Revokes the lease unless it is held, and returns whether it did.
    pub fn try_revoke(&self) -> bool {
        let guard = self.writing.try_lock();
        let is_free = !matches!(guard, Err(TryLockError::WouldBlock));
        self.is_revoked.fetch_or(is_free, Ordering::SeqCst);
        is_free
    }

    pub fn is_revoked(&self) -> bool {
        self.is_revoked.load(Ordering::SeqCst)
    }
}
