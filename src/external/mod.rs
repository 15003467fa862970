//! Runs an external agent in a trial's sandbox, with the proxy as its only way to a model.
//!
//! `run` starts the command that `launch` prepares, and answers its requests until it ends. `hooks`
//! holds it to the task's rules, and `compatibility` says when that is impossible.

mod compatibility;
mod config;
mod hooks;
mod launch;
mod litter;
mod run;
mod version;

pub(crate) use compatibility::{check_cassette, check_rules};
pub(crate) use config::ExternalConfig;
pub(crate) use run::{ExternalRun, run};
