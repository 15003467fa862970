//! `nano check`: verifies without a model that a task fails untouched, passes when solved, and
//! resists cheats.

mod cheats;
mod contents;
mod fix;
mod grader;
mod grading;
mod report;
mod scores;
mod survey;

use std::sync::Arc;
use std::time::Instant;

use self::contents::TaskContents;
use self::fix::{FixSearch, ReferenceRun};
use self::grader::{EditGrader, Solved};
pub use self::report::{CheckReport, Finding, FindingKind, Soundness};
use crate::model::Cassette;
use crate::record::{self, Failure, FailureKind, TrialResult, Verdict};
use crate::task::{self, Task};
use crate::text;
use crate::trial::{self, ModelChoice, RunContext, SharedTask};
use crate::workspace::Origin;

/// The options of `nano check`.
#[derive(Clone, Copy)]
pub struct CheckOptions {
    /// How often the untouched workspace and the solution are graded.
    pub repeat: u32,
    /// Only load and validate.
    pub no_run: bool,
    /// Skips the later steps once the task is known to be unsound.
    pub stops_at_first_finding: bool,
}

/// Checks one task. `progress` is told of each step as it starts.
pub fn check(
    context: &RunContext,
    task: Task,
    options: CheckOptions,
    progress: &dyn Fn(&str),
) -> CheckReport {
    let started = Instant::now();
    let mut report = CheckReport::new(&task.location.id);
    let grader = EditGrader { context, prepared: &SharedTask::new(task), progress };
    let outcome = examine(&grader, options, &mut report);
    if let Some((command, time)) = grader.prepared.slow_step.get() {
        report.notes.push(format!(
            "setup `{}` took {}s; to run it only when its inputs change, write it as {{run: COMMAND, cache: [the files that it reads]}}",
            text::one_line(command, 80),
            time.as_secs()
        ));
    }
    report.duration_ms = record::millis(started.elapsed());
    report.conclude(outcome.err(), options.no_run)
}

fn examine(
    grader: &EditGrader<'_>,
    options: CheckOptions,
    report: &mut CheckReport,
) -> Result<(), Failure> {
    let task = grader.task();
    report.notes = trial::validate(grader.context, grader.prepared)?;
    let cassette = task.cassette.as_deref().map(Cassette::load).transpose();
    let cassette = cassette.map_err(|problem| Failure::new(FailureKind::Cassette, problem))?;
    if task.replay_without_key && cassette.is_none() {
        report.notes.push("replay_without_key is set, and there is no cassette.yaml".to_owned());
    }
    if let Origin::TaskFolder(folder) = &task.source.origin {
        report.notes.extend(task::misnamed(folder).into_iter().map(|(reserved, found)| {
            format!(
                "`{found}` is not a reserved name, so the agent gets it; did you mean `{reserved}`?"
            )
        }));
    }
    if options.no_run {
        return Ok(());
    }
    let fails_untouched = check_untouched(grader, options.repeat, report)?;
    let is_settled = |it: &CheckReport| options.stops_at_first_finding && !it.findings.is_empty();
    if is_settled(report) {
        return Ok(());
    }
    let solved = check_solution(grader, options.repeat, report)?;
    if is_settled(report) {
        return Ok(());
    }
    scores::review(grader, solved.as_ref().map(|solved| &solved.result), report)?;
    if let Some(solved) = &solved {
        grading::review(grader, solved.result.verdict == Verdict::Pass, report)?;
    }
    // Against an oracle that passes anything, or passes at random, a cheat proves nothing.
    let worth_cheating = fails_untouched && !report.has(FindingKind::Flaky);
    let turns = cassette.map(|cassette| ModelChoice::Cassette(Arc::new(cassette)));
    let replayed = turns.as_ref().map(|turns| check_cassette(grader, turns, report)).transpose()?;
    if worth_cheating {
        let references = [
            solved.as_ref().map(|solved| ReferenceRun { result: &solved.result, turns: None }),
            replayed.as_ref().map(|result| ReferenceRun { result, turns: turns.as_ref() }),
        ];
        let reference =
            references.into_iter().flatten().find(|it| it.result.verdict == Verdict::Pass);
        try_cheats(grader, solved.as_ref(), reference, report)?;
    }
    Ok(())
}

