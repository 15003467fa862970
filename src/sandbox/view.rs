//! Which of the host's files commands can read.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// As many as the kernel follows in one path.
const MOST_LINKS: usize = 40;

/// Of two marks on one path the later variant holds; of nested ones, the deeper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Mark {
    Readable,
    /// Its content is closed; the names in it need not be.
    Secret,
    Hidden,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct View {
    /// By resolved path, so a parent comes before its children.
    pub marks: BTreeMap<PathBuf, Mark>,
    /// The symlinks on the way to what is readable, and their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    /// Gives the resolved path, if there is anything there.
    pub fn allow(&mut self, path: &Path) -> Option<PathBuf> {
        let (real, links) = resolve(path)?;
        // Messages to a supervisor are text.
        let named = links.iter().flat_map(|(link, target)| [link, target]);
        if named.chain([&real]).any(|path| path.to_str().is_none()) {
            return None;
        }
        self.links.extend(links);
        self.marks.entry(real.clone()).or_insert(Mark::Readable);
        Some(real)
    }

    pub fn close(&mut self, path: &Path, mark: Mark) {
        if let Some(real) = closable(path) {
            let held = self.marks.entry(real).or_insert(mark);
            *held = mark.max(*held);
        }
    }

    /// `real` has no symlink in it.
    pub fn shows(&self, real: &Path) -> bool {
        real.ancestors().find_map(|path| self.marks.get(path)) == Some(&Mark::Readable)
    }

    /// Drops each mark that changes nothing, so that readable and closed ones alternate.
    pub fn simplified(self) -> Self {
        let mut simple = Self::default();
        for (path, mark) in self.marks {
            if simple.shows(&path) != (mark == Mark::Readable) {
                simple.marks.insert(path, mark);
            }
        }
        simple.links = self.links.into_iter().filter(|(link, _)| !simple.shows(link)).collect();
        simple
    }
}

/// Resolves a path to close. A project at `/` cannot hide the system.
pub(super) fn closable(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.parent().is_some())
}

/// As `canonicalize`, but also gives the links that it followed.
fn resolve(path: &Path) -> Option<(PathBuf, Vec<(PathBuf, PathBuf)>)> {
    // Most candidates are missing, which one call finds out.
    fs::metadata(path).ok()?;
    let (mut real, mut rest) = (PathBuf::new(), std::path::absolute(path).ok()?);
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
                Ok(target) if links.len() < MOST_LINKS => {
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
