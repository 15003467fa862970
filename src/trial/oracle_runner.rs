//! Running oracles on one trial's workspace, each from the same files.

use std::path::Path;
use std::pin::pin;

use super::host_trouble::{self, Disk, HostTrouble, SIGNAL_STATUSES};
use super::ports::PortUse;
use super::prepare::{Original, TaskCopy, TrialWorkspace};
use super::spec::Trial;
use crate::oracle::{self, OracleRun, OracleVerdict, TrialRecords};
use crate::record::{Failure, FailureKind, ModelContext, TrialResult};
use crate::sandbox::{LiveSystem, Refusal, Sandbox, StartingSandbox};
use crate::settings::Scope;
use crate::task::Oracle;
use crate::workspace::{Changes, Checkpoint};

/// Runs commands that grade a workspace. Each gets a new sandbox, the hidden files, and the
/// workspace as the agent left it, whatever an earlier one did.
pub(super) struct OracleRunner<'a> {
    pub trial: &'a Trial<'a>,
    workspace: &'a TrialWorkspace,
    /// `None` for a checkout that could not be listed.
    pub changes: Option<&'a Changes>,
    /// The trial's result so far, which an oracle reads as `$NANO_TRANSCRIPT`.
    pub so_far: &'a TrialResult,
    /// What the sandbox refused in the latest run, unless that passed.
    pub refusals: Vec<Refusal>,
    /// A sandbox that was started early, for the first run.
    sandbox: Option<StartingSandbox>,
    /// The agent's files and servers, for `grading: system`.
    system: Option<&'a LiveSystem>,
    /// When the first run began.
    checkpoint: Option<Checkpoint>,
    /// Exclusive for a `serial` task, and once a run has found a port in use.
    port_use: PortUse,
}

/// One run of an oracle, with any sign that the host made it fail.
pub(super) struct OracleAttempt {
    pub run: OracleRun,
    pub trouble: Option<HostTrouble>,
}

impl<'a> OracleRunner<'a> {
    pub fn new(
        trial: &'a Trial<'a>,
        workspace: &'a TrialWorkspace,
        changes: Option<&'a Changes>,
        so_far: &'a TrialResult,
        sandbox: Option<StartingSandbox>,
        system: Option<&'a LiveSystem>,
    ) -> Self {
        let is_serial = trial.task().is_some_and(|task| task.serial);
        let port_use = if is_serial { PortUse::Exclusive } else { PortUse::Shared };
        Self {
            trial,
            workspace,
            changes,
            so_far,
            refusals: Vec::new(),
            sandbox,
            system,
            checkpoint: None,
            port_use,
        }
    }

