//! Grading a stored trial again. Its patch takes the place of the agent.

use std::path::Path;

use super::collect::{TrialDiff, collect};
use super::context::RunContext;
use super::grade::{grade, grade_without_commands};
use super::prepare::{Prepared, TrialWorkspace, prepare, prepare_workspace};
use super::recorder::{Recorder, StoredRecords, TrialData};
use super::shared_task::SharedTask;
use super::spec::{Target, Trial};
use super::stored::{StoredTrial, cannot_regrade};
use super::verdict::Judgement;
use crate::graders;
use crate::oracle::{OracleRun, OracleVerdict};
use crate::record::{ContextLog, Failure, GradingBasis, Journal, Observer, TrialResult, folder};
use crate::report::figures::some_of;
use crate::workspace::{Changes, Layer};

/// A trial to grade again, and where its new records go.
pub struct Regrade<'a> {
    /// The task's id in the stored run.
    pub id: &'a str,
    pub number: u32,
    pub task: Result<&'a SharedTask, Failure>,
    pub stored: Result<StoredTrial, Failure>,
    pub folder: &'a Path,
    /// Whether the oracle runs even if its stored verdict still holds.
    pub reruns_oracle: bool,
}

/// Grades a stored trial with its task as it is now, and writes a new trial's folder.
pub fn regrade(context: &RunContext, job: Regrade<'_>, observer: &dyn Observer) -> TrialResult {
    let Regrade { id, number, task, stored, folder, reruns_oracle } = job;
    let of_task = task.as_ref().map(|task| task.heading()).unwrap_or_default();
    let mut heading = TrialResult { task: id.to_owned(), ..of_task };
    if let Ok(stored) = &stored {
        heading = with_agents_work(heading, &stored.result);
    }
    Recorder::open_in(context, heading, number, Some(folder), observer).record(|journal, data| {
        let stored = stored?;
        copy_records(&stored, data)?;
        let shown = stored.folder.join(folder::CONTEXT);
        if shown.exists() {
            let record = folder::read_json(&shown).map_err(cannot_regrade)?;
            *journal.context() = ContextLog::of_stored(record);
        }
        stored.check_finished()?;
        grade_again(context, task?, &stored, reruns_oracle, journal, data)
    })
}

/// All that the agent did stays, and all that grading gave is made anew.
fn with_agents_work(heading: TrialResult, stored: &TrialResult) -> TrialResult {
    let blank = TrialResult::default();
    let is_of_grader =
        |text: &&String| text.starts_with("grader ") || text.starts_with("the judge");
    TrialResult {
        tags: heading.tags,
        basis: stored.basis.clone().map(|basis| GradingBasis { oracle_passed: None, ..basis }),
        verdict: blank.verdict,
        reason: None,
        score: None,
        grades: Vec::new(),
        oracle_exit: None,
        oracle: blank.oracle,
        control: None,
        judge_usage: blank.judge_usage,
        warnings: stored.warnings.iter().filter(|text| !is_of_grader(text)).cloned().collect(),
        workspace: None,
        error: None,
        ..stored.clone()
    }
}

/// Even an ERROR keeps these, so that its new folder can be read and graded like the old one.
fn copy_records(stored: &StoredTrial, data: &mut TrialData) -> Result<(), Failure> {
    let result = &stored.result;
    let cassette = stored.read(folder::CASSETTE)?;
    data.stored = Some(StoredRecords { duration_ms: result.duration_ms, cassette });
    data.external.log = stored.read_text(folder::AGENT_LOG)?;
    let Some(patch) = stored.read(folder::CHANGES)? else { return Ok(()) };
    let changes = Changes {
        patch,
        tampered: result.tampered.clone(),
        discarded: result.discarded.clone(),
        tampered_patch: stored.read(folder::TAMPERED)?.unwrap_or_default(),
        ignored: result.basis.iter().flat_map(|basis| basis.ignored_files.clone()).collect(),
        ..Changes::default()
    };
    let files = result.files.clone();
    data.diff = Some(TrialDiff { changes, files, files_omitted: result.files_omitted.clone() });
    Ok(())
}

fn grade_again(
    context: &RunContext,
    shared: &SharedTask,
    stored: &StoredTrial,
    reruns_oracle: bool,
    journal: &Journal<'_>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    let task = &shared.task;
    let digests = shared.digests()?;
    let is_same_start = stored.check_start(&context.secrets.masked(&task.prompt), &digests)?;
    let no_patch = || cannot_regrade(format!("the stored trial has no {}", folder::CHANGES));
    stored.check_patch(&data.diff.as_ref().ok_or_else(no_patch)?.changes.patch)?;
    if task.has_judge() {
        data.graders.stored_verdicts = stored.cassette()?.map(|it| it.verdicts).unwrap_or_default();
    }
    let is_same_oracle = stored.has_oracle_of(&digests) && !reruns_oracle;
    if is_same_oracle {
        data.judgement = stored_judgement(stored)?;
    }
    let has_commands = !is_same_oracle
        || (task.stated_oracle().is_some() && data.judgement.is_none())
        || task.graders.iter().any(|grader| grader.command().is_some());
    let reads_files = task.graders.iter().any(|grader| graders::needs_workspace(&grader.check));
    let trial = Trial::new(context, Target::Task(shared), journal)?;
    let was_oracle_reused = data.judgement.is_some();

    if has_commands && trial.grades_system() {
        return Err(cannot_regrade(
            "with `grading: system`, commands need the agent's whole system, which is not stored",
        ));
    } else if has_commands {
        let (setup_log, prepared) = prepare(&trial);
        data.setup_log = setup_log;
        let Prepared { mut workspace, agent_sandbox, oracle_sandbox } = prepared?;
        apply_patch(stored, &workspace)?;
        // Today's task may protect more than the stored one did.
        let collected = collect(&trial, &mut workspace, agent_sandbox, None);
        collected.result?;
        data.diff = collected.diff.zip(data.diff.take()).map(with_stored_findings);
        note_start(shared, is_same_start, journal, data)?;
        grade(&trial, &workspace, oracle_sandbox, None, None, data)?;
    } else if reads_files || stored.result.basis.is_none() {
        // A trial with no digest of its patch is checked by applying the patch.
        let (setup_log, workspace) = prepare_workspace(&trial);
        data.setup_log = setup_log;
        let workspace = workspace?;
        apply_patch(stored, &workspace)?;
        note_start(shared, is_same_start, journal, data)?;
        grade_without_commands(&trial, Some(&workspace.files), data)?;
    } else {
        note_start(shared, is_same_start, journal, data)?;
        grade_without_commands(&trial, None, data)?;
    }
    check_ignored_files(stored, shared, was_oracle_reused, journal, data)
}

