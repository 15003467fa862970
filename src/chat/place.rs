//! A trial without the copy: nothing is undone, so what could run later outside is read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::checkout;
use super::conversation::{Conversation, Resume};
use super::session::Session;
use super::state::{self, State};
use crate::agent::{self, AgentConfig, AgentEnv, Approver, PromptContext};
use crate::config::{Project, Settings};
use crate::meter::Meter;
use crate::model::{Fingerprint, Model};
use crate::oracle;
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, Journal, Observer, TrialResult};
use crate::sandbox::{Sandbox, SandboxSpec, Scratch};
use crate::task::{Limits, Oracle, StatedLimits};
use crate::trial::{self, Context, Findings, ModelChoice, Phase, Recorder, Slot};
use crate::workspace::{Guard, Snapshot, Workspace};

pub struct Job<'a> {
    /// Absolute and resolved.
    pub folder: &'a Path,
    /// Empty when a person is there to give prompts.
    pub prompt: &'a str,
    pub turns: &'a ModelChoice,
    /// The command line's rules.
    pub settings: Settings,
    pub network: bool,
    /// `--allow-read`.
    pub readable: &'a [PathBuf],
    pub oracle: Option<Oracle>,
    pub resume: Option<Resume>,
    /// Where the records go; by default below the state folder.
    pub out: Option<PathBuf>,
    pub state: &'a State,
    pub observer: &'a dyn Observer,
    pub approver: &'a dyn Approver,
}

/// The folder, opened, with all that stays the same from the first prompt to the oracle.
pub(super) struct Place<'a> {
    pub context: &'a Context,
    pub job: &'a Job<'a>,
    pub journal: &'a Journal<'a>,
    pub limits: Limits,
    pub project: Project,
    workspace: Workspace,
    read_only: Vec<PathBuf>,
    scratch: Scratch,
}

