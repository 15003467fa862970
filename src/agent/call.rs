//! The steps of every tool call: validation, PreToolUse hooks, policy, execution, PostToolUse
//! hooks.

use std::time::Instant;

use serde_json::{Value, json};

use super::approver::{Answer, Question};
use super::prompt;
use super::state::Agent;
use super::subagent::Delegation;
use crate::config::is_task_tool;
use crate::hooks::{HookResponse, HookTrigger};
use crate::message::{ToolCall, ToolOutput};
use crate::meter::{Meter, Stop};
use crate::policy::{Call, Decision, PathResolver, absolute, below};
use crate::record::{CallOutcome, CallRecord, Event, millis};
use crate::sandbox::WORKSPACE;
use crate::skills::{SkillInvocation, SkillPart};
use crate::text;
use crate::tools::Builtin;

/// A call whose tool exists and whose input fits it.
enum Action<'a> {
    Builtin(Builtin),
    Mcp,
    Skill(SkillInvocation),
    Delegate(Delegation<'a>),
}

/// Returns the record of a call that was not run, for a reason outside the call itself.
pub(super) fn skipped(call: &ToolCall, why: &str) -> CallRecord {
    CallRecord {
        id: call.id.clone(),
        tool: call.name.clone(),
        input: call.input.clone(),
        rewritten_input: None,
        malformed: call.malformed.clone(),
        outcome: CallOutcome::Skipped,
        reason: None,
        observation: format!("Not run: {why}."),
        duration_ms: 0,
        subagent: Vec::new(),
    }
}

fn deny(record: &mut CallRecord, reason: String) {
    record.outcome = CallOutcome::Denied;
    record.observation = format!("Denied: {reason}");
    record.reason = Some(reason);
}

fn hook_notes<'a>(messages: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = String> {
    messages.into_iter().map(|message| prompt::tagged("hook", message))
}

/// A call that has been handled.
pub(super) struct HandledCall {
    /// Its `observation` is the result alone, without the notes.
    pub record: CallRecord,
    /// What hooks and the project's rules say about the call.
    pub notes: Vec<String>,
}

impl HandledCall {
    /// The record, with everything that the model was given in its `observation`.
    pub fn into_record(mut self) -> CallRecord {
        for note in self.notes {
            self.record.observation.extend(["\n\n", &note]);
        }
        self.record
    }
}

impl From<CallRecord> for HandledCall {
    fn from(record: CallRecord) -> Self {
        Self { record, notes: Vec::new() }
    }
}

impl<'a> Agent<'a> {
    /// Handles one tool call. Returns `Err` beside it if the loop must stop.
    pub(super) async fn call(
        &self,
        call: &ToolCall,
        meter: &Meter<'_>,
    ) -> (HandledCall, Result<(), Stop>) {
        let started = Instant::now();
        let mut handled = HandledCall::from(skipped(call, "the run was stopped first"));
        let status = self.run_call_steps(&mut handled, meter).await;
        handled.record.duration_ms = millis(started.elapsed());
        (handled, status.and_then(|()| meter.check_clock()))
    }

    async fn run_call_steps(&self, call: &mut HandledCall, meter: &Meter<'_>) -> Result<(), Stop> {
        let HandledCall { record, notes } = call;
        let Some(mut action) = self.validate(record) else { return Ok(()) };

        let trigger = HookTrigger::PreToolUse {
            id: &record.id,
            call: self.as_call(&record.tool, &record.input),
        };
        let mut before = self.env.fire(trigger, self.caller(meter)).await?;
        meter.check_clock()?;
        if let Some(reason) = before.halt.as_ref().or(before.block.as_ref()) {
            deny(record, reason.clone());
            notes.extend(hook_notes(&before.context));
            return Ok(before.check_halt(self.env.journal())?);
        }
        if let Some(input) = before.updated_input.take() {
            record.rewritten_input = Some(input);
            let Some(rewritten) = self.validate(record) else { return Ok(()) };
            action = rewritten;
        }

        if let Err(reason) =
            self.permit(&record.tool, record.final_input(), &action, &before, meter)
        {
            deny(record, reason);
            notes.extend(hook_notes(&before.context));
            return Ok(());
        }

        let id = record.id.clone();
        let tool = record.tool.clone();
        let input = record.final_input().clone();
        self.emit(Event::CallStarted { id: id.clone(), tool: tool.clone(), input: input.clone() });
        record.outcome = CallOutcome::Error;
        record.observation = "The run was stopped during this call.".to_owned();
        let started = Instant::now();
        let output = self.perform(action, record, meter).await?;
        if record.outcome == CallOutcome::Denied {
            return Ok(());
        }
        record.outcome = if output.is_error { CallOutcome::Error } else { CallOutcome::Ok };
        record.observation.clone_from(&output.text);
        let restored = self.env.restore();
        meter.check_clock()?;

        let duration_ms = millis(started.elapsed());
        let trigger = HookTrigger::AfterTool {
            id: &id,
            call: self.as_call(&tool, &input),
            output: &output,
            duration_ms,
        };
        let mut after = self.env.fire(trigger, self.caller(meter)).await?;
        if let Some(text) = after.updated_output.take() {
            record.observation = text;
        }
        notes.extend(hook_notes(before.context.iter().chain(&after.block).chain(&after.context)));
        if !output.is_error {
            notes.extend(self.rules_for(&tool, &input));
        }
        if let Some(note) = restored {
            record.observation.extend(["\n\n", &note]);
        }
        Ok(after.check_halt(self.env.journal())?)
    }

