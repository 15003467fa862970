//! The types of subagent, what each may do, and how they are offered to the model.

use serde_json::json;

use crate::config::AgentType;
use crate::message::ToolSpec;

pub(super) const MAX_DEPTH: usize = 3;
pub(super) const GENERAL: &str = "general-purpose";
/// Claude Code's built-in read-only subagent types. Skills and instructions refer to them.
pub(super) const READ_ONLY_TYPES: [&str; 2] = ["Explore", "Plan"];

/// The type of a subagent, which decides its prompt and its tools.
#[derive(Clone, Copy)]
pub(super) enum SubagentType<'a> {
    General,
    ReadOnly(&'static str),
    Custom(&'a AgentType),
}

/// The identity and the restrictions of a running subagent.
pub(super) struct Role<'a> {
    pub depth: usize,
    pub id: String,
    /// The types of its ancestors, and then its own. All of them must allow a tool, so that a
    /// subagent cannot gain one by starting another subagent.
    pub lineage: Vec<SubagentType<'a>>,
    pub turns: u32,
}

/// Describes the Task tool. Returns `None` for a subagent that may not nest any deeper.
pub(super) fn task_tool_spec(agents: &[AgentType], role: Option<&Role<'_>>) -> Option<ToolSpec> {
    if role.is_some_and(|role| role.depth >= MAX_DEPTH) {
        return None;
    }
    let mut description =
        "Give a self-contained job to a subagent with a fresh context, and get its report."
            .to_owned();
    let mut properties = json!({"prompt": {"type": "string"}});
    if !agents.is_empty() {
        properties["subagent_type"] = json!({"type": "string"});
        description.push_str(&format!(" Types:\n- {GENERAL}: the default"));
        for agent in agents {
            description.push_str(&format!("\n- {}: {}", agent.name, agent.description));
        }
    }
    let input_schema = json!({"type": "object", "properties": properties, "required": ["prompt"]});
    Some(ToolSpec { name: "Task".to_owned(), description, input_schema })
}

impl Role<'_> {
    fn kind(&self) -> SubagentType<'_> {
        self.lineage.last().copied().unwrap_or(SubagentType::General)
    }

    /// Returns the subagent's id and the name of its type.
    pub fn identity(&self) -> (&str, &str) {
        let name = match self.kind() {
            SubagentType::General => GENERAL,
            SubagentType::ReadOnly(name) => name,
            SubagentType::Custom(agent) => &agent.name,
        };
        (&self.id, name)
    }

    pub fn prompt(&self) -> Option<&str> {
        match self.kind() {
            SubagentType::Custom(agent) => Some(&agent.prompt),
            SubagentType::General | SubagentType::ReadOnly(_) => None,
        }
    }

    pub fn may_use(&self, tool: &str) -> bool {
        self.lineage.iter().all(|kind| match kind {
            SubagentType::General => true,
            SubagentType::ReadOnly(_) => matches!(tool, "Read" | "LS" | "Glob" | "Grep"),
            SubagentType::Custom(agent) => agent.may_use(tool),
        })
    }

    pub fn is_out_of_turns(&self) -> bool {
        matches!(self.kind(), SubagentType::Custom(AgentType { max_turns: Some(max), .. }) if self.turns > *max)
    }
}