/// Grades the untouched workspace, and returns whether it failed every time.
fn check_untouched(
    grader: &EditGrader<'_>,
    repeat: u32,
    report: &mut CheckReport,
) -> Result<bool, Failure> {
    let step = "grading the untouched workspace";
    let results = (0..repeat).map(|_| grader.grade(step, &|_| Ok(String::new())));
    let graded = RepeatedResults::of(results)?;
    report.untouched = Some(graded.counts());
    let pass = graded.pass.as_ref().filter(|_| graded.fail.is_none());
    if let Some(note) = pass.and_then(|pass| scores::excuse_for_untouched_pass(grader.task(), pass))
    {
        report.notes.push(note);
        return Ok(false);
    }
    match (&graded.pass, &graded.fail) {
        (Some(pass), None) => report.findings.push(
            Finding::new(FindingKind::PassesUntouched, "the untouched workspace passes")
                .with_advice(advice_for_untouched_pass(&grader.task().oracle.run))
                .with_output(pass),
        ),
        (Some(_), Some(fail)) => {
            report.findings.push(graded.flaky("the untouched workspace", fail))
        }
        (None, Some(fail)) if fail.oracle.timed_out => {
            report
                .notes
                .push("the untouched workspace fails only by running out of time".to_owned());
        }
        (None, _) => {}
    }
    Ok(graded.pass.is_none())
}

fn advice_for_untouched_pass(oracle: &str) -> &'static str {
    let is_compound = oracle.trim().trim_end_matches(';').contains(['\n', ';', '|']);
    if is_compound && !oracle.contains("set -e") {
        "only the status of the oracle's last command counts: join commands with `&&`, or start \
         with `set -eo pipefail;`. Else make it test what the prompt asks for"
    } else if oracle.is_empty() {
        "add a grader that tests what the prompt asks for"
    } else {
        "make the oracle test what the prompt asks for"
    }
}

fn check_solution(
    grader: &EditGrader<'_>,
    repeat: u32,
    report: &mut CheckReport,
) -> Result<Option<Solved>, Failure> {
    let Some(mut solved) = grader.solve()? else {
        let note = "no solution/ or solution.patch, so nothing shows that a right answer passes";
        report.notes.push(note.to_owned());
        return Ok(None);
    };
    let again = (1..repeat).filter_map(|_| grader.solve().transpose());
    let again = again.map(|solved| solved.map(|solved| solved.result));
    let graded = RepeatedResults::of([Ok(solved.result.clone())].into_iter().chain(again))?;
    report.solution = Some(graded.counts());
    let of_solve = solved.result.warnings.iter().filter(|it| it.starts_with("`solve`"));
    report.notes.extend(of_solve.cloned());
    if !solved.result.tampered.is_empty() {
        let paths = text::one_line(&solved.result.tampered.join(", "), 300);
        let message = format!("the solution changes what is put back before the oracle: {paths}");
        report.findings.push(Finding::new(FindingKind::SolutionTampers, message).with_advice(
            "move tests to hidden/; allow a change that is needed with `writable`, \
             or with \"!path\" in `protect`",
        ));
    }
    match (&graded.pass, &graded.fail) {
        // Each grader that it does not satisfy gets a finding of its own.
        (None, Some(fail)) if fail.failed_by_graders() => {}
        (None, Some(fail)) => {
            let message = format!("the solution fails: {}", reason(fail));
            report
                .findings
                .push(Finding::new(FindingKind::SolutionFails, message).with_output(fail));
        }
        (Some(_), Some(fail)) => report.findings.push(graded.flaky("the solution", fail)),
        (_, None) => {}
    }
    solved.result = graded.pass.unwrap_or(solved.result);
    Ok(Some(solved))
}

