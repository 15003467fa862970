//! A trial without the copy: nothing is undone, so what could run later outside is read-only.

use std::path::{Path, PathBuf};

use super::conversation::{Conversation, Resume};
use super::session::Session;
use super::state::{self, State};
use crate::agent::{self, Approver, Briefing, Meter, Setting, Stage};
use crate::config::Settings;
use crate::oracle;
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, Journal, Observer, TrialResult};
use crate::sandbox::{Sandbox, Scratch, Spec};
use crate::task::{Oracle, StatedLimits};
use crate::trial::{self, Context, Findings, Phase, Recorder, Slot, Turns};
use crate::workspace::{Guard, Watch};

pub struct Job<'a> {
    /// Absolute and resolved.
    pub folder: &'a Path,
    /// Empty when a person is there to give prompts.
    pub prompt: &'a str,
    pub turns: &'a Turns,
    /// The command line's rules.
    pub settings: Settings,
    pub network: bool,
    pub oracle: Option<Oracle>,
    pub resume: Option<Resume>,
    /// Where the records go; by default below the state folder.
    pub out: Option<PathBuf>,
    pub state: &'a State,
    pub observer: &'a dyn Observer,
    pub approver: &'a dyn Approver,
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
        work(context, job, recorder.journal(), &mut findings, direct)
    });
    findings.failure = outcome.err();
    recorder.close(findings)
}

fn work(
    context: &Context,
    job: &Job<'_>,
    journal: &Journal<'_>,
    findings: &mut Findings,
    direct: impl FnOnce(&mut Session<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let runtime = &context.runtime;
    let limits = StatedLimits::default().resolve(&context.caps);
    let (model, cassette) = job.turns.model(None)?;
    Meter::check_price(&limits, None, &model, journal)?;
    (findings.model, findings.replayed) = (Some(model.info()), cassette);
    let conversation = open_conversation(job, journal)?;
    let workspace = trial::open_workspace(job.folder)?;
    let project = trial::read_project(&workspace, &job.settings)?;
    project.settings.warnings.iter().for_each(|warning| journal.warn(warning));

    let (scratch, spare) = (Scratch::new()?, Scratch::new()?);
    let watch = Watch::begin(&workspace, spare.path())
        .inspect_err(|failure| journal.warn(format!("changes will not be listed: {failure}")));
    let read_only = read_only(job);
    let start_sandbox = |phase: Phase| {
        let home = scratch.path().join(if phase == Phase::Oracle { "oracle-home" } else { "home" });
        std::fs::create_dir(&home).map_err(|error| Failure::io("create", &home, &error))?;
        let spec = Spec {
            scratch: &scratch,
            workspace: job.folder,
            home: &home,
            env: context.env(&project.settings.env, phase),
            network: job.network,
            memory: limits.memory,
            hidden: &context.hidden,
            read_only: &read_only,
            unix_sockets: false,
        };
        runtime.block_on(Sandbox::start(&context.host, spec))
    };

    let sandbox = start_sandbox(Phase::Agent)?;
    if let Some(oracle) = &job.oracle {
        runtime.block_on(oracle::preflight(oracle, &sandbox))?;
    }
    let setting = Setting {
        workspace: &workspace,
        sandbox: &sandbox,
        journal,
        approver: job.approver,
        project: &project,
        mode: context.mode.unwrap_or(Mode::Default),
        env: &context.env(&project.settings.env, Phase::Agent),
        briefing: Briefing {
            attended: job.prompt.is_empty(),
            network: job.network || !context.host.confines(),
            ..Briefing::default()
        },
        test: None,
        command_timeout: limits.command,
        read_only: &read_only,
        guard: Guard::in_checkout,
        session_id: &context.run_id,
    };
    let stage = runtime.block_on(Stage::open(setting, &context.interrupt))?;
    let mut session = Session::new(context, job, &stage, journal, model, conversation);
    findings.shown = Some(session.fingerprint(job.prompt));
    let directed = direct(&mut session);
    drop(session);
    let guard = runtime.block_on(stage.close());
    let stopped = runtime.block_on(sandbox.stop());
    let last_look =
        || guard.iter().for_each(|guard| drop(agent::put_back(guard, &workspace, journal)));
    last_look();
    if let Ok(watch) = watch {
        findings.take_changes(watch.changes(&workspace)?, &workspace, None, journal);
    }
    directed.and(stopped)?;

    let Some(oracle) = &job.oracle else { return Ok(()) };
    let sandbox = start_sandbox(Phase::Oracle)?;
    let judged =
        runtime.block_on(findings.judge(oracle, &workspace, sandbox, journal, &context.interrupt));
    // The oracle runs the agent's code.
    last_look();
    judged
}

fn open_conversation(job: &Job<'_>, journal: &Journal<'_>) -> Result<Conversation, Failure> {
    let Some(which) = &job.resume else { return Ok(Conversation::new(job.state, job.folder)) };
    let (conversation, notes) = Conversation::resume(job.state, job.folder, which)
        .map_err(|problem| Failure::new(FailureKind::Io, problem))?;
    notes.into_iter().for_each(|note| journal.warn(note));
    Ok(conversation)
}

/// What git or an agent would later run outside the sandbox.
fn read_only(job: &Job<'_>) -> Vec<PathBuf> {
    // In a linked worktree `.git` is a file that says where the hooks and the configuration are.
    let of_git: &[&str] = match job.folder.join(".git").is_file() {
        true => &[".git"],
        false => &[".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir"],
    };
    of_git.iter().chain(&[".claude"]).map(PathBuf::from).collect()
}
