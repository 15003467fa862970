//! Answers the hook calls of Claude Code and Codex with the task's permission rules and hooks.
//!
//! `server` takes the calls. `tools` says what an agent's tool means to a rule, `permissions`
//! decides it, and `ledger` remembers each decision until the transcript has its call.
//! `reported` reads the hooks that Claude Code ran by itself.

mod ledger;
mod permissions;
mod reported;
mod server;
mod tools;

pub(super) use reported::reported_hooks;
pub(super) use server::HookServer;
