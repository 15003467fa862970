//! Computes `experiment.json`. The experiment's other reports show the same figures.

use schemars::JsonSchema;
use serde::Serialize;

use super::finding::Finding;
use super::runs::Experiment;
use crate::record::{SCHEMA_VERSION, Shard, Verdict};
use crate::report::comparison::{ComparedRun, Comparison, TaskChange};
use crate::report::counts::Counts;
use crate::report::gates::{Gate, Gates};
use crate::report::run::Run;
use crate::report::stats::{Design, Difference, Interval, Outcome};
use crate::report::summary::Summary;
use crate::text::count;

/// The outcomes and figures of an experiment, as stored in `experiment.json`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExperimentSummary {
    pub schema_version: u32,
    pub nano_version: String,
    pub started_at: String,
    /// `fail` if a variant is worse or a gate is broken, and `error` for ERRORs that no gate allows.
    pub verdict: Verdict,
    /// What the outcomes and differences are about.
    pub measure: Measure,
    pub tasks: usize,
    /// With `stopEarly`, this is a maximum.
    pub repeat: u32,
    pub stop_early: bool,
    #[schemars(with = "Option<std::collections::BTreeMap<String, u32>>")]
    pub shard: Option<Shard>,
    /// The change that all the repeats detect four times in five, however noisy the tasks are.
    pub detectable_change: Option<f64>,
    /// All that was billed. Null if a price is unknown.
    pub cost_usd: Option<f64>,
    /// The baseline comes first.
    pub variants: Vec<VariantSummary>,
    /// What a reader must know before trusting the outcomes.
    pub notes: Vec<String>,
}

/// The figure by which variants are judged.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Measure {
    PassRate,
    /// Used if a task has graders.
    MeanScore,
}

/// The outcome and the figures of one variant.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VariantSummary {
    /// Also the name of its run's folder.
    pub name: String,
    pub outcome: Outcome,
    pub pass_rate: Option<f64>,
    /// The pass rate's 95% interval.
    pub interval: Option<Interval>,
    pub mean_score: Option<f64>,
    /// The measure minus the baseline's, over the same tasks and rounds.
    pub difference: Option<Difference>,
    /// The repeats that it has: fewer than `repeat` if it was stopped early.
    pub rounds: u32,
    pub trials: Counts,
    /// All that was billed for it, including ERRORs and the attempts that `--resume` replaced.
    pub cost_usd: Option<f64>,
    pub cost_usd_per_trial: Option<f64>,
    /// The cost of a trial, divided by the pass rate.
    pub cost_usd_per_solved: Option<f64>,
    pub mean_turns: Option<f64>,
    pub mean_duration_ms: Option<f64>,
    pub model: String,
    /// Its flags that not every variant has, each with its value.
    pub distinct_flags: Vec<String>,
    /// The configuration files that differ from the baseline's, if both have `--config`.
    pub changed_config: Vec<String>,
    /// The tasks whose pass rate differs from the baseline's, the largest drop first.
    pub changed: Vec<TaskChange>,
    pub gates: Vec<Gate>,
}

impl ExperimentSummary {
    /// `of_runs` has the summary of each variant's own run.
    pub(super) fn of(experiment: &Experiment, of_runs: Vec<Summary<'_>>, gates: &Gates) -> Self {
        let Experiment { plan, runs, .. } = experiment;
        let base = &runs[0];
        let design = Design::new(plan.repeat, runs.len() - 1, plan.stop_early);
        let has_graders = of_runs.iter().any(|summary| !summary.graders.is_empty());
        let mut variants = Vec::new();
        for (index, summary) in of_runs.into_iter().enumerate() {
            let run = &runs[index];
            let mut variant = VariantSummary::of(&plan.variants[index], run, &summary);
            variant.distinct_flags = distinct_flags(run, runs);
            if index > 0 {
                // The baseline is not on trial, so only its ERRORs count.
                variant.gates = summary.gates;
                variant.gates.retain(|gate| gate.name != "--max-errors");
                variant.compare(&design, base, run, gates);
            }
            if variant.trials.errors > 0 {
                variant.gates.push(Gate::errors(&variant.trials, gates.max_errors.unwrap_or(0)));
            }
            variants.push(variant);
        }
        let mut summary = Self {
            schema_version: SCHEMA_VERSION,
            nano_version: base.info.nano_version.clone(),
            started_at: base.info.started_at.clone(),
            verdict: variants.iter().map(VariantSummary::verdict).max().unwrap_or(Verdict::Pass),
            measure: if has_graders { Measure::MeanScore } else { Measure::PassRate },
            tasks: base.tasks.len(),
            repeat: plan.repeat,
            stop_early: plan.stop_early,
            shard: base.info.shard,
            detectable_change: design.detectable_change(base.tasks.len()),
            cost_usd: variants.iter().map(|variant| variant.cost_usd).sum(),
            variants,
            notes: Vec::new(),
        };
        summary.notes = summary.notes(runs);
        summary
    }

