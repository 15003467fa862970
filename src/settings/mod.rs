//! The settings of a run: all that decides a trial's outcome, apart from its task.

mod flags;
mod pass_env;
mod run;

pub use flags::without_model_flags;
pub use pass_env::{PassedVariable, Scope};
pub use run::RunSettings;
