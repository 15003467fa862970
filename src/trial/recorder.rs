//! Turns what a trial found into its result and its folder, with every secret masked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::context::{Context, ModelChoice};
use crate::model::{Cassette, Fingerprint};
use crate::oracle::{self, OracleRun, OracleVerdict};
use crate::record::{
    self, Event, Failure, FailureKind, Journal, ModelInfo, Observer, SCHEMA_VERSION, StopReason,
    TrialResult, Verdict, folder,
};
use crate::report;
use crate::sandbox::Sandbox;
use crate::secrets::MIN_SECRET_BYTES;
use crate::task::Oracle;
use crate::text;
use crate::workspace::{Changes, Workspace};

/// Which trial this is, and where its files go.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub number: u32,
    pub folder: &'a Path,
    pub turns: &'a ModelChoice,
}

/// What a trial learns besides its events. Each step fills in its own part.
#[derive(Default)]
pub struct Findings {
    pub model: Option<ModelInfo>,
    pub replayed: Option<Arc<Cassette>>,
    pub shown: Option<Fingerprint>,
    pub setup_log: Option<String>,
    pub changes: Option<Changes>,
    pub files: BTreeMap<String, Option<String>>,
    pub files_omitted: Vec<String>,
    pub oracle_run: Option<OracleRun>,
    pub failure: Option<Failure>,
    /// The workspace, if it was kept.
    pub workspace: Option<PathBuf>,
    /// The task's folder, if a passing trial's cassette goes there.
    pub record_to: Option<PathBuf>,
}

pub struct Recorder<'a> {
    journal: Journal<'a>,
    folder: Option<&'a Path>,
    opening_failure: Option<Failure>,
    started: Instant,
}

impl Findings {
    /// `report` names the files whose text goes into the result; by default the changed ones.
    pub fn take_changes(
        &mut self,
        changes: Changes,
        workspace: &Workspace,
        report: Option<&[String]>,
        journal: &Journal<'_>,
    ) {
        changes.warnings.iter().for_each(|warning| journal.warn(warning));
        (self.files, self.files_omitted) = workspace.texts(report.unwrap_or(&changes.changed));
        self.changes = Some(changes);
    }

    /// Runs the oracle, which may read the result so far, and ends its sandbox.
    pub async fn judge(
        &mut self,
        oracle: &Oracle,
        workspace: &Workspace,
        sandbox: Sandbox,
        journal: &Journal<'_>,
        interrupt: &CancellationToken,
    ) -> Result<(), Failure> {
        let transcript = serde_json::to_vec(&self.result(journal))
            .map_err(|error| Failure::new(FailureKind::Internal, error))?;
        self.oracle_run =
            Some(oracle::judge(oracle, workspace, &sandbox, &transcript, interrupt).await?);
        sandbox.stop().await
    }

    /// All but the verdict.
    fn result(&self, journal: &Journal<'_>) -> TrialResult {
        let secrets = journal.secrets();
        let masked = |texts: &[String]| texts.iter().map(|text| secrets.masked(text)).collect();
        let mut result = journal.result();
        result.model = self.model.clone().unwrap_or(result.model);
        result.workspace = self.workspace.as_ref().map(|path| path.display().to_string());
        result.files_omitted = masked(&self.files_omitted);
        for (path, text) in &self.files {
            result
                .files
                .insert(secrets.masked(path), text.as_ref().map(|text| secrets.masked(text)));
        }
        if let Some(changes) = &self.changes {
            result.tampered = masked(&changes.tampered);
        }
        if let Some(oracle_run) = &self.oracle_run {
            (result.oracle_exit, result.oracle) = (oracle_run.exit, oracle_run.record.clone());
            // Cut after masking, or the end of a secret could show.
            let log = secrets.masked(&oracle_run.log);
            result.oracle.output_tail =
                text::tail(&log, oracle_run.record.output_tail.len()).to_owned();
            result.oracle.tests.iter_mut().for_each(|test| secrets.mask(&mut test.name));
        }
        result
    }
}

impl<'a> Recorder<'a> {
    /// `heading` holds what the task says of itself. With no slot, nothing is written.
    pub fn open(
        context: &Context,
        heading: TrialResult,
        slot: Option<Slot<'a>>,
        observer: &'a dyn Observer,
    ) -> Self {
        let folder = slot.map(|slot| slot.folder);
        let (events, opening_failure) = match folder.map(open_events).transpose() {
            Ok(events) => (events, None),
            Err(failure) => (None, Some(failure)),
        };
        let result = TrialResult {
            schema_version: SCHEMA_VERSION,
            run_id: context.run_id.clone(),
            started_at: record::timestamp(),
            settings_hash: context.settings_hash.clone(),
            trial: slot.map_or(1, |slot| slot.number),
            folder: folder.map(|folder| folder.display().to_string()).unwrap_or_default(),
            ..heading
        };
        let started = Event::TrialStarted {
            run_id: context.run_id.clone(),
            prompt: result.prompt.clone(),
            model: slot.map(|slot| slot.turns.info()).unwrap_or_default(),
            sandbox: context.host.info(),
        };
        let journal = Journal::new(result, events, observer, context.secrets.clone());
        journal.emit(0, started);
        for variable in context
            .pass_env
            .iter()
            .filter(|passed| (1..MIN_SECRET_BYTES).contains(&passed.value.len()))
        {
            journal.warn(format!(
                "the value of {} is under {MIN_SECRET_BYTES} bytes, too short to mask",
                variable.name
            ));
        }
        Self { journal, folder, opening_failure, started: Instant::now() }
    }

