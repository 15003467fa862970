//! Copies a response to an external agent, chunk by chunk, while nano reads it.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use tokio::sync::mpsc::UnboundedSender;

use crate::secrets::{Secrets, StreamMasker};

/// Takes the body of a response to the agent. An error breaks the connection. The size of a reply
/// is limited, so the channel need not be.
pub(crate) type BodySender = UnboundedSender<io::Result<Bytes>>;

/// Sends the status and the headers of a response to the agent. It is called at most once.
pub(crate) type StartResponse<'a> = &'a dyn Fn(StatusCode, &HeaderMap) -> BodySender;

/// The copy of one response. A success is passed on as it arrives. An error is held back, because
/// the request may be sent again.
pub struct Tap<'a> {
    start: StartResponse<'a>,
    state: RefCell<TapState>,
    /// Some servers quote the key in an error, also inside a successful response.
    masker: RefCell<StreamMasker>,
    is_unread: Cell<bool>,
}

enum TapState {
    Waiting,
    Passing(BodySender),
    Holding { status: StatusCode, headers: HeaderMap, body: Vec<u8> },
}

impl<'a> Tap<'a> {
    pub(super) fn new(start: StartResponse<'a>, secrets: &Secrets) -> Self {
        let masker = RefCell::new(StreamMasker::new(secrets));
        Self { start, masker, state: RefCell::new(TapState::Waiting), is_unread: Cell::new(false) }
    }

    pub(super) fn head(&self, response: &reqwest::Response) {
        let status = response.status();
        self.state.replace(if status.is_success() {
            TapState::Passing((self.start)(status, response.headers()))
        } else {
            TapState::Holding { status, headers: response.headers().clone(), body: Vec::new() }
        });
    }

    pub(super) fn chunk(&self, chunk: &Bytes) {
        match &mut *self.state.borrow_mut() {
            TapState::Passing(sender) => {
                let masked = self.masker.borrow_mut().push(chunk);
                self.is_unread.set(sender.send(Ok(masked.into())).is_err())
            }
            TapState::Holding { body, .. } => body.extend_from_slice(chunk),
            TapState::Waiting => {}
        }
    }

    /// Passes on what follows the last event, in the background. The agent acts on that event at
    /// once, so the caller must record the reply without waiting.
    pub(super) fn rest(&self, mut response: reqwest::Response, within: Duration) {
        let TapState::Passing(sender) = &*self.state.borrow() else { return };
        let sender = sender.clone();
        let mut masker = self.masker.borrow().clone();
        tokio::spawn(tokio::time::timeout(within, async move {
            while let Ok(Some(chunk)) = response.chunk().await
                && sender.send(Ok(masker.push(&chunk).into())).is_ok()
            {}
        }));
    }

    /// Whether the agent has been sent a part of the response, so that no retry can replace it.
    pub(super) fn has_started(&self) -> bool {
        matches!(*self.state.borrow(), TapState::Passing(_))
    }

    /// Whether the agent closed its connection before the response ended.
    pub(super) fn is_unread(&self) -> bool {
        self.is_unread.get()
    }

    /// Lets the agent see that the request failed. Some servers quote the key in their errors.
    pub(super) fn pass_failure(&self, secrets: &Secrets) {
        match self.state.replace(TapState::Waiting) {
            TapState::Holding { status, headers, body } => {
                let body = secrets.masked_bytes(&body).into_owned();
                drop((self.start)(status, &headers).send(Ok(body.into())));
            }
            TapState::Passing(sender) => drop(sender.send(Err(io::ErrorKind::BrokenPipe.into()))),
            TapState::Waiting => {}
        }
    }
}
