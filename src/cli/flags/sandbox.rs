//! Flags that say what a task's processes may reach.

use std::path::PathBuf;

use crate::cli::runtime::Runtime;
use crate::model;
use crate::record::Failure;
use crate::sandbox::{Host, TierChoice};
use crate::secrets::Secrets;
use crate::task::StatedLimits;
use crate::trial::{Context, PassedVariable};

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
    /// Detects the tier. What these flags do not decide is left unset, for the command to fill in.
    pub fn context(&self, runtime: &Runtime) -> Result<Context, Failure> {
        let _inside = runtime.handle.enter();
        let passed = self.pass_env.iter().map(|variable| variable.value.clone());
        Ok(Context {
            runtime: runtime.handle.clone(),
            host: Host::detect(self.sandbox, &self.allow_read)?,
            run_id: String::new(),
            settings_hash: String::new(),
            mode: None,
            caps: StatedLimits::default(),
            pass_env: self.pass_env.clone(),
            offline: self.offline,
            keep: false,
            record: false,
            hidden: Vec::new(),
            secrets: Secrets::new(model::keys().into_iter().chain(passed)),
            budget: None,
            interrupt: runtime.interrupt.child_token(),
        })
    }
}

fn existing(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}