    /// The shard, if this is only a part of an experiment and so has no outcomes.
    pub(super) fn unjudged_shard(&self) -> Option<Shard> {
        self.shard.filter(|shard| shard.total > 1)
    }

    fn notes(&self, runs: &[Run]) -> Vec<String> {
        let base = &self.variants[0];
        let mut notes = Vec::new();
        for (variant, run) in self.variants.iter().zip(runs).skip(1) {
            let name = &variant.name;
            if run.info.settings_hash == runs[0].info.settings_hash {
                notes.push(format!(
                    "{name} has the same settings and configuration as {}, so any difference is luck",
                    base.name
                ));
            }
            if self.stop_early && variant.rounds < base.rounds {
                let rounds = count(variant.rounds, "round");
                notes.push(format!("{name} is compared with the first {rounds} of {}", base.name));
            }
        }
        let unfinished: u32 = self.variants.iter().map(|variant| variant.trials.unfinished).sum();
        let general = [
            (unfinished > 0).then(|| {
                let trials = count(unfinished, "trial");
                format!("{trials} never started or left no result; `--resume` runs those")
            }),
            self.unjudged_shard().map(|Shard { index, total }| {
                format!("this is shard {index} of {total}; `nano report` merges and judges them")
            }),
            runs.iter().any(Run::has_replays).then(|| {
                "the model's turns were replayed, so they cannot react to a variant".to_owned()
            }),
            runs.iter()
                .any(|run| run.tier().contains("none"))
                .then(|| "there was no sandbox, so an agent could reach the answers".to_owned()),
        ];
        notes.extend(general.into_iter().flatten());
        notes
    }
}

impl VariantSummary {
    fn of(name: &str, run: &Run, summary: &Summary<'_>) -> Self {
        let means = ComparedRun::of(run, run.tasks.iter().filter(|task| task.score().is_some()));
        Self {
            name: name.to_owned(),
            outcome: Outcome::Baseline,
            pass_rate: summary.pass_rate,
            interval: summary.interval,
            mean_score: summary.mean_score,
            difference: None,
            rounds: run.trials().map(|trial| trial.number).max().unwrap_or(0),
            trials: summary.trials,
            cost_usd: summary.usage.cost_usd,
            cost_usd_per_trial: means.cost_usd_per_trial,
            cost_usd_per_solved: means.cost_usd_per_solved,
            mean_turns: means.mean_turns,
            mean_duration_ms: means.mean_duration_ms,
            model: means.model,
            distinct_flags: Vec::new(),
            changed_config: Vec::new(),
            changed: Vec::new(),
            gates: Vec::new(),
        }
    }

    fn compare(&mut self, design: &Design, base: &Run, run: &Run, gates: &Gates) {
        let finding = Finding::of(design, base, run);
        self.outcome = finding.outcome;
        self.difference = finding.difference;
        let comparison = Comparison::of(base, run);
        if run.info.shard.is_none_or(|shard| shard.total == 1) {
            self.gates.extend(gates.max_cost_increase.map(|max| Gate::cost(&comparison, max)));
        }
        self.changed = comparison.changed;
        self.changed_config = comparison.changed_config;
    }

    pub fn verdict(&self) -> Verdict {
        let own = match self.outcome {
            Outcome::Worse => Verdict::Fail,
            Outcome::Inconclusive if self.difference.is_none() && self.trials.planned > 0 => {
                Verdict::Error
            }
            _ => Verdict::Pass,
        };
        self.gates.iter().map(|gate| gate.verdict).fold(own, Verdict::max)
    }
}

fn distinct_flags(run: &Run, all: &[Run]) -> Vec<String> {
    let others = Vec::from_iter(all.iter().map(flags));
    let mut own = flags(run);
    own.retain(|flag| !others.iter().all(|other| other.contains(flag)));
    own
}

/// Each flag with its value. `--config` has the name that the user gave, and not a commit's id.
fn flags(run: &Run) -> Vec<String> {
    let with_values = run.info.flags.chunk_by(|_, next| !next.starts_with("--"));
    let show = |words: &[String]| match &run.info.config {
        Some(config) if words[0] == "--config" => format!("--config {}", config.source),
        _ => words.join(" "),
    };
    with_values.map(show).collect()
}
