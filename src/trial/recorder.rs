//! Writing a trial's result and its folder, with every secret masked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::collect::TrialDiff;
use super::context::RunContext;
use super::model_choice::{ModelChoice, TrialModel};
use super::scoring::GraderData;
use super::verdict::Judgement;
use crate::digest::digest;
use crate::external::ExternalRun;
use crate::graders::Scorecard;
use crate::model::{Cassette, Fingerprint};
use crate::oracle::OracleVerdict;
use crate::record::{
    self, Event, Failure, FailureKind, GradingBasis, ImageRecord, Journal, Lease, Observer,
    SCHEMA_VERSION, SandboxInfo, StopReason, TrialResult, Verdict, folder,
};
use crate::secrets::MIN_SECRET_BYTES;
use crate::task::TaskDigests;
use crate::{clock, report, sandbox, text, yaml};

/// A trial's place in a run: its number, its folder and its model.
#[derive(Clone, Copy)]
pub struct TrialSlot<'a> {
    pub number: u32,
    pub folder: &'a Path,
    pub model: &'a ModelChoice,
}

/// The values that the phases of a trial have given so far. Its events hold the rest.
#[derive(Default)]
pub struct TrialData {
    pub(super) model: Option<TrialModel>,
    pub(super) setup_log: Option<String>,
    pub(super) image: Option<(ImageRecord, SandboxInfo)>,
    pub(super) fingerprint: Option<Fingerprint>,
    pub(super) external: ExternalRun,
    pub(super) diff: Option<TrialDiff>,
    pub(super) judgement: Option<Judgement>,
    pub(super) graders: GraderData,
    /// Those of the task, once it is certain that the trial started from its files.
    pub(super) digests: Option<TaskDigests>,
    /// Set if the trial is one of an earlier run, which is graded again.
    pub(super) stored: Option<StoredRecords>,
    pub(super) kept_workspace: Option<PathBuf>,
    /// The task's folder, if the cassette of a passing trial goes there.
    pub(super) record_to: Option<PathBuf>,
}

/// What a trial that is graded again keeps, beyond the fields of its heading.
pub(super) struct StoredRecords {
    pub duration_ms: u64,
    pub cassette: Option<Vec<u8>>,
}

/// The writer of one trial's events, files and result.
pub struct Recorder<'a> {
    journal: Journal<'a>,
    folder: Option<&'a Path>,
    lease: Option<&'a Lease>,
    opening_failure: Option<Failure>,
    started: Instant,
    suspended_at_start: Duration,
}

impl TrialData {
    /// The result so far, without its verdict.
    pub(super) fn result(&self, journal: &Journal<'_>) -> TrialResult {
        let secrets = journal.secrets();
        let masked = |texts: &[String]| texts.iter().map(|text| secrets.masked(text)).collect();
        let mut result = journal.result();
        if let Some(model) = &self.model {
            result.model = model.start().info();
        }
        if let Some((image, sandbox)) = self.image.clone() {
            (result.image, result.sandbox) = (Some(image), sandbox);
        }
        result.workspace = self.kept_workspace.as_ref().map(|path| path.display().to_string());
        if let Some(diff) = &self.diff {
            result.tampered = masked(&diff.changes.tampered);
            result.discarded = diff.changes.discarded.clone();
            for discarded in &mut result.discarded {
                secrets.mask(&mut discarded.path);
                secrets.mask(&mut discarded.first);
            }
            result.files_omitted = masked(&diff.files_omitted);
            for (path, text) in &diff.files {
                let text = text.as_ref().map(|text| secrets.masked(text));
                result.files.insert(secrets.masked(path), text);
            }
        }
        if let Some(Judgement { run, control }) = &self.judgement {
            result.control = control.clone();
            result.oracle_exit = run.exit;
            result.oracle = run.record.clone();
            // Cut after masking, or the end of a secret could show.
            let log = secrets.masked(&run.log);
            result.oracle.output_tail = text::tail(&log, run.record.output_tail.len()).to_owned();
            result.oracle.tests.iter_mut().for_each(|test| secrets.mask(&mut test.name));
        }
        result
    }

