//! `/workspace` in the tiers that cannot mount anything there.

use std::borrow::Cow;

use super::WORKSPACE;

/// Translates between `/workspace` and the workspace's real path. The default changes nothing.
#[derive(Clone, Default)]
pub(super) struct Paths {
    /// The workspace's names on the host. The first is [plain](is_plain).
    names: Vec<String>,
}

/// Whether a path means itself in a shell line and in JSON, quoted or not.
pub(super) fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
}

impl Paths {
    pub fn new(names: Vec<String>) -> Self {
        Self { names }
    }

    /// What a command must be given.
    pub fn inward<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.names.first() {
            Some(real) => replace(text, WORKSPACE, real, starts_a_path),
            None => text.into(),
        }
    }

    /// What the model and the records are given.
    pub fn outward<'a>(&self, text: &'a str) -> Cow<'a, str> {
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

fn replace<'a>(text: &'a str, from: &str, to: &str, starts: impl Fn(&str) -> bool) -> Cow<'a, str> {
    let (mut changed, mut done) = (String::new(), 0);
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

fn ends_a_name(after: &str) -> bool {
    // A full stop may end a sentence.
    !after.strip_prefix('.').unwrap_or(after).starts_with(in_name)
}

/// Whether a slash after this text is the root, as it is not in `a/b`, `$(pwd)/b` or `"$HOME"/b`.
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
