//! Counts the trials of a run by verdict and by what happened in them.

use schemars::JsonSchema;
use serde::Serialize;

use super::run::{Completion, Run, Trial};
use crate::record::Verdict;

/// The number of trials in a run, by verdict and by what happened in them.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub planned: u32,
    pub passed: u32,
    pub failed: u32,
    pub errors: u32,
    /// The ERRORs that never started, or have no readable result.
    pub unfinished: u32,
    /// The ERRORs that stopped the whole run, such as a refused key. No gate allows them.
    pub fatal: u32,
    pub replayed: u32,
    pub with_denials: u32,
    pub with_tampering: u32,
    pub with_drift: u32,
    /// The trials that `--expect` found to differ from their golden file.
    pub with_mismatch: u32,
}

impl Counts {
    pub(super) fn of(run: &Run) -> Self {
        let trials = |has: fn(&Trial) -> bool| run.trials().map(|t| u32::from(has(t))).sum();
        Self {
            planned: trials(|_| true),
            passed: trials(|trial| trial.verdict == Verdict::Pass),
            failed: trials(|trial| trial.verdict == Verdict::Fail),
            errors: trials(|trial| trial.verdict == Verdict::Error),
            unfinished: trials(|trial| trial.completion != Completion::Finished),
            fatal: trials(|trial| trial.fatal),
            replayed: trials(|trial| trial.replayed),
            with_denials: trials(|trial| trial.denied),
            with_tampering: trials(|trial| trial.tampered),
            with_drift: trials(|trial| trial.drifted),
            with_mismatch: trials(|trial| trial.mismatched),
        }
    }
}
