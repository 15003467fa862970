//! Parses skills from `.claude/skills/NAME/SKILL.md` and `.claude/commands/NAME.md`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::diagnostics::{Diagnostics, Origin};
use super::files::ConfigFiles;
use super::front_matter::{self, Field};
use super::settings::{FeatureToggles, SkillOverride};
use crate::policy::{Effect, Rules};
use crate::problem::Problem;
use crate::text;

const SKILLS: &str = ".claude/skills";
const COMMANDS: &str = ".claude/commands";
const KEYS: &[&str] = &[
    "name",
    "description",
    "when_to_use",
    "argument-hint",
    "arguments",
    "disable-model-invocation",
    "user-invocable",
    "allowed-tools",
    "disallowed-tools",
    "model",
    "effort",
    "agent",
    "background",
    "paths",
    "shell",
    "metadata",
    "license",
    "compatibility",
];

/// A fence that opens with `!`, or `!` before a code span at the start of a word.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```|(^|[ \t])!`([^`\n]+)`";
    Regex::new(pattern).expect("a valid pattern")
});

/// A named set of instructions that the model can load with the Skill tool.
#[derive(Clone, Debug, Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub argument_hint: String,
    /// The names of the positional arguments, which the body uses as `$name`.
    pub argument_names: Vec<String>,
    /// Where its other files are, relative to the workspace.
    pub folder: String,
    pub body: String,
    /// `allowed-tools` as allow rules, and `disallowed-tools` as deny rules.
    pub rules: Rules,
    /// Whether the skill is left out of the model's list and cannot be invoked by it.
    pub hidden: bool,
    /// Whether shell commands in the body are run. `disableSkillShellExecution` turns this off.
    pub runs_commands: bool,
}

pub(super) fn read(
    files: &mut ConfigFiles<'_>,
    switches: &FeatureToggles,
) -> Result<Vec<Skill>, Problem> {
    let mut found = Vec::new();
    for path in files.markdown_below(COMMANDS)? {
        let name = path[COMMANDS.len() + 1..path.len() - ".md".len()].replace('/', ":");
        found.push((name, path));
    }
    // Skills are read last, so that a skill replaces a command with the same name.
    for folder in files.list(SKILLS)? {
        let path = format!("{folder}/SKILL.md");
        let misnamed = [format!("{folder}/skill.md"), folder.clone()].into_iter().find(|other| {
            let exists = |path| matches!(files.real_path(path), Ok(Some(_)));
            other.ends_with(".md")
                && !other.ends_with("/README.md")
                && exists(other)
                && !exists(&path)
        });
        if let Some(other) = misnamed {
            files.warn(&other, &format!("is ignored; a skill is {SKILLS}/NAME/SKILL.md"));
        }
        found.push((folder[SKILLS.len() + 1..].to_owned(), path));
    }
    let mut skills = BTreeMap::new();
    for (name, path) in found {
        let state = switches.skills.get(&name).copied().unwrap_or(SkillOverride::On);
        if state == SkillOverride::Off {
            continue;
        }
        let Some(text) = files.read_markdown(&path)? else { continue };
        let mut diagnostics = Diagnostics::new(&path, Origin::Workspace);
        let mut skill = Skill::parse(&name, &text, &mut diagnostics)?;
        files.add_diagnostics(diagnostics);
        skill.runs_commands = switches.skill_commands_off != Some(true);
        if state == SkillOverride::NameOnly {
            skill.description.clear();
        }
        skills.insert(name, skill);
    }
    Ok(skills.into_values().collect())
}

/// The `!` commands in a skill's body, each with the range that its output replaces.
pub(crate) fn skill_commands(body: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    COMMAND.captures_iter(body).map(|found| {
        let whole = found.get_match();
        let start = found.get(2).map_or(whole.start(), |space| space.end());
        let command = found.get(1).or(found.get(3)).map_or("", |command| command.as_str());
        (start..whole.end(), command)
    })
}

impl Skill {
    fn parse(name: &str, text: &str, diagnostics: &mut Diagnostics) -> Result<Self, Problem> {
        let (fields, body) = front_matter::split(text, diagnostics)?;
        let (folder, _) = diagnostics.file.rsplit_once('/').unwrap_or_default();
        let mut skill =
            Self { name: name.into(), folder: folder.into(), body: body.into(), ..Self::default() };
        let mut when_to_use = String::new();
        for field in fields {
            match field.key {
                "description" => skill.description = field.text(),
                "when_to_use" => when_to_use = field.text(),
                "argument-hint" => skill.argument_hint = field.text(),
                "arguments" => skill.argument_names = field.words(),
                "disable-model-invocation" => skill.hidden = field.flag(diagnostics)?,
                "allowed-tools" => skill.add_rules(Effect::Allow, &field, diagnostics),
                "disallowed-tools" => skill.add_rules(Effect::Deny, &field, diagnostics),
                "context" if field.text() == "fork" => {
                    diagnostics
                        .warn(field.line, "`context: fork` is ignored: the skill loads in place");
                }
                "hooks" => {
                    diagnostics.warn(
                        field.line,
                        "a skill's `hooks` never run; move them to settings.json",
                    );
                }
                key if key == "context" || KEYS.contains(&key) => {}
                key => diagnostics.unknown_key(field.line, key, KEYS)?,
            }
        }
        if skill.description.is_empty() {
            let paragraph = body.split("\n\n").next().unwrap_or_default();
            skill.description = text::one_line(paragraph.trim_start_matches('#'), 400);
        }
        if !when_to_use.is_empty() {
            skill.description = format!("{} {when_to_use}", skill.description);
        }
        Ok(skill)
    }

    fn add_rules(&mut self, effect: Effect, field: &Field<'_>, diagnostics: &mut Diagnostics) {
        for rule in field.words() {
            match self.rules.add(effect, &rule, &diagnostics.file) {
                Ok(None) => {}
                Ok(Some(warning)) => diagnostics.warn(field.line, warning),
                Err(why) => diagnostics.warn(field.line, format!("{why}; it is ignored")),
            }
        }
    }
}
