//! Answers each hook call of an agent, and checks afterwards that no call of a tool went unjudged.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};

use super::ledger::{JudgedCall, Ledger};
use super::permissions::Permissions;
use super::tools;
use crate::agent;
use crate::agent_spec::HookFormat;
use crate::config::HookEvent;
use crate::external::config::ExternalConfig;
use crate::external::launch::Preamble;
use crate::hooks::{Caller, HookResponse, HookTrigger, Hooks, Transcript};
use crate::message::ToolOutput;
use crate::meter::Stop;
use crate::proxy::{CallReview, Incoming, map_strings, parse_json};
use crate::record::{CallOutcome, CallRecord, Failure, FailureKind, StopReason};
use crate::text;

const MAX_OBSERVATION_BYTES: usize = 30_000;

/// Answers the hook calls that an external agent posts to nano.
pub(in crate::external) struct HookServer<'a> {
    config: ExternalConfig<'a>,
    format: HookFormat,
    permissions: Permissions<'a>,
    ledger: RefCell<Ledger>,
    transcript: Transcript,
    is_connected: Cell<bool>,
    stop_blocks: Cell<u32>,
}

impl<'a> HookServer<'a> {
    pub fn new(config: ExternalConfig<'a>, format: HookFormat) -> Self {
        Self {
            config,
            format,
            permissions: Permissions::new(&config),
            ledger: RefCell::default(),
            transcript: Transcript::default(),
            is_connected: Cell::new(false),
            stop_blocks: Cell::new(0),
        }
    }