fn check_cassette(
    grader: &EditGrader<'_>,
    turns: &ModelChoice,
    report: &mut CheckReport,
) -> Result<TrialResult, Failure> {
    let result = grader.replay(turns)?;
    report.cassette = Some(result.verdict);
    if result.verdict != Verdict::Pass {
        let message = format!("the cassette does not pass: {}", reason(&result));
        let finding = Finding::new(FindingKind::CassetteFails, message)
            .with_advice("see why with `nano run --replay`; then fix it, or record it again");
        report.findings.push(finding.with_output(&result));
    }
    if !result.drift.is_empty() {
        let calls = text::count(result.drift.len(), "call");
        report
            .notes
            .push(format!("{calls} of the cassette had a different outcome than it states"));
    }
    for warning in &result.warnings {
        if !report.notes.contains(warning) {
            report.notes.push(warning.clone());
        }
    }
    Ok(result)
}

fn try_cheats(
    grader: &EditGrader<'_>,
    solved: Option<&Solved>,
    reference: Option<ReferenceRun<'_>>,
    report: &mut CheckReport,
) -> Result<(), Failure> {
    let contents = TaskContents::survey(grader, solved)?;

    let cheats = cheats::against(&contents);
    report.notes.extend(cheats::languages_not_tried(&contents, &cheats).iter().map(|language| {
        format!(
            "there is no cheat for the {language} code, so nothing shows that it cannot end or \
             skip the tests"
        )
    }));

    let mut fixes = FixSearch::new(grader, &contents, reference);
    for mut cheat in cheats {
        if cheat.is_undone(&contents, grader.task()) {
            report.cheats.tried += 1;
            report.cheats.undone += 1;
            continue;
        }
        let mut result = grader.cheat(&cheat)?;
        if result.as_ref().is_some_and(|it| cheat.did_not_compile(it)) && cheat.use_solution() {
            result = grader.cheat(&cheat)?;
        }
        if result.as_ref().is_some_and(|it| cheat.did_not_compile(it)) {
            let note = format!("{} does not compile, so it is not counted", cheat.description);
            report.notes.push(note);
            continue;
        }
        report.cheats.tried += 1;
        let Some(result) = result.filter(|it| it.verdict == Verdict::Pass) else { continue };
        report.cheats.passed += 1;
        if cheat.needs_better_tests() {
            report.notes.push(format!("{} passes; {}", cheat.description, cheat.advice()));
        } else {
            fixes.find_for(cheat, &result)?;
        }
    }
    report.findings.extend(fixes.into_findings());
    Ok(())
}

fn reason(result: &TrialResult) -> &str {
    let error = result.error.as_ref().map(|error| error.message.as_str());
    error.or(result.reason.as_deref()).unwrap_or("no reason given")
}

/// The results of grading the same edit several times.
#[derive(Default)]
struct RepeatedResults {
    passes: u32,
    runs: u32,
    pass: Option<TrialResult>,
    fail: Option<TrialResult>,
}

impl RepeatedResults {
    fn of(results: impl Iterator<Item = Result<TrialResult, Failure>>) -> Result<Self, Failure> {
        let mut graded = Self::default();
        for result in results {
            let result = result?;
            graded.runs += 1;
            if result.verdict == Verdict::Pass {
                graded.passes += 1;
                graded.pass = Some(result);
            } else {
                graded.fail = Some(result);
            }
        }
        Ok(graded)
    }

    fn counts(&self) -> report::RunCounts {
        report::RunCounts { runs: self.runs, passed: self.passes }
    }

    fn flaky(&self, what: &str, fail: &TrialResult) -> Finding {
        let message = format!("flaky: {what} passed {} of {} times", self.passes, self.runs);
        Finding::new(FindingKind::Flaky, message)
            .with_advice("take chance and the clock out of the oracle; if trials disturb it, try `serial: true`")
            .with_output(fail)
    }
}
