//! Translating `/workspace` to and from the real path, in the tiers that cannot mount it there.

use std::borrow::Cow;

use super::WORKSPACE;

/// A translator between `/workspace` and the workspace's real path. The default changes nothing.
#[derive(Clone, Default)]
pub(super) struct PathTranslator {
    /// The workspace's names on the host. The first is [plain](is_plain).
    names: Vec<String>,
}

/// Whether a path needs no quoting or escaping in a shell line or in JSON.
pub(super) fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
}

impl PathTranslator {
    pub fn new(names: Vec<String>) -> Self {
        Self { names }
    }

    /// Replaces `/workspace` with the real path, in text for a command.
    pub fn to_real_paths<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.names.first() {
            // The real path may itself lie below `/workspace`.
            Some(real) if real.starts_with(WORKSPACE) && text.contains(real) => text.into(),
            Some(real) => replace(text, WORKSPACE, real, starts_a_path),
            None => text.into(),
        }
    }

    /// Replaces the real path with `/workspace`, in text for the model and the records.
    pub fn to_virtual_paths<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for real in &self.names {
            // A name as short as `/app` also occurs inside other paths.
            let distinctive = real.len() > 20;
            let starts = |before: &str| distinctive || starts_a_path(before);
            if let Cow::Owned(changed) = replace(&text, real, WORKSPACE, starts) {
                text = changed.into();
            }
        }
        text
    }
}

/// Replaces `from` wherever it is a whole path or the start of one. `starts` is given the text
/// before each match.
fn replace<'a>(text: &'a str, from: &str, to: &str, starts: impl Fn(&str) -> bool) -> Cow<'a, str> {
    let mut changed = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(from) {
        if starts(&text[..start]) && ends_a_name(&text[start + from.len()..]) {
            changed.extend([&text[done..start], to]);
            done = start + from.len();
        }
    }
    if done == 0 { text.into() } else { (changed + &text[done..]).into() }
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || "._-".contains(c)
}

/// Whether a file name ends just before this text.
fn ends_a_name(after: &str) -> bool {
    // A full stop may end a sentence.
    !after.strip_prefix('.').unwrap_or(after).starts_with(in_name)
}

/// Whether a slash after this text starts an absolute path. It does not in `a/b`, `$(pwd)/b` or
/// `"$HOME"/b`.
fn starts_a_path(before: &str) -> bool {
    let continues = |text: &str| text.ends_with(|c| in_name(c) || "/~})*".contains(c));
    let before = before.strip_suffix(['"', '\'']).unwrap_or(before);
    let is_option = before
        .strip_suffix(|c: char| c.is_ascii_alphabetic())
        .and_then(|rest| rest.strip_suffix('-'))
        .is_some_and(|rest| !continues(rest));
    !continues(before)
        || is_option
        || ["file://", ":-", "\\n", "\\t"].iter().any(|lead| before.ends_with(lead))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_absolute_workspace_path_becomes_the_real_path() {
        let paths = PathTranslator::new(vec!["/app".into()]);
        for (text, expected) in [
            ("cd /workspace && ls /workspace/src", "cd /app && ls /app/src"),
            ("cc -I/workspace/include", "cc -I/app/include"),
            ("file:///workspace/a", "file:///app/a"),
            ("${DIR:-/workspace}", "${DIR:-/app}"),
            ("It is in /workspace.", "It is in /app."),
            ("/workspaces /workspace.bak", "/workspaces /workspace.bak"),
            ("a/workspace $(pwd)/workspace", "a/workspace $(pwd)/workspace"),
            ("\"$HOME\"/workspace", "\"$HOME\"/workspace"),
        ] {
            assert_eq!(paths.to_real_paths(text), expected);
        }
    }

    #[test]
    fn a_short_real_path_is_not_replaced_inside_another_path() {
        let paths = PathTranslator::new(vec!["/app".into(), "/tmp/nano-abcdefghijkl/w".into()]);
        for (text, expected) in [
            ("/app/a /usr/app/a /apple", "/workspace/a /usr/app/a /apple"),
            ("x/tmp/nano-abcdefghijkl/w/a", "x/workspace/a"),
        ] {
            assert_eq!(paths.to_virtual_paths(text), expected);
        }
    }
}
