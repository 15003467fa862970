//! The library under the `nano` binary.
//!
//! The public promise is the command line and the files. What is exported here serves `main` and
//! the tests, and may change in any release. `docs/architecture.md` is the map.

#![allow(unused)]

pub mod agent;
pub mod batch;
pub mod chat;
pub mod check;
pub mod cli;
pub mod config;
pub mod hooks;
pub mod import;
pub mod mcp;
pub mod message;
pub mod model;
pub mod oracle;
pub mod policy;
pub mod problem;
pub mod record;
pub mod report;
#[allow(unsafe_code)]
pub mod sandbox;
pub mod secrets;
pub mod serve;
pub mod skills;
pub mod task;
pub mod text;
pub mod tools;
pub mod trial;
pub mod workspace;
pub mod yaml;