/// The oracle's stored outcome, if it gave a verdict.
fn stored_judgement(stored: &StoredTrial) -> Result<Option<Judgement>, Failure> {
    let result = &stored.result;
    let passed = stored.oracle_passed().filter(|passed| *passed || result.reason.is_some());
    let Some(passed) = passed else { return Ok(None) };
    let mut run = OracleRun::not_run(result.reason.clone().unwrap_or_default());
    if passed {
        run.outcome = OracleVerdict::Pass;
    }
    run.exit = result.oracle_exit;
    run.record = result.oracle.clone();
    run.log = stored.read_text(folder::ORACLE_LOG)?.unwrap_or(result.oracle.output_tail.clone());
    Ok(Some(Judgement { run, control: result.control.clone() }))
}

fn apply_patch(stored: &StoredTrial, workspace: &TrialWorkspace) -> Result<(), Failure> {
    let misfit = |why: String| {
        cannot_regrade(format!(
            "the task now starts from other files, or the patch is incomplete: {why}"
        ))
    };
    let patch = Layer::Patch(stored.folder.join(folder::CHANGES));
    let patched = workspace.files.overlay(&patch).map_err(|failure| misfit(failure.message))?;
    if stored.result.basis.is_some() {
        return Ok(());
    }
    // The stored texts are the only other trace of the files that such a trial ended with.
    let stored_texts = &stored.result.files;
    let (texts, _) = workspace.files.texts(&patched);
    match texts.iter().find(|(path, text)| stored_texts.get(*path).is_some_and(|it| it != *text)) {
        Some((path, _)) => Err(misfit(format!("{path} does not come out as the agent left it"))),
        None => Ok(()),
    }
}

/// Adds what the first collect phase found, and what this one cannot see.
fn with_stored_findings((mut diff, stored): (TrialDiff, TrialDiff)) -> TrialDiff {
    let changes = &mut diff.changes;
    changes.tampered.extend(stored.changes.tampered);
    changes.tampered.sort();
    changes.tampered.dedup();
    changes.tampered_patch.extend(stored.changes.tampered_patch);
    changes.discarded = stored.changes.discarded;
    changes.ignored = stored.changes.ignored;
    diff
}

/// From here on, the new result belongs to today's task.
fn note_start(
    shared: &SharedTask,
    is_confirmed: bool,
    journal: &Journal<'_>,
    data: &mut TrialData,
) -> Result<(), Failure> {
    if !is_confirmed {
        journal.warn(
            "more than the graders changed, and this trial was stored without a digest of its \
             starting files; only the files that the agent changed could be compared",
        );
    }
    data.digests = Some(shared.digests()?);
    Ok(())
}

/// No patch holds the files that git ignores, so a failure without them may not be the agent's.
fn check_ignored_files(
    stored: &StoredTrial,
    shared: &SharedTask,
    was_oracle_reused: bool,
    journal: &Journal<'_>,
    data: &TrialData,
) -> Result<(), Failure> {
    let ignored = stored.result.basis.as_ref().map_or(&[][..], |basis| &basis.ignored_files);
    if ignored.is_empty() {
        return Ok(());
    }
    let outcome = data.judgement.as_ref().map(|judgement| &judgement.run.outcome);
    let oracle_failed = matches!(outcome, Some(OracleVerdict::Fail(_)));
    let failed_before = |name: &str| {
        stored.result.grades.iter().any(|grade| grade.name == name && grade.falls_short())
    };
    let is_in_doubt = if oracle_failed {
        !was_oracle_reused && stored.oracle_passed() != Some(false)
    } else {
        shared.task.graders.iter().zip(&journal.peek().grades).any(|(grader, grade)| {
            grader.weight > 0.0
                && grade.falls_short()
                && !failed_before(&grade.name)
                && graders::may_read(&grader.check, ignored)
        })
    };
    let owners = if shared.task.image.is_some() { "the owners of files, and " } else { "" };
    let lack = format!("it lacks {owners}the agent's files that git ignores: {}", some_of(ignored));
    if is_in_doubt {
        return Err(cannot_regrade(format!(
            "a check now fails, but the trial's patch is incomplete: {lack}"
        )));
    }
    Ok(())
}
