//! Computes `summary.json`, the figures of a run. The other reports show the same figures.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::comparison::Comparison;
use super::counts::Counts;
use super::figures::{dollars, duration, one_decimal, percent, score, tokens};
use super::gates::{Gate, Gates};
use super::graders::GraderSummary;
use super::run::{Run, Task, Trial};
use super::stats::{self, Interval, Score};
use crate::record::{ModelInfo, SCHEMA_VERSION, Shard, Usage, Verdict};
use crate::text::count;

/// The verdict and statistics of one run, as stored in `summary.json`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    pub schema_version: u32,
    pub run_id: &'a str,
    pub nano_version: &'a str,
    pub started_at: &'a str,
    /// The name of the external agent, if one was under test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<&'a str>,
    pub model: &'a ModelInfo,
    pub sandbox_tier: String,
    #[schemars(with = "Option<BTreeMap<String, u32>>")]
    pub shard: Option<Shard>,
    /// The verdict of the whole run, after the gates. `pass`, `fail` and `error` exit with 0, 1 and
    /// 2.
    pub verdict: Verdict,
    /// The result of each gate that was given. `--expect` is listed only if it failed.
    pub gates: Vec<Gate>,
    pub trials: Counts,
    /// The mean of the tasks' pass rates. Null if every trial is an ERROR.
    pub pass_rate: Option<f64>,
    /// The pass rate's 95% interval.
    pub interval: Option<Interval>,
    /// The mean of the tasks' mean scores. With no graders it equals the pass rate.
    pub mean_score: Option<f64>,
    /// Each grader, with the lowest pass rate first. Those of one name in several tasks count as one.
    pub graders: Vec<GraderSummary>,
    /// The tasks that have a PASS or a FAIL.
    pub judged_tasks: usize,
    /// The number of independent samples of those tasks. All replays of a task count as one.
    pub samples: u32,
    pub pass_k: Vec<PassK>,
    /// The tasks that both passed and failed.
    pub flaky: Vec<&'a str>,
    /// The ERRORs by kind.
    pub error_kinds: BTreeMap<String, u32>,
    /// The PASSes and FAILs by stop reason.
    pub stop_reasons: BTreeMap<String, u32>,
    /// All that was billed, including ERRORs, the judge and the attempts that `--resume` replaced.
    pub usage: Usage,
    /// The judge's part of `usage`, in the trials that the run holds.
    pub judge_usage: Usage,
    /// The mean number of turns of the trials that passed or failed.
    pub mean_turns: Option<f64>,
    /// The mean duration of the trials that passed or failed.
    pub mean_duration_ms: Option<f64>,
    /// The comparison with the run given to `--baseline`. Null without that flag.
    pub comparison: Option<Comparison>,
    pub tasks: Vec<TaskSummary<'a>>,
}

/// The pass@k and pass^k estimates for one value of k.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassK {
    pub k: u32,
    /// pass@k: the chance that at least one of k tries passes.
    pub any: f64,
    /// pass^k: the chance that all of k tries pass.
    pub all: f64,
    /// The number of tasks with at least k samples. Both estimates are means over these tasks.
    pub tasks: usize,
}

/// The trial counts, pass rate and usage of one task.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskSummary<'a> {
    pub id: &'a str,
    pub passed: u32,
    pub failed: u32,
    pub errors: u32,
    pub pass_rate: Option<f64>,
    pub mean_score: Option<f64>,
    pub graders: Vec<GraderSummary>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

impl<'a> Summary<'a> {
    /// Computes the figures of `run`, and applies `gates` to get its verdict.
    pub fn of(run: &'a Run, gates: &Gates) -> Self {
        let scores = Vec::from_iter(run.tasks.iter().filter_map(Task::score));
        let judged = || run.tasks.iter().flat_map(Task::judged_trials);
        let mut summary = Self {
            schema_version: SCHEMA_VERSION,
            run_id: &run.info.run_id,
            nano_version: &run.info.nano_version,
            started_at: &run.info.started_at,
            agent: run.info.agent.as_deref(),
            model: &run.info.model,
            sandbox_tier: run.tier(),
            shard: run.info.shard,
            verdict: Verdict::Error,
            gates: Vec::new(),
            trials: Counts::of(run),
            pass_rate: stats::mean(scores.iter().map(|score| score.rate())),
            interval: stats::interval(&scores),
            mean_score: run.mean_score(),
            graders: run.graders.summaries(),
            judged_tasks: scores.len(),
            samples: scores.iter().map(|score| score.samples()).sum(),
            pass_k: pass_k(&scores),
            flaky: run.tasks.iter().filter(|task| task.is_flaky()).map(|task| &*task.id).collect(),
            error_kinds: causes(run.trials().filter(|trial| trial.verdict == Verdict::Error)),
            stop_reasons: causes(judged()),
            usage: run.usage(),
            judge_usage: run.judge_usage,
            mean_turns: stats::mean(judged().map(|trial| f64::from(trial.turns))),
            mean_duration_ms: stats::mean(judged().map(|trial| trial.duration_ms as f64)),
            comparison: gates.baseline.as_ref().map(|base| Comparison::of(base, run)),
            tasks: run.tasks.iter().map(TaskSummary::of).collect(),
        };
        (summary.verdict, summary.gates) = gates.judge(
            &summary.trials,
            summary.pass_rate,
            summary.mean_score,
            summary.comparison.as_ref(),
        );
        summary
    }

