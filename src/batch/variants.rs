//! Running the variants of an experiment in turns, on one pool of workers.

use std::collections::HashMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use super::loaded_tasks::LoadedTasks;
use super::plan::RunPlan;
use super::pool::{self, Job};
use super::schedule::{self, SharedObserver, TrialKey};
use crate::problem::Problem;
use crate::record::{Failure, TrialResult};
use crate::report::Run;
use crate::report::experiment::Finding;
use crate::report::stats::Design;
use crate::trial::RunContext;

/// One run of an experiment. All have the same tasks, and their contexts share one interrupt.
pub(crate) struct Variant {
    pub plan: RunPlan,
    pub context: Arc<RunContext>,
    pub observer: SharedObserver,
}

/// What happens in an experiment, apart from the events of its trials.
pub(crate) enum VariantEvent<'a> {
    /// A trial has its result, perhaps from before the experiment was resumed.
    Finished { variant: usize, result: &'a TrialResult, reused: bool },
    /// A variant needs no more rounds. `skipped` trials will not run, the baseline's included.
    Settled { variant: usize, finding: &'a Finding, skipped: usize },
}

/// The variant's index, and its trial.
type VariantTrial = (usize, TrialKey);

/// Runs the variants, of which the first is the baseline, and cuts each one's plan to the rounds
/// that it needed. Gives the failure that stopped the experiment, if one did.
pub(crate) fn run_variants(
    variants: &[Variant],
    design: &Design,
    mut report: impl FnMut(VariantEvent<'_>),
) -> Result<Option<Failure>, Problem> {
    let Some(baseline) = variants.first() else { return Ok(None) };
    let all_rounds = design.last_look().round;
    let mut scheduler = VariantScheduler {
        variants,
        rounds: vec![all_rounds; variants.len()],
        tasks: HashMap::new(),
    };
    let mut done = 0;
    let mut fatal = None;
    for look in design.looks() {
        // A look waits for its rounds to end, so that no model call is made that it would save.
        fatal = scheduler.run(done + 1..=look.round, &mut report);
        done = look.round;
        let is_spent = baseline.context.options.budget.as_ref().is_some_and(|it| it.is_spent());
        if done == all_rounds || baseline.context.interrupt.is_cancelled() {
            break;
        }
        scheduler.end_decided(design, &mut report)?;
        // With no money left, later rounds could only add ERRORs that no look may use.
        if is_spent && scheduler.rounds[0] > done && !scheduler.has_all_of(done + 1) {
            break;
        }
    }
    for (variant, &rounds) in variants.iter().zip(&scheduler.rounds) {
        if rounds < all_rounds {
            variant.plan.cut_to(rounds)?;
        }
    }
    Ok(fatal)
}

/// Hands out the trials of all variants.
struct VariantScheduler<'a> {
    variants: &'a [Variant],
    /// The last round of each variant, as far as it is known.
    rounds: Vec<u32>,
    /// Variants whose setup and oracle get the same sandbox share their tasks.
    tasks: HashMap<String, LoadedTasks>,
}

impl VariantScheduler<'_> {
    fn run(
        &mut self,
        rounds: RangeInclusive<u32>,
        report: &mut impl FnMut(VariantEvent<'_>),
    ) -> Option<Failure> {
        let variants = self.variants;
        let order = schedule::round_order(&variants[0].plan);
        let keys =
            || rounds.clone().flat_map(|round| order.iter().map(move |&index| (index, round)));
        for key in keys() {
            for variant in self.due(key).filter(|&it| variants[it].plan.reused.contains(&key)) {
                if let Some(result) = schedule::stored_result(&variants[variant].plan, key) {
                    report(VariantEvent::Finished { variant, result: &result, reused: true });
                }
            }
        }
        let interrupt = &variants[0].context.interrupt;
        let jobs = keys().flat_map(|key| self.jobs(key));
        let width = variants.iter().map(|it| it.plan.options.jobs).max().unwrap_or(1);
        let mut fatal = None;
        pool::run(jobs, width, interrupt, |(variant, key): VariantTrial, outcome| {
            let Variant { plan, context, observer } = &variants[variant];
            let result = outcome.unwrap_or_else(|failure| {
                schedule::abandoned_result(plan, context, observer, key, failure)
            });
            if let Some(failure) = result.error.as_ref().filter(|failure| failure.fatal) {
                interrupt.cancel();
                fatal = Some(failure.clone());
            }
            report(VariantEvent::Finished { variant, result: &result, reused: false });
            ControlFlow::Continue(())
        });
        fatal
    }

    /// The variants that have this trial. The lead rotates, so that none always meets a cold cache.
    fn due(&self, (index, round): TrialKey) -> impl Iterator<Item = usize> {
        let count = self.variants.len();
        let first = index + round as usize - 1;
        (0..count).map(move |turn| (first + turn) % count).filter(move |&variant| {
            let plan = &self.variants[variant].plan;
            round <= self.rounds[variant].min(plan.trials_of(&plan.suite.entries[index]))
        })
    }

    /// Whether every trial of this round is finished already.
    fn has_all_of(&self, round: u32) -> bool {
        (0..self.variants[0].plan.suite.entries.len()).map(|index| (index, round)).all(|key| {
            self.due(key).all(|variant| self.variants[variant].plan.reused.contains(&key))
        })
    }

    /// The trials of one task in one round.
    fn jobs(&mut self, key @ (index, round): TrialKey) -> Vec<Job<VariantTrial, TrialResult>> {
        let variants = self.variants;
        let due = self.due(key).filter(|&variant| !variants[variant].plan.reused.contains(&key));
        let due = Vec::from_iter(due);
        let needed_again = round < self.rounds[0];
        let mut loaded = HashMap::new();
        let mut jobs = Vec::new();
        for variant in due {
            let Variant { plan, context, observer } = &variants[variant];
            let task = loaded.entry(context.settings.sandbox_key()).or_insert_with_key(|sandbox| {
                self.tasks.entry(String::clone(sandbox)).or_default().get(plan, index, needed_again)
            });
            let Job { serial, patience, work, .. } =
                schedule::job(plan, context, observer, key, task.clone());
            jobs.push(Job { key: (variant, key), serial, patience, work });
        }
        jobs
    }

    /// Ends the variants whose outcome the stored results decide, as a report would find it.
    fn end_decided(
        &mut self,
        design: &Design,
        report: &mut impl FnMut(VariantEvent<'_>),
    ) -> Result<(), Problem> {
        let all_rounds = design.last_look().round;
        if self.rounds[0] < all_rounds {
            return Ok(());
        }
        let baseline = Run::load(self.variants[0].plan.folder())?;
        for variant in 1..self.variants.len() {
            if self.rounds[variant] < all_rounds {
                continue;
            }
            let run = Run::load(self.variants[variant].plan.folder())?;
            let finding = Finding::of(design, &baseline, &run);
            if finding.is_settled && finding.rounds < all_rounds {
                let before = self.trials();
                self.rounds[variant] = finding.rounds;
                self.rounds[0] = self.rounds[1..].iter().copied().max().unwrap_or(all_rounds);
                let skipped = before - self.trials();
                report(VariantEvent::Settled { variant, finding: &finding, skipped });
            }
        }
        Ok(())
    }

    fn trials(&self) -> usize {
        let of_variant = |(Variant { plan, .. }, &rounds): (&Variant, &u32)| -> usize {
            plan.suite.entries.iter().map(|entry| plan.trials_of(entry).min(rounds) as usize).sum()
        };
        self.variants.iter().zip(&self.rounds).map(of_variant).sum()
    }
}
