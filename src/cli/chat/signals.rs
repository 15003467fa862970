//! In a chat SIGINT ends one piece of work, not nano.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::exit::Exit;
use crate::cli::runtime::Runtime;

#[derive(Clone, Default)]
pub struct Signals {
    /// Cancels the work in hand; `None` while nano waits for a line.
    work: Arc<Mutex<Option<CancellationToken>>>,
    terminated: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch(runtime: &Runtime) -> io::Result<Self> {
        let _inside = runtime.handle.enter();
        let (mut sigint, mut sigterm) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (signals, terminal) = (Self::default(), tcgetattr(io::stdin()).ok());
        let shared = signals.clone();
        runtime.handle.spawn(async move {
            loop {
                let exit = tokio::select! {
                    _ = sigint.recv() => Exit::Interrupted,
                    _ = sigterm.recv() => Exit::Terminated,
                };
                let again =
                    exit == Exit::Terminated && shared.terminated.swap(true, Ordering::Relaxed);
                // On a terminal the line editor sees Ctrl-C itself, so this one came between lines.
                let harmless = exit == Exit::Interrupted && terminal.is_some();
                if again || !(shared.interrupt_work() || harmless) {
                    // A blocked read cannot be woken. The conversation is saved, and the sandbox
                    // ends with nano.
                    if let Some(modes) = &terminal {
                        let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
                    }
                    std::process::exit(exit.status().into());
                }
            }
        });
        Ok(signals)
    }

    pub fn during<T>(&self, work: impl FnOnce(&CancellationToken) -> T) -> T {
        let interrupt = CancellationToken::new();
        *self.work() = Some(interrupt.clone());
        let done = work(&interrupt);
        *self.work() = None;
        done
    }

    /// Whether there was any.
    pub fn interrupt_work(&self) -> bool {
        self.work().as_ref().map(CancellationToken::cancel).is_some()
    }

    pub fn is_terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }

    pub fn exit(&self, exit: Exit) -> Exit {
        if self.is_terminated() { Exit::Terminated } else { exit }
    }

    fn work(&self) -> MutexGuard<'_, Option<CancellationToken>> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
