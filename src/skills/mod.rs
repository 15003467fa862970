//! The Skill tool.

use serde_json::Value;

use crate::config::Skill;
use crate::message::ToolSpec;
use crate::policy::Rules;

/// The tool with its listing of names and descriptions; `None` if no skill can be invoked.
pub fn spec(skills: &[Skill]) -> Option<ToolSpec> {
    todo!()
}

/// A skill with its arguments filled in.
pub struct Invocation {
    pub pieces: Vec<Piece>,
    /// Its `allowed-tools`, granted until the next prompt.
    pub grants: Rules,
}

pub enum Piece {
    Text(String),
    /// Runs if policy allows it, and its output stands here; else the skill is abandoned.
    Command(String),
}

/// `Err` is for the model: bad input, or no such skill.
pub fn invoke(skills: &[Skill], input: &Value, session_id: &str) -> Result<Invocation, String> {
    todo!()
}
