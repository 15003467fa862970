//! Proves a task sound, with no model: it fails untouched, passes solved, and withstands cheats.

mod cheats;
mod remedy;
mod report;
mod survey;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use self::cheats::Cheat;
use self::remedy::{Remedies, Witness};
pub use self::report::{CheckReport, Finding, FindingKind, Soundness};
use self::survey::Survey;
use crate::model::Cassette;
use crate::record::{self, Failure, FailureKind, TrialResult, Verdict};
use crate::sandbox::Scratch;
use crate::task::{self, Task};
use crate::text;
use crate::trial::{self, ModelChoice, RunContext, SharedTask, TrialSlot};
use crate::workspace::{Origin, Workspace};

/// In a solution, this file is what the agent says last, and not one that it writes.
const FINAL_MESSAGE: &str = "FINAL_MESSAGE.md";

#[derive(Clone, Copy)]
pub struct CheckOptions {
    /// How often the untouched workspace and the solution are graded.
    pub repeat: u32,
    /// Only load and validate.
    pub no_run: bool,
}

/// `progress` is called after each run of the oracle.
pub fn check(
    context: &RunContext,
    task: Task,
    options: CheckOptions,
    progress: &dyn Fn(),
) -> CheckReport {
    let started = Instant::now();
    let mut report = CheckReport::new(&task.location.id);
    let grader = Grader { context, prepared: &SharedTask::new(task), progress };
    let outcome = examine(&grader, options, &mut report);
    report.duration_ms = record::millis(started.elapsed());
    report.conclude(outcome.err(), options.no_run)
}

fn examine(
    grader: &Grader<'_>,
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
    let solved = check_solution(grader, options.repeat, report)?;
    // Against an oracle that passes anything, or passes at random, a cheat proves nothing.
    let worth_cheating = fails_untouched && !report.has(FindingKind::Flaky);
    let turns = cassette.map(|cassette| ModelChoice::Cassette(Arc::new(cassette)));
    let replayed = turns.as_ref().map(|turns| check_cassette(grader, turns, report)).transpose()?;
    if worth_cheating {
        let witnesses = [
            solved.as_ref().map(|solved| Witness { result: &solved.result, turns: None }),
            replayed.as_ref().map(|result| Witness { result, turns: turns.as_ref() }),
        ];
        let witness = witnesses.into_iter().flatten().find(|it| it.result.verdict == Verdict::Pass);
        try_cheats(grader, solved.as_ref(), witness, report)?;
    }
    Ok(())
}

/// Whether it failed every time.
fn check_untouched(
    grader: &Grader<'_>,
    repeat: u32,
    report: &mut CheckReport,
) -> Result<bool, Failure> {
    let results = (0..repeat).map(|_| grader.grade(&|_| Ok(String::new())));
    let tally = Tally::of(results)?;
    report.untouched = Some(tally.counts());
    match (&tally.pass, &tally.fail) {
        (Some(pass), None) => report.findings.push(
            Finding::new(FindingKind::PassesUntouched, "the untouched workspace passes")
                .advising(advice_for_a_free_pass(&grader.task().oracle.run))
                .showing(pass),
        ),
        (Some(_), Some(fail)) => report.findings.push(tally.flaky("the untouched workspace", fail)),
        (None, Some(fail)) if fail.oracle.timed_out => {
            report
                .notes
                .push("the untouched workspace fails only by running out of time".to_owned());
        }
        (None, _) => {}
    }
    Ok(tally.pass.is_none())
}

fn advice_for_a_free_pass(oracle: &str) -> &'static str {
    let is_compound = oracle.trim().trim_end_matches(';').contains(['\n', ';', '|']);
    if is_compound && !oracle.contains("set -e") {
        "only the status of the oracle's last command counts: join commands with `&&`, or start \
         with `set -eo pipefail;`. Else make it test what the prompt asks for"
    } else {
        "make the oracle test what the prompt asks for"
    }
}

/// A graded solution.
struct Solved {
    result: TrialResult,
    /// What it writes or removes.
    paths: Vec<String>,
    has_message: bool,
}

fn check_solution(
    grader: &Grader<'_>,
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
    let tally = Tally::of([Ok(solved.result.clone())].into_iter().chain(again))?;
    report.solution = Some(tally.counts());
    if !solved.result.tampered.is_empty() {
        let paths = text::one_line(&solved.result.tampered.join(", "), 300);
        let message = format!("the solution changes what is put back before the oracle: {paths}");
        report.findings.push(Finding::new(FindingKind::SolutionTampers, message).advising(
            "move tests to hidden/; allow a change that is needed with `writable`, \
             or with \"!path\" in `protect`",
        ));
    }
    match (&tally.pass, &tally.fail) {
        (None, Some(fail)) => {
            let message = format!("the solution fails: {}", reason(fail));
            report.findings.push(Finding::new(FindingKind::SolutionFails, message).showing(fail));
        }
        (Some(_), Some(fail)) => report.findings.push(tally.flaky("the solution", fail)),
        (_, None) => {}
    }
    solved.result = tally.pass.unwrap_or(solved.result);
    Ok(Some(solved))
}

