//! Tells dependencies, caches and build output from source folders that have the same name.

use std::path::Path;

use super::names::is_among;

/// Nobody writes these by hand, even if they were committed.
const NEVER_SOURCE: &[&str] = &["__pycache__", "*.pyc", ".pytest_cache"];
const TOOL_FOLDERS: &[&str] = &[".mypy_cache", ".ruff_cache", ".tox", ".nox", ".gradle"];

/// The projects that build into a `target/` beside their file.
const BUILD_FILES: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt"];
/// What they write there, and what people commit by mistake.
const BUILD_OUTPUT: &[&str] = &["debug/", "release/", "classes/", "test-classes/"];

/// Where an entry of a workspace comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provenance {
    /// Setup or the agent made it, or it was copied although git ignores it.
    Generated,
    /// It came with the task's files. Without a repository, it may be left over from a local build.
    Shipped,
    /// It is part of the repository that the workspace was made from.
    Committed,
}

/// One entry of a workspace, with what the protection rules need to know about it.
#[derive(Clone, Copy)]
pub(super) struct EntryFacts<'a> {
    pub path: &'a Path,
    pub is_folder: bool,
    pub provenance: Provenance,
    /// Tells whether a relative path exists in the entry's folder.
    pub is_beside: &'a dyn Fn(&str) -> bool,
}

impl EntryFacts<'_> {
    pub fn is_among(&self, names: &[&str]) -> bool {
        is_among(names, self.path.file_name().unwrap_or_default(), self.is_folder)
    }

    pub fn is_never_source(&self) -> bool {
        self.is_among(NEVER_SOURCE)
    }

    pub fn is_cache(&self) -> bool {
        let is_committed = self.provenance == Provenance::Committed;
        let is_beside = self.is_beside;
        match self.path.file_name().and_then(|name| name.to_str()) {
            Some("node_modules") => !is_committed || is_beside("package.json"),
            Some(".venv") => !is_committed || is_beside(".venv/pyvenv.cfg"),
            Some("venv") => is_beside("venv/pyvenv.cfg"),
            Some("target") if is_beside("target/CACHEDIR.TAG") => true,
            Some("target") => match self.provenance {
                Provenance::Generated if self.is_folder && self.path == "target" => true,
                Provenance::Generated | Provenance::Shipped => self.is_build_folder(),
                Provenance::Committed => false,
            },
            _ => self.is_never_source() || !is_committed && self.is_among(TOOL_FOLDERS),
        }
    }

    /// Whether this is a folder that setup or the agent made, with a file of this name in it.
    pub fn is_generated_with(&self, marker: &str) -> bool {
        let name = self.path.file_name().and_then(|name| name.to_str());
        self.is_folder
            && self.provenance == Provenance::Generated
            && name.is_some_and(|name| (self.is_beside)(&format!("{name}/{marker}")))
    }

    /// Whether a build writes into this folder. If it is committed, it holds sources too.
    pub fn is_build_folder(&self) -> bool {
        self.path.ends_with("target") && BUILD_FILES.iter().any(|name| (self.is_beside)(name))
    }

    /// For an entry directly in a committed build folder: whether the build made it.
    pub fn is_build_output(&self) -> bool {
        self.is_folder && self.provenance == Provenance::Generated || self.is_among(BUILD_OUTPUT)
    }
}
