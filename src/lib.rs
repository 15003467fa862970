//! The library under the `nano` binary.
//!
//! The public promise is the command line and the files. What is exported here serves `main` and
//! the tests, and may change in any release. `docs/architecture.md` is the map.

mod agent;
mod agent_spec;
pub mod batch;
mod cache;
mod chat;
mod check;
pub mod cli;
mod clock;
pub mod config;
mod digest;
mod duration;
mod external;
mod graders;
mod hooks;
mod http;
mod image;
mod import;
mod json;
mod mcp;
mod message;
mod meter;
pub mod model;
mod oracle;
pub mod policy;
mod problem;
mod project_config;
mod proxy;
mod record;
mod remove;
pub mod report;
mod runners;
#[allow(unsafe_code)]
mod sandbox;
mod secrets;
mod serve;
mod settings;
mod skills;
pub mod task;
pub mod text;
pub mod tools;
mod trial;
pub mod workspace;
pub mod yaml;

pub use sandbox::supervise_if_asked;

#[cfg(fuzzing)]
#[path = "../ci/support/fuzz/targets/mod.rs"]
pub mod fuzzing;
