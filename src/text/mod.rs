//! Helpers that read text files, shorten text, and escape it for terminals and logs.

mod ci_commands;
mod deprecated;

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

pub(crate) use self::ci_commands::escape_ci_commands;
#[doc(hidden)]
pub use self::deprecated::*;
use crate::problem::Problem;

/// Reads a regular UTF-8 file of at most `limit` bytes. Removes a BOM and keeps line endings.
pub fn read_file(path: &Path, limit: u64) -> Result<String, Problem> {
    let unreadable = |error| Problem::unreadable(path, error);
    // Without O_NONBLOCK, opening a FIFO waits for a writer.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Problem::new(path, "is not a regular file"));
    }
    if metadata.len() > limit {
        return Err(too_large(path, limit));
    }
    read(file, path, limit)
}

fn too_large(name: &Path, limit: u64) -> Problem {
    Problem::new(name, format!("is larger than the limit of {}; make it smaller", size(limit)))
}

/// As [`read_file`], for a file that is already open. `name` is for messages.
pub fn read(file: impl Read, name: &Path, limit: u64) -> Result<String, Problem> {
    // Most files fit, and are then read in one call.
    let mut bytes = Vec::with_capacity(4096);
    file.take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|error| Problem::unreadable(name, error))?;
    if bytes.len() as u64 > limit {
        return Err(too_large(name, limit));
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

/// Escapes what a terminal or a CI runner would act on: control characters, direction characters
/// and workflow commands. Newlines and tabs are kept.
pub fn escape_for_log(text: &str) -> Cow<'_, str> {
    if text.contains(is_terminal_control) {
        Cow::Owned(escape_ci_commands(&without_controls(text)).into_owned())
    } else {
        escape_ci_commands(text)
    }
}

/// Escapes only control and direction characters, for part of a line that goes to a terminal. Use
/// [`escape_for_log`] for text that may reach a CI log.
pub fn without_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_terminal_control(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn is_terminal_control(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shortens `text` to one escaped line of about `width` characters at most.
pub fn one_line(text: &str, width: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
    let mut line: String = chars.by_ref().skip(1).take(width).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    escape_for_log(&line).into_owned()
}

/// Keeps at most `limit` bytes from the two ends of `text`, with a note of what was left out.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = tail(text, limit / 2);
    let left_out = text.len() - head.len() - tail.len();
    Cow::Owned(around_cut(head, tail, left_out as u64, text.len() as u64))
}

/// The two ends of a text of `size` bytes, around a note of what was left out.
pub fn around_cut(head: &str, tail: &str, left_out: u64, size: u64) -> String {
    format!("{head}\n[{left_out} of {size} bytes left out]\n{tail}")
}

/// Finds where `text` was shortened: each note of [`around_cut`], and each ellipsis.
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

/// The end of what a failed command printed, to follow a sentence about it.
pub(crate) fn end_of_output(printed: &str) -> String {
    match tail(printed, 2000).trim_end() {
        "" => " It printed nothing.".to_owned(),
        end => format!("\nThe end of its output:\n{end}"),
    }
}

/// Formats a size, such as `4 GiB`, `1.5 MiB` or `12 bytes`.
pub fn size(bytes: u64) -> String {
    for (shift, unit) in [(30, "GiB"), (20, "MiB"), (10, "KiB")] {
        if bytes >> shift > 0 {
            let amount = format!("{:.1}", bytes as f64 / (1u64 << shift) as f64);
            return format!("{} {unit}", amount.trim_end_matches(".0"));
        }
    }
    count(bytes, "byte")
}

/// Formats bytes as lowercase hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Formats a number with its noun, such as `1 task` or `2 tasks`.
pub fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Returns the candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The suffix that offers a guess in a message, or nothing if there is no guess.
pub(crate) fn did_you_mean(guess: Option<&str>) -> String {
    guess.map(|guess| format!(" (did you mean `{guess}`?)")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_use_the_largest_unit_that_fits() {
        for (bytes, expected) in [
            (0, "0 bytes"),
            (1, "1 byte"),
            (1023, "1023 bytes"),
            (1024, "1 KiB"),
            (3 << 19, "1.5 MiB"),
            (10 << 30, "10 GiB"),
        ] {
            assert_eq!(size(bytes), expected);
        }
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("ééééé", 10), "ééééé");
        assert_eq!(clip("ééééé", 6), "é\n[6 of 10 bytes left out]\né");
    }
}