    /// Formats the trial counts, as in `12 passed, 3 failed, 1 error`.
    pub fn tally(&self) -> String {
        let Counts { passed, failed, errors, .. } = self.trials;
        format!("{passed} passed, {failed} failed, {}", count(errors, "error"))
    }

    /// Formats the statistics as rows of a label and a value. No row contains text from a task or a
    /// model, so none needs escaping.
    pub fn figure_rows(&self) -> Vec<(String, String)> {
        let mut rows = Vec::new();
        if let (Some(rate), Some(Interval { low, high })) = (self.pass_rate, self.interval) {
            let basis = match self.judged_tasks {
                1 => format!("{} of one task", count(self.samples, "sample")),
                tasks => count(tasks, "task"),
            };
            let rate = percent(rate);
            let low = percent(low);
            let high = percent(high);
            let text = format!("{rate} (95% interval {low} to {high}, from {basis})");
            rows.push(("pass rate".to_owned(), text));
        }
        if let Some(mean) = self.mean_score.filter(|_| !self.graders.is_empty()) {
            rows.push(("mean score".to_owned(), score(mean)));
        }
        if let Some(&PassK { k, any, all, tasks }) = self.pass_k.last().filter(|last| last.k > 1) {
            let mut text = format!("{} / {}", percent(any), percent(all));
            if tasks < self.judged_tasks {
                text += &format!(" (from the {} with {k} samples)", count(tasks, "task"));
            }
            rows.push((format!("pass@{k} / pass^{k}"), text));
        }
        if self.trials.errors > 0 {
            let kinds = self.error_kinds.iter().map(|(kind, n)| format!("{n} {kind}"));
            let kinds = Vec::from_iter(kinds).join(", ").replace('_', " ");
            rows.push(("errors".to_owned(), format!("{kinds} (not in the pass rate)")));
        }
        if self.usage.total_tokens() > 0 {
            let Usage { cache_read_tokens, output_tokens, cost_usd, .. } = self.usage;
            let [input, cached, output] =
                [self.usage.prompt_tokens(), cache_read_tokens, output_tokens].map(tokens);
            let text = format!("{input} in ({cached} cached), {output} out");
            rows.extend([("cost".to_owned(), dollars(cost_usd)), ("tokens".to_owned(), text)]);
        }
        if let used @ 1.. = self.judge_usage.total_tokens() {
            let cost = dollars(self.judge_usage.cost_usd);
            rows.push(("judge's part".to_owned(), format!("{} tokens, cost {cost}", tokens(used))));
        }
        if let Some((turns, millis)) = self.mean_turns.zip(self.mean_duration_ms) {
            let turns = count(one_decimal(turns), "turn");
            rows.push(("mean trial".to_owned(), format!("{turns}, {}", duration(millis as u64))));
        }
        rows
    }

    /// Returns the caveats that a reader must know before trusting the figures.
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

impl<'a> TaskSummary<'a> {
    fn of(task: &'a Task) -> Self {
        let usage = task.usage();
        Self {
            id: &task.id,
            passed: task.count(Verdict::Pass),
            failed: task.count(Verdict::Fail),
            errors: task.count(Verdict::Error),
            pass_rate: task.score().map(Score::rate),
            mean_score: task.mean_score(),
            graders: task.graders.summaries(),
            tokens: usage.total_tokens(),
            cost_usd: usage.cost_usd,
        }
    }
}

/// Estimates pass@k and pass^k for the usual values of k, and for the largest sample count.
fn pass_k(scores: &[Score]) -> Vec<PassK> {
    let max_samples = scores.iter().map(|score| score.samples()).max().unwrap_or(0);
    let usual = [1, 2, 3, 4, 5, 8, 10, 20, 50, 100].into_iter().filter(|&k| k < max_samples);
    let at = |k| {
        Some(PassK {
            k,
            any: stats::mean(scores.iter().filter_map(|score| score.pass_at(k)))?,
            all: stats::mean(scores.iter().filter_map(|score| score.pass_all(k)))?,
            tasks: scores.iter().filter(|score| score.samples() >= k).count(),
        })
    };
    usual.chain([max_samples]).filter_map(at).collect()
}

fn causes<'a>(trials: impl Iterator<Item = &'a Trial>) -> BTreeMap<String, u32> {
    let mut causes = BTreeMap::new();
    trials.for_each(|trial| *causes.entry(trial.cause()).or_default() += 1);
    causes
}
