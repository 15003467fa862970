//! Letting one trial run alone, to learn whether the others were the cause of its failure.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// A trial that has hung never leaves, so nobody waits longer than this.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(60 * 60);

/// A lock that the trials of a run share, and that one of them can take alone.
#[derive(Clone, Default)]
pub struct TrialGate(Arc<RwLock<()>>);

/// One trial's use of the gate.
pub(super) struct GatePass {
    gate: TrialGate,
    guard: RefCell<Guard>,
}

#[derive(Default)]
enum Guard {
    #[default]
    Outside,
    Shared(OwnedRwLockReadGuard<()>),
    Alone(OwnedRwLockWriteGuard<()>),
}

impl GatePass {
    pub fn new(gate: &TrialGate) -> Self {
        Self { gate: gate.clone(), guard: RefCell::default() }
    }

    /// Waits until no trial runs alone, or wants to.
    pub async fn enter(&self) {
        let guard = match self.guard.take() {
            Guard::Outside => Arc::clone(&self.gate.0).read_owned().await,
            Guard::Shared(guard) => guard,
            Guard::Alone(guard) => guard.downgrade(),
        };
        self.guard.replace(Guard::Shared(guard));
    }

    /// Waits until the running trials have ended. No new one starts until `enter` is called again.
    pub async fn enter_alone(&self) {
        if !matches!(*self.guard.borrow(), Guard::Alone(_)) {
            self.guard.take();
            let guard = Arc::clone(&self.gate.0).write_owned().await;
            self.guard.replace(Guard::Alone(guard));
        }
    }
}
