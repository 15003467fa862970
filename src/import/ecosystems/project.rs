//! A project's files at one commit, and what they add to the commands of its ecosystem.

use std::collections::BTreeSet;
use std::path::Path;

use crate::import::git::Git;

/// A folder of a commit.
#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub git: Git<'a>,
    pub commit: &'a str,
    /// Every file of the commit, from the top of the repository.
    pub files: &'a BTreeSet<String>,
    pub folder: &'a Path,
}

impl Project<'_> {
    pub fn has(&self, file: &str) -> bool {
        self.files.contains(&*self.folder.join(file).to_string_lossy())
    }

    pub fn has_folder(&self, name: &str) -> bool {
        let folder = self.folder.join(name);
        self.files.iter().any(|file| Path::new(file).starts_with(&folder))
    }

    /// The text of a file, which is empty if there is no such file.
    pub fn read(&self, file: &str) -> String {
        let text = self.has(file).then(|| self.git.file(self.commit, &self.folder.join(file)));
        text.flatten().unwrap_or_default().trim_start_matches('\u{feff}').to_owned()
    }
}

/// What differs between the projects of one ecosystem.
#[derive(Default)]
pub struct Details {
    /// The shell text for each placeholder.
    pub values: Vec<(&'static str, String)>,
    /// Whether installing the dependencies reads more than the files that list them.
    pub installs_from_sources: bool,
}

impl Details {
    pub fn of<const N: usize>(values: [(&'static str, String); N]) -> Self {
        Self { values: values.into(), installs_from_sources: false }
    }
}
