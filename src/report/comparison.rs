//! Compares a run with a baseline run, task by task.

use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Serialize;

use super::counts::Counts;
use super::figures::{
    duration, known_dollars, one_decimal, percent, points, score, signed_points, some_of, tokens,
};
use super::run::{Run, Task, Trial, total_usage};
use super::stats::{
    self, Contrast, Design, Difference, Outcome, Pair, PairedTest, Score, ScorePair, ScoreTest,
};
use crate::record::{SCHEMA_VERSION, Verdict};
use crate::text::{count, one_line};

/// The comparison of a run with a baseline run, as `nano compare --json` prints it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub schema_version: u32,
    pub base: ComparedRun,
    pub new: ComparedRun,
    /// The tasks with a PASS or a FAIL in both runs. Only they are compared.
    pub paired_tasks: usize,
    /// `worse` after a significant drop, and otherwise `better` after a significant rise.
    pub outcome: Outcome,
    /// The change in the pass rate. Null if no task is paired.
    pub difference: Option<Difference>,
    /// The chance that an unchanged agent does this well. Null unless the outcome is `better`.
    pub rise_p_value: Option<f64>,
    /// The configuration files that differ, if both runs have `--config`.
    pub changed_config: Vec<String>,
    /// Null if no task is paired.
    pub test: Option<PairedTest>,
    /// The test of the mean score. Null if no paired task has graders.
    pub score_test: Option<ScoreTest>,
    /// The tasks with graders whose mean score differs, the largest drop first.
    pub changed_scores: Vec<ScoreChange>,
    /// The tasks whose pass rate differs, the largest drop first.
    pub changed: Vec<TaskChange>,
    /// Differences between the runs, such as the model or the tasks, that may explain a change.
    pub warnings: Vec<String>,
}

/// The figures of one of the two runs in a comparison.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Side")]
pub struct ComparedRun {
    pub run_id: String,
    pub model: String,
    pub trials: Counts,
    /// The mean over the paired tasks, ERRORs left out.
    pub cost_usd_per_trial: Option<f64>,
    /// The mean over the paired tasks, ERRORs left out.
    pub tokens_per_trial: Option<f64>,
    /// The cost of a trial, divided by the pass rate. Null if no trial passed.
    pub cost_usd_per_solved: Option<f64>,
    pub mean_turns: Option<f64>,
    pub mean_duration_ms: Option<f64>,
}

/// A task whose pass rate differs between the two runs.
#[derive(Serialize, JsonSchema)]
pub struct TaskChange {
    pub task: String,
    pub base: Score,
    pub new: Score,
}

/// A task whose mean score differs between the two runs.
#[derive(Serialize, JsonSchema)]
pub struct ScoreChange {
    pub task: String,
    pub base: f64,
    pub new: f64,
}

/// A task that has a PASS or a FAIL in both runs.
struct PairedTask<'a> {
    base: &'a Task,
    new: &'a Task,
    scores: Pair,
}

impl Comparison {
    pub fn of(base: &Run, new: &Run) -> Self {
        let by_id: HashMap<_, _> = base.tasks.iter().map(|task| (&task.id, task)).collect();
        let matches = Vec::from_iter(new.tasks.iter().filter_map(|new| {
            let base = *by_id.get(&new.id)?;
            Some(PairedTask { base, new, scores: Pair { base: base.score()?, new: new.score()? } })
        }));
        let mut changed = Vec::from_iter(matches.iter().filter_map(TaskChange::of));
        changed.sort_by(|a, b| a.change().total_cmp(&b.change()));
        let mut changed_scores = Vec::from_iter(matches.iter().filter_map(ScoreChange::of));
        changed_scores.sort_by(|a, b| (a.new - a.base).total_cmp(&(b.new - b.base)));
        let mut comparison = Self {
            schema_version: SCHEMA_VERSION,
            base: ComparedRun::of(base, matches.iter().map(|matched| matched.base)),
            new: ComparedRun::of(new, matches.iter().map(|matched| matched.new)),
            paired_tasks: matches.len(),
            outcome: Outcome::Inconclusive,
            difference: None,
            rise_p_value: None,
            changed_config: changed_config(base, new),
            test: PairedTest::of(&Vec::from_iter(matches.iter().map(|matched| matched.scores))),
            score_test: score_test(&matches),
            changed_scores,
            changed,
            warnings: [setting_warnings(base, new), task_warnings(base, new, &matches)].concat(),
        };
        comparison.set_outcome(&matches);
        comparison
    }

