//! When an experiment looks at its results, and what settles an outcome at each look.

use std::f64::consts::{PI, SQRT_2};

use statrs::function::erf::{erfc, erfc_inv};

use super::contrast::{Contrast, Difference, Outcome};
use super::numeric::bisect;
use super::paired::{SIGNIFICANCE, Z_POWER};

const MAX_LOOKS: u32 = 20;
/// The shape of the Wang-Tsiatis boundary: 0 is O'Brien and Fleming's, and 0.5 is Pocock's.
const SHAPE: f64 = 0.15;
/// The constant of the Pampallona-Tsiatis boundary for futility. A larger one stops later.
const FUTILITY: f64 = 2.0;
/// The steps of Simpson's rule. It must be even.
const STEPS: u32 = 60;
/// No boundary's constant is larger.
const MAX_CONSTANT: f64 = 6.0;

/// The test of an experiment, which is fixed before its first trial.
pub(crate) struct Design {
    /// The chance of a false `better` for one variant, and likewise of a false `worse`.
    level: f64,
    /// There is at least one, and the last is at the last round.
    looks: Vec<Look>,
}

/// One test of all the rounds so far. Its boundaries are in standard errors.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    pub round: u32,
    /// A difference of this size is `better` or `worse`.
    decisive: f64,
    /// A difference below this size is unlikely ever to become decisive.
    futile: f64,
}

impl Design {
    /// The design for `comparisons` variants beside the baseline, and up to `repeat` rounds.
    pub fn new(repeat: u32, comparisons: usize, stops_early: bool) -> Self {
        let repeat = repeat.max(1);
        let level = SIGNIFICANCE / comparisons.max(1) as f64;
        let count = if stops_early { repeat.min(MAX_LOOKS) } else { 1 };
        let round = |look: u32| (u64::from(repeat) * u64::from(look)).div_ceil(count.into()) as u32;
        let looks = |constant: f64| {
            Vec::from_iter((1..=count).map(round).map(|round| {
                let share = f64::from(round) / f64::from(repeat);
                let scale = share.powf(SHAPE - 0.5);
                let futile = (constant + FUTILITY) * share.sqrt() - FUTILITY * scale;
                Look { round, decisive: constant * scale, futile }
            }))
        };
        let constant = match count {
            1 => SQRT_2 * erfc_inv(2.0 * level),
            _ => MAX_CONSTANT * bisect(|at| chance_of_crossing(&looks(MAX_CONSTANT * at)) <= level),
        };
        Self { level, looks: looks(constant) }
    }

    /// The design of one comparison of two finished runs.
    pub fn single() -> Self {
        Self::new(1, 1, false)
    }

    pub fn looks(&self) -> &[Look] {
        &self.looks
    }

    pub fn last_look(&self) -> Look {
        self.looks[self.looks.len() - 1]
    }

    pub fn stops_early(&self) -> bool {
        self.looks.len() > 1
    }

    /// The outcome that this look settles, or `None` if more rounds are needed.
    pub fn judge(&self, look: Look, contrast: &Contrast<'_>) -> Option<Outcome> {
        // The boundary rests on a normal approximation, so the exact test must agree.
        let outcome = match !self.stops_early() || contrast.z() >= look.decisive {
            true => contrast.outcome(self.level),
            false => Outcome::Inconclusive,
        };
        let is_last = look.round == self.last_look().round;
        (outcome != Outcome::Inconclusive || is_last || contrast.z() < look.futile)
            .then_some(outcome)
    }

    /// The interval has the last boundary for its width, which allows for the earlier looks.
    pub fn difference(&self, contrast: &Contrast<'_>, outcome: Outcome) -> Difference {
        contrast.difference(self.last_look().decisive, outcome)
    }

    /// The change that all the rounds detect four times in five, however noisy the tasks are.
    /// `None` if even the largest would be missed more often.
    pub fn detectable_change(&self, tasks: usize) -> Option<f64> {
        let last = self.last_look();
        let samples = tasks as f64 * f64::from(last.round);
        let change = (last.decisive + Z_POWER) * (0.5 / samples).sqrt() + 1.0 / samples;
        (change <= 1.0).then_some(change)
    }
}

/// The chance that a normal random walk leaves the boundaries upwards at some look. Stops for
/// futility are left out, so they can only lower it.
fn chance_of_crossing(looks: &[Look]) -> f64 {
    // Where the walks that are still inside may be, each place with its chance.
    let mut inside: Vec<(f64, f64)> = vec![(0.0, 1.0)];
    let mut crossed = 0.0;
    let mut previous = 0;
    for look in looks {
        let spread = f64::from(look.round - previous).sqrt();
        let bound = look.decisive * f64::from(look.round).sqrt();
        let above =
            |&(at, chance): &(f64, f64)| chance * erfc((bound - at) / spread / SQRT_2) / 2.0;
        crossed += inside.iter().map(above).sum::<f64>();
        let width = 2.0 * bound / f64::from(STEPS);
        let node = |step: u32| {
            let to = f64::from(step) * width - bound;
            let weight = if step.is_multiple_of(STEPS) { 1.0 } else { f64::from(2 + step % 2 * 2) };
            let reaching =
                |&(at, chance): &(f64, f64)| chance * (-((to - at) / spread).powi(2) / 2.0).exp();
            let density = inside.iter().map(reaching).sum::<f64>() / (spread * (2.0 * PI).sqrt());
            (to, density * weight * width / 3.0)
        };
        inside = (0..=STEPS).map(node).collect();
        previous = look.round;
    }
    crossed
}

#[cfg(test)]
#[allow(clippy::print_stdout, reason = "the docs quote what the simulations print")]
mod tests {
    use super::super::paired_scores::ScorePair;
    use super::*;

