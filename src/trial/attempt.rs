//! The steps of a trial: copy, setup, the agent, undoing tampering, the oracle.

use std::path::PathBuf;

use super::context::{Context, ModelChoice, Phase};
use super::recorder::Findings;
use super::start::{Prepared, Site, check_requirements};
use super::{open_workspace, read_project};
use crate::agent::{Agent, AgentConfig, AgentEnv, DenyAll, PromptContext};
use crate::config::Settings;
use crate::meter::Meter;
use crate::model::Model;
use crate::oracle::{self, OracleVerdict};
use crate::policy::Mode;
use crate::record::{Event, Failure, FailureKind, Journal, StopReason};
use crate::task::Task;
use crate::workspace::{Changes, Guard, Protection, Workspace};

/// Who works on the workspace. `M` is where the agent's turns come from.
pub(super) enum Actor<'a, M> {
    Agent(M),
    Edit(&'a dyn Fn(&Workspace) -> Result<String, Failure>),
}

pub(super) struct Attempt<'a> {
    pub context: &'a Context,
    pub prepared: &'a Prepared,
    pub journal: &'a Journal<'a>,
}

impl Attempt<'_> {
    /// What is found before a failure stays in `findings`.
    pub async fn make(
        &self,
        actor: Actor<'_, &ModelChoice>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let (context, task) = (self.context, self.task());
        context.check_interrupt()?;
        self.prepared.digest()?;
        let actor = match actor {
            Actor::Agent(turns) => Actor::Agent(self.model(turns, findings)?),
            Actor::Edit(edit) => Actor::Edit(edit),
        };
        let site = Site::new(context, task)?;
        let outcome = self.make_at(&site, actor, findings).await;
        if context.keep {
            findings.workspace = site.keep();
        }
        outcome
    }

    fn model(&self, turns: &ModelChoice, findings: &mut Findings) -> Result<Model, Failure> {
        let (context, task) = (self.context, self.task());
        let (model, cassette) = turns.model(Some(task))?;
        Meter::check_price(
            &task.limits.resolve(&context.caps),
            context.budget.as_ref(),
            &model,
            self.journal,
        )?;
        (findings.model, findings.replayed) = (Some(model.info()), cassette);
        findings.record_to = context.record.then(|| task.location.folder.clone());
        Ok(model)
    }

    async fn make_at(
        &self,
        site: &Site<'_>,
        actor: Actor<'_, Model>,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let (context, task) = (self.context, self.task());
        let protection = oracle::protection(task);
        let set_up = self.prepared.start(site, self.journal).await;
        findings.setup_log = set_up.log;
        let start = set_up.start?;
        let baseline = start.workspace.copy_to(&site.workspace)?;
        let hidden = task.hidden.as_ref().map(|layer| baseline.hide(layer)).transpose()?;
        site.fresh_home(start.home.as_ref())?;
        let workspace = open_workspace(&site.workspace)?;
        let project = read_project(&workspace, &task.settings)?;
        let settings = &project.settings;
        settings.warnings.iter().for_each(|warning| self.journal.warn(warning));

        let read_only = read_only(settings, &protection);
        let env = context.env(&settings.env, Phase::Agent);
        let oracle_env = context.env(&settings.env, Phase::Oracle);
        // The oracle's sandbox starts beside the agent's, unless it needs HOME as setup left it.
        // Starting touches the workspace, so it must be over before the agent acts.
        let for_agent = site.sandbox(env.clone(), self.has_network(), &read_only);
        let for_oracle = async {
            match start.home {
                Some(_) => Ok(None),
                None => site.next_sandbox(oracle_env.clone(), self.has_network()).await.map(Some),
            }
        };
        let (sandbox, waiting) = tokio::try_join!(for_agent, for_oracle)?;
        check_requirements(task, &sandbox).await?;
        oracle::preflight(&task.oracle, &sandbox).await?;
        let acted = match actor {
            Actor::Edit(edit) => edit(&workspace).map(|text| {
                let (finish, usage) = Default::default();
                self.journal.emit(0, Event::Replied { text, finish, usage, duration_ms: 0 });
                self.journal.emit(0, Event::AgentStopped { stop_reason: StopReason::EndTurn });
            }),
            Actor::Agent(model) => {
                let prompt_context = PromptContext {
                    attended: false,
                    network: self.has_network() || !context.host.confines(),
                    protected: baseline.protected_names(&protection),
                    extra: task.system.as_deref(),
                };
                let setting = AgentConfig {
                    workspace: &workspace,
                    sandbox: &sandbox,
                    journal: self.journal,
                    approver: &DenyAll,
                    project: &project,
                    mode: self.mode(),
                    variables: &env,
                    prompt_context,
                    test: task.test.as_deref(),
                    command_timeout: task.limits.resolve(&context.caps).command,
                    read_only: &read_only,
                    guard: Guard::new,
                    session_id: &context.run_id,
                };
                self.drive(setting, model, findings).await
            }
        };
        // An ERROR keeps its diff too, so the first failure waits until that is taken.
        let stopped = sandbox.stop().await;
        let changes = (baseline.restore_and_diff(&workspace, &protection, hidden.as_ref()))
            .map(|changes| self.note(changes, &workspace, findings));
        acted.and(stopped).and(changes)?;

        context.check_interrupt()?;
        if let Some(hidden) = &hidden {
            hidden.overlay(&workspace)?;
        }
        let sandbox = match waiting {
            Some(sandbox) => sandbox,
            None => {
                site.fresh_home(start.home.as_ref())?;
                site.sandbox(oracle_env, self.has_network(), &[]).await?
            }
        };
        findings.judge(&task.oracle, &workspace, sandbox, self.journal, &context.interrupt).await?;
        self.check_fairness(findings)
    }

    async fn drive(
        &self,
        setting: AgentConfig<'_>,
        model: Model,
        findings: &mut Findings,
    ) -> Result<(), Failure> {
        let (context, task) = (self.context, self.task());
        let env = AgentEnv::open(setting, &context.interrupt).await?;
        let mut agent = Agent::new(&env, model);
        let shown = agent.fingerprint(&task.prompt);
        if let Some(warning) =
            findings.replayed.as_ref().and_then(|cassette| cassette.staleness(&shown))
        {
            self.journal.warn(warning);
        }
        findings.shown = Some(shown);
        let meter = Meter::start(
            task.limits.resolve(&context.caps),
            context.budget.as_ref(),
            &context.interrupt,
        );
        agent.begin_session("startup");
        let stop = agent.run(&task.prompt, &meter).await;
        drop(agent);
        env.close().await;
        let unchosen =
            context.mode.or(task.settings.mode).is_none() && !task.settings.has_allow_list;
        if unchosen && !context.host.confines() && !self.journal.result().denied.is_empty() {
            self.journal.warn("with no sandbox an unstated mode is `default`, which only reads; state permissions, or give --permission-mode");
        }
        stop.failure.map_or(Ok(()), Err)
    }

    fn note(&self, changes: Changes, workspace: &Workspace, findings: &mut Findings) {
        let suspicions = oracle::suspicious_changes(self.task(), &changes.changed);
        suspicions.into_iter().for_each(|warning| self.journal.warn(warning));
        findings.take_changes(changes, workspace, self.task().report.as_deref(), self.journal);
    }

    /// A FAIL without the network that the task asked for may not be the agent's.
    fn check_fairness(&self, findings: &Findings) -> Result<(), Failure> {
        if !self.task().network || !self.context.offline {
            return Ok(());
        }
        let cause = "the task asks for the network, and --offline withheld it";
        if let Some(OracleVerdict::Fail(reason)) =
            findings.oracle_run.as_ref().map(|oracle_run| &oracle_run.outcome)
        {
            let message = format!("{reason}, which may not be the agent's fault: {cause}");
            return Err(Failure::new(FailureKind::Task, message));
        }
        self.journal.warn(cause);
        Ok(())
    }

    fn task(&self) -> &Task {
        &self.prepared.task
    }

    fn has_network(&self) -> bool {
        self.task().network && !self.context.offline
    }

    /// Unstated, the sandbox is the boundary, unless there is none or the task lists what it allows.
    fn mode(&self) -> Mode {
        let stated = &self.task().settings;
        let guarded = stated.has_allow_list || !self.context.host.confines();
        self.context.mode.or(stated.mode).unwrap_or(if guarded {
            Mode::Default
        } else {
            Mode::BypassPermissions
        })
    }
}

/// Hooks run scripts from `.claude/` while the agent works, so putting it back afterwards is too late.
fn read_only(settings: &Settings, protection: &Protection) -> Vec<PathBuf> {
    let at_stake = !settings.hooks.is_empty() && protection.covers(".claude/settings.json");
    at_stake.then(|| PathBuf::from(".claude")).into_iter().collect()
}
