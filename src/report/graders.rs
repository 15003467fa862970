//! Adds up and formats the scores that graders gave.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::figures::{percent, score};
use crate::record::{Grade, GraderKind};
use crate::text::{count, one_line};

const NAME_WIDTH: usize = 100;
const REASON_WIDTH: usize = 600;

/// The totals of each grader, by name and kind.
#[derive(Default)]
pub(super) struct GraderTotals(BTreeMap<(String, GraderKind), Totals>);

#[derive(Default)]
struct Totals {
    trials: u32,
    passed: u32,
    score: f64,
}

/// How the trials that passed or failed did on the graders of one name.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GraderSummary {
    pub name: String,
    pub kind: GraderKind,
    /// The trials to which it gave a score.
    pub trials: u32,
    /// The share of those trials with a full score. Null if there are none.
    pub pass_rate: Option<f64>,
    pub mean_score: Option<f64>,
}

impl GraderTotals {
    pub fn add(&mut self, grades: &[Grade]) {
        for grade in grades {
            let totals = self.0.entry((grade.name.clone(), grade.kind)).or_default();
            if let Some(score) = grade.score {
                totals.trials += 1;
                totals.passed += u32::from(!grade.falls_short());
                totals.score += score;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One summary for each grader, with the lowest pass rate first.
    pub fn summaries(&self) -> Vec<GraderSummary> {
        let mut all = Vec::from_iter(self.0.iter().map(|((name, kind), totals)| {
            let mean = |sum: f64| (totals.trials > 0).then(|| sum / f64::from(totals.trials));
            GraderSummary {
                name: name.clone(),
                kind: *kind,
                trials: totals.trials,
                pass_rate: mean(totals.passed.into()),
                mean_score: mean(totals.score),
            }
        }));
        let rank = |grader: &GraderSummary| grader.pass_rate.unwrap_or(f64::INFINITY);
        all.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        all
    }
}

impl GraderSummary {
    /// Formats the figures, as in `50% of 4 trials passed, mean score 0.75`.
    pub(crate) fn figures(&self) -> String {
        let Some((rate, mean)) = self.pass_rate.zip(self.mean_score) else {
            return "gave no score".to_owned();
        };
        let mut text = format!("{} of {} passed", percent(rate), count(self.trials, "trial"));
        if score(mean) != score(rate) {
            text += &format!(", mean score {}", score(mean));
        }
        text
    }
}

/// Formats a grade as one line that is escaped for logs: `lint: 0 (weight 2), it exited 1`.
pub(crate) fn grade_line(grade: &Grade) -> String {
    let Grade { name, weight, reason, .. } = grade;
    let given = grade.score.map_or_else(|| "no score".to_owned(), score);
    let weight = if *weight == 1.0 { String::new() } else { format!(" (weight {weight})") };
    format!("{}: {given}{weight}, {}", one_line(name, NAME_WIDTH), one_line(reason, REASON_WIDTH))
}
