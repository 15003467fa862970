//! SHA-256 digests as images write them, and a reader that computes one.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::failure;
use crate::digest::Sha256;
use crate::record::Failure;
use crate::text;

/// `sha256:` and 64 hexadecimal digits, so it is safe in a path and in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(text::hex(&Sha256::digest(bytes)))
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        (hex.len() == 64 && hex.bytes().all(is_digit)).then(|| Self(hex.to_owned()))
    }

    pub fn hex(&self) -> &str {
        &self.0
    }

    /// Fails unless `found` is this digest. `what` names the content.
    pub fn verify(&self, found: &Self, what: &str) -> Result<(), Failure> {
        if self == found {
            return Ok(());
        }
        Err(failure(format!("{what} is damaged: its digest should be {self}, but is {found}")))
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.strip_prefix("sha256:").and_then(Self::from_hex).ok_or_else(|| {
            let text = text::one_line(text, 80);
            format!("the digest `{text}` is not sha256: and 64 lower-case hexadecimal digits")
        })
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

/// A reader that hashes all that passes through it.
pub(super) struct DigestReader<R> {
    inner: R,
    hasher: Sha256,
}

impl<R: Read> DigestReader<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, hasher: Sha256::new() }
    }

    /// Reads the rest, which may be `limit` bytes at most, and gives the digest of the whole.
    pub fn finish(mut self, limit: u64) -> io::Result<Digest> {
        if io::copy(&mut self.by_ref().take(limit.saturating_add(1)), &mut io::sink())? > limit {
            return Err(io::Error::other(format!("over {} follow its end", text::size(limit))));
        }
        Ok(Digest(text::hex(&self.hasher.finalize())))
    }
}

impl<R: Read> Read for DigestReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
