//! The Write and Edit tools, which compute a file's new content and then replace it atomically.

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use serde_json::json;

use super::file_style::{FileStyle, is_utf16};
use super::files::{Files, ResolvedPath};
use super::input::Input;
use super::output::ToolRun;
use super::splice::{Mismatch, splice};
use crate::message::ToolOutput;
use crate::text::{count, size};

const MAX_EDITED_BYTES: usize = 64 << 20;

/// The validated input of a Write or Edit call.
pub struct FileChange {
    path: String,
    kind: ChangeKind,
}

enum ChangeKind {
    Write { content: String },
    Edit { old: String, new: String, all: bool },
}

struct EditPlan {
    target: ResolvedPath,
    replaces: Option<Metadata>,
    content: Vec<u8>,
    report: String,
}

impl FileChange {
    pub fn parse_write(input: Input<'_>) -> Result<Self, String> {
        let path = input.path("file_path")?;
        Ok(Self { path, kind: ChangeKind::Write { content: input.text("content")? } })
    }

    pub fn parse_edit(input: Input<'_>) -> Result<Self, String> {
        let path = input.path("file_path")?;
        let old = input.text("old_string")?;
        let new = input.text("new_string")?;
        if old == new {
            return Err("`old_string` and `new_string` are the same".to_owned());
        }
        let all = input.flag("replace_all")?.unwrap_or(false);
        Ok(Self { path, kind: ChangeKind::Edit { old, new, all } })
    }

    pub fn run(&self, files: &Files<'_>) -> ToolRun {
        let EditPlan { target, replaces, content, report } = self.plan(files)?;
        files
            .write(target.relative(), &content, replaces.as_ref())
            .map_err(|error| target.describe_error(&error))?;
        let response = match &self.kind {
            ChangeKind::Write { content } => json!({
                "type": if replaces.is_some() { "update" } else { "create" },
                "filePath": target.absolute, "content": content,
            }),
            ChangeKind::Edit { old, new, all } => json!({
                "filePath": target.absolute, "oldString": old, "newString": new, "replaceAll": all,
            }),
        };
        Ok(ToolOutput::ok(report).with_response(response))
    }

    pub fn diff(&self, files: &Files<'_>) -> Option<String> {
        let plan = self.plan(files).ok()?;
        let (name, before) = match plan.replaces {
            Some(_) => (self.path.as_str(), load(files, &plan.target).ok()?),
            None => ("/dev/null", Vec::new()),
        };
        let before = String::from_utf8_lossy(&before);
        let after = String::from_utf8_lossy(&plan.content);
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&before, &after);
        Some(diff.unified_diff().header(name, &self.path).to_string())
    }

    fn plan(&self, files: &Files<'_>) -> Result<EditPlan, String> {
        let target = files.locate_writable(&self.path)?;
        let (file, replaces) = match files.open(target.relative()) {
            Ok((file, metadata)) => (Some(file), Some(metadata)),
            Err(error) if error.kind() == ErrorKind::NotFound => (None, None),
            Err(error) => return Err(target.describe_error(&error)),
        };
        let whole = |content: &str| {
            let verb = if replaces.is_some() { "Replaced" } else { "Created" };
            let lines = count(content.lines().count(), "line");
            let style = file.and_then(|file| FileStyle::of(file).ok()).unwrap_or_default();
            let (bytes, notes) = style.apply(content);
            (bytes, format!("{verb} {} ({lines}).{notes}", self.path))
        };
        let (content, report) = match &self.kind {
            ChangeKind::Write { content } => whole(content),
            ChangeKind::Edit { old, new, .. } if old.is_empty() => match &replaces {
                Some(metadata) if metadata.len() > 0 => {
                    return Err(format!("old_string is empty, but {} is not.", self.path));
                }
                _ => whole(new),
            },
            ChangeKind::Edit { old, new, all } => {
                let before = load(files, &target).map_err(|error| target.describe_error(&error))?;
                self.check_encoding(&before, old, new)?;
                let spliced = splice(&before, old, new, *all, MAX_EDITED_BYTES)
                    .map_err(|mismatch| self.explain(&mismatch, &before, old))?;
                let places = spliced.replacements;
                let line = spliced.first_line;
                let report = match places {
                    1 => format!("Edited {} at line {line}.", self.path),
                    _ => format!("Edited {} in {places} places, from line {line} on.", self.path),
                };
                (spliced.bytes, report)
            }
        };
        Ok(EditPlan { target, replaces, content, report })
    }

    /// Refuses to put UTF-8 into a file that has another encoding.
    fn check_encoding(&self, file: &[u8], old: &str, new: &str) -> Result<(), String> {
        let path = &self.path;
        if is_utf16(file) {
            return Err(format!("{path} is UTF-16; convert it to edit it."));
        }
        // If `old` is not ASCII and matches, that part of the file is UTF-8 already.
        if old.is_ascii() && !new.is_ascii() && str::from_utf8(file).is_err() {
            return Err(format!(
                "{path} is not UTF-8, and new_string is, so the file would hold two encodings. \
                 Keep new_string to ASCII, or use a command that converts the text, such as iconv."
            ));
        }
        Ok(())
    }

    fn explain(&self, mismatch: &Mismatch, file: &[u8], old: &str) -> String {
        let path = &self.path;
        match mismatch {
            Mismatch::Nowhere => {
                format!("old_string was not found in {path}. {}", why_not_found(file, old))
            }
            Mismatch::Several { count, lines } => {
                let more = if *count > lines.len() { ", ..." } else { "" };
                let lines = lines.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
                format!(
                    "old_string matches {count} times in {path} (lines {lines}{more}). \
                     Include more of the text around it, or set replace_all."
                )
            }
            Mismatch::TooLarge => format!("{path} would be {}.", too_large()),
        }
    }
}

fn load(files: &Files<'_>, target: &ResolvedPath) -> io::Result<Vec<u8>> {
    let (file, metadata) = files.open(target.relative())?;
    let mut bytes = Vec::new();
    if metadata.len() <= MAX_EDITED_BYTES as u64 {
        file.take(MAX_EDITED_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    match metadata.len().max(bytes.len() as u64) > MAX_EDITED_BYTES as u64 {
        true => Err(io::Error::other(too_large())),
        false => Ok(bytes),
    }
}

fn too_large() -> String {
    format!("larger than the {} that Edit takes", size(MAX_EDITED_BYTES as u64))
}

fn why_not_found(file: &[u8], old: &str) -> String {
    let is_numbered = |line: &str| {
        line.split_once('\t').is_some_and(|(number, _)| number.trim().parse::<u64>().is_ok())
    };
    if old.lines().all(is_numbered) {
        return "Leave out the line numbers that Read adds.".to_owned();
    }
    if old.contains('\u{fffd}') {
        return "Choose text without \u{fffd}, which stands for bytes that are not UTF-8."
            .to_owned();
    }
    let without_spaces = |bytes: &[u8]| -> Vec<u8> {
        bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
    };
    let Some(offset) = memchr::memmem::find(&without_spaces(file), &without_spaces(old.as_bytes()))
    else {
        return "Read the file and copy the text exactly.".to_owned();
    };
    let mut non_space_bytes =
        file.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    let start = non_space_bytes.nth(offset).map_or(0, |(at, _)| at);
    let line = memchr::memchr_iter(b'\n', &file[..start]).count() + 1;
    format!("The text at line {line} differs from it only in white space.")
}
