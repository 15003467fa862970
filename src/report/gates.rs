//! From the trials' verdicts to the run's.

use schemars::JsonSchema;
use serde::Serialize;

use super::comparison::Comparison;
use super::figures::percent;
use super::run::Run;
use super::summary::{Counts, Summary};
use crate::record::Verdict;
use crate::text::count;

/// What a run may get away with. By default, nothing.
#[derive(Default)]
pub struct Gates {
    pub min_pass_rate: Option<f64>,
    pub max_errors: Option<u32>,
    pub baseline: Option<Run>,
}

/// How one gate went.
#[derive(Serialize, JsonSchema)]
pub struct Gate {
    /// Its flag, such as `--min-pass-rate`.
    pub name: &'static str,
    /// `error` if there are too many ERRORs, or it had nothing to judge.
    pub verdict: Verdict,
    pub message: String,
}

impl Gates {
    /// The run's verdict, and each stated gate's.
    pub(super) fn judge(&self, summary: &Summary<'_>) -> (Verdict, Vec<Gate>) {
        let trials = &summary.trials;
        // An empty shard has nothing to fall short with.
        if trials.planned == 0 {
            return (Verdict::Pass, Vec::new());
        }
        let rate = self.min_pass_rate.map(|least| Gate::pass_rate(summary.pass_rate, least));
        let baseline = summary.comparison.as_ref().map(Gate::baseline);
        let errors = self.max_errors.map(|most| Gate::errors(trials, most));
        let expect = (trials.with_mismatch > 0).then(|| Gate::expect(trials.with_mismatch));
        let ungated = [
            (trials.failed > 0 && rate.is_none() && baseline.is_none()).then_some(Verdict::Fail),
            (trials.errors > 0 && errors.is_none()).then_some(Verdict::Error),
        ];
        let gates = Vec::from_iter([rate, baseline, errors, expect].into_iter().flatten());
        let verdicts = gates.iter().map(|gate| gate.verdict).chain(ungated.into_iter().flatten());
        (verdicts.max().unwrap_or(Verdict::Pass), gates)
    }
}

impl Gate {
    fn pass_rate(rate: Option<f64>, least: f64) -> Self {
        let (verdict, message) = match rate {
            None => (Verdict::Error, "no trial passed or failed, so there is no rate".to_owned()),
            // A mean of fractions can miss the threshold that it equals by a rounding error.
            Some(rate) if rate >= least - 1e-9 => {
                (Verdict::Pass, format!("{} reaches {}", percent(rate), percent(least)))
            }
            Some(rate) if percent(rate) == percent(least) => {
                (Verdict::Fail, format!("{rate} is below {least}"))
            }
            Some(rate) => (Verdict::Fail, format!("{} is below {}", percent(rate), percent(least))),
        };
        Self { name: "--min-pass-rate", verdict, message }
    }

    fn baseline(comparison: &Comparison) -> Self {
        Self { name: "--baseline", verdict: comparison.verdict(), message: comparison.conclusion() }
    }

    fn expect(mismatched: u32) -> Self {
        let message = format!("{} did not match", count(mismatched, "trial"));
        Self { name: "--expect", verdict: Verdict::Fail, message }
    }

    pub fn errors(trials: &Counts, most: u32) -> Self {
        let forgiven = trials.errors <= most && trials.fatal == 0;
        let verdict = if forgiven { Verdict::Pass } else { Verdict::Error };
        let mut message = count(trials.errors, "error");
        if trials.unfinished > 0 {
            message += &format!(" ({} with no result at all)", trials.unfinished);
        }
        message += &format!(", {most} allowed");
        if trials.fatal > 0 {
            message += ", but none that stops the whole run";
        }
        Self { name: "--max-errors", verdict, message }
    }
}
