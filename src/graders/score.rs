//! Combines the scores of a trial's graders into the trial's score.

use crate::record::Grade;
use crate::report::figures::{self, some_of};
use crate::task::Grader;
use crate::text;

const MAX_REASON_BYTES: usize = 2000;
/// A score keeps twelve decimal places.
const SCALE: f64 = 1e12;

/// A grader's score with its reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// `None` if the grader gave no score.
    pub score: Option<f64>,
    pub reason: String,
}

impl Mark {
    pub fn pass_if(passed: bool, reason: impl Into<String>) -> Self {
        Self { score: Some(f64::from(passed)), reason: reason.into() }
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { score: None, reason: reason.into() }
    }

    pub fn into_grade(self, grader: &Grader) -> Grade {
        Grade {
            name: grader.name.clone(),
            kind: grader.kind(),
            score: self.score,
            weight: grader.weight,
            reason: text::clip(&self.reason, MAX_REASON_BYTES).into_owned(),
        }
    }
}

/// The score of a trial whose oracle did not fail.
pub struct Scorecard {
    pub score: f64,
    /// Why the score is too low for a PASS, in one line.
    pub shortfall: Option<String>,
}

impl Scorecard {
    /// A grader with no score counts as met. Only `nano check` leaves one out of a passing trial.
    pub fn of(grades: &[Grade], pass_score: f64) -> Self {
        let score = mean_score(grades, 1.0);
        let shortfall = (!reaches(score, pass_score)).then(|| {
            let unmet = grades.iter().filter(|grade| grade.weight > 0.0 && grade.falls_short());
            let names = Vec::from_iter(unmet.map(|grade| &grade.name));
            let [shown, needed] = figures::distinct_scores(score, pass_score);
            format!("the score {shown} is below {needed}; not met: {}", some_of(&names))
        });
        Self { score, shortfall }
    }
}

/// The weighted mean of `grades`, in which a grade with no score counts as `missing`.
pub fn mean_score(grades: &[Grade], missing: f64) -> f64 {
    let total: f64 = grades.iter().map(|grade| grade.weight).sum();
    let earned: f64 =
        grades.iter().map(|grade| grade.weight * grade.score.unwrap_or(missing)).sum();
    if earned >= total {
        return 1.0;
    }
    // Rounding gives 0.85 for 0.8500000000000001. Only full scores may give 1.
    (earned / total * SCALE).round().min(SCALE - 1.0) / SCALE
}

/// A `pass_score` may have more digits than a score keeps.
pub fn reaches(score: f64, pass_score: f64) -> bool {
    score >= pass_score || (pass_score < 1.0 && score >= (pass_score * SCALE).round() / SCALE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::GraderKind;

    fn grades(scores: &[(f64, f64)]) -> Vec<Grade> {
        let grade = |(number, &(score, weight)): (usize, &(f64, f64))| Grade {
            name: format!("g{number}"),
            kind: GraderKind::Run,
            score: Some(score),
            weight,
            reason: String::new(),
        };
        scores.iter().enumerate().map(grade).collect()
    }

    #[test]
    fn a_rounding_error_does_not_decide_a_verdict() {
        let card = Scorecard::of(&grades(&[(1.0, 0.1), (1.0, 0.7), (0.0, 0.2)]), 0.8);
        assert!(card.score == 0.8 && card.shortfall.is_none());
        let card = Scorecard::of(&grades(&[(1.0, 1e6), (0.0, 1e-6)]), 1.0);
        assert!(card.shortfall.is_some_and(|reason| reason.ends_with("not met: g1")));
    }

    #[test]
    fn full_scores_always_give_1_and_any_scores_stay_in_range() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..500 {
            let weights = Vec::from_iter((0..random.usize(1..9)).map(|_| random.f64() * 10.0));
            let full = Vec::from_iter(weights.iter().map(|&weight| (1.0, weight)));
            assert_eq!(mean_score(&grades(&full), 0.0), 1.0);
            let any = Vec::from_iter(weights.iter().map(|&weight| (random.f64(), weight)));
            assert!((0.0..=1.0).contains(&mean_score(&grades(&any), 0.0)));
        }
    }
}
