//! In a chat SIGINT ends one piece of work. SIGTERM, or a terminal that closes, ends nano in order.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use rustix::process::{self, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::exit::Exit;
use crate::cli::runtime::{Hangup, Runtime};

/// A SIGINT wakes the line editor only if it comes in the middle of a read, so it is repeated.
const PROD_EVERY: Duration = Duration::from_millis(50);
/// On a dumb terminal nothing wakes it.
const PRODS: u32 = 100;

#[derive(Clone)]
pub struct Signals {
    state: Arc<Mutex<State>>,
    /// Cancelled when nano is to end.
    leave: CancellationToken,
}

#[derive(Default)]
struct State {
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
        let (mut sigint, mut sigterm) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut sighup = Hangup::catch()?;
        let signals = Self { state: Arc::default(), leave: runtime.interrupt.clone() };
        let shared = signals.clone();
        runtime.handle.spawn(async move {
            let (mut terminated, mut prods) = (false, 0);
            loop {
                let stuck = shared.leave.is_cancelled() && shared.state().editing;
                tokio::select! {
                    _ = sigint.recv() => shared.on_interrupt(terminal),
                    Some(()) = sighup.next() => shared.end(Exit::Terminated),
                    _ = sigterm.recv() => {
                        if std::mem::replace(&mut terminated, true) {
                            exit_at_once();
                        }
                        shared.end(Exit::Terminated);
                    }
                    () = tokio::time::sleep(PROD_EVERY), if stuck => {
                        prods += 1;
                        if prods > PRODS {
                            exit_at_once();
                        }
                        let _ = kill_process(getpid(), process::Signal::INT);
                    }
                }
            }
        });
        Ok(signals)
    }

    pub fn during<T>(&self, work: impl FnOnce(&CancellationToken) -> T) -> T {
        let interrupt = self.leave.child_token();
        self.state().work = Some(interrupt.clone());
        let done = work(&interrupt);
        self.state().work = None;
        done
    }

    /// `None` if nano is to end. Ctrl-Z and resizing work only if this is the main thread.
    pub fn edit<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let mut state = self.state();
        if state.ending.is_some() {
            return None;
        }
        (state.ready, state.editing) = (true, true);
        drop(state);
        let line = read();
        self.state().editing = false;
        self.ending().is_none().then_some(line)
    }

    /// `None` if nano is to end. A pipe's read cannot be woken, so it has a thread to be left on.
    pub fn wait_for<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, receiver) = mpsc::channel();
        let (mut state, waker) = (self.state(), sender.clone());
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

    /// The status to end with, once a signal has said to.
    pub fn ending(&self) -> Option<Exit> {
        self.state().ending
    }

    fn on_interrupt(&self, terminal: bool) {
        let state = self.state();
        let State { ready, work, wake, .. } = &*state;
        // On a terminal the line editor sees Ctrl-C itself, so one between lines means nothing.
        let goes_on = *ready && (terminal || (work.is_some() && wake.is_none()));
        drop(state);
        if goes_on { self.interrupt_work() } else { self.end(Exit::Interrupted) }
    }

    fn end(&self, exit: Exit) {
        let mut state = self.state();
        state.ending.get_or_insert(exit);
        self.leave.cancel();
        if let Some(wake) = state.wake.take() {
            wake();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The conversation is saved, and the sandbox ends with nano.
fn exit_at_once() -> ! {
    std::process::exit(Exit::Terminated.status().into())
}
