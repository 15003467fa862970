//! A server's stderr: always drained, so that it never blocks, and its end kept for messages.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

const KEPT: usize = 2000;
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Stderr(watch::Receiver<Vec<u8>>);

impl Stderr {
    pub fn drain(mut pipe: pipe::Receiver) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = vec![0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                sender.send_modify(|tail| {
                    tail.extend_from_slice(&buffer[..length]);
                    tail.drain(..tail.len().saturating_sub(KEPT));
                });
            }
        });
        Self(receiver)
    }

    /// Waits a moment for the pipe to close, which it does when the server exits.
    pub async fn closed(&self) {
        let _ = tokio::time::timeout(GRACE, self.0.clone().wait_for(|_| false)).await;
    }

    /// To append to a message; empty if the server wrote nothing.
    pub fn last_words(&self) -> String {
        let tail = self.0.borrow();
        let text = String::from_utf8_lossy(&tail);
        // A first line that was cut could hold the end of a secret, which masking would miss.
        let whole_lines = text.split_once('\n').filter(|_| tail.len() == KEPT);
        match whole_lines.map_or(&*text, |(_, rest)| rest).trim() {
            "" => String::new(),
            text => format!("\nIts stderr ends:\n{text}"),
        }
    }
}
