//! Reads and writes YAML, with error messages that name the cause of a mistake.
//!
//! This is the only module that uses `serde_yaml`, which is no longer maintained.

mod diagnose;
mod locate;
mod nesting;
mod validate;

use std::path::Path;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IgnoredAny};
use serde_yaml::Deserializer;

pub use self::locate::line_of;
use crate::problem::Problem;

/// Reads one document. Tags, repeated keys, alias bombs and deep nesting are refused before `T`
/// sees any of it, and a mistake is named by its cause. `file` is for messages.
pub fn parse<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T, Problem> {
    parse_with_hints(text, file, &[])
}

/// Advice for unknown keys that are not simple misspellings. Each entry has the keys, written as
/// `key` or `parent: key`, and the fix to suggest.
pub type Hints<'a> = &'a [(&'a [&'a str], &'a str)];

/// Like [`parse`], but uses `hints` in the messages about unknown keys.
pub fn parse_with_hints<T: DeserializeOwned>(
    text: &str,
    file: &Path,
    hints: Hints<'_>,
) -> Result<T, Problem> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if let Some(line) = nesting::too_deep(text) {
        return Err(Problem::new(file, diagnose::TOO_DEEP).at_line(line));
    }
    validate(text).map_err(|error| diagnose::syntax(&error, text, file))?;
    first_document(text)
        .and_then(T::deserialize)
        .map_err(|error| diagnose::content(&error, text, file, hints))
}

/// Serializes a value as YAML.
pub fn render<T: Serialize>(value: &T) -> std::io::Result<String> {
    serde_yaml::to_string(value).map_err(std::io::Error::other)
}

fn first_document(text: &str) -> Result<Deserializer<'_>, serde_yaml::Error> {
    Deserializer::from_str(text).next().ok_or_else(|| serde_yaml::Error::custom("is empty"))
}

fn validate(text: &str) -> Result<(), serde_yaml::Error> {
    let mut documents = Deserializer::from_str(text);
    if let Some(first) = documents.next() {
        validate::Validator::new(&validate::size_budget(text)).deserialize(first)?;
    }
    // A final `---` starts an empty document, which is safe to ignore.
    for later in documents {
        if <Option<IgnoredAny> as serde::Deserialize>::deserialize(later)?.is_some() {
            return Err(serde_yaml::Error::custom(diagnose::SECOND_DOCUMENT));
        }
    }
    Ok(())
}
