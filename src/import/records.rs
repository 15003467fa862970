//! Reads the records of a JSON or JSON Lines file, which may be gzipped.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::destination::Destination;
use crate::problem::Problem;
use crate::text;

/// The largest data file, in bytes after decompression.
const SIZE_LIMIT: u64 = 1 << 30;

/// Calls `convert` with each record and a function that builds an error at its line. An invalid
/// record is reported, and the remaining records are still read.
pub fn each<T: DeserializeOwned>(
    file: &Path,
    destination: &mut Destination<'_>,
    mut convert: impl FnMut(T, &dyn Fn(&str) -> Problem, &mut Destination<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let text = read(file)?;
    let mut line = 1;
    let mut counted = 0;
    for record in split(&text) {
        let offset = record.as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count();
        counted = offset;
        let bad = |message: &str| Problem::new(file, message).at_line(line);
        match serde_json::from_str(record) {
            Ok(record) => convert(record, &bad, destination)?,
            Err(error) => {
                let message = error.to_string();
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                let problem = if error.is_data() {
                    bad(&format!("is not a record of this format: {cause}"))
                } else {
                    bad(&format!("is not JSON: {cause}")).at_line(line + error.line().max(1) - 1)
                };
                destination.reject(&problem);
            }
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<String, Problem> {
    let unreadable = |error| Problem::unreadable(path, error);
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let content: Box<dyn Read> = match file.fill_buf().map_err(unreadable)? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'P', b'A', b'R', b'1', ..] => {
            return Err(Problem::new(path, "is Parquet; export it as JSON Lines"));
        }
        _ => Box::new(file),
    };
    text::read(content, path, SIZE_LIMIT)
}

/// The text of each record: the items of an array, objects in a row, or lines.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let in_array = text.trim_start().starts_with('[');
    let mut rest = text.trim();
    if in_array {
        rest = rest[1..].strip_suffix(']').unwrap_or(&rest[1..]);
    }
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == '\u{feff}');
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let length = match values.next()? {
            Ok(_) => values.byte_offset(),
            // A record that is spread over lines has no next line to go on from.
            Err(_) if in_array || rest.lines().next().is_some_and(|line| line.trim() == "{") => {
                rest.len()
            }
            Err(_) => rest.find('\n').unwrap_or(rest.len()),
        };
        let record;
        (record, rest) = rest.split_at(length);
        Some(record)
    })
}
