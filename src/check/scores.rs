//! What `nano check` says about each grader of a task.

use super::grader::{EditGrader, unless_error};
use super::report::{CheckReport, Finding, FindingKind};
use crate::graders::{mean_score, reaches};
use crate::record::{Failure, Grade, GraderKind, TrialResult, Verdict};
use crate::report::figures::some_of;
use crate::report::grade_line;
use crate::task::{Check, Task};
use crate::trial;

/// Why a PASS of the untouched workspace is no defect, if it is none. Graders that were not asked
/// count as met in that PASS.
pub fn excuse_for_untouched_pass(task: &Task, pass: &TrialResult) -> Option<String> {
    if pass.grades.is_empty() {
        return None;
    }
    let mut weighted = task.graders.iter().filter(|grader| grader.weight > 0.0);
    if task.stated_oracle().is_none()
        && weighted.all(|grader| matches!(&grader.check, Check::Tool(tool) if tool.min == 0))
    {
        return Some(
            "the graders only limit calls, so an agent that does nothing passes".to_owned(),
        );
    }
    let unasked = names(&pass.grades, |grade| grade.score.is_none() && grade.weight > 0.0)?;
    (!reaches(mean_score(&pass.grades, 0.0), task.pass_score)).then(|| {
        format!(
            "no cheat was tried, since only graders that need an agent or a judge decide: {unasked}"
        )
    })
}

/// Names the graders that the untouched workspace satisfies, and those that the solution does not.
pub fn review(
    grader: &EditGrader<'_>,
    solved: Option<&TrialResult>,
    report: &mut CheckReport,
) -> Result<(), Failure> {
    let task = grader.task();
    if task.graders.is_empty() {
        return Ok(());
    }
    let is_judged = task.has_judge() && grader.context.options.judge.is_some();
    let EditGrader { context, prepared, progress } = *grader;
    progress("trying the graders");
    let untouched =
        unless_error(trial::run_judged_edit(context, prepared, &|_| Ok(String::new()), is_judged))?;
    for met in untouched.grades.iter().filter(|grade| grade.score == Some(1.0)) {
        report
            .notes
            .push(format!("the untouched workspace already satisfies the grader {}", met.name));
    }
    let is_certain = untouched.grades.iter().all(|grade| grade.score.is_some());
    if is_judged
        && is_certain
        && untouched.verdict == Verdict::Pass
        && !report.has(FindingKind::PassesUntouched)
    {
        let message = "the untouched workspace passes, by the judge's verdicts";
        let finding = Finding::new(FindingKind::PassesUntouched, message);
        report
            .findings
            .push(finding.with_advice("write criteria that doing nothing does not meet"));
    }
    if task.has_judge() && !is_judged {
        let unasked = names(&untouched.grades, |grade| grade.kind == GraderKind::Judge);
        report.notes.extend(
            unasked.map(|it| format!("no judge was asked; give --judge-model to check {it}")),
        );
    }
    let judged = (task.has_solution() && is_judged)
        .then(|| unless_error(trial::run_solution(context, prepared, true).0));
    let judged = judged.transpose()?;
    if judged.as_ref().is_some_and(|judged| judged.verdict != Verdict::Pass) {
        report.solution.iter_mut().for_each(|counts| counts.passed = 0);
    }
    if let Some(solved) = judged.as_ref().or(solved) {
        review_solution(solved, report);
    }
    Ok(())
}

fn review_solution(solved: &TrialResult, report: &mut CheckReport) {
    for unmet in solved.grades.iter().filter(|grade| grade.falls_short()) {
        let message = format!("the solution does not satisfy the grader {}", grade_line(unmet));
        // A command that the solution fails makes an ERROR of every trial that fails it too.
        let breaks_control = unmet.kind == GraderKind::Run && unmet.score == Some(0.0);
        if unmet.weight > 0.0 && (solved.failed_by_graders() || breaks_control) {
            report.findings.push(Finding::new(FindingKind::SolutionFails, message));
        } else {
            report.notes.push(message);
        }
    }
}

fn names(grades: &[Grade], wanted: impl Fn(&Grade) -> bool) -> Option<String> {
    let names = Vec::from_iter(grades.iter().filter(|grade| wanted(grade)).map(|it| &it.name));
    (!names.is_empty()).then(|| some_of(&names))
}
