//! The one test binary. Files are named by feature, and drive the real `nano`.

#![allow(dead_code)]

mod gates;
mod merging;
mod reports;
mod statistics;
mod expect;
mod live_suites;
mod pool;
mod resume;
mod run_folders;
mod run_output;
mod shards;
mod suites;
mod full_stack;
mod hooks;
mod instructions;
mod mcp;
mod mcp_http;
mod settings;
mod skills;
mod subagents;
mod support;