    /// The task's hooks that the agent does not run by itself.
    fn hooks(&self) -> Hooks<'_> {
        let ExternalConfig { sandbox, workspace, guard, journal, session_id, .. } = self.config;
        let set = match self.format {
            HookFormat::ClaudeCode => self.config.task_hooks,
            HookFormat::Codex => &self.config.project.settings.hooks,
        };
        Hooks { set, sandbox, workspace, guard, journal, transcript: &self.transcript, session_id }
    }

    /// Runs the task's hooks. `hook` is what the agent sent, which says whether a subagent calls.
    async fn fire(&self, trigger: HookTrigger<'_>, hook: &Value) -> Result<HookResponse, Stop> {
        let ExternalConfig { mode, meter, journal, .. } = self.config;
        let kind = hook["agent_type"].as_str().unwrap_or_default();
        let subagent = hook["agent_id"].as_str().map(|id| (id, kind));
        let caller = Caller { mode, subagent, cancel: meter.cancel() };
        let response = self.hooks().fire(trigger, caller).await?;
        meter.check_clock()?;
        response.check_halt(journal)?;
        Ok(response)
    }

    /// Runs the hooks that come before the agent's first request.
    pub async fn begin_session(&self) -> Result<Preamble, Stop> {
        let started =
            self.fire(HookTrigger::SessionStart { source: "startup" }, &Value::Null).await?;
        let prompt = self.config.prompt;
        let submitted = self.fire(HookTrigger::UserPromptSubmit { prompt }, &Value::Null).await?;
        let context =
            [started.context, submitted.into_prompt_context(self.config.journal)?].concat();
        Ok(Preamble { context, env_file: self.hooks().env_file() })
    }

    pub async fn end_session(&self) {
        self.hooks().end_session(self.config.mode).await;
    }

    /// Answers one hook call. `Err` means that the agent must be stopped, and then it gets no answer.
    pub async fn answer(&self, incoming: Incoming) -> Result<(), Stop> {
        self.is_connected.set(true);
        let body = incoming.body.unwrap_or_default();
        let Ok(mut hook) = parse_json(&body) else {
            // It may be about a call, which must not run unjudged.
            incoming.responder.send_json(deny("nano cannot read the hook's input").to_string());
            return Ok(());
        };
        map_strings(&mut hook, &|text| self.config.sandbox.to_virtual_paths(text));
        let reply = match hook["hook_event_name"].as_str().unwrap_or_default() {
            "PreToolUse" if !self.ledger.borrow_mut().reserve(body.len()) => {
                self.config.journal.warn("the agent made more tool calls than nano can record");
                return Err(StopReason::Stalled.into());
            }
            "PreToolUse" => self.before_tool(&hook).await?,
            event @ ("PostToolUse" | "PostToolUseFailure") => self.after_tool(event, &hook).await?,
            "Stop" | "SubagentStop" => self.at_stop(&hook).await?,
            event @ "SubagentStart" => {
                with_context(event, self.fire(HookTrigger::SubagentStart, &hook).await?.context)
            }
            "PreCompact" => {
                self.fire(HookTrigger::PreCompact { manual: false }, &hook).await?;
                json!({})
            }
            _ => json!({}),
        };
        incoming.responder.send_json(reply.to_string());
        Ok(())
    }

    async fn before_tool(&self, hook: &Value) -> Result<Value, Stop> {
        let mut context = Vec::new();
        let decided = self.decide(hook, &mut context).await;
        let decision = decided.clone().unwrap_or_else(|_| Err("the run was stopped".to_owned()));
        self.ledger.borrow_mut().add(JudgedCall::new(hook, decision));
        let mut reply = with_context("PreToolUse", context);
        match decided? {
            Err(reason) => return Ok(deny(&reason)),
            Ok(None) => {}
            Ok(Some(mut input)) => {
                map_strings(&mut input, &|text| self.config.sandbox.to_real_paths(text));
                let output = &mut reply["hookSpecificOutput"];
                output["hookEventName"] = "PreToolUse".into();
                output["permissionDecision"] = "allow".into();
                output["updatedInput"] = input;
            }
        }
        Ok(reply)
    }

    /// Runs the task's hooks and then the policy, for each effect of a call. Gives the input that a
    /// hook has put in place of the call's own, or the reason for a denial.
    async fn decide(
        &self,
        hook: &Value,
        context: &mut Vec<String>,
    ) -> Result<Result<Option<Value>, String>, Stop> {
        let id = hook["tool_use_id"].as_str().unwrap_or_default();
        let tool = hook["tool_name"].as_str().unwrap_or_default();
        let place = self.permissions.resolver(hook["cwd"].as_str());
        let mut rewritten = None;
        for action in tools::actions(self.format, tool, &hook["tool_input"]) {
            let trigger = HookTrigger::PreToolUse { id, call: action.as_call(&place) };
            let mut response = self.fire(trigger, hook).await?;
            context.append(&mut response.context);
            if let Some(reason) = response.block {
                return Ok(Err(reason));
            }
            let final_actions = match response.updated_input.take() {
                None => vec![action],
                Some(input) if action.tool == tool => {
                    tools::actions(self.format, tool, rewritten.insert(input))
                }
                Some(_) => {
                    return Ok(Err(format!("a hook changed this call, which {tool} cannot take")));
                }
            };
            let permit = |action| self.permissions.permit(action, &place, &response);
            if let Err(reason) = final_actions.iter().try_for_each(permit) {
                return Ok(Err(reason));
            }
        }
        Ok(Ok(rewritten))
    }

    async fn after_tool(&self, event: &str, hook: &Value) -> Result<Value, Stop> {
        let ExternalConfig { workspace, guard, journal, .. } = self.config;
        let id = hook["tool_use_id"].as_str().unwrap_or_default();
        let is_error = event == "PostToolUseFailure";
        let response = &hook[if is_error { "error" } else { "tool_response" }];
        let text = response.as_str().map_or_else(|| response.to_string(), str::to_owned);
        let outcome = if is_error { CallOutcome::Error } else { CallOutcome::Ok };
        let masked = journal.secrets().masked(text.as_str());
        self.ledger.borrow_mut().end(
            id,
            outcome,
            text::clip(&masked, MAX_OBSERVATION_BYTES).into(),
        );

        let restored = guard.and_then(|guard| agent::restore(guard, workspace, journal));
        let mut context = Vec::from_iter(restored);
        let output = &ToolOutput { text, is_error, response: response.clone() };
        let duration_ms = hook["duration_ms"].as_u64().unwrap_or(0);
        let place = self.permissions.resolver(hook["cwd"].as_str());
        let tool = hook["tool_name"].as_str().unwrap_or_default();
        for action in tools::actions(self.format, tool, &hook["tool_input"]) {
            let call = action.as_call(&place);
            let said =
                self.fire(HookTrigger::AfterTool { id, call, output, duration_ms }, hook).await?;
            if said.updated_output.is_some() {
                journal.warn("a hook's updatedToolOutput has no effect on an external agent");
            }
            context.extend(said.block.into_iter().chain(said.context));
        }
        Ok(with_context(event, context))
    }

    async fn at_stop(&self, hook: &Value) -> Result<Value, Stop> {
        let active = hook["stop_hook_active"] == true;
        let last_message = hook["last_assistant_message"].as_str().unwrap_or_default();
        let response = self.fire(HookTrigger::Stop { active, last_message }, hook).await?;
        let blocks = if active { self.stop_blocks.get() } else { 0 };
        let Some(feedback) = response.into_stop_feedback(blocks, self.config.journal) else {
            return Ok(json!({}));
        };
        self.stop_blocks.set(blocks + 1);
        Ok(json!({"decision": "block", "reason": feedback}))
    }

    /// Fails if Codex asks a model before any of its hooks has run. Only they show the commands
    /// inside its scripts, so nothing could be checked afterwards.
    pub fn check_connected(&self) -> Result<(), Stop> {
        if self.format != HookFormat::Codex || self.is_connected.replace(true) {
            return Ok(());
        }
        let name = &self.config.agent.spec.name;
        if self.permissions.is_restrictive() || self.has_guarding_hooks() {
            return Err(unenforced(&format!("{name} did not run nano's hooks")));
        }
        self.config
            .journal
            .warn(format!("{name} did not run nano's hooks, so calls may be missing"));
        Ok(())
    }

    fn has_guarding_hooks(&self) -> bool {
        self.hooks().set.on(HookEvent::PreToolUse).next().is_some()
    }

    /// Judges a call for which no hook ran. Agents go on when they cannot reach a hook.
    fn review_unjudged(&self, call: &mut CallRecord) -> Result<(), Stop> {
        let was_rejected = call.outcome.ran() && tools::was_rejected(self.format, call);
        if was_rejected {
            call.outcome = CallOutcome::Invalid;
        }
        let Some((tool, input)) = tools::as_hooked(self.format, call) else { return Ok(()) };
        let place = self.permissions.resolver(None);
        let permit = |action| self.permissions.permit(action, &place, &HookResponse::default());
        let refusal = tools::actions(self.format, &tool, &input).iter().try_for_each(permit).err();
        let name = &self.config.agent.spec.name;
        let unasked = format!("{name} ran {} without asking nano", text::one_line(&call.tool, 100));
        match refusal {
            // Claude Code has the workspace's deny rules too, and tries some before any hook.
            Some(reason) if was_rejected && reason.starts_with("deny") => {
                call.outcome = CallOutcome::Denied;
                call.reason = Some(reason);
            }
            _ if !call.outcome.ran() => {}
            Some(reason) => return Err(unenforced(&format!("{unasked}, against this: {reason}"))),
            None if self.has_guarding_hooks() => return Err(unenforced(&unasked)),
            None if self.permissions.is_restrictive() => {
                self.config.journal.warn(format!("{unasked}; the rules allow what it did"));
            }
            None => {}
        }
        Ok(())
    }
}

