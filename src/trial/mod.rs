//! One trial, from a task to its result. Start reading at `phases.rs`.

mod act;
mod collect;
mod context;
mod dirs;
mod grade;
mod model_choice;
mod phases;
mod prepare;
mod recorder;
mod setup;
mod shared_task;
mod spec;

pub use act::{Actor, AgentActor, ReadyAgent};
pub use context::{RunContext, RunOptions};
pub use model_choice::ModelChoice;
pub use phases::{fail, inspect, run, run_edit, run_phases};
pub use prepare::validate;
pub use recorder::{Recorder, TrialSlot};
pub use shared_task::SharedTask;
pub use spec::{Checkout, Target, Trial};
