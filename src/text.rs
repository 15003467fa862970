//! Text from outside: read as people save it, cut to size, and made harmless to print.

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::problem::Problem;

/// Reads a regular UTF-8 file of at most `limit` bytes, less its BOM. Line endings stay.
pub fn read_file(path: &Path, limit: u64) -> Result<String, Problem> {
    let unreadable = |error: io::Error| Problem::new(path, format!("cannot be read: {error}"));
    // Without O_NONBLOCK, opening a FIFO waits for a writer.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .map_err(unreadable)?;
    if !file.metadata().map_err(unreadable)?.is_file() {
        return Err(Problem::new(path, "is not a regular file"));
    }
    read(file, path, limit)
}

/// As [`read_file`], for a file that is already open. `name` is for messages.
pub fn read(file: impl Read, name: &Path, limit: u64) -> Result<String, Problem> {
    // Most files fit, and are then read in one call.
    let mut bytes = Vec::with_capacity(4096);
    file.take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|error| Problem::new(name, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > limit {
        let message = format!("is larger than the limit of {}; make it smaller", size(limit));
        return Err(Problem::new(name, message));
    }
    decode(bytes, name)
}

fn decode(mut bytes: Vec<u8>, name: &Path) -> Result<String, Problem> {
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..] = bytes[..] {
        return Err(Problem::new(name, "is saved as UTF-16; save it as UTF-8"));
    }
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Problem::new(name, "is not UTF-8 (it may be Latin-1 or Windows-1252); save it as UTF-8")
            .at_line(memchr::memchr_iter(b'\n', valid).count() + 1)
    })
}

/// Spells out what could steer a terminal or a CI log: control and direction characters, and
/// workflow commands. Newlines and tabs stay.
pub fn escape_for_log(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) && !text.contains("::") && !text.contains("##") {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let rest = line.trim_start_matches(|c: char| c.is_whitespace() && !steers_terminal(c));
        safe.push_str(&line[..line.len() - rest.len()]);
        if rest.starts_with("::") {
            safe.push('\\');
        }
        safe.push_str(&without_controls(rest));
    }
    // Runners obey these two anywhere in a line.
    Cow::Owned(safe.replace("##[", "##\\[").replace("##vso[", "##vso\\["))
}

/// As [`escape_for_log`], for a piece of a line that is bound for a terminal and no log.
pub fn without_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_terminal(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn steers_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A harmless summary of about `width` characters at most, with white space folded.
pub fn one_line(text: &str, width: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    let mut line: String = chars.by_ref().skip(1).take(width).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    escape_for_log(&line).into_owned()
}

/// At most `limit` bytes of `text`: both ends, around a note of what was left out.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let (head, tail) = (&text[..text.floor_char_boundary(limit / 2)], tail(text, limit / 2));
    let left_out = text.len() - head.len() - tail.len();
    Cow::Owned(around_cut(head, tail, left_out as u64, text.len() as u64))
}

/// The two ends of a text of `size` bytes, around a note of what was left out.
pub fn around_cut(head: &str, tail: &str, left_out: u64, size: u64) -> String {
    format!("{head}\n[{left_out} of {size} bytes left out]\n{tail}")
}

/// Where `text` was cut: each note of [`around_cut`], and each ellipsis.
pub fn cuts(text: &str) -> impl Iterator<Item = Range<usize>> {
    static MARK: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\n\[[0-9]+ of [0-9]+ bytes left out\]\n|…").ok());
    // Most runs cut nothing, and need not build the regex.
    let mark = (text.contains("left out]") || text.contains('…')).then(|| MARK.as_ref()).flatten();
    mark.into_iter().flat_map(|mark| mark.find_iter(text)).map(|found| found.range())
}

/// The last `limit` bytes of `text` at most.
pub fn tail(text: &str, limit: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..]
}

/// `4 GiB`, `1.5 MiB`, `12 bytes`.
pub fn size(bytes: u64) -> String {
    for (shift, unit) in [(30, "GiB"), (20, "MiB"), (10, "KiB")] {
        if bytes >> shift > 0 {
            let amount = format!("{:.1}", bytes as f64 / (1u64 << shift) as f64);
            return format!("{} {unit}", amount.trim_end_matches(".0"));
        }
    }
    count(bytes, "byte")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `1 task`, `2 tasks`.
pub fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
