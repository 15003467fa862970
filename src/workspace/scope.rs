//! What the protection rules, the ignore files and the hidden files say of each path of a walk.

use std::path::Path;

use super::caches::EntryFacts;
use super::copy::Baseline;
use super::entry::TreeEntry;
use super::folder::FileKind;
use super::layer::HiddenFiles;
use super::protection::{PathProtection, Protection, ProtectionLevel};
use super::template::Template;

/// What is known of a path from the rules and the folders above it.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    pub verdict: PathProtection,
    /// Whether the ignore files of the starting state match the path.
    pub ignored: bool,
    /// Whether the path must be removed to make room for something protected or hidden.
    pub evicted: bool,
    /// How many of the path's names lead to the outermost cache or ignored path, if it is in one.
    pub output_depth: Option<usize>,
}

/// All that decides the [`Scope`] of a path.
pub(super) struct ScopeRules<'a> {
    pub template: &'a Template,
    pub protection: &'a Protection,
    pub hidden: Option<&'a HiddenFiles>,
}

impl ScopeRules<'_> {
    pub fn of_entry(&self, entry: &TreeEntry, above: Scope) -> Scope {
        let template = self.template;
        let facts = EntryFacts {
            path: &entry.path,
            is_folder: entry.is_folder(),
            provenance: template.provenance(entry),
            is_beside: &|name| template.has(&entry.path.with_file_name(name)),
        };
        self.of(facts, above)
    }

    pub fn of(&self, facts: EntryFacts<'_>, above: Scope) -> Scope {
        let EntryFacts { path, is_folder, .. } = facts;
        let verdict = self.protection.step(above.verdict, facts);
        let ignored = above.ignored || self.template.ignores().ignores(path, is_folder);
        let is_output = verdict.level(ignored) == ProtectionLevel::Cache;
        Scope {
            verdict,
            ignored,
            evicted: above.evicted
                || self.hidden.is_some_and(|hidden| hidden.displaces(path, is_folder)),
            output_depth: above.output_depth.or_else(|| is_output.then(|| path.iter().count())),
        }
    }

    /// A cache does not count: it should not bring back a package that the agent removed.
    pub fn contains_protected(&self, index: usize, scope: Scope) -> bool {
        let mut children = self.template.children(Some(index)).peekable();
        match level_of(&self.template.entries[index], scope) {
            ProtectionLevel::Cache => false,
            ProtectionLevel::Free if self.template.entries[index].path.ends_with(".git") => false,
            level if children.peek().is_none() => level != ProtectionLevel::Free,
            _ => children.any(|child| {
                self.contains_protected(child, self.of_entry(&self.template.entries[child], scope))
            }),
        }
    }

    /// Python imports the package `test_x/` or the extension `test_x.so` before `test_x.py`.
    pub fn shadows_a_test(&self, path: &Path, kind: FileKind) -> bool {
        let module = match path.extension() {
            None if kind != FileKind::File => path.with_extension("py"),
            Some(ending) if ending == "so" => path.with_extension("").with_extension("py"),
            _ => return false,
        };
        let is_hidden = |path| self.hidden.is_some_and(|hidden| hidden.claims(path));
        let is_protected = || module.to_str().is_some_and(|name| self.protection.covers(name));
        (is_hidden(&module) && !is_hidden(path)) || (self.template.has(&module) && is_protected())
    }
}

impl Baseline {
    /// Whether the oracle gets the task's own entry at this path, whatever the agent did to it.
    pub(crate) fn is_restored(
        &self,
        path: &Path,
        protection: &Protection,
        hidden: Option<&HiddenFiles>,
    ) -> bool {
        let rules = ScopeRules { template: &self.template, protection, hidden };
        let Some(entry) = self.template.find(path) else {
            return hidden.is_some_and(|hidden| hidden.displaces(path, true));
        };
        let entries = Vec::from_iter(path.ancestors().filter_map(|it| self.template.find(it)));
        let at_root = Scope { verdict: protection.at_root(), ..Scope::default() };
        let scope = entries.into_iter().rfold(at_root, |above, it| rules.of_entry(it, above));
        level_of(entry, scope) != ProtectionLevel::Free
    }
}

pub(super) fn is_output(entry: &TreeEntry, scope: Scope) -> bool {
    scope.ignored && entry.untracked
}

pub(super) fn level_of(entry: &TreeEntry, scope: Scope) -> ProtectionLevel {
    let least = if scope.evicted { ProtectionLevel::Strict } else { ProtectionLevel::Free };
    scope.verdict.level(is_output(entry, scope)).max(least)
}
