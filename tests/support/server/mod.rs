//! A strict, scripted model API on loopback, in all three protocols. It shares no code with
//! nano's client or with `nano serve`.
//!
//! A script is a list of turns as [`call`](super::call) and [`say`](super::say) make them. The
//! history in a request decides which turn answers it, so any number of trials can share a server.
//! Besides `text` and `calls`, a turn may have these keys, which [`Scripted::with`] adds:
//!
//! | Key | Value |
//! |---|---|
//! | `usage` | `{"input", "output", "cacheRead", "cacheWrite"}`; `null` reports none |
//! | `thinking` | The text of its thinking. Anthropic and Responses replies always have a block. |
//! | `finish` | `"max_tokens"`, `"refusal"`, or a stop reason as the protocol spells it |
//! | `plain` | `true`: one JSON body, although a stream was asked for |
//! | `summary` | The turn that answers a request for a summary before this turn |
//! | `hold` | `true`: the reply waits for [`Server::release`] |
//! | `faults` | A list of faults: each answers one request for this turn, before the turn does |
//! | `fault` | A fault that answers every request for this turn |
//!
//! A call may have `arguments` (raw text in place of `input`) and `turns` (its subagent's script).
//! A fault is `"cut"`, `"stall"`, `"stream_error"`, `"garbled"`, `"overflow"`, `"quota"`,
//! [`http_error`], `{"reply": TURN}`, or `{"status"?, "headers"?, "body", "bytewise"?}`.
//! `{"filler", "before"?, "seconds"?}` repeats a text before one event of the reply, by default
//! before the first and for ever. A negative `before` counts from the end.

mod http;
mod replies;
mod rules;
mod script;

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::http::{Connection, Request, Response, post};
use self::script::Scripts;
use super::{Project, Run};

/// The dummy key that [`Server::point`] sets.
pub const KEY: &str = "sk-dummy-0123456789";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Anthropic,
    Responses,
    Chat,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::Responses, Self::Chat];

    /// Runs `test` for all three at once, each in a thread that is named after it.
    pub fn each(test: impl Fn(Self) + Sync) {
        thread::scope(|scope| {
            for protocol in Self::ALL {
                let test = &test;
                let thread = thread::Builder::new().name(format!("{protocol:?}"));
                thread.spawn_scoped(scope, move || test(protocol)).unwrap();
            }
        });
    }

    /// Gives `command` a loopback URL, the dummy key and a model whose price is known.
    pub fn point<'a>(self, command: &'a mut Command, url: &str) -> &'a mut Command {
        assert!(url.starts_with("http://127.0.0.1:"));
        let model = match self {
            Self::Anthropic => {
                return command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", KEY);
            }
            Self::Responses => "gpt-6-luna",
            Self::Chat => "openai-chat/gpt-6-luna",
        };
        command.env("OPENAI_BASE_URL", format!("{url}/v1")).env("OPENAI_API_KEY", KEY);
        command.env("NANO_MODEL", model)
    }
}

pub trait Scripted {
    /// This turn or fault, with one more key.
    fn with(self, key: &str, value: impl Into<Value>) -> Value;
}

impl Scripted for Value {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Value {
        self[key] = value.into();
        self
    }
}

/// A fault with this status, in the protocol's error format. It asks for a retry after 1 ms.
pub fn http_error(status: u16, message: &str) -> Value {
    json!({"status": status, "message": message, "headers": {"retry-after-ms": "1"}})
}

/// Fails the test when it is dropped, if it has had to reject a request.
pub struct Server {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    scripts: Scripts,
    requests: Vec<Request>,
    rejections: Vec<String>,
    connections: usize,
    released: bool,
    stopped: bool,
}

impl Server {
    pub fn start(turns: &[Value]) -> Self {
        Self::by_prompt(&[("", turns)])
    }

    /// A conversation gets the first script whose text is in its first message.
    pub fn by_prompt(scripts: &[(&str, &[Value])]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { scripts: Scripts::new(scripts), ..State::default() };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let server = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.state().stopped) {
                let shared = shared.clone();
                shared.state().connections += 1;
                thread::spawn(move || shared.converse(stream));
            }
        });
        server
    }

    /// Answers with an overflow error past this many tokens, at four bytes each.
    pub fn with_window(self, tokens: usize) -> Self {
        self.set_window(tokens);
        self
    }

    pub fn set_window(&self, tokens: usize) {
        self.shared.state().scripts.window = Some(tokens);
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn point<'a>(&self, command: &'a mut Command, protocol: Protocol) -> &'a mut Command {
        protocol.point(command, &self.url())
    }

    /// `nano ARGS`, pointed here through `ANTHROPIC_BASE_URL`.
    pub fn command(&self, project: &Project, args: &[&str]) -> Command {
        let mut command = project.command(args);
        self.point(&mut command, Protocol::Anthropic);
        command
    }

    /// `nano run t --json FLAGS`.
    pub fn run(&self, project: &Project, flags: &[&str]) -> Run {
        self.run_as(Protocol::Anthropic, project, flags)
    }

    pub fn run_as(&self, protocol: Protocol, project: &Project, flags: &[&str]) -> Run {
        let mut command = project.command(&[&["run", "t", "--json"], flags].concat());
        Run::of(self.point(&mut command, protocol))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().requests.clone()
    }

    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    /// Takes the reasons for which requests were rejected, so that they do not fail the test.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.state().rejections)
    }

    /// Blocks until so many requests have arrived in all, held ones included.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        let changed = &self.shared.changed;
        let timeout = Duration::from_secs(120);
        let waiting = |state: &mut State| state.requests.len() < count;
        let wait = changed.wait_timeout_while(self.shared.state(), timeout, waiting).unwrap().1;
        assert!(!wait.timed_out(), "fewer than {count} requests came");
    }

    /// Sends the replies that are being held back, and stops holding replies back.
    pub fn release(&self) {
        self.shared.state().released = true;
        self.shared.changed.notify_all();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.state().stopped = true;
        self.release();
        drop(TcpStream::connect(("127.0.0.1", self.port)));
        let rejections = self.take_rejections();
        assert!(thread::panicking() || rejections.is_empty(), "the API refuses: {rejections:#?}");
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn converse(&self, stream: TcpStream) -> Option<()> {
        let mut connection = http::Connection::new(stream);
        loop {
            let request = connection.read()?;
            let checked = rules::check(&request);
            let mut state = self.state();
            let (response, hold) = match checked {
                Ok(conversation) => state.scripts.answer(&request, &conversation),
                Err(reason) => {
                    let response = replies::error(request.protocol(), 400, None, &reason);
                    state.rejections.push(reason);
                    (response, false)
                }
            };
            state.requests.push(request);
            self.changed.notify_all();
            drop(self.changed.wait_while(state, |state| hold && !state.released));
            connection.write(response)?;
        }
    }
}
