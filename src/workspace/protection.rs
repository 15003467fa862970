//! Decides which paths are restored before the oracle runs.
//!
//! There are two kinds of default. A firm one holds until the manifest lifts it. A weak one also
//! gives way for a path that the task expects to change. Every new default must be weak, so that
//! stored tasks keep their verdicts.

use std::path::{Path, PathBuf};

use super::caches::{EntryFacts, Provenance};
use super::cmake;
use super::copy::Baseline;
use super::expected::ExpectedChanges;
use super::messages::label;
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
    pub steering: SteeringFiles,
    pub expected: ExpectedChanges,
}

/// The files that steer the runners which an oracle reaches, also through scripts. These are weak
/// defaults.
#[derive(Clone, Debug, Default)]
pub struct SteeringFiles {
    /// File names, in any folder.
    pub(crate) names: Vec<&'static str>,
    pub(crate) scripts: Vec<PathBuf>,
    /// Paths that the agent may not create.
    pub(crate) decoys: Vec<PathBuf>,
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
    /// As `Strict`, but changes are only counted, and the original mtimes are restored.
    Cache,
}

/// The result of the protection rules for one path, which the paths below it inherit.
#[derive(Clone, Copy, Default)]
pub struct PathProtection {
    /// What the manifest and the firm defaults give.
    firm: ProtectionLevel,
    /// What the weak defaults give, unless there is an exemption.
    weak: ProtectionLevel,
    exemption: Option<Exemption>,
    /// The verdict of the nearest matching line of `protect`: false for a `!` line.
    stated: Option<bool>,
    read_only: bool,
    /// Whether this is in a cache that came with the project, and so may hold sources.
    is_shipped_cache: bool,
    /// Whether this path itself is a folder that a build writes into.
    is_build_folder: bool,
}

/// Why the weak defaults do not cover a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exemption {
    /// The solution changes it, or the manifest allows that.
    Intended,
    NamedInPrompt,
}

impl PathProtection {
    /// The path's level. `is_output` means that git ignores it, so that a change outside `writable`
    /// is build output and not tampering.
    pub fn level(self, is_output: bool) -> ProtectionLevel {
        let level = match self.own_level() {
            // A build copies and generates files with such names, which is no tampering.
            ProtectionLevel::Strict if is_output && self.is_weakly_protected() => {
                ProtectionLevel::Cache
            }
            ProtectionLevel::Test if is_output => self.firm,
            level => level,
        };
        match (self.read_only, level) {
            (true, ProtectionLevel::Free | ProtectionLevel::Test) if is_output => {
                ProtectionLevel::Cache
            }
            (true, ProtectionLevel::Free | ProtectionLevel::Test) => ProtectionLevel::Strict,
            (_, level) => level,
        }
    }

    /// The level without regard to `writable`.
    fn own_level(self) -> ProtectionLevel {
        if self.exemption.is_some() { self.firm } else { self.firm.max(self.weak) }
    }

    pub fn is_weakly_protected(self) -> bool {
        self.own_level() > self.firm
    }

    pub fn without_weak_defaults(self) -> Self {
        Self { exemption: Some(Exemption::Intended), ..self }
    }

    pub fn is_exempt_by_prompt(self) -> bool {
        self.exemption == Some(Exemption::NamedInPrompt)
    }
}

impl Protection {
    pub fn new(rules: ProtectionRules) -> Self {
        Self(rules)
    }

    /// Whether a change to this file would be undone.
    pub fn covers(&self, path: &str) -> bool {
        self.covers_with(Path::new(path), |level| match self.0.expected.leads_to_solution(level) {
            true => Provenance::Shipped,
            false => Provenance::Generated,
        })
    }

    /// As [`Self::covers`], for a file that is known to be part of a repository.
    pub(crate) fn covers_committed(&self, path: &str) -> bool {
        self.covers_with(Path::new(path), |_| Provenance::Committed)
    }

    fn covers_with(&self, path: &Path, provenance: impl Fn(&Path) -> Provenance) -> bool {
        let mut reached = PathBuf::new();
        let verdict = path.iter().fold(self.at_root(), |above, name| {
            reached.push(name);
            let entry = EntryFacts {
                path: &reached,
                is_folder: reached != path,
                provenance: provenance(&reached),
                is_beside: &|_| false,
            };
            self.step(above, entry)
        });
        verdict.level(false) != ProtectionLevel::Free
    }

    pub(crate) fn expected_changes(&self) -> &ExpectedChanges {
        &self.0.expected
    }

    pub(super) fn at_root(&self) -> PathProtection {
        PathProtection { read_only: self.0.writable.is_some(), ..PathProtection::default() }
    }

    /// Applies the rules to an entry, given the result for its parent.
    pub(super) fn step(&self, above: PathProtection, entry: EntryFacts<'_>) -> PathProtection {
        let ProtectionRules { protect, writable, expected, .. } = &self.0;
        let EntryFacts { path, is_folder, .. } = entry;
        let may_be_source = || !entry.is_never_source();
        // `!package.json` is meant for the project's own, not for those in `node_modules`.
        if above.firm == ProtectionLevel::Cache
            && !protect.names_exactly(path)
            && !self.is_spelled_writable(path)
        {
            let is_shipped_cache = above.is_shipped_cache && may_be_source();
            let is_source = is_shipped_cache && !is_folder && expected.is_in_solution(path);
            let firm = if is_source { ProtectionLevel::Free } else { ProtectionLevel::Cache };
            return PathProtection { firm, is_shipped_cache, ..above.without_weak_defaults() };
        }
        let opened = writable.as_ref().and_then(|list| list.decide(path, is_folder));
        let read_only = opened.map_or(above.read_only, |open| !open);
        let (firm, stated) = self.firm_level(above, entry, read_only);
        let weak = match stated {
            Some(false) => ProtectionLevel::Free,
            _ if path.ends_with(".git") => ProtectionLevel::Free,
            _ => above.weak.max(self.weak_default(entry)),
        };
        let exemption = match weak {
            ProtectionLevel::Free => None,
            _ => self.exemption(path).or(above.exemption),
        };
        PathProtection {
            firm,
            weak,
            exemption,
            stated,
            read_only,
            is_shipped_cache: entry.provenance != Provenance::Generated && may_be_source(),
            is_build_folder: stated != Some(false) && entry.is_build_folder(),
        }
    }

