//! Flags that say what a task's processes may reach.

use std::path::PathBuf;

use crate::sandbox::TierChoice;
use crate::settings::{PassedVariable, RunSettings};

/// The flags that say what a task's processes may reach.
#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxFlags {
    /// The tier; auto takes the strongest that works, and never none
    #[arg(long, value_name = "TIER", default_value = "auto", hide_default_value = true)]
    pub sandbox: TierChoice,
    /// Give tasks a host variable, masked in every output; setup:NAME or oracle:NAME narrows it
    #[arg(long, value_name = "[SCOPE:]NAME")]
    pub pass_env: Vec<PassedVariable>,
    /// Let tasks read a path outside the project root
    #[arg(long, value_name = "PATH", value_parser = existing)]
    pub allow_read: Vec<PathBuf>,
    /// Refuse the network to every task and its setup
    #[arg(long)]
    pub offline: bool,
}

impl SandboxFlags {
    /// The settings that these flags decide. The others have their defaults.
    pub fn settings(&self) -> RunSettings {
        RunSettings {
            sandbox: self.sandbox,
            pass_env: self.pass_env.clone(),
            allow_read: self.allow_read.clone(),
            offline: self.offline,
            ..RunSettings::default()
        }
    }
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}