    /// The project's rules for a file that the agent has just read or changed, each shown once.
    fn rules_for(&self, tool: &str, input: &Value) -> Vec<String> {
        let ("Read" | "Write" | "Edit", Some(path)) = (tool, input["file_path"].as_str()) else {
            return Vec::new();
        };
        let path = self.toolbox.resolve(&absolute(path));
        let Some(relative) = below(WORKSPACE, &path) else { return Vec::new() };
        let rules = self.env.project().instructions_for(relative).into_iter();
        let unseen = rules.filter(|rule| self.shown_rules.borrow_mut().insert(&rule.name));
        unseen.map(|rule| prompt::tagged(prompt::INSTRUCTIONS, &rule.text)).collect()
    }

    /// Parses the call. If it is invalid, writes the reason into `record` and returns `None`.
    fn validate(&self, record: &mut CallRecord) -> Option<Action<'a>> {
        let parsed = match &record.malformed {
            Some(arguments) => {
                Err(format!("The arguments are not a JSON object: {}", text::clip(arguments, 400)))
            }
            None => self.parse(&record.tool, record.final_input()),
        };
        record.observation = match parsed {
            Ok(action) => return Some(action),
            Err(why) if record.rewritten_input.is_some() => {
                let tool = &record.tool;
                self.env
                    .journal()
                    .warn(format!("a hook's updatedInput does not fit {tool}: {why}"));
                format!("A hook replaced the input with one that does not fit: {why}")
            }
            Err(why) => why,
        };
        record.outcome = CallOutcome::Invalid;
        None
    }

    fn parse(&self, tool: &str, input: &Value) -> Result<Action<'a>, String> {
        if self.env.has_tool(tool) {
            return match Builtin::parse(tool, input) {
                Some(builtin) => builtin.map(Action::Builtin),
                None if tool == "Skill" => self.env.skill(input).map(Action::Skill),
                None if is_task_tool(tool) => self.delegation(input).map(Action::Delegate),
                None => Ok(Action::Mcp),
            };
        }
        let offered: Vec<&str> = self.tools.iter().map(|spec| spec.name.as_str()).collect();
        Err(format!(
            "There is no tool {:?}. The tools are: {}.",
            text::clip(tool, 100),
            offered.join(", ")
        ))
    }

    fn as_call<'b>(&'b self, tool: &'b str, input: &'b Value) -> Call<'b> {
        Call { tool, input, hook_allows: false, place: &self.toolbox }
    }

    /// Applies the policy, and asks the approver if needed. `Err` is the reason for a denial.
    fn permit(
        &self,
        tool: &str,
        input: &Value,
        action: &Action<'_>,
        hooks: &HookResponse,
        meter: &Meter<'_>,
    ) -> Result<(), String> {
        if let Some(role) = self.role.as_ref().filter(|role| !role.may_use(tool)) {
            return Err(format!("the subagent {} may not use {tool}", role.identity().1));
        }
        let call = Call { hook_allows: hooks.allow, ..self.as_call(tool, input) };
        let reason = match hooks.apply_ask(self.env.policy().decide(&call)) {
            Decision::Allow => return Ok(()),
            Decision::Deny(reason) => return Err(reason),
            Decision::Ask(reason) => reason,
        };
        let diff = || match action {
            Action::Builtin(builtin) => self.toolbox.diff(builtin),
            _ => None,
        };
        let rule = || self.env.policy().rule_to_allow(&call).filter(|_| hooks.ask.is_none());
        let question = Question { call, reason: &reason, diff: &diff, rule: &rule };
        let asked = meter.pause();
        let answer = self.env.approver().approve(&question);
        drop(asked);
        match answer {
            Answer::Yes => Ok(()),
            Answer::Always(rule) => self.env.allow_for_session(&rule),
            Answer::No(why) => Err(why),
        }
    }

    async fn perform(
        &self,
        action: Action<'a>,
        record: &mut CallRecord,
        meter: &Meter<'_>,
    ) -> Result<ToolOutput, Stop> {
        match action {
            Action::Builtin(call) => {
                Ok(self.toolbox.run(call, &self.env.policy(), meter.cancel()).await?)
            }
            Action::Mcp => Ok(self
                .env
                .servers()
                .call(&record.tool, record.final_input(), meter.cancel())
                .await),
            Action::Skill(invocation) => self.load_skill(invocation, record, meter).await,
            Action::Delegate(delegation) => self.delegate(delegation, &record.id, meter).await,
        }
    }

    /// A skill's `!` commands are Bash calls like any other, under the skill's own grants.
    async fn load_skill(
        &self,
        skill: SkillInvocation,
        record: &mut CallRecord,
        meter: &Meter<'_>,
    ) -> Result<ToolOutput, Stop> {
        self.env.grant(&skill.grants);
        let mut body = String::new();
        for (index, piece) in skill.pieces.into_iter().enumerate() {
            let command = match piece {
                SkillPart::Text(text) => {
                    body.push_str(&text);
                    continue;
                }
                SkillPart::Command(command) => command,
            };
            let input = json!({"command": command});
            let call = ToolCall {
                id: format!("{}_{index}", record.id),
                name: "Bash".to_owned(),
                input,
                malformed: None,
            };
            let (ran, status) = Box::pin(self.call(&call, meter)).await;
            status?;
            let ran = ran.into_record();
            if let Some(reason) = &ran.reason {
                deny(record, format!("the skill needs `{command}`: {reason}"));
            }
            if ran.outcome != CallOutcome::Ok {
                let why = format!("The skill needs `{command}`, which failed. {}", ran.observation);
                return Ok(ToolOutput::error(why));
            }
            body.push_str(ran.observation.trim_end());
        }
        Ok(ToolOutput::ok(body))
    }
}
