//! A blob of a registry as a reader, which goes on where a broken connection left off.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use reqwest::StatusCode;

use super::client::{Client, Tries};
use super::http::{TryError, root_cause};
use crate::image::manifest::Blob;
use crate::record::Failure;

/// A connection that got this much further does not count as a failed try.
const GOOD_PROGRESS: u64 = 8 << 20;

/// Gives exactly as many bytes as the blob has, or fails. The caller verifies them.
pub(super) struct Download<'a> {
    client: &'a Client<'a>,
    blob: Blob,
    response: Option<Response>,
    /// What has arrived and was not read yet.
    chunk: Bytes,
    /// How much of the blob has arrived.
    received: u64,
    tries: Tries,
    /// Every read after a failure repeats it.
    failure: Option<Failure>,
}

struct Response {
    body: reqwest::Response,
    /// The offset in the blob of the body's next byte.
    position: u64,
    received_before: u64,
}

impl<'a> Download<'a> {
    pub fn new(client: &'a Client<'a>, blob: &Blob) -> Self {
        Self {
            client,
            blob: blob.clone(),
            response: None,
            chunk: Bytes::new(),
            received: 0,
            tries: Tries::default(),
            failure: None,
        }
    }

    fn request(&mut self) -> Result<Response, Failure> {
        let body = self.client.blob(&self.blob.name, self.received, &mut self.tries)?;
        let position = if body.status() == StatusCode::PARTIAL_CONTENT { self.received } else { 0 };
        Ok(Response { body, position, received_before: self.received })
    }

    fn receive(&mut self) -> Result<(), Failure> {
        let mut response = self.response.take().map_or_else(|| self.request(), Ok)?;
        let why = match self.client.options.wait(response.body.chunk())? {
            Ok(Some(chunk)) => {
                let within_chunk = |offset: u64| {
                    offset.saturating_sub(response.position).min(chunk.len() as u64) as usize
                };
                self.chunk = chunk.slice(within_chunk(self.received)..within_chunk(self.blob.size));
                self.received += self.chunk.len() as u64;
                response.position += chunk.len() as u64;
                self.response = Some(response);
                return Ok(());
            }
            Err(error) => root_cause(error),
            Ok(None) => "the answer ended".to_owned(),
        };
        if self.received - response.received_before >= GOOD_PROGRESS {
            self.tries = Tries::default();
        }
        let why =
            format!("a download was cut at byte {} of {} ({why})", self.received, self.blob.size);
        self.client.pause(&mut self.tries, TryError::Temporary(why, None))
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.received < self.blob.size {
            if let Some(failure) = &self.failure {
                return Err(io::Error::other(failure.clone()));
            }
            self.failure = self.receive().err();
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
