//! Decides a run's verdict from the verdicts of its trials.

use schemars::JsonSchema;
use serde::Serialize;

use super::comparison::Comparison;
use super::counts::Counts;
use super::figures::{distinct_scores, known_dollars, percent, score};
use super::run::Run;
use crate::record::Verdict;
use crate::text::count;

/// The thresholds that let a run pass despite some FAILs or ERRORs. The default allows none.
#[derive(Default)]
pub struct Gates {
    pub min_pass_rate: Option<f64>,
    pub min_score: Option<f64>,
    pub max_errors: Option<u32>,
    pub baseline: Option<Run>,
    /// A share of the baseline's cost of a trial.
    pub max_cost_increase: Option<f64>,
}

/// The result of checking one gate, such as `--min-pass-rate`.
#[derive(Serialize, JsonSchema)]
pub struct Gate {
    /// Its flag, such as `--min-pass-rate`.
    pub name: &'static str,
    /// `error` if there are too many ERRORs, or it had nothing to judge.
    pub verdict: Verdict,
    pub message: String,
}

impl Gates {
    /// Returns the run's verdict, and the result of each gate that was given.
    pub(super) fn judge(
        &self,
        trials: &Counts,
        pass_rate: Option<f64>,
        mean_score: Option<f64>,
        comparison: Option<&Comparison>,
    ) -> (Verdict, Vec<Gate>) {
        // A shard with no tasks cannot fail a gate.
        if trials.planned == 0 {
            return (Verdict::Pass, Vec::new());
        }
        let rate = self.min_pass_rate.map(|min| Gate::pass_rate(pass_rate, min));
        let score = self.min_score.map(|min| Gate::score(mean_score, min));
        let baseline = comparison.map(Gate::baseline);
        let cost = comparison.zip(self.max_cost_increase).map(|(it, max)| Gate::cost(it, max));
        let errors = self.max_errors.map(|max| Gate::errors(trials, max));
        let expect = (trials.with_mismatch > 0).then(|| Gate::expect(trials.with_mismatch));
        let ungated = [
            (trials.failed > 0 && rate.is_none() && score.is_none() && baseline.is_none())
                .then_some(Verdict::Fail),
            (trials.errors > 0 && errors.is_none()).then_some(Verdict::Error),
        ];
        let gates =
            Vec::from_iter([rate, score, baseline, cost, errors, expect].into_iter().flatten());
        let verdicts = gates.iter().map(|gate| gate.verdict).chain(ungated.into_iter().flatten());
        (verdicts.max().unwrap_or(Verdict::Pass), gates)
    }
}

impl Gate {
    fn pass_rate(rate: Option<f64>, min: f64) -> Self {
        let (verdict, message) = match rate {
            None => (Verdict::Error, "no trial passed or failed, so there is no rate".to_owned()),
            // A mean of fractions can miss the threshold that it equals by a rounding error.
            Some(rate) if rate >= min - 1e-9 => {
                (Verdict::Pass, format!("{} reaches {}", percent(rate), percent(min)))
            }
            Some(rate) if percent(rate) == percent(min) => {
                (Verdict::Fail, format!("{rate} is below {min}"))
            }
            Some(rate) => (Verdict::Fail, format!("{} is below {}", percent(rate), percent(min))),
        };
        Self { name: "--min-pass-rate", verdict, message }
    }

    fn score(mean: Option<f64>, min: f64) -> Self {
        let (verdict, message) = match mean {
            None => (Verdict::Error, "no trial passed or failed, so there is no score".to_owned()),
            Some(mean) if mean >= min - 1e-9 => {
                (Verdict::Pass, format!("{} reaches {}", score(mean), score(min)))
            }
            Some(mean) => (Verdict::Fail, distinct_scores(mean, min).join(" is below ")),
        };
        Self { name: "--min-score", verdict, message }
    }

    fn baseline(comparison: &Comparison) -> Self {
        Self { name: "--baseline", verdict: comparison.verdict(), message: comparison.conclusion() }
    }

    /// Checks `--max-cost-increase`.
    pub(crate) fn cost(comparison: &Comparison, max: f64) -> Self {
        let name = "--max-cost-increase";
        let costs = comparison.base.cost_usd_per_trial.zip(comparison.new.cost_usd_per_trial);
        let Some((before, after)) = costs else {
            let message = "the cost of a trial is unknown".to_owned();
            return Self { name, verdict: Verdict::Error, message };
        };
        // A sum of costs can miss the limit that it equals by a rounding error.
        let is_within = after <= before * (1.0 + max) * (1.0 + 1e-9);
        let [before, after] = [before, after].map(known_dollars);
        let limit = percent(max);
        Self {
            name,
            verdict: if is_within { Verdict::Pass } else { Verdict::Fail },
            message: format!(
                "a trial's cost went from {before} to {after}, and may rise by {limit}"
            ),
        }
    }

    fn expect(mismatched: u32) -> Self {
        let message = format!("{} did not match", count(mismatched, "trial"));
        Self { name: "--expect", verdict: Verdict::Fail, message }
    }

    /// Checks `--max-errors`. An ERROR that stopped the whole run is never allowed.
    pub fn errors(trials: &Counts, max: u32) -> Self {
        let allowed = trials.errors <= max && trials.fatal == 0;
        let verdict = if allowed { Verdict::Pass } else { Verdict::Error };
        let mut message = count(trials.errors, "error");
        if trials.unfinished > 0 {
            message += &format!(" ({} with no result at all)", trials.unfinished);
        }
        message += &format!(", {max} allowed");
        if trials.fatal > 0 {
            message += ", but none that stops the whole run";
        }
        Self { name: "--max-errors", verdict, message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_gate_allows_only_its_own_kind_of_verdict() {
        let trials = Counts { planned: 5, passed: 3, failed: 1, errors: 1, ..Counts::default() };
        for (min_pass_rate, max_errors, verdict) in [
            (None, None, Verdict::Error),
            (Some(0.75), None, Verdict::Error),
            (None, Some(1), Verdict::Fail),
            (Some(0.75), Some(1), Verdict::Pass),
            (Some(0.76), Some(1), Verdict::Fail),
            (Some(0.75), Some(0), Verdict::Error),
        ] {
            let gates = Gates { min_pass_rate, max_errors, ..Gates::default() };
            let (actual, _) = gates.judge(&trials, Some(0.75), Some(0.75), None);
            assert_eq!(actual, verdict, "{min_pass_rate:?} {max_errors:?}");
        }
    }

    #[test]
    fn a_fatal_error_is_never_allowed() {
        let trials = Counts { planned: 1, errors: 1, fatal: 1, ..Counts::default() };
        assert_eq!(Gate::errors(&trials, 10).verdict, Verdict::Error);
    }
}
