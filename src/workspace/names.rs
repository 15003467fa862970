//! Matches one file name against a list of simple patterns.
//!
//! The default lists are matched by hand: compiling them as globs would cost more than a small trial.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Whether a pattern matches the name. A pattern may start or end with `*`, and ends with `/` if it
/// must be a folder.
pub(super) fn is_among(patterns: &[&str], name: &OsStr, is_folder: bool) -> bool {
    let name = name.as_bytes();
    patterns.iter().any(|pattern| match pattern.as_bytes() {
        [folder @ .., b'/'] => is_folder && name == folder,
        [b'*', middle @ .., b'*'] => name.windows(middle.len()).any(|part| part == middle),
        [b'*', ending @ ..] => name.ends_with(ending),
        [start @ .., b'*'] => name.starts_with(start),
        whole => name == whole,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_by_prefix_suffix_and_type() {
        for (pattern, name, is_folder, expected) in [
            ("tests/", "tests", true, true),
            ("tests/", "tests", false, false),
            ("test_*", "test_a.py", false, true),
            ("*.pyc", "a.py", false, false),
            ("*.test.*", "a.test.js", false, true),
            ("go.work", "go.work.sum", false, false),
        ] {
            assert_eq!(
                is_among(&[pattern], name.as_ref(), is_folder),
                expected,
                "{pattern} {name}"
            );
        }
    }
}
