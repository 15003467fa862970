//! The sentences and the table that the console, `summary.md` and the page share.
//!
//! They hold no text from a task or a model, and variants' names are plain, so none needs escaping.

use super::summary::{ExperimentSummary, Measure, VariantSummary};
use crate::record::Shard;
use crate::report::figures::{
    duration, known_dollars, one_decimal, percent, points, score, signed_points, signed_score,
};
use crate::report::stats::{Difference, Outcome};
use crate::text::count;

impl ExperimentSummary {
    /// The answer in a few words, as in `head is better than base`.
    pub fn headline(&self) -> String {
        let [base, others @ ..] = &self.variants[..] else { return String::new() };
        if let [only] = others {
            return self.answer(only);
        }
        if let Some(shard) = self.unjudged_shard() {
            return format!("against {}: {}", base.name, not_judged(shard));
        }
        let tally = [Outcome::Better, Outcome::Worse, Outcome::Inconclusive].map(|outcome| {
            (others.iter().filter(|variant| variant.outcome == outcome).count(), outcome)
        });
        let parts = tally.iter().filter(|(number, _)| *number > 0);
        let parts = Vec::from_iter(parts.map(|(number, outcome)| format!("{number} {outcome}")));
        format!("against {}: {}", base.name, parts.join(", "))
    }

    /// One variant's outcome with its evidence, in a sentence without a full stop.
    pub fn conclusion(&self, variant: &VariantSummary) -> String {
        let answer = self.answer(variant);
        let Some(Difference { estimate, low, high }) = self.difference(variant) else {
            return answer;
        };
        let (measure, size) = match self.measure {
            Measure::PassRate => ("pass rate", points(estimate)),
            Measure::MeanScore => ("mean score", score(estimate.abs())),
        };
        let change = match estimate {
            ..0.0 => format!("down {size}"),
            estimate if estimate > 0.0 => format!("up {size}"),
            _ => "the same".to_owned(),
        };
        let [low, high] = [low, high].map(|end| self.signed(end));
        format!("{answer}: the {measure} is {change} (90% interval {low} to {high})")
    }

    /// What was run, as in `30 tasks, 240 trials (stopped early, of 600), $11.50`.
    pub fn totals(&self) -> String {
        let trials: usize = self.variants.iter().map(|it| it.trials.planned as usize).sum();
        let mut text = format!("{}, {}", count(self.tasks, "task"), count(trials, "trial"));
        if self.stop_early && self.variants.iter().any(|variant| variant.rounds < self.repeat) {
            let most = self.tasks * self.variants.len() * self.repeat as usize;
            text += &format!(" (stopped early, of at most {most})");
        }
        match self.cost_usd {
            Some(cost) if cost > 0.0 => format!("{text}, {}", known_dollars(cost)),
            _ => text,
        }
    }

    /// A row of headings, and a row for each variant.
    pub fn table(&self) -> Vec<Vec<String>> {
        let has_scores = self.measure == Measure::MeanScore;
        let cell = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let cost = |amount: Option<f64>| cell(amount.map(known_dollars));
        let mut headings = vec!["variant", "outcome", "pass rate"];
        headings.extend(has_scores.then_some("mean score"));
        headings.extend(["change (90% interval)", "cost a trial", "cost a solve", "turns", "time"]);
        let mut rows = vec![Vec::from_iter(headings.into_iter().map(str::to_owned))];
        for variant in &self.variants {
            let mut row = vec![variant.name.clone(), self.outcome(variant)];
            row.push(cell(variant.pass_rate.map(percent)));
            row.extend(has_scores.then(|| cell(variant.mean_score.map(score))));
            row.extend([
                cell(self.difference(variant).map(|Difference { estimate, low, high }| {
                    let [estimate, low, high] = [estimate, low, high].map(|it| self.signed(it));
                    format!("{estimate} ({low} to {high})")
                })),
                cost(variant.cost_usd_per_trial),
                cost(variant.cost_usd_per_solved),
                cell(variant.mean_turns.map(one_decimal)),
                cell(variant.mean_duration_ms.map(|millis| duration(millis as u64))),
            ]);
            rows.push(row);
        }
        rows
    }

    fn signed(&self, change: f64) -> String {
        match self.measure {
            Measure::PassRate => signed_points(change),
            Measure::MeanScore => signed_score(change),
        }
    }

    /// A variant's outcome, as a table shows it.
    pub(super) fn outcome(&self, variant: &VariantSummary) -> String {
        match variant.outcome {
            Outcome::Inconclusive if self.unjudged_shard().is_some() => "not judged".to_owned(),
            outcome => outcome.to_string(),
        }
    }

    /// A shard shows none, since its interval would be read as an outcome.
    fn difference(&self, variant: &VariantSummary) -> Option<Difference> {
        variant.difference.filter(|_| self.unjudged_shard().is_none())
    }

    fn answer(&self, variant: &VariantSummary) -> String {
        let name = &variant.name;
        let baseline = &self.variants[0].name;
        let shard = self.unjudged_shard();
        // A shard may have no tasks, and that is no fault.
        let is_empty_shard = shard.is_some() && variant.trials.planned == 0;
        match variant.outcome {
            Outcome::Baseline => format!("{name} is the baseline"),
            Outcome::Better | Outcome::Worse => {
                format!("{name} is {} than {baseline}", variant.outcome)
            }
            Outcome::Inconclusive if variant.difference.is_none() && !is_empty_shard => {
                format!("no task passed or failed in both {name} and {baseline}")
            }
            Outcome::Inconclusive => {
                let outcome = shard.map_or_else(|| variant.outcome.to_string(), not_judged);
                format!("{name} against {baseline} is {outcome}")
            }
        }
    }
}

fn not_judged(Shard { index, total }: Shard) -> String {
    format!("not judged (shard {index} of {total})")
}
