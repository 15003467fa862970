//! The Skill tool, which lists a project's skills and loads the text of one on request.

mod template;

use serde_json::{Value, json};

pub use self::template::SkillPart;
use crate::config::Skill;
use crate::message::ToolSpec;
use crate::policy::Rules;
use crate::sandbox::WORKSPACE;
use crate::text;

const MAX_DESCRIPTION_CHARS: usize = 1536;
/// The characters that all descriptions share; names are always listed.
const LISTING_BUDGET: usize = 16_000;

/// Describes the tool and lists the skills. Returns `None` if no skill can be invoked.
pub fn spec(skills: &[Skill]) -> Option<ToolSpec> {
    let listed: Vec<_> = skills.iter().filter(|skill| !skill.hidden).collect();
    if listed.is_empty() {
        return None;
    }
    let width = description_width(&listed);
    let mut description = "Loads a skill: this project's own instructions for one kind of work. \
        When a skill fits what you are about to do, load it first and follow it.\n\nSkills:"
        .to_owned();
    for skill in listed {
        description += &format!("\n- {}", text::one_line(&skill.name, 255));
        if !skill.argument_hint.is_empty() {
            description += &format!(" (args: {})", text::one_line(&skill.argument_hint, 100));
        }
        if !skill.description.is_empty() && width > 0 {
            description += &format!(": {}", text::one_line(&skill.description, width));
        }
    }
    let input_schema = json!({
        "type": "object",
        "properties": {
            "skill": {"type": "string", "description": "The skill's name, as listed"},
            "args": {"type": "string", "description": "Its arguments, if it takes any"},
        },
        "required": ["skill"],
    });
    Some(ToolSpec { name: "Skill".into(), description, input_schema })
}

/// The greatest width at which all descriptions fit the budget, so that only the longest are cut.
fn description_width(skills: &[&Skill]) -> usize {
    let mut lengths: Vec<_> = skills.iter().map(|it| it.description.chars().count()).collect();
    lengths.sort_unstable();
    let mut left = LISTING_BUDGET;
    for (done, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - done);
        if *length > share {
            return share.min(MAX_DESCRIPTION_CHARS);
        }
        left -= length;
    }
    MAX_DESCRIPTION_CHARS
}

/// A skill with its arguments filled in.
pub struct SkillInvocation {
    pub pieces: Vec<SkillPart>,
    /// Its `allowed-tools` and `disallowed-tools`, in force until the next prompt.
    pub grants: Rules,
}

/// Expands the skill that `input` names. `Err` is a message for the model.
pub fn invoke(
    skills: &[Skill],
    input: &Value,
    session_id: &str,
) -> Result<SkillInvocation, String> {
    let name = input["skill"].as_str().ok_or("`skill` must be a string: the name of a skill")?;
    let args = match &input["args"] {
        Value::Null => "",
        args => args.as_str().ok_or("`args` must be a string")?,
    };
    // Only the exact name will do, since that is what rules and hooks see.
    let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
        let name = text::one_line(name, 80);
        let listed = skills.iter().filter(|it| !it.hidden).map(|it| it.name.as_str());
        return Err(match text::nearest(&name, listed) {
            Some(near) => format!("There is no skill `{name}`. Did you mean `{near}`?"),
            None => format!("There is no skill `{name}`. Use a name from the tool's description."),
        });
    };
    if skill.hidden {
        return Err(format!("The skill `{name}` has disable-model-invocation set."));
    }
    let folder = format!("{WORKSPACE}/{}", skill.folder);
    let mut pieces = vec![SkillPart::Text(format!("Base directory for this skill: {folder}\n\n"))];
    pieces.extend(template::fill(skill, args.trim(), &folder, session_id)?);
    Ok(SkillInvocation { pieces, grants: skill.rules.clone() })
}
