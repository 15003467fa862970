//! Starts the async runtime, and handles SIGINT, SIGTERM and SIGHUP.

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::console;
use super::exit::Exit;
use crate::record::Failure;
use crate::sandbox::Host;
use crate::settings::RunSettings;
use crate::trial::{RunContext, RunOptions, TrialGate};

/// Each trial works on its own thread, so one thread for sockets and timers can serve many.
const TRIALS_PER_IO_THREAD: usize = 64;
/// The same signal twice within this time counts once, because `timeout` and other wrappers signal
/// both nano and its process group.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(200);

/// The runtime that catches signals, if the command has one.
static CATCHING: OnceLock<Runtime> = OnceLock::new();
static FIRST_SIGNAL: OnceLock<Exit> = OnceLock::new();

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The Tokio runtime of a command, with the token that signals cancel.
#[derive(Clone)]
pub struct Runtime {
    pub handle: Handle,
    /// Cancelled by the first signal, once [`Runtime::catch_signals`] is called.
    pub interrupt: CancellationToken,
}

impl Runtime {
    /// Starts a runtime for `trials` trials that run at the same time.
    pub fn start(trials: usize) -> io::Result<Self> {
        let io_threads = match trials.div_ceil(TRIALS_PER_IO_THREAD) {
            0 | 1 => 1,
            wanted => wanted.min(cpus()),
        };
        let tokio = Builder::new_multi_thread().worker_threads(io_threads).enable_all().build()?;
        let handle = tokio.handle().clone();
        // It runs until nano exits, because signals must still be answered during the shutdown.
        std::mem::forget(tokio);
        Ok(Self { handle, interrupt: CancellationToken::new() })
    }

    /// Finds the sandbox tier that `settings` ask for.
    pub fn detect_host(&self, settings: &RunSettings) -> Result<Host, Failure> {
        let _inside = self.handle.enter();
        Host::detect(settings.sandbox, &settings.allow_read)
    }

    /// The context of a run whose trials use this runtime and stop at its signals.
    pub fn context(&self, host: Host, settings: RunSettings, options: RunOptions) -> RunContext {
        RunContext {
            runtime: self.handle.clone(),
            interrupt: self.interrupt.child_token(),
            secrets: settings.secrets(),
            host,
            settings,
            options,
            gate: TrialGate::default(),
        }
    }

    /// From now on a first signal cancels `interrupt`, and a second ends nano at once. Output
    /// is written in the background, so that no reader can delay the response to a signal.
    pub fn catch_signals(&self) -> io::Result<()> {
        let _inside = self.handle.enter();
        let mut signals = SignalListener::catch()?;
        // With a handler, a write past `ulimit -f` fails like any other, and does not kill nano.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let interrupt = self.interrupt.clone();
        console::write_in_background(&interrupt);
        let _ = CATCHING.set(self.clone());
        self.handle.spawn(async move {
            let first = signals.next().await.exit();
            let _ = FIRST_SIGNAL.set(first);
            interrupt.cancel();
            let since = Instant::now();
            loop {
                let second = signals.next().await.exit();
                if second != first || since.elapsed() > DUPLICATE_SIGNAL_WINDOW {
                    // Sandboxes and scratch folders end with nano, however it ends.
                    std::process::exit(second.status().into());
                }
            }
        });
        Ok(())
    }

    /// Returns the runtime on which [`Self::catch_signals`] was called.
    pub fn catching_signals() -> Option<&'static Self> {
        CATCHING.get()
    }
}

/// Returns the status for the signal that was received, if any, and otherwise `exit`.
pub fn final_exit(exit: Exit) -> Exit {
    FIRST_SIGNAL.get().map_or(exit, |signalled| exit.max(*signalled))
}

/// A signal that asks nano to stop.
#[derive(Clone, Copy)]
pub enum StopSignal {
    Interrupt,
    Terminate,
    /// nano's terminal has closed.
    Hangup,
}

impl StopSignal {
    fn exit(self) -> Exit {
        match self {
            Self::Interrupt => Exit::Interrupted,
            Self::Terminate | Self::Hangup => Exit::Terminated,
        }
    }
}

/// A listener for SIGINT, SIGTERM and SIGHUP.
pub struct SignalListener {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl SignalListener {
    /// Listens for SIGHUP only if nano is attached to a terminal. Under `nohup` it is not, so that
    /// signal stays ignored.
    pub fn catch() -> io::Result<Self> {
        let attached = io::stdin().is_terminal() || io::stderr().is_terminal();
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: attached.then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.interrupt.recv() => StopSignal::Interrupt,
            _ = self.terminate.recv() => StopSignal::Terminate,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => StopSignal::Hangup,
        }
    }
}
