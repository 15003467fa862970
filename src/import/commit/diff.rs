//! Reads the lines of code in a patch from git.

use crate::import::selection::program_extension;

/// In other languages, a comment starts as in C.
const HASH_COMMENTS: [&str; 3] = ["py", "rb", "sh"];

/// One line of a hunk.
pub struct Line<'a> {
    /// `+`, `-`, or a space for a line that stays.
    pub sign: char,
    pub text: &'a str,
    /// Whether it is a line of a program that holds only a comment, or nothing.
    pub is_comment: bool,
}

pub fn lines(patch: &str) -> impl Iterator<Item = Line<'_>> {
    let mut extension = None;
    let mut is_in_hunk = false;
    patch.lines().filter_map(move |line| {
        if line.starts_with("diff --git ") {
            extension = program_extension(line.trim_end_matches('"'));
            is_in_hunk = false;
        }
        is_in_hunk |= line.starts_with("@@");
        let sign = line.chars().next().filter(|sign| is_in_hunk && "+- ".contains(*sign))?;
        let text = line[1..].trim();
        let is_comment = extension.is_some_and(|it| text.is_empty() || starts_comment(text, it));
        Some(Line { sign, text, is_comment })
    })
}

fn starts_comment(text: &str, extension: &str) -> bool {
    if HASH_COMMENTS.contains(&extension) {
        return text.starts_with('#') && !text.starts_with("#!");
    }
    text == "*" || ["//", "/*", "* ", "*/"].iter().any(|start| text.starts_with(start))
}
