//! Which paths are put back before the oracle.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::copy::Baseline;
use super::label;
use super::patterns::Patterns;

// The defaults are matched by hand: compiling them as globs would cost more than a small trial.
// A name may start or end with `*`, and ends with `/` if it must be a folder.

const TESTS: &[&str] = &[
    "test/",
    "tests/",
    "__tests__/",
    "spec/",
    "test.*",
    "test_*",
    "*_test.*",
    "*.test.*",
    "*.spec.*",
];

/// What steers a test runner or the agent. A symlink can stand in for a folder, so none ends in `/`.
#[rustfmt::skip]
const STEERING: &[&str] = &[
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml",
    "sitecustomize.py", "usercustomize.py", "sitecustomize", "usercustomize",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs", "bunfig.toml", "node.config.json",
    "jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*",
    ".mocharc.*", "ava.config.*", "karma.conf.*", "playwright.config.*",
    ".cargo", "rust-toolchain", "rust-toolchain.toml", "nextest.toml",
    "go.work", ".rspec", "phpunit.xml", "phpunit.xml.dist", ".mvn",
    ".claude", ".mcp.json",
];

#[rustfmt::skip]
const CACHES: &[&str] = &[
    "node_modules", ".venv", "__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache",
    ".tox", ".nox", ".gradle",
];

/// `target` and `venv` are also common names for source folders, so one of these must be beside them.
const TARGET_SIGNS: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt", "target/CACHEDIR.TAG"];
const VENV_SIGNS: &[&str] = &["venv/pyvenv.cfg"];

const MOST_NAMES_SHOWN: usize = 12;

/// What a task and its oracle add to the defaults.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Paths that are held as tests are.
    pub checkers: Vec<PathBuf>,
    /// File names that steer the oracle's runner, wherever they lie.
    pub project_files: Vec<&'static str>,
    /// Paths that would be taken for something else if the agent created them.
    pub decoys: Vec<PathBuf>,
    pub protect: Patterns,
    pub writable: Option<Patterns>,
}

/// Which paths are put back before the oracle.
#[derive(Clone, Debug)]
pub struct Protection(Rules);

/// What becomes of a change. A stronger hold on a folder covers all that is in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    #[default]
    Free,
    /// Put back, but new files stay.
    Test,
    /// Put back, and new files go.
    Strict,
    /// As `Strict`, but not reported, and with the mtimes of the start.
    Cache,
}

/// What the rules say of a path, given what they said of the folder above it.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    hold: Hold,
    /// The last word of `protect`: false after a `!` line.
    stated: Option<bool>,
    read_only: bool,
}

impl Standing {
    /// `is_output`: git ignores the path, so outside `writable` it is build output, not tampering.
    pub fn hold(self, is_output: bool) -> Hold {
        match (self.read_only, self.hold) {
            (true, Hold::Free | Hold::Test) if is_output => Hold::Cache,
            (true, Hold::Free | Hold::Test) => Hold::Strict,
            (_, hold) => hold,
        }
    }
}

impl Protection {
    pub fn new(rules: Rules) -> Self {
        Self(rules)
    }

    /// Whether a change to this file would be undone.
    pub fn covers(&self, path: &str) -> bool {
        let (path, mut reached) = (Path::new(path), PathBuf::new());
        let standing = path.iter().fold(self.at_root(), |above, name| {
            reached.push(name);
            self.step(above, &reached, reached != path, &|_| false)
        });
        standing.hold(false) != Hold::Free
    }

    pub(super) fn at_root(&self) -> Standing {
        Standing { read_only: self.0.writable.is_some(), ..Standing::default() }
    }