    /// `None` in a checkout, where nothing can be undone.
    pub fn task_copy(&self) -> Option<&'a TaskCopy> {
        match &self.workspace.original {
            Original::Task(copy) => Some(copy),
            Original::Checkout { .. } => None,
        }
    }

    /// Runs `oracle` once. The files that `without` names are removed first.
    pub fn run(&mut self, oracle: &Oracle, without: &[&str]) -> Result<OracleAttempt, Failure> {
        self.trial.context.check_interrupt()?;
        self.trial.journal.heartbeat();
        self.reset_files(without)?;
        let _ports = self.trial.claim_ports(self.port_use)?;
        let early = self.sandbox.take();
        self.trial.context.block_on(async {
            // It started beside the agent, which may have used up what it needed.
            let sandbox = if let Some(early) = early
                && let Ok(sandbox) = early.ready().await
            {
                sandbox
            } else {
                self.start_sandbox().await?
            };
            sandbox.set_owners(&self.workspace.owners).await?;
            self.run_in(sandbox, oracle).await
        })
    }

    fn reset_files(&mut self, without: &[&str]) -> Result<(), Failure> {
        let Some(copy) = self.task_copy() else { return Ok(()) };
        let files = &self.workspace.files;
        if let Some(checkpoint) = self.checkpoint {
            // Earlier sandboxes may have filled their own folders.
            if self.system.is_none() {
                self.trial.dirs.delete_all_but_workspace();
            }
            let owned = self.workspace.owners.paths().collect();
            let none = Changes::default();
            copy.baseline.rewind(files, self.changes.unwrap_or(&none), &owned, checkpoint)?;
        }
        for path in without.iter().map(Path::new) {
            files.remove(path).map_err(|error| Failure::io("remove", path, &error))?;
        }
        if let Some(hidden) = &copy.hidden {
            hidden.overlay(files)?;
        }
        if self.checkpoint.is_none() {
            self.checkpoint = Some(files.checkpoint()?);
        }
        Ok(())
    }

    /// The agent may have changed its HOME, so the oracle gets a fresh one.
    async fn start_sandbox(&self) -> Result<Sandbox, Failure> {
        let Self { trial, workspace, .. } = self;
        let copy = self.task_copy();
        let home = trial.dirs.reset_home(copy.and_then(|copy| copy.start.home.as_ref()))?;
        let read_only = if copy.is_some() { &[][..] } else { &workspace.read_only };
        let mut image = workspace.new_image(trial)?;
        image.iter_mut().for_each(|image| image.system = self.system);
        let env = &workspace.project.settings.env;
        trial.start_sandbox(Scope::Oracle, home, env, read_only, image)?.ready().await
    }

    /// Whether the oracle finds this file as the task made it, and not as the agent did.
    fn is_fixed(&self, path: &str) -> bool {
        let copy = self.task_copy();
        // The control run is a copy that has no changes.
        let Some(changes) = self.changes else { return copy.is_some() };
        let hidden = copy.and_then(|copy| copy.hidden.as_ref());
        hidden.is_some_and(|hidden| hidden.claims(Path::new(path)))
            || !changes.changed.iter().any(|changed| changed == path)
            || copy.is_some_and(|copy| self.has_same_scripts(copy, Path::new(path)))
    }

    /// An agent that adds a dependency to `package.json` has not changed what `npm test` runs.
    fn has_same_scripts(&self, copy: &TaskCopy, path: &Path) -> bool {
        let scripts = |content: Vec<u8>| {
            serde_json::from_slice::<serde_json::Value>(&content).ok()?.get("scripts").cloned()
        };
        path.ends_with("package.json")
            && copy.baseline.original_content(path).and_then(scripts).is_some_and(|before| {
                self.workspace.files.read(path, 1 << 20).ok().and_then(scripts) == Some(before)
            })
    }

    async fn run_in(
        &mut self,
        sandbox: Sandbox,
        oracle: &Oracle,
    ) -> Result<OracleAttempt, Failure> {
        let records = TrialRecords { transcript: self.transcript()?, context: self.context()? };
        let mut cpu_share = None;
        let mut run = {
            let interrupt = &self.trial.context.interrupt;
            let files = &self.workspace.files;
            let is_fixed = |path: &str| self.is_fixed(path);
            let mut judging =
                pin!(oracle::judge(oracle, &is_fixed, files, &sandbox, &records, interrupt));
            let (probe_after, probe_time) = host_trouble::cpu_probe(oracle.timeout);
            match tokio::time::timeout(probe_after, &mut judging).await {
                Ok(run) => run?,
                Err(_) => {
                    cpu_share = Some(host_trouble::cpu_share(probe_time));
                    judging.await?
                }
            }
        };
        self.refusals = match run.outcome {
            OracleVerdict::Pass => Vec::new(),
            // A lost sandbox is reported when it is stopped.
            _ => sandbox.refusals(&run.log).await.unwrap_or_default(),
        };
        // Without the network, only the sandbox can tell a clash with another trial from its own.
        let lacked_port = self.refusals.iter().any(|it| matches!(it, Refusal::PortTaken(_)))
            || ((self.trial.has_network() || !self.trial.context.host.confines())
                && HostTrouble::names_taken_port(&run.log));
        if lacked_port && matches!(run.outcome, OracleVerdict::Fail(_)) {
            self.port_use = PortUse::Exclusive;
        }
        let stopped = sandbox.stop().await.unwrap_or_else(|failure| {
            run.outcome = OracleVerdict::Error(failure);
            Default::default()
        });
        let is_starved = |share| host_trouble::was_starved(stopped.cpu_time, oracle.timeout, share);
        let trouble = match run.outcome {
            OracleVerdict::Pass | OracleVerdict::Error(_) => None,
            _ if Disk::is_full(self.trial.dirs.disk()) => Some(HostTrouble::DiskFull),
            _ if run.record.timed_out && cpu_share.is_some_and(is_starved) => {
                Some(HostTrouble::Overload)
            }
            _ if lacked_port => Some(HostTrouble::PortTaken),
            _ => HostTrouble::named_in(&run.log).or_else(|| {
                run.exit.filter(|exit| SIGNAL_STATUSES.contains(exit)).map(|_| HostTrouble::Signal)
            }),
        };
        Ok(OracleAttempt { run, trouble })
    }

    /// The content of `$NANO_CONTEXT`. Its lists are empty if no agent ran.
    fn context(&self) -> Result<Vec<u8>, Failure> {
        let log = self.trial.journal.context();
        serde_json::to_vec(log.record().unwrap_or(&ModelContext::default()))
            .map_err(|error| Failure::new(FailureKind::Internal, error))
    }

    /// The content of `$NANO_TRANSCRIPT`: the result so far, which has no verdict yet.
    fn transcript(&self) -> Result<Vec<u8>, Failure> {
        let mut result = serde_json::to_value(self.so_far)
            .map_err(|error| Failure::new(FailureKind::Internal, error))?;
        result["verdict"] = serde_json::Value::Null;
        Ok(result.to_string().into_bytes())
    }
}
