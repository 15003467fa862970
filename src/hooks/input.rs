//! The JSON input that a hook reads on stdin.

use serde_json::{Value, json};

use super::run::Hooks;
use super::trigger::{Caller, HookTrigger};
use crate::policy::{Call, absolute, normalize};
use crate::record::Failure;
use crate::sandbox::WORKSPACE;

pub(super) fn for_hooks(
    hooks: &Hooks<'_>,
    trigger: &HookTrigger<'_>,
    caller: Caller<'_>,
) -> Result<Value, Failure> {
    let (event, subject) = trigger.event_and_subject(caller);
    let mut input = json!({
        "session_id": hooks.session_id,
        "transcript_path": hooks.main_transcript()?,
        "cwd": trigger.call().map_or_else(|| WORKSPACE.to_owned(), |call| call.place.cwd()),
        "permission_mode": caller.mode,
        "hook_event_name": event.to_string(),
    });
    if let Some((id, name)) = caller.subagent {
        input["agent_id"] = id.into();
        input["agent_type"] = name.into();
    }
    if let HookTrigger::PreToolUse { id, call } | HookTrigger::AfterTool { id, call, .. } = trigger
    {
        input["tool_name"] = call.tool.into();
        input["tool_input"] = with_absolute_path(call);
        input["tool_use_id"] = (*id).into();
    }
    match *trigger {
        HookTrigger::SessionStart { source } => {
            input["source"] = source.into();
            input["model"] = hooks.journal.peek().model.id.as_str().into();
        }
        HookTrigger::UserPromptSubmit { prompt } => input["prompt"] = prompt.into(),
        HookTrigger::AfterTool { output, duration_ms, .. } => {
            if output.is_error {
                input["error"] = output.text.as_str().into();
                input["is_interrupt"] = caller.cancel.is_cancelled().into();
            } else if output.response.is_null() {
                input["tool_response"] = output.text.as_str().into();
            } else {
                input["tool_response"] = output.response.clone();
            }
            input["duration_ms"] = duration_ms.into();
        }
        HookTrigger::Stop { active, last_message } => {
            input["stop_hook_active"] = active.into();
            input["last_assistant_message"] = last_message.into();
            if caller.subagent.is_some() {
                input["agent_transcript_path"] = hooks.subagent_transcript()?.into();
            }
        }
        HookTrigger::PreCompact { .. } => {
            input["trigger"] = subject.into();
            input["custom_instructions"] = Value::Null;
        }
        HookTrigger::SessionEnd => input["reason"] = subject.into(),
        HookTrigger::PreToolUse { .. } | HookTrigger::SubagentStart => {}
    }
    Ok(input)
}

/// Returns the call's input with `file_path` normalised. Hooks compare paths as text, so `./a` and
/// `b/../a` must both reach them as `/workspace/a`.
fn with_absolute_path(call: &Call<'_>) -> Value {
    let mut input = call.input.clone();
    if matches!(call.tool, "Read" | "Write" | "Edit")
        && let Some(Value::String(path)) = input.get_mut("file_path")
    {
        *path = normalize(&absolute(path));
    }
    input
}
