//! What the tools of Claude Code and Codex mean to permission rules, which name nano's own tools.

use serde_json::{Value, json};

use crate::agent_spec::HookFormat;
use crate::record::{CallOutcome, CallRecord};

/// Claude Code's tools that only change its own state, or talk to its subagents.
const BOOKKEEPING: &str = "ToolSearch TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop \
    ListAgents SendMessage ReportFindings ScheduleWakeup StructuredOutput";

const PATCH_HEADERS: [(&str, &str); 4] = [
    ("*** Add File:", "Write"),
    ("*** Update File:", "Edit"),
    ("*** Delete File:", "Edit"),
    ("*** Move to:", "Write"),
];

/// One effect of an agent's call, as the task's rules and hooks see it.
pub(super) struct Action {
    pub tool: String,
    pub input: Value,
    /// If not, only a rule that denies the whole tool stops it.
    pub needs_rule: bool,
}

/// The effects of a call, given as its hook names it. There is at least one.
pub(super) fn actions(format: HookFormat, tool: &str, input: &Value) -> Vec<Action> {
    let action =
        |tool: &str, input: Value| Action { tool: tool.to_owned(), input, needs_rule: true };
    let same = action(tool, input.clone());
    let command = input["command"].as_str();
    let only = match (format, tool) {
        (HookFormat::ClaudeCode, "Monitor" | "PowerShell") if command.is_some() => {
            action("Bash", same.input)
        }
        (HookFormat::ClaudeCode, "MultiEdit") => action("Edit", same.input),
        (HookFormat::ClaudeCode, "NotebookEdit") => {
            action("Edit", json!({"file_path": input["notebook_path"]}))
        }
        (HookFormat::ClaudeCode, _) => {
            Action { needs_rule: !BOOKKEEPING.split_whitespace().any(|it| it == tool), ..same }
        }
        // Codex also applies a patch that a command passes to `apply_patch`.
        (HookFormat::Codex, "Bash" | "apply_patch") => {
            let patch = command.filter(|it| tool != "Bash" || it.contains("apply_patch"));
            let edits = patched_files(patch.unwrap_or_default())
                .map(|(tool, path)| action(tool, json!({"file_path": path})));
            let mut all: Vec<_> = edits.collect();
            if tool == "Bash" || all.is_empty() {
                all.insert(0, same);
            }
            return all;
        }
        (HookFormat::Codex, "view_image") => action("Read", json!({"file_path": input["path"]})),
        (HookFormat::Codex, _) if tool.ends_with("spawn_agent") => {
            action("Agent", json!({"prompt": input["message"]}))
        }
        (HookFormat::Codex, _) => Action { needs_rule: tool.starts_with("mcp__"), ..same },
    };
    vec![only]
}

fn patched_files(patch: &str) -> impl Iterator<Item = (&'static str, &str)> {
    patch.lines().filter_map(|line| {
        let mut headers = PATCH_HEADERS.iter();
        headers.find_map(|(header, tool)| Some((*tool, line.trim().strip_prefix(header)?.trim())))
    })
}

/// The tool and the input that a hook should have been given for a call in a model's reply. `None`
/// if the agent runs no hook for it.
pub(super) fn as_hooked(format: HookFormat, call: &CallRecord) -> Option<(String, Value)> {
    let command = |tool: &str, key: &str| (tool.to_owned(), json!({"command": call.input[key]}));
    match (format, call.tool.as_str()) {
        (HookFormat::ClaudeCode, _) => Some((call.tool.clone(), call.input.clone())),
        (HookFormat::Codex, "exec_command") => Some(command("Bash", "cmd")),
        (HookFormat::Codex, "apply_patch") => Some(command("apply_patch", "input")),
        (HookFormat::Codex, _) => None,
    }
}

/// Whether the result shows that the agent itself rejected a call for which no hook ran.
pub(super) fn was_rejected(format: HookFormat, call: &CallRecord) -> bool {
    let result = &call.observation;
    match format {
        HookFormat::ClaudeCode => result.starts_with("<tool_use_error>"),
        HookFormat::Codex if as_hooked(format, call).is_none() => {
            result.starts_with("unsupported ")
        }
        HookFormat::Codex => !result.contains("\nWall time: "),
    }
}

/// Whether one of the workspace's own hooks blocked a call that nano allowed, and whose end no hook
/// reported.
pub(super) fn was_blocked(format: HookFormat, call: &CallRecord) -> bool {
    match format {
        // Claude Code reports the end of every call that ran, and has no fixed words for a block.
        HookFormat::ClaudeCode => call.outcome == CallOutcome::Error && !was_rejected(format, call),
        HookFormat::Codex => call.observation.starts_with("Command blocked by PreToolUse hook"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_one_action_for_each_path_that_it_changes() {
        let patch = "*** Begin Patch\r\n*** Add File: a\r\n+*** Add File: no\n  *** Update File: b c\n\
                     *** Move to: d\n*** End Patch";
        let named = |tool, command: &str| {
            let actions = actions(HookFormat::Codex, tool, &json!({"command": command}));
            Vec::from_iter(
                actions.iter().map(|it| format!("{} {}", it.tool, it.input["file_path"])),
            )
        };
        assert_eq!(named("apply_patch", patch), [r#"Write "a""#, r#"Edit "b c""#, r#"Write "d""#]);
        assert_eq!(named("Bash", &format!("apply_patch <<E\n{patch}\nE")).len(), 4);
        assert_eq!(named("apply_patch", "nonsense"), ["apply_patch null"]);
    }
}
