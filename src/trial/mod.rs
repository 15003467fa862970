//! One trial, from a task to its result. Start reading at `phases.rs`.

mod act;
mod cached_setup;
mod collect;
mod context;
mod control;
mod control_cache;
mod dirs;
mod gate;
mod grade;
mod host_trouble;
mod lost_tests;
mod model_choice;
mod oracle_runner;
mod phases;
mod prepare;
mod recorder;
mod setup;
mod setup_step;
mod shared_task;
mod slot;
mod solution;
mod spec;
mod stored_control;
mod verdict;

pub use act::{Actor, AgentActor, ReadyAgent};
pub use context::{RunContext, RunOptions};
pub use control_cache::ControlCache;
pub use gate::TrialGate;
pub use model_choice::ModelChoice;
pub use phases::{fail, inspect, run, run_edit, run_phases};
pub use prepare::validate;
pub use recorder::{Recorder, TrialSlot};
pub use shared_task::SharedTask;
pub use solution::{AppliedSolution, apply_solution};
pub use spec::{Checkout, Target, Trial};