    /// Adds what `nano grade` will need to know.
    fn add_basis(&self, result: &mut TrialResult, journal: &Journal<'_>) {
        let (Some(digests), Some(TrialDiff { changes, .. })) = (&self.digests, &self.diff) else {
            return;
        };
        let secrets = journal.secrets();
        let is_whole =
            result.patch_gap().is_none() && *secrets.masked_bytes(&changes.patch) == changes.patch;
        result.task_hash.clone_from(&digests.whole);
        result.basis = Some(GradingBasis {
            start_hash: digests.start.clone(),
            oracle_hash: digests.without_graders.clone(),
            oracle_passed: self.judgement.as_ref().and_then(|it| match it.run.outcome {
                OracleVerdict::Pass => Some(true),
                OracleVerdict::Fail(_) => Some(false),
                OracleVerdict::Error(_) => None,
            }),
            patch_hash: is_whole.then(|| digest([&changes.patch])),
            ignored_files: changes.ignored.iter().map(|path| secrets.masked(path)).collect(),
        });
    }

    /// Adds the score to a result whose verdict is the oracle's. A low score makes it a FAIL.
    fn add_score(&self, result: &mut TrialResult) {
        result.score = match (result.verdict, self.graders.pass_score) {
            (Verdict::Pass | Verdict::Ungraded, Some(pass_score)) => {
                let Scorecard { score, shortfall } = Scorecard::of(&result.grades, pass_score);
                result.verdict = if shortfall.is_some() { Verdict::Fail } else { Verdict::Pass };
                result.reason = shortfall;
                Some(score)
            }
            (Verdict::Pass, None) => Some(1.0),
            (Verdict::Fail, _) => Some(0.0),
            (Verdict::Error | Verdict::Ungraded, _) => None,
        };
    }

    /// The text of the trial's cassette. `None` if it is graded again and had none.
    fn cassette(&self, result: &TrialResult) -> io::Result<Option<Vec<u8>>> {
        let mut cassette = match self.stored.as_ref().map(|stored| &stored.cassette) {
            Some(Some(text)) if !self.graders.verdicts.is_empty() => {
                yaml::parse(&String::from_utf8_lossy(text), folder::CASSETTE.as_ref())
                    .map_err(io::Error::other)?
            }
            Some(unchanged) => return Ok(unchanged.clone()),
            None => {
                let replayed = self.model.as_ref().and_then(TrialModel::cassette);
                let cassette = Cassette::of_trial(result, self.fingerprint.clone(), replayed);
                match &self.external.recording {
                    Some(recording) => cassette.with_recording(recording.clone()),
                    None => cassette,
                }
            }
        };
        cassette.verdicts.clone_from(&self.graders.verdicts);
        Ok(Some(cassette.render()?.into_bytes()))
    }
}

impl<'a> Recorder<'a> {
    /// `heading` holds what the task says of itself. With no slot, nothing is written.
    pub fn open(
        context: &RunContext,
        heading: TrialResult,
        slot: Option<TrialSlot<'a>>,
        observer: &'a dyn Observer,
    ) -> Self {
        let agent = context.settings.agent.info();
        let model = slot.map(|slot| slot.model.info()).unwrap_or_default();
        let heading = TrialResult { agent, model, sandbox: context.host.info(), ..heading };
        let number = slot.map_or(1, |slot| slot.number);
        Self::open_in(context, heading, number, slot.map(|slot| slot.folder), observer)
    }

