//! The Task tool: the same loop with a fresh history, under the same policy, hooks and limits.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Agent;
use crate::config::AgentType;
use crate::message::{Message, ToolOutput, ToolSpec};
use crate::meter::{Meter, Stop};
use crate::record::{StopReason, wire_name};
use crate::text;

const DEEPEST: usize = 3;
const LONGEST_REPORT: usize = 30_000;
const GENERAL: &str = "general-purpose";
/// Claude Code's built-in types that only look. Skills and instructions name them.
const READERS: [&str; 2] = ["Explore", "Plan"];

#[derive(Clone, Copy)]
enum Kind<'a> {
    General,
    Reader(&'static str),
    Custom(&'a AgentType),
}

/// What makes an agent a subagent.
pub(super) struct Role<'a> {
    pub depth: usize,
    id: String,
    /// Its own kind last. A subagent cannot get a tool by handing the job to another.
    lineage: Vec<Kind<'a>>,
    turns: u32,
}

pub(super) struct Delegation<'a> {
    kind: Kind<'a>,
    prompt: String,
}

/// `Agent` is the newer name.
pub(super) fn is_tool(name: &str) -> bool {
    matches!(name, "Task" | "Agent")
}

pub(super) fn spec(agents: &[AgentType], role: Option<&Role<'_>>) -> Option<ToolSpec> {
    if role.is_some_and(|role| role.depth >= DEEPEST) {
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
    fn kind(&self) -> Kind<'_> {
        self.lineage.last().copied().unwrap_or(Kind::General)
    }

    /// Its id and its type's name.
    pub fn identity(&self) -> (&str, &str) {
        let name = match self.kind() {
            Kind::General => GENERAL,
            Kind::Reader(name) => name,
            Kind::Custom(agent) => &agent.name,
        };
        (&self.id, name)
    }

    pub fn prompt(&self) -> Option<&str> {
        match self.kind() {
            Kind::Custom(agent) => Some(&agent.prompt),
            Kind::General | Kind::Reader(_) => None,
        }
    }

    pub fn may_use(&self, tool: &str) -> bool {
        self.lineage.iter().all(|kind| match kind {
            Kind::General => true,
            Kind::Reader(_) => matches!(tool, "Read" | "LS" | "Glob" | "Grep"),
            Kind::Custom(agent) => agent.may_use(tool),
        })
    }

    fn is_out_of_turns(&self) -> bool {
        matches!(self.kind(), Kind::Custom(AgentType { max_turns: Some(most), .. }) if self.turns > *most)
    }
}

impl<'a> Agent<'a> {
    pub(super) fn delegation(&self, input: &Value) -> Result<Delegation<'a>, String> {
        #[derive(Deserialize)]
        struct Input {
            prompt: String,
            subagent_type: Option<String>,
        }
        let Input { prompt, subagent_type } = Input::deserialize(input)
            .map_err(|error| format!("Invalid input for Task: {error}."))?;
        if prompt.trim().is_empty() {
            return Err("Invalid input for Task: the prompt is empty.".to_owned());
        }
        if self.depth() >= DEEPEST {
            return Err(format!("Subagents nest at most {DEEPEST} deep. Do this yourself."));
        }
        let agents = &self.env.project().agents;
        let name = subagent_type.as_deref().filter(|name| !name.is_empty()).unwrap_or(GENERAL);
        let custom = agents.iter().find(|agent| agent.name == name).map(Kind::Custom);
        let reader = READERS.into_iter().find(|reader| *reader == name).map(Kind::Reader);
        let kind =
            custom.or(reader).or((name == GENERAL).then_some(Kind::General)).ok_or_else(|| {
                let names: Vec<&str> = [GENERAL]
                    .into_iter()
                    .chain(agents.iter().map(|agent| agent.name.as_str()))
                    .collect();
                format!("There is no subagent type {name:?}. The types are: {}.", names.join(", "))
            })?;
        Ok(Delegation { kind, prompt })
    }

    /// A subagent's own troubles are an error result; the trial's limits stop everybody.
    pub(super) async fn delegate(
        &self,
        job: Delegation<'a>,
        call_id: &str,
        meter: &Meter<'_>,
    ) -> Result<ToolOutput, Stop> {
        let mut lineage = self.role.as_ref().map(|role| role.lineage.clone()).unwrap_or_default();
        lineage.push(job.kind);
        let role = Role { depth: self.depth() + 1, id: call_id.to_owned(), lineage, turns: 0 };
        let mut agent = Agent::with_role(self.env, self.model.for_subagent(call_id), Some(role));
        let stop = Box::pin(agent.run(&job.prompt, meter)).await;
        let report = text::clip(agent.last_words(), LONGEST_REPORT);
        let own_trouble = match stop.reason {
            StopReason::EndTurn if report.trim().is_empty() => {
                return Ok(ToolOutput::ok("The subagent gave no report."));
            }
            StopReason::EndTurn => {
                let response = json!({"content": [{"type": "text", "text": report}]});
                return Ok(ToolOutput::ok(report).with_response(response));
            }
            StopReason::MaxTurns => agent.role.as_ref().is_some_and(Role::is_out_of_turns),
            StopReason::MaxTokens
            | StopReason::Refusal
            | StopReason::ContextFull
            | StopReason::Stalled => true,
            _ => false,
        };
        if !own_trouble {
            return Err(stop);
        }
        let text = format!("The subagent stopped early ({}). {report}", wire_name(stop.reason));
        Ok(ToolOutput::error(text.trim_end()))
    }

    /// Keeps a subagent to its type's `maxTurns`.
    pub(super) fn count_own_turn(&mut self) -> Result<(), Stop> {
        let Some(role) = &mut self.role else { return Ok(()) };
        role.turns += 1;
        if role.is_out_of_turns() { Err(StopReason::MaxTurns.into()) } else { Ok(()) }
    }

    fn last_words(&self) -> &str {
        let last = self.history.messages().iter().rev().find_map(|message| match message {
            Message::Assistant(turn) => Some(turn.text.as_str()),
            _ => None,
        });
        last.unwrap_or_default()
    }
}
