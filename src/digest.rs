//! SHA-256, and the short digests that tell whether something has changed.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest::{Context, SHA256};

/// The SHA-256 of a stream, while it is being computed.
pub struct Sha256(Context);

impl Sha256 {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn digest(bytes: impl AsRef<[u8]>) -> Vec<u8> {
        ring::digest::digest(&SHA256, bytes.as_ref()).as_ref().to_vec()
    }

    pub fn update(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(bytes.as_ref());
    }

    pub fn finalize(self) -> Vec<u8> {
        self.0.finish().as_ref().to_vec()
    }
}

/// A short digest of a list, in which the borders between the parts count.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    short_hex(hasher)
}

/// A short digest of a regular file's content.
pub fn file_digest(path: &Path) -> io::Result<String> {
    if !path.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut hasher = Sha256::new();
    loop {
        let piece = file.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok(short_hex(hasher));
        }
        hasher.update(piece);
        file.consume(length);
    }
}

fn short_hex(hasher: Sha256) -> String {
    crate::text::hex(&hasher.finalize()[..8])
}
