//! `summary.json`: the figures of a run, which the other reports put into words.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::comparison::Comparison;
use super::figures::{dollars, duration, one_decimal, percent, tokens};
use super::gates::{Gate, Gates};
use super::run::{Run, State, Task, Trial};
use super::stats::{self, Interval, Score};
use crate::record::{ModelInfo, SCHEMA_VERSION, Shard, Usage, Verdict};
use crate::text::count;

/// The figures of one run.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    pub schema_version: u32,
    pub run_id: &'a str,
    pub nano_version: &'a str,
    pub started_at: &'a str,
    pub model: &'a ModelInfo,
    pub sandbox_tier: String,
    #[schemars(with = "Option<BTreeMap<String, u32>>")]
    pub shard: Option<Shard>,
    /// Of the whole run, after the gates: `pass`, `fail` and `error` exit with 0, 1 and 2.
    pub verdict: Verdict,
    /// The gates that were stated; `--expect` only if it broke.
    pub gates: Vec<Gate>,
    pub trials: Counts,
    /// The mean of the tasks' pass rates. Null if every trial is an ERROR.
    pub pass_rate: Option<f64>,
    /// The pass rate's 95% interval.
    pub interval: Option<Interval>,
    /// The tasks that have a PASS or a FAIL.
    pub judged_tasks: usize,
    /// Their independent samples: all the replays of a task are one.
    pub samples: u32,
    pub pass_k: Vec<PassK>,
    /// The tasks that both passed and failed.
    pub flaky: Vec<&'a str>,
    /// The ERRORs by kind.
    pub error_kinds: BTreeMap<String, u32>,
    /// The PASSes and FAILs by stop reason.
    pub stop_reasons: BTreeMap<String, u32>,
    /// All that was billed: ERRORs too, and attempts that `--resume` replaced.
    pub usage: Usage,
    /// The mean of a trial that passed or failed.
    pub mean_turns: Option<f64>,
    /// The mean of a trial that passed or failed.
    pub mean_duration_ms: Option<f64>,
    /// With `--baseline`.
    pub comparison: Option<Comparison>,
    pub tasks: Vec<TaskSummary<'a>>,
}

