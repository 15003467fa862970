//! A set of permission rules, and the search for the rule that matches a path or a command.

use std::sync::Arc;

use super::line::{CommandForm, ShellLine};
use super::path;
use super::rule::{Rule, RuleScope};
use super::{Access, Effect};

/// A set of permission rules, collected from any number of sources.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Shared, so that all trials of a task compile a pattern once.
    rules: Vec<Arc<Rule>>,
}

impl Rules {
    /// Parses a rule and adds it. `source` is the name that a denial shows, such as `task.yaml`.
    /// `Err` says why the text is not a rule. `Ok(Some(_))` is a warning about a rule that loads
    /// but may not do what was meant.
    pub fn add(
        &mut self,
        effect: Effect,
        text: &str,
        source: &str,
    ) -> Result<Option<String>, String> {
        let (rule, warning) = Rule::parse(effect, text, source)?;
        self.rules.push(Arc::new(rule));
        Ok(warning)
    }

    pub fn extend(&mut self, other: &Rules) {
        self.rules.extend_from_slice(&other.rules);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn with(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref).filter(move |rule| rule.effect == effect)
    }

    /// The deny or ask rule that matches a path. A rule that denies reading also denies editing.
    pub(super) fn restricting_path(
        &self,
        effect: Effect,
        access: Access,
        path: &str,
    ) -> Option<&Rule> {
        self.rules.iter().enumerate().find_map(|(at, rule)| {
            let RuleScope::Path(restricted, pattern) = &rule.scope else { return None };
            let applies = *restricted == access || access == Access::Edit && effect == Effect::Deny;
            let is_exempt = |hit: &str| {
                let later = self.rules[at..].iter();
                let mut same_list =
                    later.filter(|it| it.effect == effect && it.source == rule.source);
                pattern.is_relative
                    && same_list.any(|later| {
                        let RuleScope::Exemption(of, exempt) = &later.scope else { return false };
                        of == restricted && exempt.matches_exactly(hit)
                    })
            };
            (rule.effect == effect && applies && pattern.hits(path).any(|hit| !is_exempt(hit)))
                .then_some(rule.as_ref())
        })
    }

    /// The deny or ask rule that matches a line, any part of it, or a file that it names.
    pub(super) fn restricting_line(&self, effect: Effect, line: &ShellLine) -> Option<&Rule> {
        let fires = |rule: &&Rule| match &rule.scope {
            RuleScope::Command(pattern) => line.texts.iter().any(|text| pattern.matches(text)),
            _ => false,
        };
        self.with(effect).find(fires).or_else(|| {
            line.files().find_map(|file| {
                file.paths.iter().find_map(|path| self.restricting_path(effect, file.access, path))
            })
        })
    }

    /// Whether any deny or ask rule has a path pattern.
    pub(super) fn has_path_restrictions(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.effect != Effect::Allow && matches!(rule.scope, RuleScope::Path(..)))
    }

    /// The first deny or ask rule that could match some shell line.
    pub(super) fn first_shell_restriction(&self) -> Option<&Rule> {
        let mut restrictions = self.with(Effect::Deny).chain(self.with(Effect::Ask));
        restrictions.find(|rule| matches!(rule.scope, RuleScope::Command(_) | RuleScope::Path(..)))
    }

    /// Whether an allow rule matches a path. A rule that allows editing also allows reading.
    pub(super) fn allow_path(&self, access: Access, path: &str) -> bool {
        self.with(Effect::Allow).any(|rule| match &rule.scope {
            RuleScope::Path(granted, pattern) => {
                (*granted == Access::Edit || access != Access::Edit)
                    && pattern.hits(path).next().is_some()
            }
            _ => false,
        })
    }

    /// Like [`Self::allow_path`], but for a path in a shell line, where a bare `Write` or `Edit`
    /// rule also counts.
    pub(super) fn allow_shell_path(&self, access: Access, path: &str) -> bool {
        self.allow_path(access, path) || path::is_inside(path) && self.allow_all_of("Write")
    }

    pub(super) fn allow_all_of(&self, tool: &str) -> bool {
        self.with(Effect::Allow).any(|rule| rule.covers_all_of(tool))
    }

    pub(super) fn allow_command(&self, form: &CommandForm) -> bool {
        self.with(Effect::Allow).any(|rule| match &rule.scope {
            RuleScope::Command(pattern) => {
                pattern.fixed_length() >= form.fixed && pattern.matches(&form.text)
            }
            _ => false,
        })
    }
}
