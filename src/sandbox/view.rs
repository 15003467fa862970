//! The rules for which of the host's files commands can read.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The kernel follows this many symlinks in one path.
const MAX_SYMLINKS: usize = 40;

/// Whether commands can read a host path. Of two rules for one path, the later variant wins. Of
/// nested rules, the deeper one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Visibility {
    Readable,
    /// The content cannot be read, but the file names in it may be visible.
    Secret,
    /// Neither the content nor the file names in it can be read.
    Hidden,
}

/// The part of the host's file system that commands can read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct FileView {
    /// The rules, by resolved path, so that a parent comes before its children.
    pub rules: BTreeMap<PathBuf, Visibility>,
    /// The symlinks on the way to what is readable, and their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl FileView {
    /// Makes a path readable unless it already has a rule. Returns the resolved path, if it exists
    /// and is UTF-8.
    pub fn allow(&mut self, path: &Path) -> Option<PathBuf> {
        let (real, links) = resolve(path)?;
        // Messages to a supervisor are JSON, so paths must be UTF-8.
        let named = links.iter().flat_map(|(link, target)| [link, target]);
        if named.chain([&real]).any(|path| path.to_str().is_none()) {
            return None;
        }
        self.links.extend(links);
        self.rules.entry(real.clone()).or_insert(Visibility::Readable);
        Some(real)
    }

    /// Makes a path secret or hidden, unless it already has a stricter rule.
    pub fn deny(&mut self, path: &Path, visibility: Visibility) {
        if let Some(real) = resolve_for_deny(path) {
            let current = self.rules.entry(real).or_insert(visibility);
            *current = visibility.max(*current);
        }
    }

    /// Whether commands can read a path, which must contain no symlink.
    pub fn is_readable(&self, real: &Path) -> bool {
        real.ancestors().find_map(|path| self.rules.get(path)) == Some(&Visibility::Readable)
    }

    /// Drops each rule that changes nothing, so that nested rules alternate between readable and
    /// denied.
    pub fn simplified(self) -> Self {
        let mut simple = Self::default();
        for (path, visibility) in self.rules {
            if simple.is_readable(&path) != (visibility == Visibility::Readable) {
                simple.rules.insert(path, visibility);
            }
        }
        simple.links =
            self.links.into_iter().filter(|(link, _)| !simple.is_readable(link)).collect();
        simple
    }
}

/// Resolves a path to deny. The root is never denied, so a project at `/` cannot hide the system.
pub(super) fn resolve_for_deny(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.parent().is_some())
}

/// Like `canonicalize`, but also returns the symlinks that it followed.
fn resolve(path: &Path) -> Option<(PathBuf, Vec<(PathBuf, PathBuf)>)> {
    // Most candidates do not exist, and one system call is enough to find that out.
    fs::metadata(path).ok()?;
    let mut real = PathBuf::new();
    let mut rest = std::path::absolute(path).ok()?;
    let mut links = Vec::new();
    loop {
        let mut components = rest.components();
        let Some(next) = components.next() else { return Some((real, links)) };
        let mut after = components.as_path().to_owned();
        match next {
            Component::ParentDir => drop(real.pop()),
            Component::CurDir | Component::Prefix(_) => {}
            Component::RootDir => real = "/".into(),
            Component::Normal(name) => match fs::read_link(real.join(name)) {
                Ok(target) if links.len() < MAX_SYMLINKS => {
                    after = target.join(after);
                    links.push((real.join(name), target));
                }
                Err(error) if error.kind() == ErrorKind::InvalidInput => real.push(name),
                _ => return None,
            },
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_rule_wins_and_redundant_rules_are_dropped() {
        let rules = [
            ("/etc", Visibility::Readable),
            ("/etc/apt", Visibility::Readable),
            ("/etc/ssh", Visibility::Secret),
            ("/etc/ssh/public", Visibility::Readable),
            ("/home", Visibility::Hidden),
        ];
        let rules = rules.map(|(path, visibility)| (PathBuf::from(path), visibility)).into();
        let view = FileView { rules, links: BTreeMap::new() }.simplified();
        assert_eq!(
            Vec::from_iter(view.rules.keys()),
            ["/etc", "/etc/ssh", "/etc/ssh/public"].map(Path::new)
        );
        for (path, expected) in [
            ("/etc/apt/sources.list", true),
            ("/etc/ssh/key", false),
            ("/etc/ssh/public/key", true),
            ("/etcetera", false),
            ("/home/user", false),
        ] {
            assert_eq!(view.is_readable(Path::new(path)), expected, "{path}");
        }
    }
}