    /// Shares of the simulated experiments, and of their trials.
    #[derive(Debug, Default)]
    struct Shares {
        worse: f64,
        better: f64,
        trials: f64,
        /// The interval holds the true change.
        covered: f64,
    }

    /// 30 tasks: 12 that pass at 95%, 12 at 60% and 6 at 10%. Their mean is 64%.
    fn mixed_suite() -> Vec<f64> {
        [[0.95; 12].as_slice(), &[0.6; 12], &[0.1; 6]].concat()
    }

    /// Each task loses the same share of its passes or, for a rise, of its failures.
    fn changed(chances: &[f64], change: f64) -> Vec<f64> {
        let rate = chances.iter().sum::<f64>() / chances.len() as f64;
        let share =
            |chance: f64| if change < 0.0 { chance / rate } else { (1.0 - chance) / (1.0 - rate) };
        chances.iter().map(|&chance| chance + change * share(chance)).collect()
    }

    fn simulate(design: &Design, chances: &[f64], change: f64, experiments: u32) -> Shares {
        let new_chances = changed(chances, change);
        let mut random = fastrand::Rng::with_seed(1);
        let mut shares = Shares::default();
        let each = 1.0 / f64::from(experiments);
        for _ in 0..experiments {
            let empty = |_| ScorePair { base: Vec::new(), new: Vec::new() };
            let mut pairs = Vec::from_iter(chances.iter().map(empty));
            for &look in design.looks() {
                for (task, pair) in pairs.iter_mut().enumerate() {
                    let rounds = look.round as usize;
                    pair.base.resize_with(rounds, || f64::from(random.f64() < chances[task]));
                    pair.new.resize_with(rounds, || f64::from(random.f64() < new_chances[task]));
                }
                let contrast = Contrast::of(&pairs).unwrap();
                let Some(outcome) = design.judge(look, &contrast) else { continue };
                let Difference { low, high, .. } = design.difference(&contrast, outcome);
                shares.worse += each * f64::from(outcome == Outcome::Worse);
                shares.better += each * f64::from(outcome == Outcome::Better);
                shares.covered += each * f64::from((low..=high).contains(&change));
                shares.trials += each * f64::from(look.round) / f64::from(design.last_look().round);
                break;
            }
        }
        println!("{} looks, change {change:+.3}: {shares:.3?}", design.looks().len());
        assert!(shares.covered >= 0.9, "{shares:?}");
        shares
    }

    fn ten_rounds() -> Design {
        Design::new(10, 1, true)
    }

    #[test]
    fn an_unchanged_agent_rarely_gets_an_outcome_and_is_stopped_early() {
        let found = simulate(&ten_rounds(), &mixed_suite(), 0.0, 4000);
        assert!(found.worse <= 0.05 && found.better <= 0.05 && found.trials <= 0.7, "{found:?}");
    }

    #[test]
    fn a_drop_of_10_points_is_worse() {
        assert!(simulate(&ten_rounds(), &mixed_suite(), -0.1, 1000).worse >= 0.85);
    }

    #[test]
    fn a_rise_of_10_points_is_better() {
        assert!(simulate(&ten_rounds(), &mixed_suite(), 0.1, 1000).better >= 0.85);
    }

    #[test]
    fn a_drop_of_20_points_takes_few_trials() {
        let found = simulate(&ten_rounds(), &mixed_suite(), -0.2, 1000);
        assert!(found.worse >= 0.99 && found.trials <= 0.4, "{found:?}");
    }

    #[test]
    fn four_variants_share_the_chance_of_a_false_outcome() {
        let design = Design::new(5, 4, true);
        // From 400,000 random walks.
        assert!((design.last_look().decisive - 2.346).abs() < 0.01);
        // So small a share takes many experiments to measure.
        let found = simulate(&design, &mixed_suite(), 0.0, 10_000);
        assert!(found.worse + found.better <= 0.1 / 4.0, "{found:?}");
    }

    #[test]
    fn the_detectable_change_is_found_four_times_in_five_on_the_noisiest_tasks() {
        for design in [ten_rounds(), Design::new(3, 1, false)] {
            let change = design.detectable_change(30).unwrap();
            let found = simulate(&design, &[0.5 + change / 2.0; 30], -change, 500);
            assert!((0.76..0.9).contains(&found.worse), "{found:?}");
        }
        assert_eq!(Design::single().detectable_change(4), None);
    }

    #[test]
    fn the_boundary_agrees_with_random_walks_and_has_at_most_20_looks() {
        assert!((Design::single().last_look().decisive - 1.645).abs() < 0.001);
        // The 95% quantile of the largest scaled value in each of 300,000 random walks.
        assert!((ten_rounds().last_look().decisive - 1.863).abs() < 0.01);
        let long = Design::new(100_000, 19, true);
        let rounds = Vec::from_iter(long.looks().iter().map(|look| look.round));
        assert_eq!(rounds, Vec::from_iter((1..=20).map(|look| look * 5000)));
        assert!((2.79..3.1).contains(&long.last_look().decisive));
    }

    #[test]
    fn scores_between_0_and_1_are_judged_too() {
        let pair = |_| ScorePair { base: vec![0.5, 0.6], new: vec![0.7, 0.8] };
        let pairs = Vec::from_iter((0..6).map(pair));
        let contrast = Contrast::of(&pairs).unwrap();
        let design = Design::new(2, 1, false);
        assert_eq!(design.judge(design.last_look(), &contrast), Some(Outcome::Better));
        let found = design.difference(&contrast, Outcome::Better);
        assert!((found.estimate - 0.2).abs() < 1e-9 && found.low > 0.05, "{found:?}");
    }
}
