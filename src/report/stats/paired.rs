//! An exact test of whether the pass rate dropped. Each task is compared only with itself.

use statrs::function::factorial::ln_binomial;

use super::numeric::{bisect, mean};
use super::score::Score;

/// The one-sided significance level: the maximum chance of reporting a drop when nothing changed.
pub(super) const SIGNIFICANCE: f64 = 0.05;
/// The normal quantiles of 1 - [`SIGNIFICANCE`], and of a power of 80%.
const Z_SIGNIFICANCE: f64 = 1.644_853_626_951_472;
pub(super) const Z_POWER: f64 = 0.841_621_233_572_914;
/// Outcomes less likely than this are ignored. That keeps large suites fast, and changes no p-value
/// that matters.
const NEGLIGIBLE: f64 = 1e-30;

/// The scores of one task in the baseline run and in the new run.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub base: Score,
    pub new: Score,
}

/// The result of testing whether the pass rate dropped between two runs.
#[derive(Clone, Copy, Debug, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairedTest {
    pub base_pass_rate: f64,
    pub new_pass_rate: f64,
    /// The chance that an unchanged agent does this badly, or worse.
    pub p_value: f64,
    pub significant_drop: bool,
    /// The smallest drop in the pass rate that this many trials detect four times in five. Null if
    /// even a drop to zero would be missed more often.
    pub detectable_drop: Option<f64>,
}

impl PairedTest {
    /// Runs the test. Returns `None` if there are no pairs.
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        let base_pass_rate = mean(pairs.iter().map(|pair| pair.base.rate()))?;
        let new_pass_rate = mean(pairs.iter().map(|pair| pair.new.rate()))?;
        let p_value = p_value(pairs);
        let detected = |loss| has_power(pairs, loss);
        Some(Self {
            base_pass_rate,
            new_pass_rate,
            p_value,
            // Rounding must not decide a p-value of exactly 1/20, which 3/3 against 0/3 has.
            significant_drop: p_value <= SIGNIFICANCE + 1e-12 && new_pass_rate < base_pass_rate,
            detectable_drop: detected(1.0).then(|| bisect(detected) * base_pass_rate),
        })
    }
}

/// If nothing changed, a task's passes fall among its trials of both runs at random. This is the
/// chance that the new run then gets no more passes in all than it did.
pub(super) fn p_value(pairs: &[Pair]) -> f64 {
    let observed: u64 = pairs.iter().map(|pair| u64::from(pair.new.passes)).sum();
    let certain = Distribution { first: 0, chances: vec![1.0] };
    let total =
        pairs.iter().fold(certain, |total, pair| total.plus(&Distribution::of_new_passes(pair)));
    let outcomes = (total.first..=observed).zip(total.chances);
    outcomes.map(|(_, chance)| chance).sum::<f64>().clamp(NEGLIGIBLE, 1.0)
}

/// The distribution of a count: the chances that it is `first`, `first + 1`, and so on.
struct Distribution {
    first: u64,
    chances: Vec<f64>,
}

impl Distribution {
    /// The hypergeometric distribution.
    fn of_new_passes(Pair { base, new }: &Pair) -> Self {
        let passes = u64::from(base.passes) + u64::from(new.passes);
        let base = u64::from(base.samples);
        let new = u64::from(new.samples);
        let all_ways = ln_binomial(base + new, passes);
        let chance = |k| (ln_binomial(new, k) + ln_binomial(base, passes - k) - all_ways).exp();
        let first = passes.saturating_sub(base);
        Self { first, chances: (first..=passes.min(new)).map(chance).collect() }.trimmed()
    }

    /// The distribution of the sum of two independent counts.
    fn plus(self, other: &Self) -> Self {
        let first = self.first + other.first;
        if other.chances.len() == 1 {
            return Self { first, ..self };
        }
        let mut chances = vec![0.0; self.chances.len() + other.chances.len() - 1];
        for (shift, weight) in other.chances.iter().enumerate() {
            for (sum, chance) in chances[shift..].iter_mut().zip(&self.chances) {
                *sum += chance * weight;
            }
        }
        Self { first, chances }.trimmed()
    }

    fn trimmed(mut self) -> Self {
        let matters = |chance: &f64| *chance > NEGLIGIBLE;
        self.chances.truncate(self.chances.iter().rposition(matters).map_or(1, |last| last + 1));
        let unlikely = self.chances.iter().position(matters).unwrap_or(0);
        self.chances.drain(..unlikely);
        Self { first: self.first + unlikely as u64, ..self }
    }
}

/// Whether the test fires four times in five if the share `loss` of the baseline's passes is lost.
/// A normal approximation, with a continuity correction, to the new run's shortfall of passes.
fn has_power(pairs: &[Pair], loss: f64) -> bool {
    let kept = 1.0 - loss;
    let mut shortfall = 0.0;
    let mut variance = 0.0;
    let mut null_variance = 0.0;
    for pair in pairs {
        let n = f64::from(pair.base.samples);
        let m = f64::from(pair.new.samples);
        let weight = n * m / (n + m);
        let rate = pair.base.rate();
        let rate_squared = rate - noise(pair);
        // The chances that one trial passes and another fails, by the runs that they are in.
        let in_base = rate - rate_squared;
        let in_new = kept * rate - kept * kept * rate_squared;
        let across = rate + kept * rate - 2.0 * kept * rate_squared;
        let discordant = n * (n - 1.0) * in_base + m * (m - 1.0) * in_new + n * m * across;
        shortfall += weight * loss * rate;
        variance += weight * weight * (in_base / n + in_new / m);
        null_variance += weight * discordant / ((n + m) * (n + m - 1.0));
    }
    let spread = |variance: f64| variance.max(0.0).sqrt();
    shortfall - 0.5 >= Z_SIGNIFICANCE * spread(null_variance) + Z_POWER * spread(variance)
}

/// Estimates p(1 - p) of a task in a way that a real drop does not inflate: from the baseline's
/// repeats, or without any, from whether the task got better.
fn noise(Pair { base, new }: &Pair) -> f64 {
    match base.pass_all(2) {
        Some(rate_squared) => base.rate() - rate_squared,
        None => (1.0 - base.rate()) * new.rate(),
    }
}
