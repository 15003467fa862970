//! Decides which paths are restored before the oracle runs.

use std::path::{Path, PathBuf};

use super::copy::Baseline;
use super::messages::label;
use super::names::is_among;
use super::patterns::Patterns;
use super::test_files::TestName;

/// Files that configure a test runner or the agent. A symlink can replace a folder, so none ends in
/// `/`.
#[rustfmt::skip]
const RUNNER_CONFIG: &[&str] = &[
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
const TARGET_MARKERS: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt", "target/CACHEDIR.TAG"];
const VENV_MARKERS: &[&str] = &["venv/pyvenv.cfg"];

const MAX_NAMES_SHOWN: usize = 12;

/// The protection rules that a task and its oracle add to the defaults.
#[derive(Clone, Debug, Default)]
pub struct ProtectionRules {
    /// Paths that are protected in the same way as tests.
    pub checkers: Vec<PathBuf>,
    /// File names that configure the oracle's runner, in any folder.
    pub project_files: Vec<&'static str>,
    /// Paths that the agent may not create, because they would be mistaken for something else.
    pub decoys: Vec<PathBuf>,
    pub protect: Patterns,
    pub writable: Option<Patterns>,
}

/// The policy that decides which paths are restored before the oracle runs.
#[derive(Clone, Debug)]
pub struct Protection(ProtectionRules);

/// How strictly a path is restored before the oracle runs. A stricter level on a folder applies to
/// everything in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProtectionLevel {
    /// Changes are kept.
    #[default]
    Free,
    /// Existing files are restored, and new files are kept.
    Test,
    /// Existing files are restored, and new files are removed.
    Strict,
    /// As `Strict`, but changes are not reported and the original mtimes are restored.
    Cache,
}

/// The result of the protection rules for one path, which the paths below it inherit.
#[derive(Clone, Copy, Default)]
pub struct PathProtection {
    level: ProtectionLevel,
    /// The verdict of the nearest matching line of `protect`: false for a `!` line.
    stated: Option<bool>,
    read_only: bool,
}

impl PathProtection {
    /// The path's level. `is_output` means that git ignores it, so that a change outside `writable`
    /// is build output and not tampering.
    pub fn level(self, is_output: bool) -> ProtectionLevel {
        match (self.read_only, self.level) {
            (true, ProtectionLevel::Free | ProtectionLevel::Test) if is_output => {
                ProtectionLevel::Cache
            }
            (true, ProtectionLevel::Free | ProtectionLevel::Test) => ProtectionLevel::Strict,
            (_, level) => level,
        }
    }
}

impl Protection {
    pub fn new(rules: ProtectionRules) -> Self {
        Self(rules)
    }

    /// Whether a change to this file would be undone.
    pub fn covers(&self, path: &str) -> bool {
        let path = Path::new(path);
        let mut reached = PathBuf::new();
        let verdict = path.iter().fold(self.at_root(), |above, name| {
            reached.push(name);
            self.step(above, &reached, reached != path, &|_| false)
        });
        verdict.level(false) != ProtectionLevel::Free
    }

    pub(super) fn at_root(&self) -> PathProtection {
        PathProtection { read_only: self.0.writable.is_some(), ..PathProtection::default() }
    }

    /// Applies the rules to `path`, given the result for its parent. `is_beside` tells whether a
    /// name exists in the same folder.
    pub(super) fn step(
        &self,
        above: PathProtection,
        path: &Path,
        is_folder: bool,
        is_beside: &dyn Fn(&str) -> bool,
    ) -> PathProtection {
        let ProtectionRules { protect, writable, .. } = &self.0;
        let opened = || writable.as_ref().and_then(|list| list.decide(path, is_folder));
        let spelled_writable = || writable.as_ref().is_some_and(|list| list.names_exactly(path));
        // `!package.json` is meant for the project's own, not for those in `node_modules`.
        if above.level == ProtectionLevel::Cache
            && !protect.names_exactly(path)
            && !spelled_writable()
        {
            return above;
        }
        let read_only = opened().map_or(above.read_only, |open| !open);
        let mut default = self.default_level(path, is_folder, is_beside);
        let stated = protect.decide(path, is_folder).or_else(|| {
            let is_protected =
                above.level.max(default) != ProtectionLevel::Free && above.stated != Some(true);
            (is_protected && !read_only && spelled_writable()).then_some(false)
        });
        if above.stated == Some(false) && default != ProtectionLevel::Cache {
            default = ProtectionLevel::Free;
        }
        let mut level = match stated {
            Some(true) => above.level.max(default).max(ProtectionLevel::Strict),
            Some(false) => ProtectionLevel::Free,
            None => above.level.max(default),
        };
        if path.ends_with(".git") {
            level = if read_only || level >= ProtectionLevel::Strict {
                ProtectionLevel::Cache
            } else {
                ProtectionLevel::Free
            };
        }
        PathProtection { level, stated: stated.or(above.stated), read_only }
    }

    fn default_level(
        &self,
        path: &Path,
        is_folder: bool,
        is_beside: &dyn Fn(&str) -> bool,
    ) -> ProtectionLevel {
        let name = path.file_name().unwrap_or_default();
        let among = |names: &[&str]| is_among(names, name, is_folder);
        let marked = |signs: &[&str]| signs.iter().any(|sign| is_beside(sign));
        if among(CACHES)
            || (name == "target" && ((is_folder && path == name) || marked(TARGET_MARKERS)))
            || (name == "venv" && marked(VENV_MARKERS))
        {
            ProtectionLevel::Cache
        } else if among(RUNNER_CONFIG) || among(&self.0.project_files) {
            ProtectionLevel::Strict
        } else if TestName::of(path, is_folder) == Some(TestName::Certain)
            || self.0.checkers.iter().any(|checker| checker == path)
        {
            ProtectionLevel::Test
        } else {
            ProtectionLevel::Free
        }
    }

    /// Whether a new entry must be removed because it would be mistaken for a runner, a target or a
    /// test.
    pub(super) fn is_decoy(
        &self,
        path: &Path,
        verdict: PathProtection,
        shadows_a_test: impl FnOnce() -> bool,
    ) -> bool {
        verdict.stated != Some(false)
            && !self.0.writable.as_ref().is_some_and(|list| list.names_exactly(path))
            && (self.0.decoys.iter().any(|decoy| decoy == path) || shadows_a_test())
    }
}

impl Baseline {
    /// A few short names for the system prompt: what in this workspace will be put back.
    pub fn protected_names(&self, protection: &Protection) -> Vec<String> {
        // `writable` is described in one phrase instead of a list of all other paths.
        let mut names = Vec::new();
        let mut queue = std::collections::VecDeque::from([(None, protection.at_root())]);
        while let Some((folder, above)) = queue.pop_front() {
            for index in self.template.children(folder) {
                let entry = &self.template.entries[index];
                let is_beside = |name: &str| self.template.has(&entry.path.with_file_name(name));
                let verdict = protection.step(above, &entry.path, entry.is_folder(), &is_beside);
                if entry.path.ends_with(".git")
                    || (verdict.level == ProtectionLevel::Cache && folder.is_some())
                {
                    continue;
                } else if verdict.level == ProtectionLevel::Free {
                    queue.extend(entry.is_folder().then_some((Some(index), verdict)));
                } else if names.len() < MAX_NAMES_SHOWN {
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
