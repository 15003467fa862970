//! Running many trials: select a [`Suite`], lock a [`RunFolder`], make a [`RunPlan`], [`run`] it.

mod deprecated;
mod expect;
mod experiment_folder;
mod loaded_tasks;
mod plan;
pub mod pool;
mod regrade;
mod resume;
mod run_folder;
mod schedule;
pub mod shard;
mod suite;
mod variants;

pub use crate::digest::{digest, file_digest};
#[doc(hidden)]
pub use deprecated::*;
pub(crate) use expect::Expectation;
pub(crate) use experiment_folder::ExperimentFolder;
pub use plan::{BatchOptions, RunPlan};
pub(crate) use regrade::{RegradeOptions, StoredRun};
pub use run_folder::RunFolder;
pub(crate) use schedule::hang_timeout;
pub use schedule::{EarlyStop, FinishedTrial, SharedObserver, max_trial_time, run};
pub use suite::{Filter, Selection, Suite, SuiteEntry};
pub(crate) use variants::{Variant, VariantEvent, run_variants};