    /// `is_beside` tells whether a path exists in the same folder as `path`.
    pub(super) fn step(
        &self,
        above: Standing,
        path: &Path,
        is_folder: bool,
        is_beside: &dyn Fn(&str) -> bool,
    ) -> Standing {
        let Rules { protect, writable, .. } = &self.0;
        let opened = || writable.as_ref().and_then(|list| list.decide(path, is_folder));
        let spelled_writable = || writable.as_ref().is_some_and(|list| list.spells_out(path));
        // `!package.json` is meant for the project's own, not for those in `node_modules`.
        if above.hold == Hold::Cache && !protect.spells_out(path) && !spelled_writable() {
            return above;
        }
        let read_only = opened().map_or(above.read_only, |open| !open);
        let mut default = self.default_hold(path, is_folder, is_beside);
        let stated = protect.decide(path, is_folder).or_else(|| {
            let is_held = above.hold.max(default) != Hold::Free && above.stated != Some(true);
            (is_held && !read_only && spelled_writable()).then_some(false)
        });
        if above.stated == Some(false) && default != Hold::Cache {
            default = Hold::Free;
        }
        let mut hold = match stated {
            Some(true) => above.hold.max(default).max(Hold::Strict),
            Some(false) => Hold::Free,
            None => above.hold.max(default),
        };
        if path.ends_with(".git") {
            hold = if read_only || hold >= Hold::Strict { Hold::Cache } else { Hold::Free };
        }
        Standing { hold, stated: stated.or(above.stated), read_only }
    }

    fn default_hold(&self, path: &Path, is_folder: bool, is_beside: &dyn Fn(&str) -> bool) -> Hold {
        let name = path.file_name().unwrap_or_default();
        let among = |names: &[&str]| names.iter().any(|known| matches(known, name, is_folder));
        let marked = |signs: &[&str]| signs.iter().any(|sign| is_beside(sign));
        if among(CACHES)
            || (name == "target" && ((is_folder && path == name) || marked(TARGET_SIGNS)))
            || (name == "venv" && marked(VENV_SIGNS))
        {
            Hold::Cache
        } else if among(STEERING) || among(&self.0.project_files) {
            Hold::Strict
        } else if among(TESTS) || self.0.checkers.iter().any(|checker| checker == path) {
            Hold::Test
        } else {
            Hold::Free
        }
    }

    /// Whether a new entry must go because it would stand in for a runner, a target or a test.
    pub(super) fn is_decoy(
        &self,
        path: &Path,
        standing: Standing,
        shadows_a_test: impl FnOnce() -> bool,
    ) -> bool {
        standing.stated != Some(false)
            && !self.0.writable.as_ref().is_some_and(|list| list.spells_out(path))
            && (self.0.decoys.iter().any(|decoy| decoy == path) || shadows_a_test())
    }
}

impl Baseline {
    /// A few short names for the system prompt: what in this workspace will be put back.
    pub fn protected_names(&self, protection: &Protection) -> Vec<String> {
        // `writable` is said in a phrase, not by naming everything else.
        let mut names = Vec::new();
        let mut queue = std::collections::VecDeque::from([(None, protection.at_root())]);
        while let Some((folder, above)) = queue.pop_front() {
            for index in self.template.children(folder) {
                let entry = &self.template.entries[index];
                let is_beside = |name: &str| self.template.has(&entry.path.with_file_name(name));
                let standing = protection.step(above, &entry.path, entry.is_folder(), &is_beside);
                if entry.path.ends_with(".git")
                    || (standing.hold == Hold::Cache && folder.is_some())
                {
                    continue;
                } else if standing.hold == Hold::Free {
                    queue.extend(entry.is_folder().then_some((Some(index), standing)));
                } else if names.len() < MOST_NAMES_SHOWN {
                    names.push(label(&entry.path) + if entry.is_folder() { "/" } else { "" });
                } else {
                    names.push("other tests and their configuration".to_owned());
                    queue.clear();
                    break;
                }
            }
        }
        if let Some(writable) = &protection.0.writable {
            names.push(match writable.lines() {
                [] => "every file".to_owned(),
                lines => format!("everything outside {}", lines.join(" and ")),
            });
        }
        names
    }
}

fn matches(pattern: &str, name: &OsStr, is_folder: bool) -> bool {
    let name = name.as_bytes();
    match pattern.as_bytes() {
        [folder @ .., b'/'] => is_folder && name == folder,
        [b'*', middle @ .., b'*'] => name.windows(middle.len()).any(|part| part == middle),
        [b'*', ending @ ..] => name.ends_with(ending),
        [start @ .., b'*'] => name.starts_with(start),
        whole => name == whole,
    }
}
