//! The Read tool, which returns one page of numbered lines from a file of any size.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, ErrorKind, Read as _};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::file_style::is_utf16;
use super::files::{Cancellable, Files, ResolvedPath};
use super::input::Input;
use super::output::ToolRun;
use crate::message::ToolOutput;
use crate::text::{count, nearest, size};

const DEFAULT_LINES: usize = 2000;
/// A line that is read alone may fill the page instead.
const MAX_LINE_BYTES: usize = 2000;
const MAX_PAGE_BYTES: usize = 60_000;
/// The lines of a larger file are not counted to its end.
const MAX_COUNTED_BYTES: u64 = 16 << 20;

/// The validated input of a Read call.
pub struct Read {
    path: String,
    first: usize,
    limit: usize,
    /// The byte of the first line at which to start, from 1.
    column: usize,
}

#[derive(Default)]
struct Page {
    text: String,
    /// The same lines with no numbers or notes, for hooks.
    raw: String,
    shown: usize,
    /// How many lines were passed, up to the end of the page.
    passed: usize,
    has_invalid_bytes: bool,
}

impl Read {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        Ok(Self {
            path: input.path("file_path")?,
            first: input.number("offset")?.unwrap_or(1).max(1),
            limit: input.number("limit")?.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES),
            column: input.number("column")?.unwrap_or(1).max(1),
        })
    }

    pub fn run(&self, files: &Files<'_>, cancel: &CancellationToken) -> ToolRun {
        let target = files.locate(&self.path)?;
        let fault =
            |error: io::Error| target.describe_error(&error) + &hint(files, &target, &error);
        let (file, metadata) = files.open(target.relative()).map_err(fault)?;
        let mut reader = BufReader::with_capacity(64 << 10, Cancellable(file, cancel));
        let bytes = size(metadata.len());
        match reader.fill_buf().map_err(fault)? {
            start if is_utf16(start) => {
                return Err(format!("{} is UTF-16 ({bytes}); convert it to read it.", self.path));
            }
            start if start.iter().take(8000).any(|byte| *byte == 0) => {
                return Err(format!("{} is a binary file ({bytes}).", self.path));
            }
            [0xEF, 0xBB, 0xBF, ..] => reader.consume(3),
            _ => {}
        }
        let page = self.page(&mut reader).map_err(fault)?;
        let is_last = reader.fill_buf().map_err(fault)?.is_empty();
        let total = match is_last || metadata.len() <= MAX_COUNTED_BYTES {
            true => Some(page.passed + skip_lines(&mut reader, usize::MAX).map_err(fault)?),
            false => None,
        };
        let response = json!({"type": "text", "file": {
            "filePath": target.absolute, "content": page.raw, "startLine": self.first,
            "numLines": page.shown, "totalLines": total,
        }});
        let mut text = page.text;
        if page.has_invalid_bytes {
            text.push_str("[Bytes that are not UTF-8 are shown as \u{fffd}.]\n");
        }
        if page.passed == 0 {
            text.push_str("[The file is empty.]");
        } else if page.shown == 0 {
            let _ = write!(text, "[The file has only {}.]", count(page.passed, "line"));
        } else if !is_last {
            let whole = total.map_or(bytes, |total| total.to_string());
            let first = self.first;
            let last = page.passed;
            let next = page.passed + 1;
            let _ = write!(text, "[Lines {first}-{last} of {whole}. Go on with offset={next}.]");
        }
        Ok(ToolOutput::ok(text.strip_suffix('\n').unwrap_or(&text)).with_response(response))
    }

    fn page(&self, reader: &mut impl BufRead) -> io::Result<Page> {
        let mut page = Page { passed: skip_lines(reader, self.first - 1)?, ..Page::default() };
        let mut line = Vec::new();
        let max_bytes = if self.limit == 1 { MAX_PAGE_BYTES } else { MAX_LINE_BYTES };
        while page.shown < self.limit && page.text.len() < MAX_PAGE_BYTES {
            line.clear();
            let skipped = if page.shown == 0 { skip_in_line(reader, self.column - 1)? } else { 0 };
            let mut length =
                skipped + reader.take(max_bytes as u64 + 2).read_until(b'\n', &mut line)?;
            if length == 0 {
                break;
            }
            let has_newline = line.pop_if(|byte| *byte == b'\n').is_some();
            if has_newline {
                line.pop_if(|byte| *byte == b'\r');
            } else {
                length += reader.skip_until(b'\n')?;
            }
            let is_cut = line.len() > max_bytes;
            if is_cut {
                let is_continuation = |at: &usize| line[*at] & 0xC0 == 0x80;
                let boundary = (0..=max_bytes).rev().take(4).find(|at| !is_continuation(at));
                line.truncate(boundary.unwrap_or(max_bytes));
            }
            let text = String::from_utf8_lossy(&line);
            page.has_invalid_bytes |= matches!(text, Cow::Owned(_));
            page.raw.push_str(&text);
            page.raw.extend((has_newline || is_cut).then_some('\n'));
            page.shown += 1;
            page.passed += 1;
            let number = page.passed;
            let _ = write!(page.text, "{number}\t{text}");
            if is_cut {
                let column = skipped + line.len() + 1;
                let _ = write!(
                    page.text,
                    "… [line of {length} bytes cut; go on with offset={number}, limit=1, column={column}]"
                );
            }
            page.text.push('\n');
        }
        Ok(page)
    }
}

/// Skips up to `max` bytes, but not the end of the line. Returns how many it skipped.
fn skip_in_line(reader: &mut impl BufRead, max: usize) -> io::Result<usize> {
    let mut skipped = 0;
    loop {
        let ahead = reader.fill_buf()?;
        let ahead = &ahead[..ahead.len().min(max - skipped)];
        let step = memchr::memchr(b'\n', ahead).unwrap_or(ahead.len());
        if step == 0 {
            return Ok(skipped);
        }
        reader.consume(step);
        skipped += step;
    }
}

/// Skips up to `max` lines, and returns how many it skipped.
fn skip_lines(reader: &mut impl BufRead, max: usize) -> io::Result<usize> {
    let mut skipped = 0;
    while skipped < max && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

fn hint(files: &Files<'_>, target: &ResolvedPath, error: &io::Error) -> String {
    let path = target.relative();
    let similar = || {
        let entries = files.entries(path.parent()?).ok()?;
        let names = entries.iter().filter_map(|(name, _)| name.to_str());
        let name = nearest(path.file_name()?.to_str()?, names)?;
        Some(format!(" Did you mean {}?", path.with_file_name(name).display()))
    };
    match error.kind() {
        ErrorKind::NotFound => similar().unwrap_or_default(),
        ErrorKind::IsADirectory => " LS lists it.".to_owned(),
        _ => String::new(),
    }
}