    /// A trial that cannot be recorded is not worth paying for.
    pub fn check(&self) -> Result<(), Failure> {
        self.opening_failure.clone().map_or_else(|| self.check_events(), Err)
    }

    fn check_events(&self) -> Result<(), Failure> {
        let (Some(error), Some(folder)) = (self.journal.write_error(), self.folder) else {
            return Ok(());
        };
        Err(Failure::io("write", &folder.join(folder::EVENTS), &io::Error::other(error)))
    }

    pub fn journal(&self) -> &Journal<'a> {
        &self.journal
    }

    pub fn close(self, findings: Findings) -> TrialResult {
        let mut result = findings.result(&self.journal);
        result.duration_ms = record::millis(self.started.elapsed());
        let outcome = findings.oracle_run.as_ref().map(|oracle_run| &oracle_run.outcome);
        match (&findings.failure, outcome) {
            (Some(failure), _) | (None, Some(OracleVerdict::Error(failure))) => {
                self.spoil(&mut result, failure.clone())
            }
            (None, Some(OracleVerdict::Fail(reason))) => {
                (result.verdict, result.reason) =
                    (Verdict::Fail, Some(self.journal.secrets().masked(reason)));
            }
            (None, Some(OracleVerdict::Pass)) => result.verdict = Verdict::Pass,
            (None, None) => result.verdict = Verdict::Ungraded,
        }
        let unwritten = |error: io::Error| Failure::new(FailureKind::Io, error);
        if let Some(folder) = self.folder
            && let Err(error) = self.write_files(folder, &findings, &result)
        {
            self.spoil(&mut result, unwritten(error));
        }
        self.journal
            .emit(0, Event::TrialFinished { verdict: result.verdict, error: result.error.clone() });
        if let Err(failure) = self.check_events() {
            self.spoil(&mut result, failure);
        }
        if let Some(folder) = self.folder
            && let Err(error) = folder::write_json(&folder.join(folder::RESULT), &result)
        {
            self.spoil(&mut result, unwritten(error));
        }
        result
    }

    /// Makes the result an ERROR. The first failure is the cause; later ones become warnings.
    fn spoil(&self, result: &mut TrialResult, mut failure: Failure) {
        self.journal.secrets().mask(&mut failure.message);
        if result.error.is_some() {
            result.warnings.push(failure.message);
            return;
        }
        if failure.kind == FailureKind::Interrupted {
            result.stop_reason = StopReason::Interrupted;
        }
        (result.verdict, result.reason, result.error) = (Verdict::Error, None, Some(failure));
    }

    fn write_files(
        &self,
        folder: &Path,
        findings: &Findings,
        result: &TrialResult,
    ) -> io::Result<()> {
        let write = |name: &str, bytes: &[u8]| {
            folder::write(&folder.join(name), &self.journal.secrets().masked_bytes(bytes))
        };
        if let Some(log) = &findings.setup_log {
            write(folder::SETUP_LOG, log.as_bytes())?;
        }
        if let Some(changes) = &findings.changes {
            write(folder::CHANGES, &changes.patch)?;
            if !changes.tampered_patch.is_empty() {
                write(folder::TAMPERED, &changes.tampered_patch)?;
            }
        }
        if let Some(oracle_run) = &findings.oracle_run {
            let log = self.journal.secrets().masked(&oracle_run.log);
            folder::write(&folder.join(folder::ORACLE_LOG), log.as_bytes())?;
        }
        let cassette =
            Cassette::of_trial(result, findings.shown.clone(), findings.replayed.as_deref())
                .render()?;
        folder::write(&folder.join(folder::CASSETTE), cassette.as_bytes())?;
        report::write_atif(result, &folder.join(folder::ATIF))?;
        match &findings.record_to {
            Some(task) if result.verdict == Verdict::Pass => {
                folder::write(&task.join(folder::CASSETTE), cassette.as_bytes())
            }
            _ => Ok(()),
        }
    }
}

/// What an earlier attempt left in the folder goes, so that nothing stale passes for this one's.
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
