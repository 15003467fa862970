//! The supervisor that shows that a tier works, and then becomes the run's first sandbox.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::channel::Channel;
use super::fork_server;
use super::protocol::{Ready, SupervisorKind, Tier};

/// It has made its namespaces, with no network, and waits for a plan.
static SPARE: Mutex<Option<(Tier, Channel)>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<(Tier, Channel)>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a supervisor of this tier, and keeps it. `Err` names the step that the host refused.
pub(super) fn start(tier: Tier) -> Ready {
    let start = || -> io::Result<_> {
        let supervisor =
            fork_server::fork_supervisor(SupervisorKind { tier, network: false, is_spare: true })?;
        Ok((supervisor.receive::<Ready>()?.message, supervisor))
    };
    let (ready, supervisor) =
        start().map_err(|error| format!("its supervisor did not start: {error}"))?;
    ready.map(|()| *lock() = Some((tier, supervisor)))
}

/// The spare supervisor if it fits, and otherwise a new one.
pub(super) fn take_or_fork(tier: Tier, network: bool) -> io::Result<Channel> {
    let spare = lock().take_if(|(of_spare, _)| *of_spare == tier && !network);
    match spare {
        Some((_, supervisor)) => Ok(supervisor),
        None => fork_server::fork_supervisor(SupervisorKind { tier, network, is_spare: false }),
    }
}

/// Ends the spare supervisor, if no sandbox has needed it.
pub(super) fn dismiss() {
    lock().take();
}