    /// As [`Self::open`], for a heading that also has the agent, the model and the sandbox.
    pub(super) fn open_in(
        context: &RunContext,
        heading: TrialResult,
        number: u32,
        folder: Option<&'a Path>,
        observer: &'a dyn Observer,
    ) -> Self {
        let lease = observer.lease();
        let held = lease.map(Lease::hold);
        let folder = folder.filter(|_| !matches!(held, Some(None)));
        let (events, opening_failure) = match folder.map(open_events).transpose() {
            Ok(events) => (events, None),
            Err(failure) => (None, Some(failure)),
        };
        let result = TrialResult {
            schema_version: SCHEMA_VERSION,
            run_id: context.options.run_id.clone(),
            started_at: record::timestamp(),
            settings_hash: context.options.settings_hash.clone(),
            trial: number,
            folder: folder.map(|folder| folder.display().to_string()).unwrap_or_default(),
            ..heading
        };
        let started = Event::TrialStarted {
            run_id: context.options.run_id.clone(),
            prompt: result.prompt.clone(),
            model: result.model.clone(),
            sandbox: result.sandbox.clone(),
        };
        let journal = Journal::new(result, events, observer, context.secrets.clone());
        journal.emit(0, started);
        for variable in context
            .settings
            .pass_env
            .iter()
            .filter(|passed| (1..MIN_SECRET_BYTES).contains(&passed.value.len()))
        {
            journal.warn(format!(
                "the value of {} is under {MIN_SECRET_BYTES} bytes, too short to mask",
                variable.name
            ));
        }
        Self {
            journal,
            folder,
            lease,
            opening_failure,
            started: Instant::now(),
            suspended_at_start: clock::suspended_time(),
        }
    }

    /// Lets `work` run the trial, and then writes its files. A failure to write is in the result.
    pub fn record(
        self,
        work: impl FnOnce(&Journal<'_>, &mut TrialData) -> Result<(), Failure>,
    ) -> TrialResult {
        let mut data = TrialData::default();
        // A trial that cannot be recorded is not worth paying for.
        let writable = self.opening_failure.clone().map_or_else(|| self.check_events(), Err);
        let ended = writable.and_then(|()| work(&self.journal, &mut data));
        self.finish(data, ended.err())
    }

    fn check_events(&self) -> Result<(), Failure> {
        let Some(folder) = self.folder else { return Ok(()) };
        retry_if_full(|| self.journal.flush())
            .map_err(|error| Failure::io("write", &folder.join(folder::EVENTS), &error))
    }

    pub(super) fn masked(&self, mut failure: Failure) -> Failure {
        self.journal.secrets().mask(&mut failure.message);
        failure
    }

    pub(super) fn journal(&self) -> &Journal<'a> {
        &self.journal
    }

    pub(super) fn finish(mut self, data: TrialData, failure: Option<Failure>) -> TrialResult {
        let held = self.lease.map(Lease::hold);
        self.folder.take_if(|_| matches!(held, Some(None)));
        self.warn_of_suspension();
        let mut result = data.result(&self.journal);
        let elapsed = record::millis(self.started.elapsed());
        result.duration_ms = data.stored.as_ref().map_or(elapsed, |stored| stored.duration_ms);
        data.add_basis(&mut result, &self.journal);
        let outcome = data.judgement.as_ref().map(|judgement| &judgement.run.outcome);
        match (&failure, outcome) {
            (Some(failure), _) | (None, Some(OracleVerdict::Error(failure))) => {
                self.mark_error(&mut result, failure.clone())
            }
            (None, Some(OracleVerdict::Fail(reason))) => {
                result.verdict = Verdict::Fail;
                result.reason = Some(self.journal.secrets().masked(reason));
            }
            (None, Some(OracleVerdict::Pass)) => result.verdict = Verdict::Pass,
            (None, None) => result.verdict = Verdict::Ungraded,
        }
        data.add_score(&mut result);
        let write_failure = |error: io::Error| Failure::new(FailureKind::Io, error);
        if let Some(folder) = self.folder
            && let Err(error) = retry_if_full(|| self.write_files(folder, &data, &result))
        {
            self.mark_error(&mut result, write_failure(error));
        }
        self.journal
            .emit(0, Event::TrialFinished { verdict: result.verdict, error: result.error.clone() });
        if let Err(failure) = self.check_events() {
            self.mark_error(&mut result, failure);
        }
        if let Some(folder) = self.folder
            && let Err(error) =
                retry_if_full(|| folder::write_json(&folder.join(folder::RESULT), &result))
        {
            self.mark_error(&mut result, write_failure(error));
        }
        result
    }

