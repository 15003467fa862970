//! Reading a server's stderr. It is always drained so that the server never blocks, and its end is
//! kept for error messages.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

const MAX_TAIL_BYTES: usize = 2000;
const GRACE: Duration = Duration::from_millis(500);

/// The last bytes that a server wrote to stderr.
pub(super) struct Stderr(watch::Receiver<Vec<u8>>);

impl Stderr {
    pub fn drain(mut pipe: pipe::Receiver) -> Self {
        let (sender, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = vec![0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                sender.send_modify(|tail| {
                    tail.extend_from_slice(&buffer[..length]);
                    tail.drain(..tail.len().saturating_sub(MAX_TAIL_BYTES));
                });
            }
        });
        Self(receiver)
    }

    /// Returns text to append to an error message. It is empty if the server wrote nothing.
    pub async fn tail(&self) -> String {
        // Waits a moment for the pipe to close, which it does when the server exits.
        let _ = tokio::time::timeout(GRACE, self.0.clone().wait_for(|_| false)).await;
        let tail = self.0.borrow();
        let text = String::from_utf8_lossy(&tail);
        // A first line that was cut could hold the end of a secret, which masking would miss.
        let whole_lines = text.split_once('\n').filter(|_| tail.len() == MAX_TAIL_BYTES);
        match whole_lines.map_or(&*text, |(_, rest)| rest).trim() {
            "" => String::new(),
            text => format!("\nIts stderr ends:\n{text}"),
        }
    }
}
