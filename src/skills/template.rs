//! Expands a skill's body: finds its `!` commands and fills in its `$` placeholders.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::{Skill, skill_commands};
use crate::sandbox::WORKSPACE;
use crate::text;

const MAX_EXPANDED_BYTES: usize = 2 << 20;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(\\?)\$(ARGUMENTS\[[0-9]+\]|\{[A-Z_]+\}|[0-9A-Za-z_]+)";
    Regex::new(pattern).expect("a valid pattern")
});

/// A part of a skill's body: literal text, or a command whose output replaces it.
pub enum SkillPart {
    Text(String),
    /// A shell command. If it is denied or fails, the skill is not loaded.
    Command(String),
}

/// Expands the body. Commands are found first, so that an argument can never become one.
pub(super) fn fill(
    skill: &Skill,
    args: &str,
    folder: &str,
    session_id: &str,
) -> Result<Vec<SkillPart>, String> {
    let words =
        shlex::split(args).unwrap_or_else(|| args.split_whitespace().map(Into::into).collect());
    let mut filler = Filler { skill, args, words, folder, session_id, used_args: false, size: 0 };
    let mut pieces = Vec::new();
    let mut done = 0;
    for (range, command) in skill_commands(&skill.body) {
        pieces.push(SkillPart::Text(filler.fill(&skill.body[done..range.start])?));
        pieces.push(if skill.runs_commands {
            SkillPart::Command(filler.fill(command)?)
        } else {
            SkillPart::Text("[not run: disableSkillShellExecution is set]".into())
        });
        done = range.end;
    }
    pieces.push(SkillPart::Text(filler.fill(&skill.body[done..])?));
    if !filler.used_args && !args.is_empty() {
        pieces.push(SkillPart::Text(format!("\n\nARGUMENTS: {args}")));
    }
    Ok(pieces)
}

struct Filler<'a> {
    skill: &'a Skill,
    args: &'a str,
    words: Vec<String>,
    folder: &'a str,
    session_id: &'a str,
    used_args: bool,
    size: usize,
}

impl Filler<'_> {
    fn fill(&mut self, template: &str) -> Result<String, String> {
        let filled = PLACEHOLDER.replace_all(template, |found: &Captures<'_>| {
            if self.size > MAX_EXPANDED_BYTES {
                return String::new();
            }
            let value = self.replacement(found);
            self.size += value.len();
            value
        });
        if self.size > MAX_EXPANDED_BYTES {
            let limit = text::size(MAX_EXPANDED_BYTES as u64);
            return Err(format!("With these arguments the skill is over {limit}. Shorten them."));
        }
        Ok(filled.into_owned())
    }

    fn replacement(&mut self, found: &Captures<'_>) -> String {
        let (whole, [escape, name]) = found.extract();
        let index = name.strip_prefix("ARGUMENTS[").and_then(|rest| rest.strip_suffix(']'));
        let named = self.skill.argument_names.iter().position(|known| known == name);
        let argument = match (name, index.unwrap_or(name).parse::<usize>(), named) {
            ("{CLAUDE_SKILL_DIR}", ..) => return format!("{escape}{}", self.folder),
            ("{CLAUDE_PROJECT_DIR}", ..) => return format!("{escape}{WORKSPACE}"),
            ("{CLAUDE_SESSION_ID}", ..) => return format!("{escape}{}", self.session_id),
            ("ARGUMENTS", ..) => Some(self.args),
            (_, Ok(position), _) => self.words.get(position).map(String::as_str),
            (_, _, Some(position)) => Some(self.words.get(position).map_or("", String::as_str)),
            _ => return whole.to_owned(),
        };
        match argument {
            Some(argument) if escape.is_empty() => {
                self.used_args = true;
                argument.to_owned()
            }
            _ => format!("${name}"),
        }
    }
}