    /// Explains why the trial's duration may exceed its time limit.
    fn warn_of_suspension(&self) {
        let seconds = clock::suspended_time().saturating_sub(self.suspended_at_start).as_secs();
        if seconds > 0 {
            self.journal.warn(format!(
                "nano was suspended for {seconds}s, which did not count against the time limits"
            ));
        }
    }

    /// Makes the result an ERROR. The first failure is the cause; later ones become warnings.
    fn mark_error(&self, result: &mut TrialResult, failure: Failure) {
        let failure = self.masked(failure);
        if result.error.is_some() {
            result.warnings.push(failure.message);
            return;
        }
        if failure.kind == FailureKind::Interrupted {
            result.stop_reason = StopReason::Interrupted;
        }
        result.verdict = Verdict::Error;
        result.reason = None;
        result.score = None;
        result.error = Some(failure);
    }

    fn write_files(&self, folder: &Path, data: &TrialData, result: &TrialResult) -> io::Result<()> {
        let write = |name: &str, bytes: &[u8]| {
            folder::write(&folder.join(name), &self.journal.secrets().masked_bytes(bytes))
        };
        if let Some(log) = &data.setup_log {
            write(folder::SETUP_LOG, log.as_bytes())?;
        }
        if let Some(log) = &data.external.log {
            write(folder::AGENT_LOG, log.as_bytes())?;
        }
        if let Some(TrialDiff { changes, .. }) = &data.diff {
            write(folder::CHANGES, &changes.patch)?;
            if !changes.tampered_patch.is_empty() {
                write(folder::TAMPERED, &changes.tampered_patch)?;
            }
        }
        if let Some(Judgement { run, .. }) = &data.judgement {
            let log = self.journal.secrets().masked(&run.log);
            folder::write(&folder.join(folder::ORACLE_LOG), log.as_bytes())?;
        }
        if !data.graders.log.is_empty() {
            write(folder::GRADERS_LOG, data.graders.log.as_bytes())?;
        }
        let cassette = data.cassette(result)?;
        if let Some(cassette) = &cassette {
            folder::write(&folder.join(folder::CASSETTE), cassette)?;
        }
        let log = self.journal.context();
        if let Some(context) = log.record() {
            folder::write_json(&folder.join(folder::CONTEXT), context)?;
        }
        report::write_atif_with_context(result, log.record(), &folder.join(folder::ATIF))?;
        match data.record_to.as_ref().zip(cassette) {
            Some((task, cassette)) if result.verdict == Verdict::Pass => {
                folder::write(&task.join(folder::CASSETTE), &cassette)
            }
            _ => Ok(()),
        }
    }
}

/// If the disk is full, writes again once the finished trials' workspaces are deleted. Otherwise an
/// agent could turn its FAIL into an ERROR by filling the disk.
fn retry_if_full(write: impl Fn() -> io::Result<()>) -> io::Result<()> {
    write().or_else(|error| match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            sandbox::wait_for_deletions();
            write()
        }
        _ => Err(error),
    })
}

/// First removes the files of an earlier attempt, so that none is taken for this attempt's.
fn open_events(folder: &Path) -> Result<File, Failure> {
    let events = folder.join(folder::EVENTS);
    if events.exists() {
        for name in folder::OF_TRIAL {
            let _ = fs::remove_file(folder.join(name));
        }
    }
    fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, &error))?;
    File::create(&events).map_err(|error| Failure::io("create", &events, &error))
}