    /// Sets `outcome`, `difference` and `rise_p_value`, which need a test for a rise as well.
    fn set_outcome(&mut self, matches: &[PairedTask<'_>]) {
        let design = Design::single();
        let look = design.last_look();
        let passes = Vec::from_iter(matches.iter().map(|PairedTask { scores, .. }| ScorePair {
            base: scores.base.values(),
            new: scores.new.values(),
        }));
        let Some(of_passes) = Contrast::of(&passes) else { return };
        let outcome = |contrast: &Contrast<'_>| design.judge(look, contrast).unwrap_or_default();
        let in_passes = outcome(&of_passes);
        self.difference = Some(design.difference(&of_passes, in_passes));
        if self.verdict() == Verdict::Fail {
            self.outcome = Outcome::Worse;
            return;
        }
        let scores = if self.score_test.is_some() { score_pairs(matches) } else { Vec::new() };
        self.rise_p_value = match in_passes {
            Outcome::Better => Some(of_passes.p_value()),
            _ => (Contrast::of(&scores).filter(|of_scores| outcome(of_scores) == Outcome::Better))
                .map(|of_scores| of_scores.p_value()),
        };
        if self.rise_p_value.is_some() {
            self.outcome = Outcome::Better;
        }
    }

    /// Returns FAIL for a significant drop, and ERROR if no task could be compared.
    pub fn verdict(&self) -> Verdict {
        match self.test {
            None => Verdict::Error,
            Some(test) if test.significant_drop => Verdict::Fail,
            Some(_) if self.score_test.is_some_and(|test| test.significant_drop) => Verdict::Fail,
            Some(_) => Verdict::Pass,
        }
    }

    /// Describes the test's result in one line.
    pub fn conclusion(&self) -> String {
        let Some(test) = self.test else {
            return "nothing to compare: no task passed or failed in both runs".to_owned();
        };
        if let Some(p_value) = self.rise_p_value {
            return format!("a significant rise ({})", describe_p(p_value));
        }
        let describe = |is_significant, p_value, what| {
            let finding = if is_significant { "a" } else { "no" };
            format!("{finding} significant drop{what} ({})", describe_p(p_value))
        };
        match self.score_test {
            None => describe(test.significant_drop, test.p_value, ""),
            Some(scores) => format!(
                "{}, and {}",
                describe(test.significant_drop, test.p_value, " in passes"),
                describe(scores.significant_drop, scores.p_value, " in scores"),
            ),
        }
    }

    /// Formats the figures as rows of a label and a value. No row contains text from a task or a
    /// model, so none needs escaping.
    pub fn figure_rows(&self) -> Vec<(String, String)> {
        let Some(test) = self.test else { return Vec::new() };
        let before = test.base_pass_rate;
        let after = test.new_pass_rate;
        let change = match after - before {
            change if change.abs() < 1e-9 => "no change".to_owned(),
            change if change < 0.0 => format!("down {}", points(change)),
            change => format!("up {}", points(change)),
        };
        let paired = count(self.paired_tasks, "task");
        let rates = format!("{} to {} on {paired}: {change}", percent(before), percent(after));
        let detectable = match test.detectable_drop {
            Some(drop) => format!("{} or more, four times in five", points(drop)),
            None => "none reliably; add tasks or repeats".to_owned(),
        };
        let mut rows = vec![("outcome", self.outcome.to_string()), ("pass rate", rates)];
        rows.extend(self.difference.map(|Difference { low, high, .. }| {
            ("90% interval", format!("{} to {} points", signed_points(low), signed_points(high)))
        }));
        rows.push(("detectable drop", detectable));
        rows.extend(self.score_test.map(|test| {
            ("mean score", [test.base_mean_score, test.new_mean_score].map(score).join(" to "))
        }));
        let Self { base, new, .. } = self;
        let mut compare = |label, before, after, show: fn(f64) -> String| {
            rows.extend(describe_change(before, after, show).map(|text| (label, text)));
        };
        compare("cost a trial", base.cost_usd_per_trial, new.cost_usd_per_trial, known_dollars);
        compare("cost a solve", base.cost_usd_per_solved, new.cost_usd_per_solved, known_dollars);
        compare("tokens a trial", base.tokens_per_trial, new.tokens_per_trial, |n| {
            tokens(n as u64)
        });
        compare("turns a trial", base.mean_turns, new.mean_turns, one_decimal);
        compare("time a trial", base.mean_duration_ms, new.mean_duration_ms, |n| {
            duration(n as u64)
        });
        rows.into_iter().map(|(label, text)| (label.to_owned(), text)).collect()
    }
}

/// With no graders, the scores are the passes, which the exact test has covered.
fn score_test(matches: &[PairedTask<'_>]) -> Option<ScoreTest> {
    matches.iter().find(|matched| matched.has_graders())?;
    ScoreTest::of(&score_pairs(matches))
}

fn score_pairs(matches: &[PairedTask<'_>]) -> Vec<ScorePair> {
    Vec::from_iter(matches.iter().map(|matched| ScorePair {
        base: matched.base.sample_scores(),
        new: matched.new.sample_scores(),
    }))
}

fn describe_p(p_value: f64) -> String {
    match p_value {
        ..0.001 => "p < 0.001".to_owned(),
        p => format!("p = {p:.3}"),
    }
}

fn changed_config(base: &Run, new: &Run) -> Vec<String> {
    let (Some(base), Some(new)) = (&base.info.config, &new.info.config) else { return Vec::new() };
    let paths = BTreeSet::from_iter(base.files.keys().chain(new.files.keys()));
    paths
        .into_iter()
        .filter(|path| base.files.get(*path) != new.files.get(*path))
        .cloned()
        .collect()
}

impl PairedTask<'_> {
    fn has_graders(&self) -> bool {
        !(self.base.graders.is_empty() && self.new.graders.is_empty())
    }
}

impl ScoreChange {
    fn of(matched: &PairedTask<'_>) -> Option<Self> {
        let base = matched.base.mean_score()?;
        let new = matched.new.mean_score()?;
        (matched.has_graders() && (new - base).abs() > 1e-9).then(|| Self {
            task: matched.new.id.clone(),
            base,
            new,
        })
    }

    /// Formats the two means, as in `0.9 to 0.75`.
    pub(crate) fn figures(&self) -> String {
        super::figures::distinct_scores(self.base, self.new).join(" to ")
    }
}

/// Formats a change, as in `$0.10 to $0.12 (+20%)`, unless a value is unknown or both are zero.
fn describe_change(
    before: Option<f64>,
    after: Option<f64>,
    show: impl Fn(f64) -> String,
) -> Option<String> {
    let (before, after) = before.zip(after).filter(|(before, after)| before + after > 0.0)?;
    let mut text = format!("{} to {}", show(before), show(after));
    if before > 0.0 {
        text += &format!(" ({:+}%)", ((after / before - 1.0) * 100.0).round() as i64);
    }
    Some(text)
}

impl ComparedRun {
    /// Each of `paired` has a PASS or a FAIL.
    pub(super) fn of<'a>(run: &Run, paired: impl Iterator<Item = &'a Task>) -> Self {
        let paired = Vec::from_iter(paired);
        let mean = |figure: fn(&Trial) -> f64| {
            let of_task = |task: &&Task| stats::mean(task.judged_trials().map(figure));
            stats::mean(paired.iter().filter_map(of_task))
        };
        let all = total_usage(paired.iter().flat_map(|task| task.judged_trials()));
        let cost = all.cost_usd.and(mean(|trial| trial.usage.cost_usd.unwrap_or_default()));
        let rate =
            mean(|trial| f64::from(trial.verdict == Verdict::Pass)).filter(|rate| *rate > 0.0);
        Self {
            run_id: run.info.run_id.clone(),
            model: run.info.model.id.clone(),
            trials: Counts::of(run),
            cost_usd_per_trial: cost,
            tokens_per_trial: mean(|trial| trial.usage.total_tokens() as f64),
            cost_usd_per_solved: cost.zip(rate).map(|(cost, rate)| cost / rate),
            mean_turns: mean(|trial| f64::from(trial.turns)),
            mean_duration_ms: mean(|trial| trial.duration_ms as f64),
        }
    }
}

impl TaskChange {
    fn of(matched: &PairedTask<'_>) -> Option<Self> {
        let Pair { base, new } = matched.scores;
        (base.rate() != new.rate()).then(|| Self { task: matched.new.id.clone(), base, new })
    }