/// Readies the agent, lets `direct` give it prompts, runs the oracle if there is one, and writes
/// the records.
pub fn work_in_place(
    context: &mut Context,
    job: &Job<'_>,
    direct: impl FnOnce(&mut Session<'_>) -> Result<(), Failure>,
) -> TrialResult {
    context.run_id = state::new_id();
    context.hidden.extend(job.state.folder().ok().map(Path::to_owned));
    let records = job.out.clone().map_or_else(|| job.state.records(&context.run_id), Ok);
    let slot = records.as_ref().ok().map(|folder| Slot { number: 1, folder, turns: job.turns });
    let heading = TrialResult {
        task: job.folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        prompt: job.prompt.to_owned(),
        ..TrialResult::default()
    };
    let recorder = Recorder::open(context, heading, slot, job.observer);
    if let Err(why) = &records {
        recorder.journal().warn(format!("no record of this run is kept: {why}; give --out DIR"));
    }
    let mut findings = Findings::default();
    let outcome = recorder.check().and_then(|()| {
        let _inside = context.runtime.enter();
        Place::open(context, job, recorder.journal())?.work(&mut findings, direct)
    });
    findings.failure = outcome.err();
    recorder.close(findings)
}

impl<'a> Place<'a> {
    fn open(
        context: &'a Context,
        job: &'a Job<'a>,
        journal: &'a Journal<'a>,
    ) -> Result<Self, Failure> {
        let workspace = trial::open_workspace(job.folder)?;
        let project = trial::read_project(&workspace, &job.settings)?;
        let of_git =
            checkout::out_of_reach(job.folder, job.readable).filter(|_| context.host.confines());
        project.settings.warnings.iter().chain(&of_git).for_each(|warning| journal.warn(warning));
        Ok(Self {
            context,
            job,
            journal,
            limits: StatedLimits::default().resolve(&context.caps),
            project,
            workspace,
            read_only: checkout::read_only(job.folder),
            scratch: Scratch::new()?,
        })
    }

    fn work(
        &self,
        findings: &mut Findings,
        direct: impl FnOnce(&mut Session<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Self { context, job, journal, workspace, .. } = self;
        let runtime = &context.runtime;
        let (model, conversation) = (self.model(findings)?, self.conversation()?);
        let spare = Scratch::new()?;
        let watch = Snapshot::begin(workspace, spare.path())
            .inspect_err(|failure| journal.warn(format!("changes will not be listed: {failure}")));

        let sandbox = self.sandbox(Phase::Agent)?;
        if let Some(oracle) = &job.oracle {
            runtime.block_on(oracle::preflight(oracle, &sandbox))?;
        }
        let env = context.env(&self.project.settings.env, Phase::Agent);
        let env =
            runtime.block_on(AgentEnv::open(self.setting(&sandbox, &env), &context.interrupt))?;
        let mut session = Session::new(self, &env, model, conversation);
        self.note_shown(session.fingerprint(job.prompt), findings);
        let directed = direct(&mut session);
        drop(session);
        let guard = runtime.block_on(env.close());
        let stopped = runtime.block_on(sandbox.stop());
        let last_look =
            || guard.iter().for_each(|guard| drop(agent::restore(guard, workspace, journal)));
        last_look();
        if let Ok(watch) = watch {
            findings.take_changes(watch.changes(workspace)?, workspace, None, journal);
        }
        directed.and(stopped)?;

        let Some(oracle) = &job.oracle else { return Ok(()) };
        let sandbox = self.sandbox(Phase::Oracle)?;
        let judged = runtime.block_on(findings.judge(
            oracle,
            workspace,
            sandbox,
            journal,
            &context.interrupt,
        ));
        // The oracle runs the agent's code.
        last_look();
        judged
    }

    fn model(&self, findings: &mut Findings) -> Result<Model, Failure> {
        let (model, cassette) = self.job.turns.model(None)?;
        Meter::check_price(&self.limits, None, &model, self.journal)?;
        (findings.model, findings.replayed) = (Some(model.info()), cassette);
        Ok(model)
    }

    fn note_shown(&self, shown: Fingerprint, findings: &mut Findings) {
        let stale = findings.replayed.as_ref().and_then(|cassette| cassette.staleness(&shown));
        stale.into_iter().for_each(|warning| self.journal.warn(warning));
        findings.shown = Some(shown);
    }

    fn conversation(&self) -> Result<Conversation, Failure> {
        let Job { state, folder, resume, .. } = self.job;
        let Some(which) = resume else { return Ok(Conversation::new(state, folder)) };
        let (conversation, notes) = Conversation::resume(state, folder, which)
            .map_err(|problem| Failure::new(FailureKind::Io, problem))?;
        notes.into_iter().for_each(|note| self.journal.warn(note));
        Ok(conversation)
    }

    fn sandbox(&self, phase: Phase) -> Result<Sandbox, Failure> {
        let context = self.context;
        let home =
            self.scratch.path().join(if phase == Phase::Oracle { "oracle-home" } else { "home" });
        std::fs::create_dir(&home).map_err(|error| Failure::io("create", &home, &error))?;
        let spec = SandboxSpec {
            scratch: &self.scratch,
            workspace: self.job.folder,
            home: &home,
            env: context.env(&self.project.settings.env, phase),
            network: self.job.network,
            memory: self.limits.memory,
            hidden: &context.hidden,
            read_only: &self.read_only,
            unix_sockets: false,
        };
        context.runtime.block_on(Sandbox::start(&context.host, spec))
    }

    fn setting<'s>(
        &'s self,
        sandbox: &'s Sandbox,
        env: &'s BTreeMap<String, String>,
    ) -> AgentConfig<'s> {
        let Self { context, job, .. } = self;
        AgentConfig {
            workspace: &self.workspace,
            sandbox,
            journal: self.journal,
            approver: job.approver,
            project: &self.project,
            mode: context.mode.unwrap_or(Mode::Default),
            variables: env,
            prompt_context: PromptContext {
                attended: job.prompt.is_empty(),
                network: job.network || !context.host.confines(),
                ..PromptContext::default()
            },
            test: None,
            command_timeout: self.limits.command,
            read_only: &self.read_only,
            guard: Guard::in_checkout,
            session_id: &context.run_id,
        }
    }
}
