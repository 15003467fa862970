//! A trial of an earlier run, read for grading again.

use std::io;
use std::path::{Path, PathBuf};

use crate::digest::digest;
use crate::model::Cassette;
use crate::record::{Failure, FailureKind, StopReason, TrialResult, Verdict, folder};
use crate::task::TaskDigests;
use crate::workspace::Workspace;
use crate::{text, yaml};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The result of a stored trial, and the way to its other files.
pub struct StoredTrial {
    pub result: TrialResult,
    pub(super) folder: PathBuf,
    /// It follows no symlink, since the folder may come from a downloaded artifact.
    files: Workspace,
}

pub(super) fn cannot_regrade(why: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Regrade, format!("{why}; run the task again"))
}

impl StoredTrial {
    /// Reads trial `number` of the task `id` from the folder of a run that has this `settings_hash`.
    pub fn open(run: &Path, id: &str, number: u32, settings_hash: &str) -> Result<Self, Failure> {
        let folder = folder::trial(run, id, number);
        let path = folder.join(folder::RESULT);
        if !path.exists() {
            return Err(cannot_regrade("the stored trial has no result"));
        }
        let result: TrialResult = folder::read_json(&path).map_err(cannot_regrade)?;
        if (&*result.task, result.trial, &*result.settings_hash) != (id, number, settings_hash) {
            return Err(cannot_regrade(format!(
                "{} is the result of another trial",
                path.display()
            )));
        }
        let files =
            Workspace::open(&folder).map_err(|error| Failure::io("open", &folder, &error))?;
        Ok(Self { result, folder, files })
    }

    /// `None` if the trial has no file of this name.
    pub(super) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        match self.files.read(Path::new(name), MAX_FILE_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(cannot_regrade(Failure::io("read", &self.folder.join(name), &error))),
        }
    }

    pub(super) fn read_text(&self, name: &str) -> Result<Option<String>, Failure> {
        Ok(self.read(name)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) fn cassette(&self) -> Result<Option<Cassette>, Failure> {
        let path = self.folder.join(folder::CASSETTE);
        let parse = |text: String| yaml::parse(&text, &path).map_err(cannot_regrade);
        self.read_text(folder::CASSETTE)?.map(parse).transpose()
    }

    /// Fails with the trial's own error if that came before the agent had finished.
    pub(super) fn check_finished(&self) -> Result<(), Failure> {
        let TrialResult { error, stop_reason, .. } = &self.result;
        let Some(error) = error else { return Ok(()) };
        if matches!(stop_reason, StopReason::Error | StopReason::Interrupted)
            || matches!(error.kind, FailureKind::Model | FailureKind::Agent)
        {
            const PREFIX: &str = "the agent did not finish in the stored run: ";
            let message = format!("{PREFIX}{}", error.message.trim_start_matches(PREFIX));
            return Err(Failure::new(error.kind, message));
        }
        Ok(())
    }

    /// Fails unless `patch` holds all of the agent's changes, as they were made.
    pub(super) fn check_patch(&self, patch: &[u8]) -> Result<(), Failure> {
        let fault = match (self.result.patch_gap(), &self.result.basis) {
            (Some(gap), _) => text::one_line(gap, 300),
            (None, None) => return Ok(()),
            (None, Some(basis)) => match &basis.patch_hash {
                Some(hash) if *hash == digest([patch]) => return Ok(()),
                Some(_) => format!("{} was changed after the run", folder::CHANGES),
                None => format!("a secret is masked in {}", folder::CHANGES),
            },
        };
        Err(cannot_regrade(format!("the trial's patch is incomplete: {fault}")))
    }

    /// Fails if the agent was given other files or another prompt than the task has now. `false` if
    /// the trial is too old to tell. `prompt` is masked, as the stored one is.
    pub(super) fn check_start(&self, prompt: &str, now: &TaskDigests) -> Result<bool, Failure> {
        if self.result.prompt != prompt {
            return Err(cannot_regrade("the task now has another prompt than the agent was given"));
        }
        match &self.result.basis {
            Some(basis) if basis.start_hash != now.start => Err(cannot_regrade(
                "the task now starts from other files than the agent was given, or has another \
                 `setup` or `system`",
            )),
            basis => Ok(basis.is_some() || self.has_oracle_of(now)),
        }
    }

    /// Whether the task differs from the one of this trial in its graders at most.
    pub(super) fn has_oracle_of(&self, now: &TaskDigests) -> bool {
        let stored = self.result.basis.as_ref().map(|basis| &basis.oracle_hash);
        *stored.unwrap_or(&self.result.task_hash) == now.without_graders
    }

    /// `None` if no oracle gave a verdict.
    pub(super) fn oracle_passed(&self) -> Option<bool> {
        match (&self.result.basis, self.result.verdict) {
            (Some(basis), _) => basis.oracle_passed,
            (None, Verdict::Pass) => Some(true),
            (None, Verdict::Fail) => Some(false),
            (None, Verdict::Error | Verdict::Ungraded) => None,
        }
    }
}