    /// Returns the change in the pass rate, which is negative for a drop.
    pub fn change(&self) -> f64 {
        self.new.rate() - self.base.rate()
    }
}

fn setting_warnings(base: &Run, new: &Run) -> Vec<String> {
    let differ = |what: &str, before: &str, after: &str| {
        let [was, is] = [before, after].map(|text| one_line(text, 80));
        (before != after).then(|| format!("{what} differs: {was} in the baseline, {is} now"))
    };
    let mut warnings = Vec::new();
    warnings.extend(differ("the model", &base.info.model.id, &new.info.model.id));
    warnings.extend(differ("the sandbox tier", &base.tier(), &new.tier()));
    if let files @ [_, ..] = &changed_config(base, new)[..] {
        warnings.push(format!("the configuration differs in {}", some_of(files)));
    }
    if warnings.is_empty() && base.info.settings_hash != new.info.settings_hash {
        warnings.push("the settings differ: compare the two run.json files".to_owned());
    }
    warnings.extend(differ("nano's version", &base.info.nano_version, &new.info.nano_version));
    match (base.has_replays(), new.has_replays()) {
        (true, true) => warnings.push(
            "both runs are replays, where a change is never the model's luck: \
             look at each task that changed, whatever the test says"
                .to_owned(),
        ),
        (false, false) => {}
        _ => warnings.push("one run is a replay and the other is live".to_owned()),
    }
    warnings
}

fn task_warnings(base: &Run, new: &Run, matches: &[PairedTask<'_>]) -> Vec<String> {
    fn ids(run: &Run, keep: impl Fn(&Task) -> bool) -> Vec<&str> {
        run.tasks.iter().filter(|task| keep(task)).map(|task| &*task.id).collect()
    }
    fn judged(run: &Run) -> HashMap<&str, bool> {
        run.tasks.iter().map(|task| (&*task.id, task.score().is_some())).collect()
    }
    let in_base = judged(base);
    let in_new = judged(new);
    // A shard lacks most of the baseline's tasks by design.
    let gone = ids(base, |task| new.info.shard.is_none() && !in_new.contains_key(&*task.id));
    let added = ids(new, |task| !in_base.contains_key(&*task.id));
    let unjudged = ids(new, |task| {
        in_base.get(&*task.id).is_some_and(|&judged| !judged || task.score().is_none())
    });
    let edited = matches.iter().filter(|matched| matched.base.hash != matched.new.hash);
    [
        (gone, "left out, being only in the baseline"),
        (added, "left out, not being in the baseline"),
        (unjudged, "left out, having only ERRORs in one of the runs"),
        (edited.map(|matched| &*matched.new.id).collect(), "edited since the baseline"),
    ]
    .into_iter()
    .filter(|(ids, _)| !ids.is_empty())
    .map(|(ids, what)| format!("{} {what}: {}", count(ids.len(), "task"), some_of(&ids)))
    .collect()
}
