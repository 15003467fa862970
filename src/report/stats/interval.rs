//! The 95% interval of a pass rate, with a task's repeats as one cluster.

use statrs::function::beta::checked_beta_reg;

use super::{Score, threshold};

const TAIL: f64 = 0.025;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, schemars::JsonSchema)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// Bounds the mean of the tasks' pass rates. A lone task says nothing of how tasks differ, so
/// there it bounds that task's own rate.
pub fn interval(scores: &[Score]) -> Option<Interval> {
    let rates: Vec<f64> = match scores {
        [] => return None,
        [only] => (0..only.samples).map(|sample| f64::from(sample < only.passes)).collect(),
        _ => scores.iter().map(|score| score.rate()).collect(),
    };
    let failure_rates = Vec::from_iter(rates.iter().map(|rate| 1.0 - rate));
    Some(Interval { low: lower_bound(&rates), high: 1.0 - lower_bound(&failure_rates) })
}

/// Clopper-Pearson, carried over to values between 0 and 1: add one value of 0, weight them all by
/// a flat Dirichlet, and take a quantile of the weighted mean. That mean is taken to follow the
/// beta distribution of its first two moments, which is exact if each value is 0 or 1.
fn lower_bound(values: &[f64]) -> f64 {
    let count = values.len() as f64 + 1.0;
    let mean = values.iter().sum::<f64>() / count;
    if mean == 0.0 {
        return 0.0;
    }
    let squares: f64 = values.iter().chain(&[0.0]).map(|value| (value - mean).powi(2)).sum();
    let variance = squares / count / (count + 1.0);
    let size = mean * (1.0 - mean) / variance - 1.0;
    let (a, b) = (mean * size, (1.0 - mean) * size);
    threshold(|bound| checked_beta_reg(a, b, bound).is_ok_and(|below| below >= TAIL))
}
