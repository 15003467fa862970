//! A stream of any length, held in bounded memory.

use super::paths::Paths;
use crate::text;

/// Both ends of a stream, and its true size.
#[derive(Default)]
pub struct Capture {
    /// The whole stream, or its two ends in equal halves.
    pub(super) kept: Vec<u8>,
    pub(super) size: u64,
    pub(super) paths: Paths,
}

impl Capture {
    /// Valid UTF-8 with the workspace as `/workspace`. A cut and a replaced byte are each noted.
    pub fn text(&self) -> String {
        let mut replaced = false;
        let mut decode = |bytes: &[u8]| {
            replaced |= str::from_utf8(bytes).is_err();
            self.paths.outward(&String::from_utf8_lossy(bytes)).into_owned()
        };
        let mut text = if self.size == self.kept.len() as u64 {
            decode(&self.kept)
        } else {
            let (head, tail) = self.kept.split_at(self.kept.len() / 2);
            let (head, tail) = (without_cut_end(head), without_cut_start(tail));
            let left_out = self.size - (head.len() + tail.len()) as u64;
            text::around_cut(&decode(head), &decode(tail), left_out, self.size)
        };
        if replaced {
            text.push_str(if text.ends_with('\n') { "" } else { "\n" });
            text.push_str("[bytes that are not valid UTF-8 were replaced]\n");
        }
        text
    }
}

fn without_cut_end(bytes: &[u8]) -> &[u8] {
    let cut = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = str::from_utf8(cut).is_err_and(|error| error.error_len().is_none());
    &bytes[..bytes.len() - if unfinished { cut.len() } else { 0 }]
}

fn without_cut_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count()..]
}

/// Gathers a [`Capture`] as the stream goes by.
pub(super) struct Collector {
    half: usize,
    bytes: Vec<u8>,
    size: u64,
}

impl Collector {
    pub fn new(keep: usize) -> Self {
        Self { half: keep.div_ceil(2), bytes: Vec::new(), size: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.size += chunk.len() as u64;
        self.bytes.extend_from_slice(chunk);
        // Slack of one half keeps the copying linear.
        if self.bytes.len() > self.half.saturating_mul(3) {
            self.drop_middle();
        }
    }

    /// The bytes kept, and the true size.
    pub fn finish(mut self) -> (Vec<u8>, u64) {
        self.drop_middle();
        (self.bytes, self.size)
    }

    fn drop_middle(&mut self) {
        if self.bytes.len() > self.half.saturating_mul(2) {
            self.bytes.drain(self.half..self.bytes.len() - self.half);
        }
    }
}
