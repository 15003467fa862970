//! What the caller gives for preparing an image.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::reference::RegistryMirror;
use crate::cache::Cache;
use crate::record::Failure;
use crate::sandbox::Host;

/// The host, the cache and the limits with which an image is pulled or built.
pub struct ImageOptions<'a> {
    pub host: &'a Host,
    pub cache: &'a Cache,
    pub runtime: &'a tokio::runtime::Handle,
    pub mirrors: &'a [RegistryMirror],
    /// No registry is asked, and `RUN` has no network.
    pub offline: bool,
    pub interrupt: &'a CancellationToken,
    /// For all `RUN` steps together.
    pub build_timeout: Duration,
    /// The memory limit of a `RUN` step.
    pub memory: u64,
    /// Gets one line for each pull, and for each step that does not come from the cache.
    pub progress: &'a dyn Fn(&str),
}

impl ImageOptions<'_> {
    /// Blocks on `future`, unless the run is interrupted first.
    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        let output = self.runtime.block_on(self.interrupt.run_until_cancelled(future));
        output.ok_or_else(Failure::interrupted)
    }

    pub(super) fn sleep(&self, time: Duration) -> Result<(), Failure> {
        self.wait(async { tokio::time::sleep(time).await })
    }
}
