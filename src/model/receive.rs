//! One HTTP exchange, bounded in silence and in size, fed to a protocol's assembler.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::Progress;
use super::fault::{Fault, gist};
use super::protocol::{Assembler, Reception, Stage};
use crate::text;

/// Twice what the longest replies take when each token is an event of its own.
const REPLY_LIMIT: usize = 64 << 20;
const ERROR_LIMIT: usize = 64 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// How long to wait for the end of a body whose last event has come, to use its connection again.
const LINGER: Duration = Duration::from_millis(100);

/// Sends a request, and reads its reply whether that is streamed or plain JSON.
pub async fn exchange(
    request: reqwest::RequestBuilder,
    idle: Duration,
    assembler: &mut dyn Assembler,
    reception: &mut Reception<'_>,
) -> Result<(), Fault> {
    let response = Patience { idle, progress: reception.progress }.wait_for(request.send()).await?;
    read_response(response, idle, assembler, reception).await
}

pub async fn read_response(
    response: reqwest::Response,
    idle: Duration,
    assembler: &mut dyn Assembler,
    reception: &mut Reception<'_>,
) -> Result<(), Fault> {
    let patience = Patience { idle, progress: reception.progress };
    let mut body = Body { response, patience, size: 0 };
    let mut start = Vec::new();
    let status = body.response.status();
    if !status.is_success() {
        // The status says enough, should the body break off.
        let _ = body.read_until(&mut start, |bytes| bytes.len() >= ERROR_LIMIT).await;
        return Err(Fault::of_response(status.as_u16(), body.response.headers(), &start));
    }
    // Servers mislabel their replies, so the first character decides and not the content type.
    body.read_until(&mut start, |bytes| bytes.len() >= BOM.len()).await?;
    match start.first() {
        None => Err(Fault::broken("the reply is empty")),
        Some(b':' | b'd' | b'e' | b'i' | b'r') => {
            read_events(start, body, assembler, reception).await
        }
        Some(b'{') => {
            body.read_until(&mut start, |_| false).await?;
            let reply = serde_json::from_slice(&start)
                .map_err(|error| Fault::broken(format!("the reply is not valid JSON: {error}")))?;
            assembler.whole(reply, reception)
        }
        Some(_) => {
            let _ = body.read_until(&mut start, |bytes| bytes.len() >= ERROR_LIMIT).await;
            Err(Fault::broken(format!("the reply is not a model's: {}", gist(&start))))
        }
    }
}

/// A proxy's padding, which keeps the connection alive, may come before the server's BOM.
fn unpadded(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.trim_ascii_start().strip_prefix(BOM) {
        bytes = rest;
    }
    bytes.trim_ascii_start()
}

async fn read_events(
    start: Vec<u8>,
    mut body: Body<'_>,
    assembler: &mut dyn Assembler,
    reception: &mut Reception<'_>,
) -> Result<(), Fault> {
    let mut interruption = None;
    {
        let rest = stream::unfold((&mut body, &mut interruption), |(body, interruption)| async {
            let chunk = body.chunk().await.unwrap_or_else(|fault| {
                *interruption = Some(fault);
                None
            });
            Some((chunk?, (body, interruption)))
        });
        // Some servers leave out the blank line after their last event.
        let chunks = stream::iter([Bytes::from(start)])
            .chain(rest)
            .chain(stream::iter([Bytes::from_static(b"\n\n")]));
        let mut events = pin!(SseByteStream::new(chunks.map(Ok::<_, std::convert::Infallible>)));
        while reception.stage != Stage::Closed
            && let Some(Ok(event)) = events.next().await
        {
            match event.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => {
                    assembler.done(reception);
                    break;
                }
                Some(data) => match serde_json::from_str(data) {
                    Ok(Value::Object(mut fields)) => {
                        if let Some(name) = event.event {
                            fields.entry("type").or_insert(name.into());
                        }
                        assembler.event(fields.into(), reception)?;
                    }
                    _ if event.event.as_deref() == Some("error") => {
                        return Err(Fault::broken(format!("an error inside the reply: {data}")));
                    }
                    _ if event.event.as_deref() == Some("ping") => {}
                    // Read on, for the usage. What is cut off after the last delta loses nothing.
                    _ => reception.garbled |= reception.stage == Stage::Open,
                },
            }
        }
    }
    match (reception.stage, interruption) {
        (Stage::Open, Some(fault)) => Err(fault),
        (Stage::Open, None) => Err(Fault::broken("the stream ended before the reply did")),
        (_, Some(_)) => Ok(()),
        (_, None) => {
            let _ =
                timeout(LINGER, body.read_until(&mut Vec::new(), |rest| !rest.is_empty())).await;
            Ok(())
        }
    }
}

struct Body<'a> {
    response: reqwest::Response,
    patience: Patience<'a>,
    size: usize,
}

impl Body<'_> {
    async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let chunk = self.patience.wait_for(self.response.chunk()).await?;
        self.size += chunk.as_ref().map_or(0, Bytes::len);
        if self.size > REPLY_LIMIT {
            let cause = format!("the reply is larger than {}", text::size(REPLY_LIMIT as u64));
            return Err(Fault { should_retry: Some(false), ..Fault::broken(cause) });
        }
        Ok(chunk)
    }

    /// Appends to `bytes` until they are `enough`, or the body ends. Drops padding at their start.
    async fn read_until(
        &mut self,
        bytes: &mut Vec<u8>,
        enough: impl Fn(&[u8]) -> bool,
    ) -> Result<(), Fault> {
        while !enough(bytes)
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(&chunk);
            bytes.drain(..bytes.len() - unpadded(bytes).len());
        }
        Ok(())
    }
}

struct Patience<'a> {
    idle: Duration,
    progress: &'a dyn Fn(Progress<'_>),
}

impl Patience<'_> {
    /// Tells of a silence once it has lasted a tenth of the time allowed.
    async fn wait_for<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Fault> {
        let (mut step, usual) = (pin!(step), self.idle / 10);
        let mut outcome = timeout(usual, &mut step).await;
        if outcome.is_err() {
            (self.progress)(Progress::Silent(self.idle));
            outcome = timeout(self.idle - usual, step).await;
        }
        match outcome {
            Ok(outcome) => outcome.map_err(|error| Fault::of_network(&error)),
            Err(_) => Err(Fault::broken(format!(
                "the server sent nothing for {} (--idle-timeout)",
                humantime::format_duration(self.idle)
            ))),
        }
    }
}
