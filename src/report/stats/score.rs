//! One task's score, and the pass@k and pass^k estimates that follow from it.

/// How many of a task's independent samples passed. There is at least one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Score {
    pub(super) passes: u32,
    pub(super) samples: u32,
}

impl Score {
    /// Returns `None` if there are no samples, or more passes than samples.
    pub fn new(passes: u32, samples: u32) -> Option<Self> {
        (samples > 0 && passes <= samples).then_some(Self { passes, samples })
    }

    pub fn samples(self) -> u32 {
        self.samples
    }

    /// A 1 for each pass, and a 0 for each other sample.
    pub(crate) fn values(self) -> Vec<f64> {
        (0..self.samples).map(|sample| f64::from(sample < self.passes)).collect()
    }

    pub fn rate(self) -> f64 {
        f64::from(self.passes) / f64::from(self.samples)
    }

    /// Estimates pass@k, the chance that at least one of `k` tries passes, without bias. Returns
    /// `None` with fewer than `k` samples.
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
