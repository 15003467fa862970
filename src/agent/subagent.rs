//! The Task tool, which runs a subagent.
//!
//! A subagent is the same loop with an empty history, under the same policy, hooks and limits.

use serde::Deserialize;
use serde_json::{Value, json};

use super::role::{GENERAL, MAX_DEPTH, READ_ONLY_TYPES, Role, SubagentType};
use super::state::Agent;
use crate::message::{Message, ToolOutput};
use crate::meter::{Meter, Stop};
use crate::record::{StopReason, wire_name};
use crate::text;

const MAX_REPORT_BYTES: usize = 30_000;

/// A validated call of the Task tool.
pub(super) struct Delegation<'a> {
    kind: SubagentType<'a>,
    prompt: String,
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
        if self.depth() >= MAX_DEPTH {
            return Err(format!("Subagents nest at most {MAX_DEPTH} deep. Do this yourself."));
        }
        let agents = &self.env.project().agents;
        let name = subagent_type.as_deref().filter(|name| !name.is_empty()).unwrap_or(GENERAL);
        let custom = agents.iter().find(|agent| agent.name == name).map(SubagentType::Custom);
        let reader =
            READ_ONLY_TYPES.into_iter().find(|reader| *reader == name).map(SubagentType::ReadOnly);
        let kind = custom
            .or(reader)
            .or((name == GENERAL).then_some(SubagentType::General))
            .ok_or_else(|| {
                let names: Vec<&str> = [GENERAL]
                    .into_iter()
                    .chain(agents.iter().map(|agent| agent.name.as_str()))
                    .collect();
                format!("There is no subagent type {name:?}. The types are: {}.", names.join(", "))
            })?;
        Ok(Delegation { kind, prompt })
    }

    /// Runs a subagent. If it fails on its own, that is an error result for the model. If it
    /// reaches a limit of the trial, its parent stops too.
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
        let report = text::clip(agent.last_reply(), MAX_REPORT_BYTES);
        let failed_on_its_own = match stop.reason {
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
        if !failed_on_its_own {
            return Err(stop);
        }
        let text = format!("The subagent stopped early ({}). {report}", wire_name(stop.reason));
        Ok(ToolOutput::error(text.trim_end()))
    }

    /// Counts a subagent's turn, and fails if that exceeds the `maxTurns` of its type.
    pub(super) fn count_own_turn(&mut self) -> Result<(), Stop> {
        let Some(role) = &mut self.role else { return Ok(()) };
        role.turns += 1;
        if role.is_out_of_turns() { Err(StopReason::MaxTurns.into()) } else { Ok(()) }
    }

    fn last_reply(&self) -> &str {
        let last = self.history.messages().iter().rev().find_map(|message| match message {
            Message::Assistant(turn) => Some(turn.text.as_str()),
            _ => None,
        });
        last.unwrap_or_default()
    }
}
