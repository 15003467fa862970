//! Decides how long one attempt waits for a server that sends nothing, or only keep-alives.

use std::cell::Cell;
use std::time::Duration;

use humantime::format_duration;
use serde_json::Value;

use super::Progress;
use super::error::AttemptError;
use crate::clock;

/// Keep-alives alone hold a request open for this many idle timeouts. A model may think behind
/// them for a long time, but a gateway also sends them when there is no model behind it. By default
/// that is as long as a whole trial may take.
const KEEP_ALIVE_FACTOR: u32 = 3;
/// How long to wait for the usage of a reply whose content is complete.
const USAGE_WAIT: Duration = Duration::from_secs(10);

/// Applies `--idle-timeout` to each wait for the server.
pub struct IdleTimeout<'a> {
    idle: Duration,
    progress: &'a dyn Fn(Progress<'_>),
    /// When the request was sent, or the latest part of its reply arrived.
    last_content: Cell<Duration>,
    is_complete: Cell<bool>,
}

impl<'a> IdleTimeout<'a> {
    pub fn new(idle: Duration, progress: &'a dyn Fn(Progress<'_>)) -> Self {
        Self {
            idle,
            progress,
            last_content: Cell::new(clock::now()),
            is_complete: Cell::new(false),
        }
    }

    pub fn note_content(&self) {
        self.last_content.set(clock::now());
    }

    /// Notes that only the usage is still to come.
    pub fn note_complete(&self) {
        if !self.is_complete.replace(true) {
            self.note_content();
        }
    }

    pub fn since_content(&self) -> Duration {
        clock::since(self.last_content.get())
    }

    pub async fn wait_for<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, AttemptError> {
        let content_timeout = if self.is_complete.get() {
            self.idle.min(USAGE_WAIT)
        } else {
            self.idle * KEEP_ALIVE_FACTOR
        };
        if self.since_content() >= self.idle / 10 {
            (self.progress)(Progress::Silent(self.since_content()));
        }
        let bytes_due = clock::now() + self.idle;
        let content_due = self.last_content.get() + content_timeout;
        match clock::timeout(bytes_due.min(content_due).saturating_sub(clock::now()), step).await {
            Ok(outcome) => outcome.map_err(|error| AttemptError::of_network(&error)),
            Err(_) if bytes_due <= content_due => Err(AttemptError::broken(format!(
                "the server sent nothing for {} (--idle-timeout)",
                format_duration(self.idle)
            ))),
            Err(_) => {
                let cause = format!(
                    "the server sent only keep-alives for {} ({KEEP_ALIVE_FACTOR} times --idle-timeout)",
                    format_duration(content_timeout)
                );
                Err(AttemptError { kept_alive: content_timeout, ..AttemptError::broken(cause) })
            }
        }
    }
}

/// Whether an event of any protocol brings a part of the reply. Servers keep a connection alive
/// with pings, status events and empty deltas, which all bring none.
pub fn has_content(event: &Value) -> bool {
    let parts = ["/content_block", "/delta", "/item", "/choices/0/delta", "/candidates/0/content"];
    parts.into_iter().filter_map(|path| event.pointer(path)).any(holds_text)
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(holds_text),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            !matches!(name.as_str(), "type" | "role" | "stop_reason") && holds_text(value)
        }),
        _ => false,
    }
}
