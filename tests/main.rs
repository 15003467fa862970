//! The one test binary. Files are named by feature, and drive the real `nano`.

#![allow(dead_code)]

mod escapes;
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
mod pool;
mod reports;
mod resume;
mod run_folders;
mod run_output;
mod sandbox_cleanup;
mod sandbox_commands;
mod sandbox_host;
mod settings;
mod shards;
mod skills;
mod statistics;
mod subagents;
mod suites;
mod support;

mod chat;
mod exec;
mod layers;
mod limits;
mod setup;
mod toolchains;
mod trajectory;
mod usage;
mod tools;
