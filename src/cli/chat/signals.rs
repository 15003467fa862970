//! Handles signals in a chat. SIGINT interrupts the current work. SIGTERM or a closed terminal
//! shuts nano down cleanly.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use rustix::process::{self, getpid, kill_process};
use tokio_util::sync::CancellationToken;

use crate::cli::exit::Exit;
use crate::cli::runtime::{Runtime, SignalListener, StopSignal};

/// A SIGINT wakes the line editor only if it comes in the middle of a read, so it is repeated.
const WAKE_INTERVAL: Duration = Duration::from_millis(50);
/// nano exits after this many tries, because on a dumb terminal nothing wakes the editor.
const MAX_WAKE_ATTEMPTS: u32 = 100;

/// A shared handle to a chat's signal handling.
#[derive(Clone)]
pub struct Signals {
    state: Arc<Mutex<SignalState>>,
    /// Cancelled when nano is to end.
    leave: CancellationToken,
}

/// What the chat is doing, which decides what a signal does.
#[derive(Default)]
struct SignalState {
    ending: Option<Exit>,
    /// False until the first prompt: an MCP server can take long to start.
    ready: bool,
    work: Option<CancellationToken>,
    editing: bool,
    /// Ends the wait for a line from a pipe.
    wake: Option<Box<dyn FnOnce() + Send>>,
}

impl Signals {
    pub fn catch(runtime: &Runtime) -> io::Result<Self> {
        let _inside = runtime.handle.enter();
        let terminal = io::stdin().is_terminal();
        let mut listener = SignalListener::catch()?;
        let signals = Self { state: Arc::default(), leave: runtime.interrupt.clone() };
        let shared = signals.clone();
        runtime.handle.spawn(async move {
            let mut terminated = false;
            let mut wake_attempts = 0;
            loop {
                let stuck = shared.leave.is_cancelled() && shared.state().editing;
                tokio::select! {
                    signal = listener.next() => match signal {
                        StopSignal::Interrupt => shared.on_interrupt(terminal),
                        StopSignal::Hangup => shared.end(Exit::Terminated),
                        StopSignal::Terminate if terminated => exit_at_once(),
                        StopSignal::Terminate => {
                            terminated = true;
                            shared.end(Exit::Terminated);
                        }
                    },
                    () = tokio::time::sleep(WAKE_INTERVAL), if stuck => {
                        wake_attempts += 1;
                        if wake_attempts > MAX_WAKE_ATTEMPTS {
                            exit_at_once();
                        }
                        let _ = kill_process(getpid(), process::Signal::INT);
                    }
                }
            }
        });
        Ok(signals)
    }

    /// Runs `work` with a token that SIGINT cancels.
    pub fn interruptible<T>(&self, work: impl FnOnce(&CancellationToken) -> T) -> T {
        let interrupt = self.leave.child_token();
        self.state().work = Some(interrupt.clone());
        let done = work(&interrupt);
        self.state().work = None;
        done
    }

    /// Runs the line editor, or returns `None` if nano is shutting down. Ctrl-Z and resizing work
    /// only on the main thread.
    pub fn edit<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let mut state = self.state();
        if state.ending.is_some() {
            return None;
        }
        state.ready = true;
        state.editing = true;
        drop(state);
        let line = read();
        self.state().editing = false;
        self.ending().is_none().then_some(line)
    }

    /// Reads from a pipe, or returns `None` if nano is shutting down. The read cannot be
    /// interrupted, so it runs on a thread that can be abandoned.
    pub fn wait_for<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, receiver) = mpsc::channel();
        let mut state = self.state();
        let waker = sender.clone();
        if state.ending.is_some() {
            return None;
        }
        state.ready = true;
        state.wake = Some(Box::new(move || drop(waker.send(None))));
        drop(state);
        let reader = std::thread::Builder::new().spawn(move || drop(sender.send(Some(read()))));
        let line = reader.ok().and_then(|_| receiver.recv().ok()?);
        self.state().wake = None;
        line
    }

    pub fn interrupt_work(&self) {
        self.state().work.iter().for_each(CancellationToken::cancel);
    }

    /// Returns the exit status, if a signal has asked nano to shut down.
    pub fn ending(&self) -> Option<Exit> {
        self.state().ending
    }

    fn on_interrupt(&self, terminal: bool) {
        let state = self.state();
        let SignalState { ready, work, wake, .. } = &*state;
        // On a terminal the line editor sees Ctrl-C itself, so one between lines means nothing.
        let keep_chatting = *ready && (terminal || (work.is_some() && wake.is_none()));
        drop(state);
        if keep_chatting { self.interrupt_work() } else { self.end(Exit::Interrupted) }
    }

    fn end(&self, exit: Exit) {
        let mut state = self.state();
        state.ending.get_or_insert(exit);
        self.leave.cancel();
        if let Some(wake) = state.wake.take() {
            wake();
        }
    }

    fn state(&self) -> MutexGuard<'_, SignalState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Exits without cleanup. That is safe: the conversation is saved, and the sandbox ends with nano.
fn exit_at_once() -> ! {
    std::process::exit(Exit::Terminated.status().into())
}
