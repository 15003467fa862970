//! The difference between two runs in either direction, with its interval.

use schemars::JsonSchema;
use serde::Serialize;

use super::paired::{self, Pair};
use super::paired_scores::{ScorePair, ScoreTest};
use super::score::Score;

/// How a run did against its baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The variant of an experiment with which the others are compared.
    Baseline,
    Better,
    Worse,
    /// Luck can explain the difference. That does not show that there is none.
    #[default]
    Inconclusive,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Baseline => "baseline",
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// The new run's mean minus the baseline's, on the tasks that both have, with a 90% interval.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

/// The samples of two runs, task by task, with the mean difference and its noise.
pub(crate) struct Contrast<'a> {
    pairs: &'a [ScorePair],
    estimate: f64,
    /// The spread of the estimate if each task's samples fell among the two runs at random.
    standard_error: f64,
    /// How far one sample can move the estimate.
    step: f64,
}

impl<'a> Contrast<'a> {
    /// Each pair has a sample of both runs. Returns `None` if there are no pairs.
    pub fn of(pairs: &'a [ScorePair]) -> Option<Self> {
        let mut difference = 0.0;
        let mut variance = 0.0;
        let mut weight = 0.0;
        let mut range: f64 = 0.0;
        for ScorePair { base, new } in pairs {
            // Sums around one of the samples lose no digits where all are nearly the same.
            let origin = *base.first()?;
            let [of_base, of_new] = [base, new].map(|scores| Sums::of(scores, origin));
            let count = of_base.count + of_new.count;
            let squares =
                of_base.squares + of_new.squares - (of_base.sum + of_new.sum).powi(2) / count;
            let inverse_sizes = 1.0 / of_base.count + 1.0 / of_new.count;
            difference += of_new.sum / of_new.count - of_base.sum / of_base.count;
            variance += squares / (count - 1.0) * inverse_sizes;
            weight += inverse_sizes / 2.0;
            range = range.max(of_base.high.max(of_new.high) - of_base.low.min(of_new.low));
        }
        let tasks = pairs.len() as f64;
        // Runs that agree in every sample say nothing of the noise, so the largest is assumed.
        let range = if range > 0.0 { range } else { 1.0 };
        (tasks > 0.0).then(|| Self {
            pairs,
            estimate: if difference.abs() < 1e-9 { 0.0 } else { difference / tasks },
            standard_error: variance.sqrt() / tasks,
            step: range * weight / (tasks * tasks),
        })
    }

    /// The size of the difference, in standard errors.
    pub(super) fn z(&self) -> f64 {
        if self.estimate == 0.0 { 0.0 } else { self.estimate.abs() / self.standard_error }
    }

    /// The chance that an unchanged agent differs this much, or more, in the same direction.
    pub fn p_value(&self) -> f64 {
        let as_drop = |ScorePair { base, new }: &ScorePair| match self.estimate > 0.0 {
            true => ScorePair { base: new.clone(), new: base.clone() },
            false => ScorePair { base: base.clone(), new: new.clone() },
        };
        let pairs = Vec::from_iter(self.pairs.iter().map(as_drop));
        let as_counts = |ScorePair { base, new }: &ScorePair| {
            Some(Pair { base: passes(base)?, new: passes(new)? })
        };
        match pairs.iter().map(as_counts).collect::<Option<Vec<_>>>() {
            Some(counts) => paired::p_value(&counts),
            None => ScoreTest::of(&pairs).map_or(1.0, |test| test.p_value),
        }
    }

    /// The outcome of one test in each direction, each at this level.
    pub(super) fn outcome(&self, level: f64) -> Outcome {
        match self.estimate {
            // Rounding must not decide a p-value that equals the level.
            estimate if estimate == 0.0 || self.p_value() > level + 1e-12 => Outcome::Inconclusive,
            ..0.0 => Outcome::Worse,
            _ => Outcome::Better,
        }
    }

    /// The interval of `critical` standard errors and a continuity correction. The test is exact
    /// and the interval is not, so where they disagree, the interval ends at zero.
    pub(super) fn difference(&self, critical: f64, outcome: Outcome) -> Difference {
        let margin = critical * self.standard_error.max(self.step) + self.step;
        let low = (self.estimate - margin).max(-1.0);
        let high = (self.estimate + margin).min(1.0);
        let (low, high) = match outcome {
            Outcome::Better => (low.max(0.0), high),
            Outcome::Worse => (low, high.min(0.0)),
            Outcome::Baseline | Outcome::Inconclusive => (low.min(0.0), high.max(0.0)),
        };
        Difference { estimate: self.estimate, low, high }
    }
}

/// The sums and extremes of some scores, each less an origin.
#[derive(Default)]
struct Sums {
    count: f64,
    sum: f64,
    squares: f64,
    low: f64,
    high: f64,
}

impl Sums {
    fn of(scores: &[f64], origin: f64) -> Self {
        let mut sums = Self { count: scores.len() as f64, ..Self::default() };
        for &score in scores {
            let offset = score - origin;
            sums.sum += offset;
            sums.squares += offset * offset;
            sums.low = sums.low.min(offset);
            sums.high = sums.high.max(offset);
        }
        sums
    }
}

/// The scores as a count of passes, if each is 0 or 1.
fn passes(scores: &[f64]) -> Option<Score> {
    let count = |wanted: f64| scores.iter().filter(|score| **score == wanted).count();
    let passes = count(1.0);
    let score = Score::new(u32::try_from(passes).ok()?, u32::try_from(scores.len()).ok()?);
    score.filter(|_| passes + count(0.0) == scores.len())
}
