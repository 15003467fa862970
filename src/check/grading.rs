//! Finds the strictest `grading` that the solution of a task in an image passes.

use super::grader::EditGrader;
use super::report::{CheckReport, FindingKind};
use crate::record::{Failure, Grading, Verdict};
use crate::trial::SharedTask;

/// `passes` says whether the solution passed with the grading that the task states.
pub fn review(
    grader: &EditGrader<'_>,
    passes: bool,
    report: &mut CheckReport,
) -> Result<(), Failure> {
    let mut task = grader.task().clone();
    let Some(image) = &mut task.image else { return Ok(()) };
    let stated = image.grading;
    report.grading = passes.then_some(stated);
    image.grading = match (stated, passes) {
        (Grading::Clean, false) => Grading::System,
        (Grading::System, true) => Grading::Clean,
        _ => return Ok(()),
    };
    let other = image.grading;
    match (EditGrader { prepared: &SharedTask::new(task), ..*grader }).solve() {
        Ok(Some(solved)) if solved.result.verdict == Verdict::Pass => {}
        Err(failure) if grader.context.interrupt.is_cancelled() => return Err(failure),
        _ => return Ok(()),
    }
    report.grading = Some(other);
    if other == Grading::Clean {
        let note = "the solution also passes with `grading: clean`, which is harder to cheat";
        report.notes.push(note.to_owned());
    }
    let failures = report.findings.iter_mut().filter(|it| it.kind == FindingKind::SolutionFails);
    for finding in failures.filter(|_| other == Grading::System) {
        let advice = "it passes with `grading: system`, which keeps the agent's servers and all \
                      its files, and makes a PASS easier to forge";
        finding.advice = Some(advice.to_owned());
    }
    Ok(())
}
