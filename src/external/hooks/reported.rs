//! Reads from Claude Code's output the workspace's hooks, which it runs by itself.

use serde_json::Value;

use crate::record::{HookOutcome, HookRecord};

/// Claude Code gives an HTTP hook's status as its exit status. nano's own hooks are of that kind.
const HTTP_OK: i32 = 200;

/// The hooks in the output of `--include-hook-events`. It does not name their commands.
pub(in crate::external) fn reported_hooks<'a>(
    log: &'a str,
    agent: &'a str,
) -> impl Iterator<Item = HookRecord> + 'a {
    log.lines().filter(|line| line.contains("\"hook_response\"")).filter_map(move |line| {
        let event: Value = serde_json::from_str(line).ok()?;
        let text = |key: &str| event[key].as_str().unwrap_or_default().to_owned();
        let exit = event["exit_code"].as_i64().and_then(|exit| i32::try_from(exit).ok());
        let name = text("hook_name");
        (event["subtype"] == "hook_response" && exit != Some(HTTP_OK)).then(|| HookRecord {
            event: text("hook_event"),
            subject: name.split_once(':').map_or("", |(_, subject)| subject).to_owned(),
            call_id: None,
            command: None,
            source: agent.to_owned(),
            outcome: outcome(&event, exit),
            exit,
            output: text("stdout") + text("stderr").as_str(),
        })
    })
}

fn outcome(event: &Value, exit: Option<i32>) -> HookOutcome {
    let stdout = event["stdout"].as_str().unwrap_or_default().trim();
    let reply: Value = serde_json::from_str(stdout).unwrap_or_default();
    let specific = &reply["hookSpecificOutput"];
    let decision = specific["permissionDecision"].as_str().or(reply["decision"].as_str());
    let name = event["hook_event"].as_str().unwrap_or_default();
    let is_plain_context = matches!(name, "SessionStart" | "UserPromptSubmit")
        && !stdout.is_empty()
        && !reply.is_object();
    let can_block = !matches!(name, "SessionStart" | "SubagentStart" | "SessionEnd");
    match decision {
        _ if event["outcome"] == "cancelled" => HookOutcome::Cancelled,
        _ if reply["continue"] == false => HookOutcome::Halted,
        _ if exit == Some(2) && can_block => HookOutcome::Blocked,
        Some("deny" | "block") => HookOutcome::Blocked,
        _ if event["outcome"] != "success" => HookOutcome::Failed,
        Some("ask" | "defer") => HookOutcome::Asked,
        _ if specific["updatedInput"].is_object() => HookOutcome::Rewrote,
        Some("allow" | "approve") => HookOutcome::Allowed,
        _ if is_plain_context || specific["additionalContext"].is_string() => {
            HookOutcome::AddedContext
        }
        _ => HookOutcome::Ok,
    }
}