/// Numbers of trials.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub planned: u32,
    pub passed: u32,
    pub failed: u32,
    pub errors: u32,
    /// The ERRORs that never started, or have no readable result.
    pub unfinished: u32,
    /// The ERRORs that stopped the whole run, such as a refused key. No gate forgives them.
    pub fatal: u32,
    pub replayed: u32,
    pub with_denials: u32,
    pub with_tampering: u32,
    pub with_drift: u32,
    /// Those that `--expect` found to differ from their golden file.
    pub with_mismatch: u32,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassK {
    pub k: u32,
    /// pass@k: the chance that at least one of k tries passes.
    pub any: f64,
    /// pass^k: the chance that all of k tries pass.
    pub all: f64,
    /// The tasks that have k samples, over which both are means.
    pub tasks: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskSummary<'a> {
    pub id: &'a str,
    pub passed: u32,
    pub failed: u32,
    pub errors: u32,
    pub pass_rate: Option<f64>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn of(run: &'a Run, gates: &Gates) -> Self {
        let scores = Vec::from_iter(run.tasks.iter().filter_map(Task::score));
        let judged = || run.trials().filter(|trial| trial.verdict != Verdict::Error);
        let mut summary = Self {
            schema_version: SCHEMA_VERSION,
            run_id: &run.info.run_id,
            nano_version: &run.info.nano_version,
            started_at: &run.info.started_at,
            model: &run.info.model,
            sandbox_tier: run.tier(),
            shard: run.info.shard,
            verdict: Verdict::Error,
            gates: Vec::new(),
            trials: Counts::of(run),
            pass_rate: stats::mean(scores.iter().map(|score| score.rate())),
            interval: stats::interval(&scores),
            judged_tasks: scores.len(),
            samples: scores.iter().map(|score| score.samples()).sum(),
            pass_k: pass_k(&scores),
            flaky: run.tasks.iter().filter(|task| task.is_flaky()).map(|task| &*task.id).collect(),
            error_kinds: causes(run.trials().filter(|trial| trial.verdict == Verdict::Error)),
            stop_reasons: causes(judged()),
            usage: run.usage(),
            mean_turns: stats::mean(judged().map(|trial| f64::from(trial.turns))),
            mean_duration_ms: stats::mean(judged().map(|trial| trial.duration_ms as f64)),
            comparison: gates.baseline.as_ref().map(|base| Comparison::of(base, run)),
            tasks: run.tasks.iter().map(TaskSummary::of).collect(),
        };
        (summary.verdict, summary.gates) = gates.judge(&summary);
        summary
    }

    /// `12 passed, 3 failed, 1 error`.
    pub fn tally(&self) -> String {
        let Counts { passed, failed, errors, .. } = self.trials;
        format!("{passed} passed, {failed} failed, {}", count(errors, "error"))
    }

    /// The statistics in words, each with its label. None holds text from a task or a model.
    pub fn facts(&self) -> Vec<(String, String)> {
        let mut facts = Vec::new();
        if let (Some(rate), Some(Interval { low, high })) = (self.pass_rate, self.interval) {
            let basis = match self.judged_tasks {
                1 => format!("{} of one task", count(self.samples, "sample")),
                tasks => count(tasks, "task"),
            };
            let (rate, low, high) = (percent(rate), percent(low), percent(high));
            let text = format!("{rate} (95% interval {low} to {high}, from {basis})");
            facts.push(("pass rate".to_owned(), text));
        }
        if let Some(&PassK { k, any, all, tasks }) = self.pass_k.last().filter(|last| last.k > 1) {
            let mut text = format!("{} / {}", percent(any), percent(all));
            if tasks < self.judged_tasks {
                text += &format!(" (from the {} with {k} samples)", count(tasks, "task"));
            }
            facts.push((format!("pass@{k} / pass^{k}"), text));
        }
        if self.trials.errors > 0 {
            let kinds = self.error_kinds.iter().map(|(kind, n)| format!("{n} {kind}"));
            let kinds = Vec::from_iter(kinds).join(", ").replace('_', " ");
            facts.push(("errors".to_owned(), format!("{kinds} (not in the pass rate)")));
        }
        if self.usage.total_tokens() > 0 {
            let Usage { cache_read_tokens, output_tokens, cost_usd, .. } = self.usage;
            let [input, cached, output] =
                [self.usage.prompt_tokens(), cache_read_tokens, output_tokens].map(tokens);
            let text = format!("{input} in ({cached} cached), {output} out");
            facts.extend([("cost".to_owned(), dollars(cost_usd)), ("tokens".to_owned(), text)]);
        }
        if let Some((turns, millis)) = self.mean_turns.zip(self.mean_duration_ms) {
            let turns = count(one_decimal(turns), "turn");
            facts.push(("mean trial".to_owned(), format!("{turns}, {}", duration(millis as u64))));
        }
        facts
    }

    /// What a reader must know before trusting the figures.
    pub fn notes(&self) -> Vec<String> {
        let Counts { planned, unfinished, replayed, with_tampering, with_drift, .. } = self.trials;
        let trials = |number| count(number, "trial");
        let notes = [
            (unfinished > 0).then(|| {
                format!(
                    "{unfinished} of {} never started or left no result; `--resume` runs those",
                    trials(planned)
                )
            }),
            self.shard.map(|Shard { index, total }| {
                format!("this is shard {index} of {total}; `nano report` merges them")
            }),
            (replayed as usize > self.tasks.len()).then(|| {
                "replays are not independent: all those of a task count as one sample".to_owned()
            }),
            (with_tampering > 0).then(|| {
                format!("{} changed protected files, which were put back", trials(with_tampering))
            }),
            (with_drift > 0).then(|| format!("{} drifted from the cassette", trials(with_drift))),
            self.sandbox_tier
                .contains("none")
                .then(|| "there was no sandbox, so an agent could reach the answers".to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Counts {
    pub(super) fn of(run: &Run) -> Self {
        let trials = |has: fn(&Trial) -> bool| run.trials().map(|t| u32::from(has(t))).sum();
        Self {
            planned: trials(|_| true),
            passed: trials(|trial| trial.verdict == Verdict::Pass),
            failed: trials(|trial| trial.verdict == Verdict::Fail),
            errors: trials(|trial| trial.verdict == Verdict::Error),
            unfinished: trials(|trial| trial.state != State::Finished),
            fatal: trials(|trial| trial.fatal),
            replayed: trials(|trial| trial.replayed),
            with_denials: trials(|trial| trial.denied),
            with_tampering: trials(|trial| trial.tampered),
            with_drift: trials(|trial| trial.drifted),
            with_mismatch: trials(|trial| trial.mismatched),
        }
    }
}

impl<'a> TaskSummary<'a> {
    fn of(task: &'a Task) -> Self {
        let usage = task.usage();
        Self {
            id: &task.id,
            passed: task.count(Verdict::Pass),
            failed: task.count(Verdict::Fail),
            errors: task.count(Verdict::Error),
            pass_rate: task.score().map(Score::rate),
            tokens: usage.total_tokens(),
            cost_usd: usage.cost_usd,
        }
    }
}

/// For the usual values of k, and for the most samples that a task has.
fn pass_k(scores: &[Score]) -> Vec<PassK> {
    let most = scores.iter().map(|score| score.samples()).max().unwrap_or(0);
    let usual = [1, 2, 3, 4, 5, 8, 10, 20, 50, 100].into_iter().filter(|&k| k < most);
    let at = |k| {
        Some(PassK {
            k,
            any: stats::mean(scores.iter().filter_map(|score| score.pass_at(k)))?,
            all: stats::mean(scores.iter().filter_map(|score| score.pass_all(k)))?,
            tasks: scores.iter().filter(|score| score.samples() >= k).count(),
        })
    };
    usual.chain([most]).filter_map(at).collect()
}

fn causes<'a>(trials: impl Iterator<Item = &'a Trial>) -> BTreeMap<String, u32> {
    let mut causes = BTreeMap::new();
    trials.for_each(|trial| *causes.entry(trial.cause()).or_default() += 1);
    causes
}
