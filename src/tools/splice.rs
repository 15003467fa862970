//! Replaces text in a file's bytes, and leaves every other byte as it is.
//!
//! The model sees no `\r` in a CRLF file, so `\n` in its text stands for either line ending.

use memchr::memmem;

/// The maximum number of matching lines that are reported for an ambiguous edit.
const MAX_LISTED: usize = 10;

/// A file's content after a replacement, with the number of matches and the line of the first.
#[derive(Debug, PartialEq, Eq)]
pub struct Spliced {
    pub bytes: Vec<u8>,
    pub replacements: usize,
    pub first_line: usize,
}

/// The reason why a replacement could not be made.
#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    Nowhere,
    /// The text matches more than once. `lines` has the lines of the first few matches.
    Several {
        count: usize,
        lines: Vec<usize>,
    },
    TooLarge,
}

/// `old` must not be empty. The result may have at most `limit` bytes.
pub fn splice(
    file: &[u8],
    old: &str,
    new: &str,
    all: bool,
    limit: usize,
) -> Result<Spliced, Mismatch> {
    // Text that spells out its `\r` is meant byte for byte, if it is there.
    let is_exact = old.contains('\r') && memmem::find(file, old.as_bytes()).is_some();
    let view = FoldedText::new(file, !is_exact);
    let folds = !is_exact && (old.contains('\r') || !view.crlf.is_empty());
    let old = FoldedText::new(old.as_bytes(), folds).text;
    let new = FoldedText::new(new.as_bytes(), folds).text;

    let finder = memmem::Finder::new(&old);
    let first = finder.find(&view.text).filter(|_| !old.is_empty()).ok_or(Mismatch::Nowhere)?;
    let count = finder.find_iter(&view.text).count();
    if !all && let Some(gap) = finder.find(&view.text[first + 1..]) {
        let starts: Vec<_> = match count {
            1 => vec![first, first + 1 + gap],
            _ => finder.find_iter(&view.text).take(MAX_LISTED).collect(),
        };
        let lines = starts.into_iter().map(|start| view.line(start)).collect();
        return Err(Mismatch::Several { count: count.max(2), lines });
    }

    // What the two texts share at either end is not rewritten, so it keeps its own endings.
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let ends = old[head..].iter().rev().zip(new[head..].iter().rev());
    let tail = ends.take_while(|(a, b)| a == b).count();
    let mut bytes = Vec::with_capacity(file.len() + new.len());
    let mut copied = 0;
    let mut newlines = memchr::memchr_iter(b'\n', &view.text).peekable();
    let mut last_newline = None;
    for start in finder.find_iter(&view.text) {
        let from = start + head;
        let to = start + old.len() - tail;
        bytes.extend(&file[copied..view.in_file(from)]);
        copied = view.in_file(to);
        while let Some(passed) = newlines.next_if(|at| *at < from) {
            last_newline = Some(passed);
        }
        for &byte in &new[head..new.len() - tail] {
            if byte == b'\n' {
                // A new line ends like the one that it replaces, or else like the one it is in.
                let replaced = newlines.next_if(|at| *at < to);
                last_newline = replaced.or(last_newline);
                let example = replaced.or(newlines.peek().copied()).or(last_newline);
                bytes.extend(
                    example.filter(|at| view.crlf.binary_search(at).is_ok()).map(|_| b'\r'),
                );
            }
            bytes.push(byte);
        }
        if bytes.len() + file.len() - copied > limit {
            return Err(Mismatch::TooLarge);
        }
    }
    bytes.extend(&file[copied..]);
    Ok(Spliced { bytes, replacements: count, first_line: view.line(first) })
}

/// Bytes with each `\r\n` folded to `\n`.
struct FoldedText {
    text: Vec<u8>,
    /// Where in `text` the folded ones are.
    crlf: Vec<usize>,
}

impl FoldedText {
    fn new(bytes: &[u8], folds: bool) -> Self {
        let mut view = Self { text: Vec::with_capacity(bytes.len()), crlf: Vec::new() };
        let mut copied = 0;
        for at in memmem::find_iter(bytes, b"\r\n").take_while(|_| folds) {
            view.text.extend(&bytes[copied..at]);
            view.crlf.push(view.text.len());
            copied = at + 1;
        }
        view.text.extend(&bytes[copied..]);
        view
    }

    fn in_file(&self, at: usize) -> usize {
        at + self.crlf.partition_point(|newline| *newline < at)
    }

    fn line(&self, at: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text[..at]).count() + 1
    }
}
