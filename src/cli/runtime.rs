//! The threads that drive sockets and timers, and what SIGINT and SIGTERM do.

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::exit::Exit;

/// Trials do their own work on their own threads, so one driver serves many.
const TRIALS_PER_DRIVER: usize = 64;
/// `timeout` and other wrappers signal both nano and its process group. That is one request.
const ECHO: Duration = Duration::from_millis(200);

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

pub struct Runtime {
    /// Taken only when dropped.
    tokio: Option<tokio::runtime::Runtime>,
    pub handle: Handle,
    /// Cancelled by the first signal, once [`Runtime::catch_signals`] is called.
    pub interrupt: CancellationToken,
    signalled: Arc<OnceLock<Exit>>,
}

impl Runtime {
    /// `trials` is how many will run at once.
    pub fn start(trials: usize) -> io::Result<Self> {
        let drivers = match trials.div_ceil(TRIALS_PER_DRIVER) {
            0 | 1 => 1,
            wanted => wanted.min(cpus()),
        };
        let tokio = Builder::new_multi_thread().worker_threads(drivers).enable_all().build()?;
        Ok(Self {
            handle: tokio.handle().clone(),
            tokio: Some(tokio),
            interrupt: CancellationToken::new(),
            signalled: Arc::default(),
        })
    }

    /// From now on a first signal cancels `interrupt`, and a second ends nano at once.
    pub fn catch_signals(&self) -> io::Result<()> {
        let _inside = self.handle.enter();
        let mut sigint = signal(SignalKind::interrupt())?;
        let mut sigterm = signal(SignalKind::terminate())?;
        let mut sighup = Hangup::catch()?;
        // With a handler, a write past `ulimit -f` fails like any other, and does not kill nano.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let (interrupt, signalled) = (self.interrupt.clone(), Arc::clone(&self.signalled));
        self.handle.spawn(async move {
            let mut next = async || {
                tokio::select! {
                    _ = sigint.recv() => Exit::Interrupted,
                    _ = sigterm.recv() => Exit::Terminated,
                    Some(()) = sighup.next() => Exit::Terminated,
                }
            };
            let first = next().await;
            let _ = signalled.set(first);
            interrupt.cancel();
            let since = Instant::now();
            loop {
                let second = next().await;
                if second != first || since.elapsed() > ECHO {
                    // Sandboxes and scratch folders end with nano, however it ends.
                    std::process::exit(second.status().into());
                }
            }
        });
        Ok(())
    }

    /// `exit`, unless a signal outranks it.
    pub fn exit(&self, exit: Exit) -> Exit {
        self.signalled.get().map_or(exit, |signalled| exit.max(*signalled))
    }
}

/// The closing of nano's terminal.
pub struct Hangup(Option<Signal>);

impl Hangup {
    /// `nohup` takes every stream off the terminal, and its choice to ignore the signal stands.
    pub fn catch() -> io::Result<Self> {
        let attached = io::stdin().is_terminal() || io::stderr().is_terminal();
        attached.then(|| signal(SignalKind::hangup())).transpose().map(Self)
    }

    pub async fn next(&mut self) -> Option<()> {
        self.0.as_mut()?.recv().await
    }
}

impl Drop for Runtime {
    /// Does not wait for a name lookup that is still blocked.
    fn drop(&mut self) {
        if let Some(tokio) = self.tokio.take() {
            tokio.shutdown_background();
        }
    }
}
