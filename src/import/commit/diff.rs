//! Reads the lines of code in a patch from git.

use crate::import::selection::program_extension;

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
    let mut follows_code = false;
    patch.lines().filter_map(move |line| {
        if line.starts_with("diff --git ") {
            extension = program_extension(line.trim_end_matches('"'));
            is_in_hunk = false;
        }
        if line.starts_with("@@") {
            (is_in_hunk, follows_code) = (true, false);
        }
        let sign = line.chars().next().filter(|sign| is_in_hunk && "+- ".contains(*sign))?;
        let text = line[1..].trim();
        let is_comment =
            extension.is_some_and(|it| text.is_empty() || is_comment(text, it, follows_code));
        follows_code = !is_comment;
        Some(Line { sign, text, is_comment })
    })
}

fn is_comment(text: &str, extension: &str, follows_code: bool) -> bool {
    match extension {
        "py" | "rb" | "sh" => text.starts_with('#') && !text.starts_with("#!"),
        "lua" => text.starts_with("--"),
        _ if text.starts_with("//") => !text.starts_with("//go:"),
        _ => {
            // After code, `* rate` continues a product, and no block comment.
            let is_inside = text == "*" || text.starts_with("* ") || text.starts_with("*/");
            let ends_in_code = text.split_once("*/").is_some_and(|(_, rest)| !rest.is_empty());
            (text.starts_with("/*") || (is_inside && !follows_code)) && !ends_in_code
        }
    }
}
