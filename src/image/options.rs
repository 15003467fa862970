//! What the caller gives for preparing an image, and waiting in a way that it can interrupt.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::digest::Digest;
use super::reference::RegistryMirror;
use crate::cache::{Cache, CacheEntry, Lookup};
use crate::record::Failure;
use crate::sandbox::Host;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The host, the cache and the limits with which an image is pulled or built.
pub struct ImageOptions<'a> {
    pub host: &'a Host,
    pub cache: &'a Cache,
    pub runtime: &'a tokio::runtime::Handle,
    pub mirrors: &'a [RegistryMirror],
    /// No registry is asked, and `RUN` has no network.
    pub offline: bool,
    pub interrupt: &'a CancellationToken,
    /// Resolved paths that `COPY` does not see, because they hold answers.
    pub hidden: &'a [PathBuf],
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

    /// Waits while somebody else fills an entry. Says whether it is finished; if not, it is empty
    /// and this caller's to fill.
    pub(super) fn lock(&self, kind: &str, key: &Digest) -> Result<(CacheEntry, bool), Failure> {
        let name = format!("{kind}-{}", key.hex());
        loop {
            match self.cache.look_up(&name)? {
                Lookup::Found(entry) => return Ok((entry, true)),
                Lookup::Missing(entry) => return Ok((entry, false)),
                Lookup::Busy => self.sleep(POLL_INTERVAL)?,
            }
        }
    }

    /// A file without a name on the cache's disk, so even a kill leaves nothing of it.
    pub(super) fn temporary_file(&self) -> Result<File, Failure> {
        let folder = self.cache.entries()?;
        tempfile::tempfile_in(folder).map_err(|error| Failure::io("write in", folder, &error))
    }

    /// The same reader, which fails once the run is interrupted.
    pub(super) fn interruptible<R: Read>(&self, inner: R) -> Interruptible<'_, R> {
        Interruptible { inner, interrupt: self.interrupt }
    }

    /// Tells the user of work that is not cached, and adds the line to `log`.
    pub(super) fn report(&self, line: &str, log: &mut String) {
        (self.progress)(line);
        log.extend([line, "\n"]);
    }
}

/// See [`ImageOptions::interruptible`].
pub(super) struct Interruptible<'a, R> {
    inner: R,
    interrupt: &'a CancellationToken,
}

impl<R: Read> Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.interrupt.is_cancelled() {
            return Err(io::Error::other(Failure::interrupted()));
        }
        self.inner.read(buffer)
    }
}