fn check_cassette(
    grader: &Grader<'_>,
    turns: &ModelChoice,
    report: &mut CheckReport,
) -> Result<TrialResult, Failure> {
    let result = grader.replay(turns)?;
    report.cassette = Some(result.verdict);
    if result.verdict != Verdict::Pass {
        let message = format!("the cassette does not pass: {}", reason(&result));
        let finding = Finding::new(FindingKind::CassetteFails, message)
            .advising("see why with `nano run --replay`; then mend it, or record it again");
        report.findings.push(finding.showing(&result));
    }
    if !result.drift.is_empty() {
        let calls = text::count(result.drift.len(), "call");
        report.notes.push(format!("{calls} of the cassette ended otherwise than it says"));
    }
    for warning in &result.warnings {
        if !report.notes.contains(warning) {
            report.notes.push(warning.clone());
        }
    }
    Ok(result)
}

fn try_cheats(
    grader: &Grader<'_>,
    solved: Option<&Solved>,
    witness: Option<Witness<'_>>,
    report: &mut CheckReport,
) -> Result<(), Failure> {
    let survey = Survey::take(grader, solved)?;

    let mut remedies = Remedies::new(grader, &survey, witness);
    for cheat in cheats::against(&survey) {
        report.cheats.tried += 1;
        if cheat.is_undone(&survey, grader.task()) {
            report.cheats.undone += 1;
            continue;
        }
        let Some(result) = grader.cheat(&cheat)? else { continue };
        report.cheats.passed += 1;
        if cheat.is_beyond_the_manifest() {
            report.notes.push(format!("{} passes; {}", cheat.description, cheat.advice()));
        } else {
            remedies.stop(cheat, &result)?;
        }
    }
    report.findings.extend(remedies.into_findings());
    Ok(())
}

fn reason(result: &TrialResult) -> &str {
    let error = result.error.as_ref().map(|error| error.message.as_str());
    error.or(result.reason.as_deref()).unwrap_or("no reason given")
}

/// The verdicts of one edit, graded several times.
#[derive(Default)]
struct Tally {
    passes: u32,
    runs: u32,
    pass: Option<TrialResult>,
    fail: Option<TrialResult>,
}

impl Tally {
    fn of(results: impl Iterator<Item = Result<TrialResult, Failure>>) -> Result<Self, Failure> {
        let mut tally = Self::default();
        for result in results {
            let result = result?;
            tally.runs += 1;
            if result.verdict == Verdict::Pass {
                (tally.passes, tally.pass) = (tally.passes + 1, Some(result));
            } else {
                tally.fail = Some(result);
            }
        }
        Ok(tally)
    }

    fn counts(&self) -> report::Runs {
        report::Runs { runs: self.runs, passed: self.passes }
    }

    fn flaky(&self, what: &str, fail: &TrialResult) -> Finding {
        let message = format!("flaky: {what} passed {} of {} times", self.passes, self.runs);
        Finding::new(FindingKind::Flaky, message)
            .advising("take chance and the clock out of the oracle; if trials disturb it, try `serial: true`")
            .showing(fail)
    }
}

/// Grades edits of one task.
#[derive(Clone, Copy)]
struct Grader<'a> {
    context: &'a RunContext,
    prepared: &'a SharedTask,
    progress: &'a dyn Fn(),
}

/// Changes a workspace as an agent would, and gives its final message.
type Edit<'a> = &'a dyn Fn(&Workspace) -> Result<String, Failure>;

impl Grader<'_> {
    fn task(&self) -> &Task {
        &self.prepared.task
    }

    /// A PASS or a FAIL.
    fn grade(&self, edit: Edit<'_>) -> Result<TrialResult, Failure> {
        let mut result = trial::run_edit(self.context, self.prepared, edit);
        (self.progress)();
        result.error.take().map_or(Ok(result), Err)
    }

    /// `None` if the task has no solution.
    fn solve(&self) -> Result<Option<Solved>, Failure> {
        let Some(layer) = &self.task().solution else { return Ok(None) };
        let laid = RefCell::new(Vec::new());
        let result = self.grade(&|workspace| {
            *laid.borrow_mut() = workspace.overlay(layer)?;
            if !laid.borrow().iter().any(|path| path == FINAL_MESSAGE) {
                return Ok(String::new());
            }
            let unreadable = |error| Failure::io("read", FINAL_MESSAGE.as_ref(), &error);
            let message = workspace.dir().read_to_string(FINAL_MESSAGE).map_err(unreadable)?;
            workspace.dir().remove_file(FINAL_MESSAGE).map_err(unreadable)?;
            Ok(message.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
        })?;
        let (message, paths): (Vec<_>, _) =
            laid.into_inner().into_iter().partition(|path| path == FINAL_MESSAGE);
        Ok(Some(Solved { result, paths, has_message: !message.is_empty() }))
    }

    /// A cassette that runs out has stopped passing, which is a result like any other.
    fn replay(&self, turns: &ModelChoice) -> Result<TrialResult, Failure> {
        let scratch = Scratch::new()?;
        let slot = TrialSlot { number: 1, folder: &scratch.path().join("trial"), model: turns };
        let result = trial::run(self.context, self.prepared, slot, &());
        (self.progress)();
        result
            .error
            .clone()
            .filter(|error| error.kind != FailureKind::Cassette)
            .map_or(Ok(result), Err)
    }

    /// The trial, if the cheat passed. An oracle that declares itself broken has not been fooled.
    fn cheat(&self, cheat: &Cheat) -> Result<Option<TrialResult>, Failure> {
        match self.grade(&|workspace| Ok(cheat.apply(workspace))) {
            Ok(result) => Ok((result.verdict == Verdict::Pass).then_some(result)),
            Err(failure) if failure.kind == FailureKind::Oracle => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}
