//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `RunPlan`"]
pub type Plan = super::RunPlan;

#[deprecated = "use `SuiteEntry`"]
pub type Entry = super::SuiteEntry;
#[deprecated = "use `BatchOptions`"]
pub type Options = super::BatchOptions;

#[deprecated = "use `EarlyStop`"]
pub type Stop = super::EarlyStop;

#[deprecated = "use `FinishedTrial`"]
pub type Finished<'a> = super::FinishedTrial<'a>;

#[deprecated = "use `SharedObserver`"]
pub type Watcher = super::SharedObserver;

#[deprecated = "use `max_trial_time`"]
pub use super::max_trial_time as all_limits;
