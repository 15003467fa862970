//! The 95% interval of a pass rate, with a task's repeats as one cluster.

use statrs::function::beta::checked_beta_reg;

use super::numeric::bisect;
use super::score::Score;

const TAIL: f64 = 0.025;
/// The exact bound takes quadratic time. With more tasks, a beta distribution is as good.
const MAX_TASKS_FOR_EXACT: usize = 200;

/// A 95% confidence interval of a pass rate.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, schemars::JsonSchema)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// Computes the interval for the mean of the tasks' pass rates. A single task says nothing about
/// how tasks differ, so in that case the interval is for that task's own rate.
pub fn interval(scores: &[Score]) -> Option<Interval> {
    let rates: Vec<f64> = match scores {
        [] => return None,
        [only] => only.values(),
        _ => scores.iter().map(|score| score.rate()).collect(),
    };
    let high = 1.0 - lower_bound(rates.iter().map(|rate| 1.0 - rate));
    Some(Interval { low: lower_bound(rates.into_iter()), high })
}

/// Clopper-Pearson, carried over to values between 0 and 1: add one value of 0, weight them all by
/// a flat Dirichlet, and take a quantile of the weighted mean.
fn lower_bound(values: impl Iterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values.chain([0.0]));
    if values.iter().all(|&value| value == 0.0) {
        return 0.0;
    }
    if values.len() <= MAX_TASKS_FOR_EXACT + 1 {
        return bisect(|bound| chance_below(&values, bound) >= TAIL);
    }
    let (a, b) = matching_beta(&values);
    bisect(|bound| checked_beta_reg(a, b, bound).is_ok_and(|below| below >= TAIL))
}

/// The chance that the weighted mean is below `bound`: the share of a simplex on one side of a
/// plane, by Varsi's recurrence.
fn chance_below(values: &[f64], bound: f64) -> f64 {
    let offsets = values.iter().map(|value| value - bound);
    let (below, above): (Vec<f64>, Vec<f64>) = offsets.partition(|&offset| offset < 0.0);
    let mut shares = vec![0.0; above.len()];
    for low in below {
        let mut previous = 1.0;
        for (share, high) in shares.iter_mut().zip(&above) {
            *share += (previous - *share) * (low / (low - high));
            previous = *share;
        }
    }
    shares.last().copied().unwrap_or(1.0)
}

/// The beta distribution that has the weighted mean's mean and variance. If each value is 0 or 1,
/// the two distributions are the same.
fn matching_beta(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let variance = squares / count / (count + 1.0);
    let size = mean * (1.0 - mean) / variance - 1.0;
    (mean * size, (1.0 - mean) * size)
}
