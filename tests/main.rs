//! The one test binary. Files are named by feature, and drive the real `nano`.

#![allow(dead_code)]

mod escapes;
mod cheats;
mod checkout;
mod expect;
mod full_stack;
mod gates;
mod hooks;
mod instructions;
mod live_suites;
mod mcp;
mod mcp_http;
mod merging;
mod permissions;
mod oracle;
mod patches;
mod pool;
mod reports;
mod repositories;
mod resume;
mod run_folders;
mod run_output;
mod sandbox_cleanup;
mod sandbox_commands;
mod sandbox_host;
mod runners;
mod settings;
mod shards;
mod skills;
mod statistics;
mod subagents;
mod suites;
mod support;
mod tampering;
mod workspace_copy;

mod chat;
mod exec;
mod layers;
mod limits;
mod setup;
mod toolchains;
mod trajectory;
mod usage;
mod tools;
