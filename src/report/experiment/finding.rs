//! Applies an experiment's test to the stored trials of one variant and of the baseline.

use crate::record::FailureKind;
use crate::report::run::{Completion, Run, Task, Trial};
use crate::report::stats::{Contrast, Design, Difference, Outcome, ScorePair};

/// How one variant did against the baseline. It compares scores, which are the passes unless a
/// task has graders.
pub struct Finding {
    pub outcome: Outcome,
    /// Whether more rounds would change nothing.
    pub is_settled: bool,
    /// The rounds that were compared.
    pub rounds: u32,
    /// `None` if no task has a PASS or a FAIL in both runs.
    pub difference: Option<Difference>,
}

impl Finding {
    /// Makes the design's looks in order, up to the first that settles the outcome or lacks trials.
    /// Both runs have the same tasks.
    pub fn of(design: &Design, base: &Run, new: &Run) -> Self {
        // A test of each shard would multiply the false alarms.
        let is_shard = new.info.shard.is_some_and(|shard| shard.total > 1);
        let mut finding =
            Self { outcome: Outcome::Inconclusive, is_settled: false, rounds: 0, difference: None };
        for &look in design.looks() {
            let is_cut = design.stops_early()
                && (base.trials().chain(new.trials()))
                    .any(|trial| trial.number <= look.round && is_outstanding(trial));
            let pairs = pairs(base, new, look.round);
            let contrast = Contrast::of(&pairs);
            let judged = contrast.as_ref().filter(|_| !is_cut && !is_shard);
            let settled = judged.and_then(|contrast| design.judge(look, contrast));
            let outcome = settled.unwrap_or_default();
            finding = Self {
                outcome,
                is_settled: settled.is_some(),
                rounds: look.round,
                difference: contrast.map(|contrast| design.difference(&contrast, outcome)),
            };
            if finding.is_settled || is_cut {
                break;
            }
        }
        finding
    }
}

/// Whether the trial never started or was cut short. One that `--resume` is about to run again has
/// a folder and no result.
fn is_outstanding(trial: &Trial) -> bool {
    trial.completion != Completion::Finished
        || matches!(trial.error_kind, Some(FailureKind::Budget | FailureKind::Interrupted))
}

fn pairs(base: &Run, new: &Run, rounds: u32) -> Vec<ScorePair> {
    let scores = |task: &Task| {
        let trials = task.judged_trials().filter(|trial| trial.number <= rounds);
        Vec::from_iter(trials.map(|trial| trial.score))
    };
    (base.tasks.iter().zip(&new.tasks))
        .map(|(base, new)| ScorePair { base: scores(base), new: scores(new) })
        .filter(|pair| !pair.base.is_empty() && !pair.new.is_empty())
        .collect()
}
