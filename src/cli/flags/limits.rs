//! Flags that bound one trial.

use std::time::Duration;

use crate::settings::RunSettings;
use crate::task;

/// The flags that limit one trial.
#[derive(clap::Args)]
#[command(
    next_help_heading = "Limits of one trial (each replaces the default, and caps a task's own)"
)]
pub struct LimitFlags {
    /// Replies of the model [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// The agent's time, such as 90s or '1m 30s' [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = task::parse_duration)]
    timeout: Option<Duration>,
    /// What the model may cost [default: 2.00]
    #[arg(long, value_name = "DOLLARS", value_parser = task::parse_dollars)]
    max_cost: Option<f64>,
}

impl LimitFlags {
    /// `settings` with these limits.
    pub fn apply(&self, settings: RunSettings) -> RunSettings {
        RunSettings {
            max_turns: self.max_turns,
            timeout: self.timeout,
            max_cost: self.max_cost,
            ..settings
        }
    }
}
