//! Capturing a command's output, of any length, in bounded memory.

use super::java::JavaOptions;
use super::paths::PathTranslator;
use crate::text;

/// The captured output of one stream: its start, its end and its full size.
#[derive(Default)]
pub struct Capture {
    /// The whole stream, or its two ends in equal halves.
    pub(super) kept: Vec<u8>,
    pub(super) size: u64,
    pub(super) paths: PathTranslator,
    pub(super) java: Option<JavaOptions>,
}

impl Capture {
    /// Returns the output as UTF-8, with the workspace's path written as `/workspace`. The text
    /// says so if the middle was left out or if invalid bytes were replaced.
    pub fn text(&self) -> String {
        let mut replaced = false;
        let mut decode = |bytes: &[u8]| {
            replaced |= str::from_utf8(bytes).is_err();
            let text = String::from_utf8_lossy(bytes);
            let shorter = self.java.as_ref().map(|java| java.hide_notice(&text));
            self.paths.to_virtual_paths(shorter.as_deref().unwrap_or(&text)).into_owned()
        };
        let mut text = if self.size == self.kept.len() as u64 {
            decode(&self.kept)
        } else {
            let (head, tail) = self.kept.split_at(self.kept.len() / 2);
            let head = without_cut_end(head);
            let tail = without_cut_start(tail);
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

/// Drops an incomplete UTF-8 character from the end.
fn without_cut_end(bytes: &[u8]) -> &[u8] {
    let cut = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = str::from_utf8(cut).is_err_and(|error| error.error_len().is_none());
    &bytes[..bytes.len() - if unfinished { cut.len() } else { 0 }]
}

/// Drops the rest of a UTF-8 character from the start.
fn without_cut_start(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count()..]
}

/// A buffer that keeps the start and the end of a stream, for a [`Capture`].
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
        // Letting the buffer grow by an extra half keeps the total copying linear.
        if self.bytes.len() > self.half.saturating_mul(3) {
            self.drop_middle();
        }
    }

    /// Returns the bytes that were kept, and the full size of the stream.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_kept_however_the_stream_is_split() {
        let stream = b"abcdefghijklmnopqrstuvwxyz";
        for (keep, expected) in [(0, &b""[..]), (4, b"abyz"), (5, b"abcxyz"), (26, stream)] {
            for chunk_size in 1..=stream.len() {
                let mut collector = Collector::new(keep);
                stream.chunks(chunk_size).for_each(|chunk| collector.push(chunk));
                assert_eq!(collector.finish(), (expected.to_vec(), 26));
            }
        }
    }

    #[test]
    fn a_character_split_by_the_cut_is_dropped() {
        let text = "a€b".as_bytes();
        assert_eq!(without_cut_end(&text[..3]), b"a");
        assert_eq!(without_cut_end(&text[..4]), "a€".as_bytes());
        assert_eq!(without_cut_end(b"a\xFF"), b"a\xFF");
        assert_eq!(without_cut_start(&text[2..]), b"b");
        assert_eq!(without_cut_start(&text[1..]), "€b".as_bytes());
    }
}
