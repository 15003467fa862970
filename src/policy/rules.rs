//! Finding the rule that bears on a path or a command.

use std::sync::Arc;

use super::line::{Line, Spelling};
use super::path;
use super::rule::{Rule, Scope};
use super::{Access, Effect};

/// Rules from any number of sources; they add up.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Shared, so that all trials of a task compile a pattern once.
    rules: Vec<Arc<Rule>>,
}

impl Rules {
    /// `source` is what a denial names, such as `task.yaml`. `Err` says why the text is no rule;
    /// `Ok(Some(_))` is a warning about a rule that loads but may not do what was meant.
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

    pub(super) fn with(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref).filter(move |rule| rule.effect == effect)
    }

    /// The deny or ask rule that guards a path. What may not be read may not be edited either.
    pub(super) fn guarding(&self, effect: Effect, access: Access, path: &str) -> Option<&Rule> {
        self.rules.iter().enumerate().find_map(|(at, rule)| {
            let Scope::Path(guarded, pattern) = &rule.scope else { return None };
            let applies = *guarded == access || access == Access::Edit && effect == Effect::Deny;
            let is_lifted = |hit: &str| {
                let later = self.rules[at..].iter();
                let mut same_list = later.filter(|it| it.effect == effect && it.source == rule.source);
                pattern.is_relative
                    && same_list.any(|later| {
                        matches!(&later.scope, Scope::Exemption(of, it) if of == guarded && it.is(hit))
                    })
            };
            (rule.effect == effect && applies && pattern.hits(path).any(|hit| !is_lifted(hit)))
                .then_some(rule.as_ref())
        })
    }

    /// The deny or ask rule that fires on a line, on any part of it or on a file that it names.
    pub(super) fn guarding_line(&self, effect: Effect, line: &Line) -> Option<&Rule> {
        let fires = |rule: &&Rule| match &rule.scope {
            Scope::Command(pattern) => line.texts.iter().any(|text| pattern.matches(text)),
            _ => false,
        };
        self.with(effect).find(fires).or_else(|| {
            line.files().find_map(|file| {
                file.paths.iter().find_map(|path| self.guarding(effect, file.access, path))
            })
        })
    }

    pub(super) fn guard_paths(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.effect != Effect::Allow && matches!(rule.scope, Scope::Path(..)))
    }

    /// A deny or ask rule that a shell line could run into.
    pub(super) fn any_guarding_lines(&self) -> Option<&Rule> {
        let mut guards = self.with(Effect::Deny).chain(self.with(Effect::Ask));
        guards.find(|rule| matches!(rule.scope, Scope::Command(_) | Scope::Path(..)))
    }

    /// What may be edited may be read too.
    pub(super) fn allow_path(&self, access: Access, path: &str) -> bool {
        self.with(Effect::Allow).any(|rule| match &rule.scope {
            Scope::Path(granted, pattern) => {
                (*granted == Access::Edit || access != Access::Edit)
                    && pattern.hits(path).next().is_some()
            }
            _ => false,
        })
    }

    /// As [`Self::allow_path`], for a shell line: there, a bare `Write` or `Edit` counts too.
    pub(super) fn allow_shell_path(&self, access: Access, path: &str) -> bool {
        self.allow_path(access, path) || path::is_inside(path) && self.allow_all_of("Write")
    }

    pub(super) fn allow_all_of(&self, tool: &str) -> bool {
        self.with(Effect::Allow).any(|rule| rule.covers_all_of(tool))
    }

    pub(super) fn allow_command(&self, spelling: &Spelling) -> bool {
        self.with(Effect::Allow).any(|rule| match &rule.scope {
            Scope::Command(pattern) => {
                pattern.fixed_length() >= spelling.fixed && pattern.matches(&spelling.text)
            }
            _ => false,
        })
    }
}
