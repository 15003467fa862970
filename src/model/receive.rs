//! Sends one HTTP request and feeds the response to a protocol's assembler, within an idle timeout
//! and a size limit.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::Progress;
use super::error::{AttemptError, body_summary};
use super::protocol::{Assembler, ReplyState, StreamStatus};
use super::tap::Tap;
use super::timeout::{IdleTimeout, has_content};
use crate::text;

/// Twice what the longest replies take when each token is an event of its own.
const REPLY_LIMIT: usize = 64 << 20;
const ERROR_LIMIT: usize = 64 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// How long to wait for a body to end after its last event, so that its connection can be reused.
const LINGER: Duration = Duration::from_millis(100);

/// Sends a request, and reads its reply whether that is streamed or plain JSON.
pub async fn exchange(
    request: reqwest::RequestBuilder,
    idle: Duration,
    assembler: &mut dyn Assembler,
    state: &mut ReplyState<'_>,
) -> Result<(), AttemptError> {
    let response = IdleTimeout::new(idle, state.progress).wait_for(request.send()).await?;
    read_response(response, idle, assembler, state).await
}

pub async fn read_response(
    response: reqwest::Response,
    idle: Duration,
    assembler: &mut dyn Assembler,
    state: &mut ReplyState<'_>,
) -> Result<(), AttemptError> {
    let idle_timeout = &IdleTimeout::new(idle, state.progress);
    state.tap.inspect(|tap| tap.head(&response));
    let mut body = Body { response, idle_timeout, size: 0, tap: state.tap };
    let mut start = Vec::new();
    let status = body.response.status();
    if !status.is_success() {
        // If the body is cut off, the status is enough to classify the error.
        let _ = body.read_until(&mut start, |bytes| bytes.len() >= ERROR_LIMIT).await;
        return Err(AttemptError::of_response(status.as_u16(), body.response.headers(), &start));
    }
    // Servers mislabel their replies, so the first character decides and not the content type.
    body.read_until(&mut start, |bytes| bytes.len() >= BOM.len()).await?;
    match start.first() {
        None => Err(AttemptError::broken("the reply is empty")),
        Some(b':' | b'd' | b'e' | b'i' | b'r') => read_events(start, body, assembler, state).await,
        Some(b'{') => {
            body.read_until(&mut start, |_| false).await?;
            let reply = serde_json::from_slice(&start).map_err(|error| {
                AttemptError::broken(format!("the reply is not valid JSON: {error}"))
            })?;
            assembler.unstreamed(reply, state)
        }
        Some(_) => {
            let _ = body.read_until(&mut start, |bytes| bytes.len() >= ERROR_LIMIT).await;
            Err(AttemptError::broken(format!(
                "the reply is not a model's: {}",
                body_summary(&start)
            )))
        }
    }
}

/// Removes leading white space and BOMs. A proxy may send white space to keep the connection alive,
/// before the BOM of the server.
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
    state: &mut ReplyState<'_>,
) -> Result<(), AttemptError> {
    let idle_timeout = body.idle_timeout;
    let mut interruption = None;
    {
        let rest = stream::unfold((&mut body, &mut interruption), |(body, interruption)| async {
            let chunk = body.chunk().await.unwrap_or_else(|error| {
                *interruption = Some(error);
                None
            });
            Some((chunk?, (body, interruption)))
        });
        // Some servers leave out the blank line after their last event.
        let chunks = stream::iter([Bytes::from(start)])
            .chain(rest)
            .chain(stream::iter([Bytes::from_static(b"\n\n")]));
        let mut events = pin!(SseByteStream::new(chunks.map(Ok::<_, std::convert::Infallible>)));
        while state.status != StreamStatus::Closed
            && let Some(Ok(event)) = events.next().await
        {
            match event.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => {
                    assembler.done(state);
                    break;
                }
                Some(data) => match serde_json::from_str(data) {
                    Ok(Value::Object(mut fields)) => {
                        if let Some(name) = event.event {
                            fields.entry("type").or_insert(name.into());
                        }
                        let event = Value::Object(fields);
                        let advances = state.status == StreamStatus::Open && has_content(&event);
                        assembler.event(event, state)?;
                        if advances {
                            idle_timeout.note_content();
                            (state.progress)(Progress::Text(""));
                        }
                        if state.status == StreamStatus::Complete {
                            idle_timeout.note_complete();
                        }
                    }
                    _ if event.event.as_deref() == Some("error") => {
                        return Err(AttemptError::broken(format!(
                            "an error inside the reply: {data}"
                        )));
                    }
                    _ if matches!(event.event.as_deref(), Some("ping" | "keepalive")) => {}
                    // Keep reading to get the usage. A bad event after the reply is complete does
                    // no harm.
                    _ => state.garbled |= state.status == StreamStatus::Open,
                },
            }
        }
    }
    match (state.status, interruption) {
        (StreamStatus::Open, Some(error)) => Err(error),
        (StreamStatus::Open, None) => {
            Err(AttemptError::broken("the stream ended before the reply did"))
        }
        (_, Some(_)) => {
            (state.progress)(Progress::Waiting(idle_timeout.since_content()));
            Ok(())
        }
        (_, None) if let Some(tap) = state.tap => {
            tap.rest(body.response, LINGER);
            Ok(())
        }
        (_, None) => {
            let _ =
                timeout(LINGER, body.read_until(&mut Vec::new(), |rest| !rest.is_empty())).await;
            Ok(())
        }
    }
}

/// A response body that is read in chunks, within the idle timeout and the size limit.
struct Body<'a> {
    response: reqwest::Response,
    idle_timeout: &'a IdleTimeout<'a>,
    size: usize,
    tap: Option<&'a Tap<'a>>,
}

impl Body<'_> {
    async fn chunk(&mut self) -> Result<Option<Bytes>, AttemptError> {
        let chunk = self.idle_timeout.wait_for(self.response.chunk()).await?;
        self.size += chunk.as_ref().map_or(0, Bytes::len);
        if self.size > REPLY_LIMIT {
            let cause = format!("the reply is larger than {}", text::size(REPLY_LIMIT as u64));
            return Err(AttemptError { should_retry: Some(false), ..AttemptError::broken(cause) });
        }
        if let Some((tap, chunk)) = self.tap.zip(chunk.as_ref()) {
            tap.chunk(chunk);
        }
        Ok(chunk)
    }

    /// Appends to `bytes` until they are `enough`, or the body ends. Drops padding at their start.
    async fn read_until(
        &mut self,
        bytes: &mut Vec<u8>,
        enough: impl Fn(&[u8]) -> bool,
    ) -> Result<(), AttemptError> {
        while !enough(bytes)
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(&chunk);
            bytes.drain(..bytes.len() - unpadded(bytes).len());
        }
        Ok(())
    }
}
