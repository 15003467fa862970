//! `.claude/skills/NAME/SKILL.md`, and `.claude/commands/NAME.md`, which acts as a skill.

use std::collections::BTreeMap;

use super::files::Files;
use super::front_matter::{self, Field};
use super::notes::{Notes, Origin};
use super::settings::{SkillOverride, Switches};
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

#[derive(Clone, Debug, Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub argument_hint: String,
    /// What `$name` stands for, by position.
    pub argument_names: Vec<String>,
    /// Where its other files are, relative to the workspace.
    pub folder: String,
    pub body: String,
    /// `allowed-tools` as allow rules, and `disallowed-tools` as deny rules.
    pub rules: Rules,
    /// Neither listed nor to be invoked by the model.
    pub hidden: bool,
    /// False under `disableSkillShellExecution`.
    pub runs_commands: bool,
}

pub(super) fn read(files: &mut Files<'_>, switches: &Switches) -> Result<Vec<Skill>, Problem> {
    let mut found = Vec::new();
    for path in files.markdown_below(COMMANDS)? {
        let name = path[COMMANDS.len() + 1..path.len() - ".md".len()].replace('/', ":");
        found.push((name, path));
    }
    // Last, so that a skill replaces a command of its name.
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
        let mut notes = Notes::new(&path, Origin::Workspace);
        let mut skill = Skill::parse(&name, &text, &mut notes)?;
        files.add_notes(notes);
        skill.runs_commands = switches.skill_commands_off != Some(true);
        if state == SkillOverride::NameOnly {
            skill.description.clear();
        }
        skills.insert(name, skill);
    }
    Ok(skills.into_values().collect())
}

impl Skill {
    fn parse(name: &str, text: &str, notes: &mut Notes) -> Result<Self, Problem> {
        let (fields, body) = front_matter::split(text, notes)?;
        let (folder, _) = notes.file.rsplit_once('/').unwrap_or_default();
        let mut skill =
            Self { name: name.into(), folder: folder.into(), body: body.into(), ..Self::default() };
        let mut when_to_use = String::new();
        for field in fields {
            match field.key {
                "description" => skill.description = field.text(),
                "when_to_use" => when_to_use = field.text(),
                "argument-hint" => skill.argument_hint = field.text(),
                "arguments" => skill.argument_names = field.words(),
                "disable-model-invocation" => skill.hidden = field.flag(notes)?,
                "allowed-tools" => skill.add_rules(Effect::Allow, &field, notes),
                "disallowed-tools" => skill.add_rules(Effect::Deny, &field, notes),
                "context" if field.text() == "fork" => {
                    notes.warn(field.line, "`context: fork` is ignored: the skill loads in place");
                }
                "hooks" => {
                    notes.warn(
                        field.line,
                        "a skill's `hooks` never run; move them to settings.json",
                    );
                }
                key if key == "context" || KEYS.contains(&key) => {}
                key => notes.unknown_key(field.line, key, KEYS)?,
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

    fn add_rules(&mut self, effect: Effect, field: &Field<'_>, notes: &mut Notes) {
        for rule in field.words() {
            match self.rules.add(effect, &rule, &notes.file) {
                Ok(None) => {}
                Ok(Some(warning)) => notes.warn(field.line, warning),
                Err(why) => notes.warn(field.line, format!("{why}; it is ignored")),
            }
        }
    }
}
