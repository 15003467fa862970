//! Paths and wildcards inside an image, an archive or a build context, as text.

use globset::{Glob, GlobBuilder};

use crate::text;

/// `path` without `.`, `..` and extra slashes. `..` stops at the root, which is the empty path.
pub(super) fn relative(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// `path` as it is meant in `folder`.
pub(super) fn absolute(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "" } else { folder };
    format!("/{}", relative(&format!("{folder}/{path}")))
}

pub(super) fn has_wildcard(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// A pattern as Docker reads it: `*` stops at `/`, and braces are plain characters.
pub(super) fn glob(pattern: &str) -> Result<Glob, String> {
    let escaped = pattern.replace('{', "[{]").replace('}', "[}]");
    GlobBuilder::new(&escaped).literal_separator(true).build().map_err(|error| {
        format!("the pattern `{}` is not valid: {}", text::one_line(pattern, 80), error.kind())
    })
}

/// A path with wildcards, of which each stands for part of one name.
pub(super) struct Wildcard {
    /// The names before the first wildcard.
    pub folder: String,
    /// A pattern for each name after those.
    pub names: Vec<globset::GlobSet>,
}

impl Wildcard {
    pub fn new(path: &str) -> Result<Self, String> {
        let parts = Vec::from_iter(path.split('/'));
        let (plain, rest) = parts.split_at(parts.iter().take_while(|it| !has_wildcard(it)).count());
        // Unlike a single matcher, a set reports a pattern that is too large.
        let compile =
            |name: &&str| globset::GlobSet::new([glob(name)?]).map_err(|it| it.kind().to_string());
        Ok(Self {
            folder: plain.join("/"),
            names: rest.iter().map(compile).collect::<Result<_, _>>()?,
        })
    }
}
