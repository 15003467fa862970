//! The system prompt, the tool list and the user messages that a model is sent.
//!
//! They are kept short, because every byte is paid for on every turn.

use super::env::AgentEnv;
use super::role::{self, Role};
use crate::message::ToolSpec;
use crate::policy::Mode;
use crate::sandbox::WORKSPACE;
use crate::skills;
use crate::tools::Toolbox;

const GUIDELINES: &str = "Use relative paths. Read the code before you change it, fix the cause, \
    and check your work by running it if you can. If a call is denied, find another way. When you \
    are done, reply with a short summary and call no tool.";

pub(super) const INSTRUCTIONS: &str = "project-instructions";

pub(super) fn system(env: &AgentEnv<'_>, role: Option<&Role<'_>>) -> String {
    let prompt_context = env.prompt_context();
    let audience = match role {
        Some(_) => " for another agent, who sees only your last reply",
        None if prompt_context.attended => " with a person",
        None => " alone: nobody can answer questions",
    };
    let folder = prompt_context.workdir.unwrap_or(WORKSPACE);
    let mut system = format!("You are a coding agent, working in {folder}{audience}. {GUIDELINES}");
    if prompt_context.workdir.is_some() {
        system.push_str(" You are root in a container, and Bash reaches all its files.");
    }
    if !prompt_context.network {
        system.push_str(" There is no network.");
    }
    if is_read_only(env) {
        system.push_str(" You may read but change nothing: your last reply is your work.");
    } else if !prompt_context.protected.is_empty() {
        system.push_str("\nChanges to these paths are undone before your work is checked: ");
        system.push_str(&prompt_context.protected.join(", "));
    }
    let server_instructions = env.servers().instructions();
    let server_instructions = server_instructions.iter().map(String::as_str);
    for more in server_instructions.chain(prompt_context.extra).chain(role.and_then(Role::prompt)) {
        system.push_str("\n\n");
        system.push_str(more.trim());
    }
    env.journal().secrets().masked(system)
}

/// Whether the agent can never write. In a chat the user can leave `plan` mode at any time, and the
/// prompt and the tools must stay the same, so a chat never counts.
fn is_read_only(env: &AgentEnv<'_>) -> bool {
    env.policy().mode == Mode::Plan && !env.prompt_context().attended
}

/// Returns the tools to offer, leaving out those that the agent could never use.
pub(super) fn tools(
    env: &AgentEnv<'_>,
    toolbox: &Toolbox<'_>,
    role: Option<&Role<'_>>,
) -> Vec<ToolSpec> {
    let mut tools = toolbox.specs();
    tools.extend(role::task_tool_spec(&env.project().agents, role));
    tools.extend(skills::spec(&env.project().skills));
    tools.extend(env.servers().specs());
    let policy = env.policy();
    tools.retain(|ToolSpec { name, .. }| {
        policy.offers(name)
            && role.is_none_or(|role| role.may_use(name))
            && !(is_read_only(env) && matches!(name.as_str(), "Write" | "Edit"))
    });
    tools
}

/// As in Claude Code, a project's instructions come in the first user message.
pub(super) fn user_message(instructions: &str, context: &[String], text: &str) -> String {
    let mut message = String::new();
    let notes = context.iter().map(|note| ("context", note.as_str()));
    for (tag, body) in [(INSTRUCTIONS, instructions)].into_iter().chain(notes) {
        if !body.trim().is_empty() {
            message += &(tagged(tag, body) + "\n\n");
        }
    }
    message + text
}

pub(super) fn tagged(tag: &str, body: &str) -> String {
    format!("<{tag}>\n{}\n</{tag}>", body.trim())
}