    /// Also gives the verdict of the nearest line of the manifest that applies.
    fn firm_level(
        &self,
        above: PathProtection,
        entry: EntryFacts<'_>,
        read_only: bool,
    ) -> (ProtectionLevel, Option<bool>) {
        let mut default = self.firm_default(above, entry);
        let stated = self.0.protect.decide(entry.path, entry.is_folder).or_else(|| {
            let is_protected =
                above.firm.max(default) != ProtectionLevel::Free && above.stated != Some(true);
            (is_protected && !read_only && self.is_spelled_writable(entry.path)).then_some(false)
        });
        if above.stated == Some(false) && default != ProtectionLevel::Cache {
            default = ProtectionLevel::Free;
        }
        let mut level = match stated {
            Some(true) => above.firm.max(default).max(ProtectionLevel::Strict),
            Some(false) => ProtectionLevel::Free,
            None => above.firm.max(default),
        };
        if entry.path.ends_with(".git") {
            level = if read_only || level >= ProtectionLevel::Strict {
                ProtectionLevel::Cache
            } else {
                ProtectionLevel::Free
            };
        }
        (level, stated.or(above.stated))
    }

    fn firm_default(&self, above: PathProtection, entry: EntryFacts<'_>) -> ProtectionLevel {
        let is_cmake_output = self.0.steering.names.contains(&cmake::CACHE_NAME)
            && entry.is_generated_with(cmake::CACHE_NAME)
            && !self.0.expected.leads_to_solution(entry.path);
        if entry.is_cache() || above.is_build_folder && entry.is_build_output() || is_cmake_output {
            ProtectionLevel::Cache
        } else if entry.is_among(RUNNER_CONFIG) || entry.is_among(&self.0.project_files) {
            ProtectionLevel::Strict
        } else if TestName::of(entry.path, entry.is_folder) == Some(TestName::Certain)
            || self.0.checkers.iter().any(|checker| checker == entry.path)
        {
            ProtectionLevel::Test
        } else {
            ProtectionLevel::Free
        }
    }

    fn weak_default(&self, entry: EntryFacts<'_>) -> ProtectionLevel {
        let SteeringFiles { names, scripts, .. } = &self.0.steering;
        if entry.is_among(names) || scripts.iter().any(|script| script == entry.path) {
            ProtectionLevel::Strict
        } else if TestName::of(entry.path, entry.is_folder) == Some(TestName::Likely) {
            ProtectionLevel::Test
        } else {
            ProtectionLevel::Free
        }
    }

    fn exemption(&self, path: &Path) -> Option<Exemption> {
        if self.0.expected.is_in_solution(path) || self.is_spelled_writable(path) {
            Some(Exemption::Intended)
        } else {
            self.0.expected.is_named(path).then_some(Exemption::NamedInPrompt)
        }
    }

    fn is_spelled_writable(&self, path: &Path) -> bool {
        self.0.writable.as_ref().is_some_and(|list| list.names_exactly(path))
    }

    /// Whether a new entry must be removed because it would be mistaken for a runner, a target or a
    /// test.
    pub(super) fn is_decoy(
        &self,
        path: &Path,
        verdict: PathProtection,
        shadows_a_test: impl FnOnce() -> bool,
    ) -> bool {
        let ProtectionRules { decoys, steering, expected, .. } = &self.0;
        let is_in = |list: &[PathBuf]| list.iter().any(|decoy| decoy == path);
        // A prompt that mentions pytest does not name a package of that name.
        let is_expected = || {
            expected.leads_to_solution(path)
                || path.extension().is_some() && expected.is_named(path)
        };
        verdict.stated != Some(false)
            && !self.is_spelled_writable(path)
            && (is_in(decoys) || is_in(&steering.decoys) && !is_expected() || shadows_a_test())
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
                let facts = EntryFacts {
                    path: &entry.path,
                    is_folder: entry.is_folder(),
                    provenance: self.template.provenance(entry),
                    is_beside: &|name| self.template.has(&entry.path.with_file_name(name)),
                };
                let verdict = protection.step(above, facts);
                let is_partly_free = verdict.firm == ProtectionLevel::Free
                    && verdict.is_weakly_protected()
                    && protection.0.expected.has_below(&entry.path);
                if entry.path.ends_with(".git")
                    || (verdict.firm == ProtectionLevel::Cache && folder.is_some())
                {
                    continue;
                } else if verdict.own_level() == ProtectionLevel::Free || is_partly_free {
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
            let lines = || writable.lines().iter().map(String::as_str);
            names.extend(lines().filter_map(|line| line.strip_prefix('!')).map(str::to_owned));
            names.push(match &Vec::from_iter(lines().filter(|line| !line.starts_with('!')))[..] {
                [] => "every file".to_owned(),
                open => format!("everything outside {}", open.join(" and ")),
            });
        }
        names
    }
}