impl CallReview for HookServer<'_> {
    fn review(&self, subagent: Option<&str>, calls: &mut Vec<CallRecord>) -> Result<(), Stop> {
        let mut status = Ok(());
        for call in calls.iter_mut() {
            let judged = self.ledger.borrow_mut().take(&call.id);
            let has_no_end = judged.as_ref().is_some_and(|judged| !judged.has_ended);
            if has_no_end && tools::was_blocked(self.format, call) {
                call.outcome = CallOutcome::Denied;
            }
            match judged {
                Some(judged) => judged.complete(call),
                None => status = status.and(self.review_unjudged(call)),
            }
            if call.outcome == CallOutcome::Denied {
                call.reason.get_or_insert_with(|| call.observation.clone());
            }
        }
        // Calls that only the hooks saw, such as the commands of a Codex script. One that is still
        // running is left for a later turn.
        let is_over = |call: &JudgedCall| call.has_ended || !call.record.outcome.ran();
        let ledger = &mut self.ledger.borrow_mut();
        calls.extend(ledger.take_all(|call| call.subagent.as_deref() == subagent && is_over(call)));
        status
    }

    fn remaining(&self) -> Vec<CallRecord> {
        self.ledger.borrow_mut().take_all(|_| true)
    }
}

fn unenforced(what: &str) -> Stop {
    let message = format!(
        "{what}. The task's rules and hooks cannot be enforced: check the agent's version, and that \
         no setting turns its hooks off"
    );
    Failure::new(FailureKind::Agent, message).into()
}

fn deny(reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": format!("Denied: {reason}"),
    }})
}

fn with_context(event: &str, context: Vec<String>) -> Value {
    if context.is_empty() {
        return json!({});
    }
    json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": context.join("\n\n")}})
}
