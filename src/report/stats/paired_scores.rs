//! A permutation test of whether the mean score dropped. Each task is compared only with itself.

use super::numeric::mean;
use super::paired::SIGNIFICANCE;

/// The most and the fewest shuffles. Between them, the number falls as the trials grow.
const MAX_SHUFFLES: usize = 99_999;
const MIN_SHUFFLES: usize = 1999;
const DRAWS: usize = 5_000_000;
/// A fixed seed makes the same two runs always compare alike.
const SEED: u64 = 1;

/// The scores of one task's samples in the baseline run and in the new run.
pub struct ScorePair {
    pub base: Vec<f64>,
    pub new: Vec<f64>,
}

/// The result of testing whether the mean score dropped between two runs.
#[derive(Clone, Copy, Debug, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScoreTest {
    pub base_mean_score: f64,
    pub new_mean_score: f64,
    /// The chance that an unchanged agent scores this badly, or worse.
    pub p_value: f64,
    pub significant_drop: bool,
}

impl ScoreTest {
    /// Runs the test. Returns `None` if there are no pairs.
    pub(crate) fn of(pairs: &[ScorePair]) -> Option<Self> {
        let of_task = |scores: &[f64]| mean(scores.iter().copied());
        let base_mean_score = mean(pairs.iter().filter_map(|pair| of_task(&pair.base)))?;
        let new_mean_score = mean(pairs.iter().filter_map(|pair| of_task(&pair.new)))?;
        let p_value = p_value(pairs);
        let significant_drop = p_value <= SIGNIFICANCE && new_mean_score < base_mean_score;
        Some(Self { base_mean_score, new_mean_score, p_value, significant_drop })
    }
}

/// If nothing changed, a task's scores fall among its trials of both runs at random. This is the
/// share of such shuffles in which the new run's total is no higher than it was.
fn p_value(pairs: &[ScorePair]) -> f64 {
    let mut observed = 0.0;
    let mut pools = Vec::new();
    for ScorePair { base, new } in pairs {
        let pool = [&base[..], new].concat();
        if pool.iter().any(|score| *score != pool[0]) {
            observed += new.iter().sum::<f64>();
            pools.push((pool, new.len()));
        }
    }
    let draws: usize = pools.iter().map(|(_, drawn)| drawn).sum();
    let shuffles = (DRAWS / draws.max(1)).clamp(MIN_SHUFFLES, MAX_SHUFFLES);
    let mut random = fastrand::Rng::with_seed(SEED);
    // The observed order counts as one shuffle, which keeps false alarms at or below the level.
    let mut as_low = 1;
    for _ in 0..shuffles {
        let mut total = 0.0;
        for (pool, drawn) in &mut pools {
            for index in 0..*drawn {
                let chosen = random.usize(index..pool.len());
                pool.swap(index, chosen);
                total += pool[index];
            }
        }
        as_low += usize::from(total <= observed + 1e-9);
    }
    as_low as f64 / (shuffles + 1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test(tasks: usize, base: &[f64], new: &[f64]) -> ScoreTest {
        let pair = |_| ScorePair { base: base.to_vec(), new: new.to_vec() };
        ScoreTest::of(&Vec::from_iter((0..tasks).map(pair))).unwrap()
    }

    #[test]
    fn the_p_value_is_near_the_exact_one() {
        // One order in 2^5, and one in C(8, 4).
        assert!((test(5, &[0.9], &[0.6]).p_value - 1.0 / 32.0).abs() < 0.003);
        let four = test(1, &[0.9, 0.8, 0.7, 0.6], &[0.5, 0.4, 0.3, 0.2]);
        assert!((four.p_value - 1.0 / 70.0).abs() < 0.002 && four.significant_drop);
    }

    #[test]
    fn too_few_samples_no_change_and_a_rise_are_no_drop() {
        assert!(!test(4, &[0.9], &[0.1]).significant_drop);
        assert_eq!(test(9, &[0.5, 0.5], &[0.5]).p_value, 1.0);
        assert_eq!(test(9, &[0.2], &[0.7]).p_value, 1.0);
    }
}
