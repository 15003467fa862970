//! Reads the recipes of a Makefile's targets, as far as that can be done without make.

use std::collections::{HashMap, HashSet};

use super::budget::Budget;
use crate::policy::in_list;

/// Variables may refer to each other in a circle, so they are followed only this deep.
const MAX_VARIABLE_DEPTH: usize = 16;
/// A Makefile with a line that starts with one of these may not do what its recipes seem to say.
const UNCERTAIN_DIRECTIVES: &str = "include -include sinclude define override .ONESHELL .IGNORE \
    .RECIPEPREFIX .SHELLFLAGS MAKEFLAGS";

/// The command line of make.
#[derive(Default)]
pub struct MakeCall<'a> {
    pub folder: Option<&'a str>,
    pub file: Option<&'a str>,
    targets: Vec<&'a str>,
    variables: Vec<(&'a str, &'a str)>,
    is_uncertain: bool,
}

/// One line of a recipe.
pub struct RecipeLine {
    pub script: String,
    /// make succeeds only if this line runs and succeeds.
    pub decides: bool,
}

impl<'a> MakeCall<'a> {
    pub fn parse(arguments: &'a [String]) -> Self {
        let mut call = Self::default();
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            match word {
                "-C" => call.folder = words.next(),
                "-f" => call.file = words.next(),
                "-s" | "-B" | "-k" | "--silent" | "--no-print-directory" => {}
                _ if word.starts_with("-j") || word.parse::<u32>().is_ok() => {}
                _ if word.starts_with('-') => call.is_uncertain = true,
                _ => match word.split_once('=') {
                    Some(variable) => call.variables.push(variable),
                    None => call.targets.push(word),
                },
            }
        }
        call
    }

    /// The lines that the targets and their prerequisites run, in order. A line that cannot be
    /// expanded is left out.
    pub fn recipe_lines(&self, makefile: &str, budget: &mut Budget) -> Vec<RecipeLine> {
        let text = makefile.replace("\r\n", "\n").replace("\\\n", " ");
        let mut makefile = Makefile::parse(&text);
        makefile.variables.insert("MAKE", "make");
        makefile.variables.extend(self.variables.iter().copied());
        let first = Vec::from_iter(makefile.default_goal);
        let targets = if self.targets.is_empty() { &first } else { &self.targets };
        // Visits the last target first, so the lines are reversed at the end.
        let mut pending = targets.clone();
        let mut lines = Vec::new();
        while let Some(target) = pending.pop() {
            let Some(rule) = makefile.rules.remove(target) else { continue };
            // A target that is a file is skipped when it is up to date.
            let makes_file = target.contains(['.', '/'])
                || rule.recipe.iter().any(|line| line.contains("$@") || line.contains("touch "));
            let always_runs = !makes_file || makefile.phony.contains(target);
            let is_certain =
                always_runs && !(self.is_uncertain || makefile.is_uncertain || rule.is_uncertain);
            for line in rule.recipe.iter().rev() {
                let Some(line) = makefile.expand(line, 0, budget) else { continue };
                let script = line.trim_start_matches(['@', '-', '+', ' ', '\t']);
                let is_ignored = line[..line.len() - script.len()].contains('-');
                lines.push(RecipeLine {
                    script: script.to_owned(),
                    decides: is_certain && !is_ignored,
                });
            }
            pending.extend(rule.prerequisites);
        }
        lines.reverse();
        lines
    }
}

#[derive(Default)]
struct Makefile<'a> {
    rules: HashMap<&'a str, Rule<'a>>,
    variables: HashMap<&'a str, &'a str>,
    phony: HashSet<&'a str>,
    default_goal: Option<&'a str>,
    is_uncertain: bool,
}

#[derive(Default)]
struct Rule<'a> {
    prerequisites: Vec<&'a str>,
    recipe: Vec<&'a str>,
    /// A part of it is inside a conditional, or it has two recipes.
    is_uncertain: bool,
}

impl<'a> Makefile<'a> {
    fn parse(text: &'a str) -> Self {
        let mut makefile = Self::default();
        let mut target = None;
        let mut conditionals = 0_usize;
        let mut had_recipe = false;
        for line in text.lines().filter(|line| !line.is_empty()) {
            if let Some(command) = line.strip_prefix('\t') {
                if let Some(rule) = target.and_then(|target| makefile.rules.get_mut(target)) {
                    rule.recipe.push(command);
                    rule.is_uncertain |= conditionals > 0 || had_recipe;
                }
                continue;
            }
            let line = line.split('#').next().unwrap_or(line).trim();
            let first_word = line.split([' ', ':', '=', '+', '(']).next().unwrap_or(line);
            makefile.is_uncertain |= in_list(UNCERTAIN_DIRECTIVES, first_word);
            if in_list("ifeq ifneq ifdef ifndef", first_word) {
                conditionals += 1;
            } else if first_word == "endif" {
                conditionals = conditionals.saturating_sub(1);
            } else if let Some((name, value)) = assignment(line) {
                makefile.assign(name, value, conditionals > 0);
            } else if let Some((name, rest)) = line.split_once(':') {
                let name = name.trim();
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                if name == ".PHONY" {
                    makefile.phony.extend(prerequisites.split_whitespace());
                } else if !name.starts_with('.') {
                    makefile.default_goal.get_or_insert(name);
                }
                let rule = makefile.rules.entry(name).or_default();
                had_recipe = !rule.recipe.is_empty();
                if conditionals == 0 {
                    rule.prerequisites.extend(prerequisites.split_whitespace());
                }
                rule.recipe.extend(Some(command).filter(|command| !command.is_empty()));
                rule.is_uncertain |= conditionals > 0;
                target = Some(name);
            }
        }
        makefile.default_goal =
            makefile.variables.remove(".DEFAULT_GOAL").or(makefile.default_goal);
        makefile
    }

    /// A variable that is set twice, or only sometimes, gets a value that names no runner.
    fn assign(&mut self, name: &'a str, value: &'a str, is_conditional: bool) {
        let is_unknown = is_conditional || self.variables.contains_key(name);
        self.variables.insert(name, if is_unknown { "$$UNKNOWN" } else { value });
    }

    /// Replaces variables by their values. A call of a function stays as it is written.
    fn expand(&self, mut text: &str, depth: usize, budget: &mut Budget) -> Option<String> {
        if depth > MAX_VARIABLE_DEPTH {
            return None;
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once('$') {
            expanded.push_str(before);
            let reference = after.strip_prefix(['(', '{']).unwrap_or_default();
            let end = reference.find([')', '}', ' ', '$']).unwrap_or(reference.len());
            let (name, rest) = reference.split_at(end);
            if let Some(rest) = rest.strip_prefix([')', '}']) {
                let value = self.variables.get(name).unwrap_or(&"");
                budget.spend(value.len())?;
                expanded += &self.expand(value, depth + 1, budget)?;
                text = rest;
            } else if rest.starts_with('$') {
                // The name is itself computed.
                return None;
            } else {
                expanded.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            }
        }
        Some(expanded + text)
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim_end_matches([':', '?', '+', '!', ' ', '\t']);
    let name = name.strip_prefix("export ").unwrap_or(name);
    (!name.contains(':')).then(|| (name, value.trim()))
}
