//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `RunPlan`"]
pub type Plan = super::RunPlan;

#[deprecated = "use `SuiteEntry`"]
pub type Entry = super::SuiteEntry;
