//! Interprets the exit status and the output of one hook.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::response::HookResponse;
use crate::config::{Handler, HookEvent};
use crate::record::{HookOutcome, Journal};
use crate::sandbox::{Output, Termination};
use crate::text;

const MAX_TEXT_BYTES: usize = 10_000;
const MAX_TOOL_OUTPUT_BYTES: usize = 100_000;

/// The JSON that a hook may print.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookReply {
    #[serde(rename = "continue")]
    should_continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<HookSpecificOutput>,
    /// Valid only inside `hookSpecificOutput`. It is read here to warn about the mistake.
    permission_decision: Option<Value>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Decision {
    Approve,
    Block,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookSpecificOutput {
    hook_event_name: String,
    permission_decision: Option<Permission>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<Value>,
    additional_context: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Permission {
    Allow,
    Deny,
    Ask,
    Defer,
}

/// Merges one hook's result into the response of the hooks before it, and says what came of it.
pub(super) fn add(
    response: &mut HookResponse,
    handler: &Handler,
    output: &Output,
    journal: &Journal,
) -> HookOutcome {
    let mut hook = ReplyMerger { response, handler, journal, outcome: HookOutcome::Ok };
    merge(&mut hook, output);
    match output.termination {
        Termination::TimedOut => HookOutcome::TimedOut,
        Termination::Cancelled => HookOutcome::Cancelled,
        Termination::Exited(_) | Termination::OverLimit => hook.outcome,
    }
}

fn merge(hook: &mut ReplyMerger<'_, '_>, output: &Output) {
    let ReplyMerger { handler, journal, .. } = *hook;
    let status = match output.termination {
        Termination::Exited(status) => status,
        Termination::TimedOut => {
            let timeout = humantime::format_duration(handler.timeout);
            return hook.fail(&format!("timed out after {timeout}"));
        }
        Termination::OverLimit => return hook.fail("went over the memory or process limit"),
        // A hook that was cancelled has not approved the call.
        Termination::Cancelled if handler.event == HookEvent::PreToolUse => {
            return hook.block(Some("The run is ending."));
        }
        Termination::Cancelled => return,
    };
    let stdout = output.stdout.text();
    // Masked before it is cut, or part of a secret could be left.
    let stderr = journal.secrets().masked(output.stderr.text());
    let stdout = stdout.trim_start_matches('\u{feff}').trim();
    let stderr = stderr.trim();
    match (status, parse(stdout, handler.event)) {
        (2, reply) => {
            let reply = reply.and_then(Result::ok).unwrap_or_default();
            let specific = reply.hook_specific_output.as_ref();
            let stated = specific.and_then(|it| it.permission_decision_reason.as_deref());
            let stderr = Some(stderr).filter(|it| !it.is_empty());
            hook.block(stderr.or(stated).or(reply.reason.as_deref()));
            hook.apply_common(&reply);
        }
        (_, Some(Ok(reply))) => hook.apply(reply),
        (_, Some(Err(why))) => hook.fail(&format!("printed JSON that is not understood: {why}")),
        (0, None) => {
            if matches!(handler.event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) {
                hook.add_context(stdout);
            }
        }
        (_, None) if stderr.is_empty() => hook.fail(&format!("exited with status {status}")),
        (_, None) => {
            hook.fail(&format!("exited with status {status}: {}", text::tail(stderr, 300)));
        }
    }
}

/// `None` if the text is not meant as JSON.
fn parse(stdout: &str, event: HookEvent) -> Option<Result<HookReply, String>> {
    if !stdout.starts_with('{') || !stdout.ends_with('}') {
        return None;
    }
    let reply = serde_json::from_str::<HookReply>(stdout).map_err(|error| error.to_string());
    Some(reply.and_then(|reply| match &reply.hook_specific_output {
        Some(specific) if specific.hook_event_name != event.to_string() => {
            Err(format!("`hookEventName` must be {event}"))
        }
        _ => Ok(reply),
    }))
}

/// Applies the result of one hook to the combined response.
struct ReplyMerger<'a, 'j> {
    response: &'a mut HookResponse,
    handler: &'a Handler,
    journal: &'a Journal<'j>,
    outcome: HookOutcome,
}

impl ReplyMerger<'_, '_> {
    fn name(&self) -> String {
        let Handler { event, command, source, .. } = self.handler;
        // Masked before it is cut, or part of a secret could be left.
        let command = self.journal.secrets().masked(command);
        format!("{event} hook `{}` in {source}", text::one_line(&command, 60))
    }

    fn warn(&self, what: &str) {
        let what = self.journal.secrets().masked(what);
        self.journal.warn(format!("{} {}", self.name(), text::one_line(&what, 500)));
    }

    fn note(&mut self, outcome: HookOutcome) {
        self.outcome = self.outcome.max(outcome);
    }

    fn fail(&mut self, how: &str) {
        self.note(HookOutcome::Failed);
        self.warn(how);
        if self.handler.blocks_on_failure {
            self.block(Some(&format!("It {how}")));
        }
    }

    fn block(&mut self, reason: Option<&str>) {
        use HookEvent::{PreCompact, SessionEnd, SessionStart, SubagentStart};
        let reason = text::clip(reason.unwrap_or("It gave no reason."), MAX_TEXT_BYTES);
        if self.handler.advisory
            || matches!(self.handler.event, SessionStart | SubagentStart | PreCompact | SessionEnd)
        {
            self.note(HookOutcome::Failed);
            return self.warn(&format!("cannot block, and said: {reason}"));
        }
        self.note(HookOutcome::Blocked);
        let told = format!("{}: {reason}", self.name());
        self.response.block = Some(match self.response.block.take() {
            Some(earlier) => format!("{earlier}\n{told}"),
            None => told,
        });
    }

    fn add_context(&mut self, context: &str) {
        if !context.trim().is_empty() {
            self.note(HookOutcome::AddedContext);
            self.response.context.push(text::clip(context, MAX_TEXT_BYTES).into_owned());
        }
    }

    /// The fields that count on every event and at every exit status.
    fn apply_common(&mut self, reply: &HookReply) {
        if let Some(message) = reply.system_message.as_ref().filter(|it| !it.is_empty()) {
            self.warn(&format!("says: {message}"));
        }
        if reply.should_continue == Some(false) && !self.handler.advisory {
            self.note(HookOutcome::Halted);
            let reason = reply.stop_reason.as_deref().unwrap_or("it gave no reason");
            let reason = text::clip(reason, MAX_TEXT_BYTES);
            let told = format!("{}: {reason}", self.name());
            self.response.halt.get_or_insert(told);
        }
    }

    fn apply(&mut self, reply: HookReply) {
        self.apply_common(&reply);
        if reply.permission_decision.is_some() {
            self.warn("put `permissionDecision` outside `hookSpecificOutput`, where it is ignored");
        }
        let specific = reply.hook_specific_output.unwrap_or_default();
        let event = self.handler.event;
        if let Some(context) = specific.additional_context.as_ref().filter(|it| !it.is_empty()) {
            match event {
                HookEvent::Stop | HookEvent::SubagentStop => self.block(Some(context)),
                _ => self.add_context(context),
            }
        }
        if reply.decision == Some(Decision::Block) {
            self.block(reply.reason.as_deref());
        }
        match event {
            _ if self.handler.advisory => {}
            HookEvent::PreToolUse => {
                if reply.decision == Some(Decision::Approve) {
                    self.allow();
                }
                self.apply_to_call(specific);
            }
            HookEvent::PostToolUse => {
                if let Some(output) = specific.updated_tool_output {
                    let output = text::clip(&as_text(&output), MAX_TOOL_OUTPUT_BYTES).into_owned();
                    self.note(HookOutcome::Rewrote);
                    self.response.updated_output = Some(output);
                }
            }
            _ => {}
        }
    }

    fn allow(&mut self) {
        self.note(HookOutcome::Allowed);
        self.response.allow = true;
    }

    fn apply_to_call(&mut self, specific: HookSpecificOutput) {
        match specific.permission_decision {
            Some(Permission::Allow) => self.allow(),
            Some(Permission::Deny) => self.block(specific.permission_decision_reason.as_deref()),
            // The reason for asking is meant for a person, and the model would read it.
            Some(Permission::Ask | Permission::Defer) => {
                self.note(HookOutcome::Asked);
                self.response.ask = Some(format!("{} asks for approval", self.name()));
            }
            None => {}
        }
        if let Some(input) = specific.updated_input.map(Value::Object) {
            if self.response.updated_input.as_ref().is_some_and(|earlier| *earlier != input) {
                self.warn("rewrote a call that an earlier hook had rewritten; the later one wins");
            }
            self.note(HookOutcome::Rewrote);
            self.response.updated_input = Some(input);
        }
    }
}

/// Converts a `tool_response` that a hook has changed into the text that the model reads.
fn as_text(response: &Value) -> String {
    let file = &response["file"];
    if let (Some(content), Some(first)) = (file["content"].as_str(), file["startLine"].as_u64()) {
        let lines = content.lines().zip(first..=u64::MAX);
        return Vec::from_iter(lines.map(|(line, number)| format!("{number}\t{line}"))).join("\n");
    }
    let texts: Vec<&str> = match response {
        Value::String(text) => vec![text],
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        _ => ["/stdout", "/stderr", "/file/content"]
            .iter()
            .filter_map(|path| response.pointer(path)?.as_str())
            .collect(),
    };
    if texts.is_empty() {
        return response.to_string();
    }
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}
