//! The statistics, as pure functions of counts. `docs/statistics.md` gives the reasoning.

mod interval;
mod paired;

pub use interval::{Interval, interval};
pub use paired::{Pair, PairedTest};

/// The independent samples of one task: at least one, of which some passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Score {
    passes: u32,
    samples: u32,
}

impl Score {
    pub fn new(passes: u32, samples: u32) -> Option<Self> {
        (samples > 0 && passes <= samples).then_some(Self { passes, samples })
    }

    pub fn samples(self) -> u32 {
        self.samples
    }

    pub fn rate(self) -> f64 {
        f64::from(self.passes) / f64::from(self.samples)
    }

    /// pass@k: the unbiased chance that at least one of `k` tries passes. It takes `k` samples.
    pub fn pass_at(self, k: u32) -> Option<f64> {
        let failures = Self { passes: self.samples - self.passes, ..self };
        failures.pass_all(k).map(|all_fail| 1.0 - all_fail)
    }

    /// pass^k: the unbiased chance that all of `k` tries pass, C(passes, k) / C(samples, k).
    pub fn pass_all(self, k: u32) -> Option<f64> {
        let draw =
            |drawn| f64::from(self.passes.saturating_sub(drawn)) / f64::from(self.samples - drawn);
        (k <= self.samples).then(|| (0..k).map(draw).product())
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{}/{}", self.passes, self.samples))
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The point of 0 to 1 at which `reached` turns true, and stays so.
fn threshold(reached: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..30 {
        let middle = f64::midpoint(low, high);
        if reached(middle) { high = middle } else { low = middle }
    }
    high
}
