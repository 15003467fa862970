//! Phase 2, act: an agent, or a given edit, works on the workspace.

use std::cell::RefCell;
use std::rc::Rc;

use tokio_util::sync::CancellationToken;

use super::model_choice::TrialModel;
use super::prepare::{Original, TrialWorkspace};
use super::shown;
use super::solution::{AppliedSolution, apply_solution};
use super::spec::Trial;
use crate::agent::{Agent, AgentConfig, AgentEnv, Approver, PromptContext};
use crate::agent_spec::ExternalAgent;
use crate::config::Project;
use crate::external::{self, ExternalConfig, ExternalRun};
use crate::meter::Meter;
use crate::model::Fingerprint;
use crate::policy::Mode;
use crate::proxy::ReplySource;
use crate::record::{Event, Failure, Finish, StopReason, Usage};
use crate::sandbox::Sandbox;
use crate::settings::Scope;
use crate::workspace::{Guard, Workspace};

/// Who works on the workspace.
pub enum Actor<'a> {
    Agent(AgentActor<'a>),
    /// An agent that runs as a program in the sandbox, and reaches its model through the proxy.
    External(&'a ExternalAgent, TrialModel),
    Edit(Edit<'a>),
    /// The task's reference solution. The cell gets what it did.
    Solution(&'a RefCell<AppliedSolution>),
}

/// A function that changes a workspace as an agent would, and gives the final message.
pub type Edit<'a> = &'a dyn Fn(&Workspace) -> Result<String, Failure>;

/// The built-in agent, with its model and whoever gives it prompts.
pub struct AgentActor<'a> {
    pub model: TrialModel,
    pub approver: &'a dyn Approver,
    pub drive: Drive<'a>,
}

/// A function that gives an agent its prompts, and returns when the agent's work is over.
type Drive<'a> = Box<dyn FnOnce(ReadyAgent<'_>) -> Result<(), Failure> + 'a>;

/// An agent that has its tools and its system prompt, and waits for a first prompt.
pub struct ReadyAgent<'a> {
    pub trial: &'a Trial<'a>,
    pub project: &'a Project,
    pub env: &'a AgentEnv<'a>,
    pub model: &'a TrialModel,
    pub agent: Agent<'a>,
}

/// What the act phase leaves for the later phases.
pub(super) struct Acted {
    pub result: Result<(), Failure>,
    /// What the model was shown, if an agent started.
    pub fingerprint: Option<Fingerprint>,
    /// Restores the read-only paths, where the sandbox cannot protect them.
    pub guard: Option<Rc<Guard>>,
    /// Empty unless an external agent acted.
    pub external: ExternalRun,
}

impl Actor<'_> {
    pub(super) fn model(&self) -> Option<&TrialModel> {
        match self {
            Self::Agent(agent) => Some(&agent.model),
            Self::External(_, model) => Some(model),
            Self::Edit(_) | Self::Solution(_) => None,
        }
    }
}

pub(super) fn act(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    sandbox: &Sandbox,
    actor: Actor<'_>,
) -> Acted {
    let without_agent =
        |result| Acted { result, fingerprint: None, guard: None, external: ExternalRun::default() };
    let reply = |text| {
        let finish = Finish::Complete;
        let reply = Event::Replied { text, finish, usage: Usage::default(), duration_ms: 0 };
        trial.journal.emit(0, reply);
        trial.journal.emit(0, Event::AgentStopped { stop_reason: StopReason::EndTurn });
    };
    match actor {
        Actor::Agent(agent) => run_agent(trial, workspace, sandbox, agent)
            .unwrap_or_else(|failure| without_agent(Err(failure))),
        Actor::External(agent, model) => run_external(trial, workspace, sandbox, agent, &model)
            .unwrap_or_else(|failure| without_agent(Err(failure))),
        Actor::Edit(edit) => without_agent(edit(&workspace.files).map(reply)),
        Actor::Solution(cell) => {
            without_agent(apply_solution(trial, &workspace.files, sandbox).map(|applied| {
                reply(applied.final_message.clone().unwrap_or_default());
                cell.replace(applied);
            }))
        }
    }
}

/// `Err` if the agent could not start.
fn run_agent(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    sandbox: &Sandbox,
    AgentActor { model, approver, drive }: AgentActor<'_>,
) -> Result<Acted, Failure> {
    let context = trial.context;
    let _inside_runtime = context.runtime.enter();
    let project = &workspace.project;
    let variables = context.settings.env(&project.settings.env, Scope::Agent);
    let config = AgentConfig {
        workspace: &workspace.files,
        sandbox,
        journal: trial.journal,
        approver,
        project,
        mode: trial.mode(),
        variables: &variables,
        prompt_context: prompt_context(trial, workspace),
        test: trial.task().and_then(|task| task.test.as_deref()),
        command_timeout: trial.limits().command,
        read_only: &workspace.read_only,
        guard: if trial.task().is_some() { Guard::new } else { Guard::in_checkout },
        session_id: &context.options.run_id,
    };
    let env = context.block_on(AgentEnv::open(config, &context.interrupt))?;
    shown::begin(trial.journal, workspace);
    let agent = Agent::new(&env, model.start());
    let fingerprint = agent.fingerprint(trial.prompt());
    if let Some(warning) = model.cassette().and_then(|cassette| cassette.staleness(&fingerprint)) {
        trial.journal.warn(warning);
    }
    let result = drive(ReadyAgent { trial, project, env: &env, model: &model, agent });
    let guard = context.block_on(env.close());
    explain_denials(trial);
    Ok(Acted { result, fingerprint: Some(fingerprint), guard, external: ExternalRun::default() })
}

/// `Err` if the agent could not start.
fn run_external(
    trial: &Trial<'_>,
    workspace: &TrialWorkspace,
    sandbox: &Sandbox,
    agent: &ExternalAgent,
    model: &TrialModel,
) -> Result<Acted, Failure> {
    let context = trial.context;
    let _inside_runtime = context.runtime.enter();
    let TrialWorkspace { files, project, read_only, .. } = workspace;
    let flag = context.settings.permission_mode;
    let stated_mode = trial.task().map_or(Some(trial.mode()), |task| flag.or(task.settings.mode));
    let is_waived = flag == Some(Mode::BypassPermissions);
    external::check_rules(&agent.spec, &project.settings, stated_mode, is_waived, trial.journal)?;

    let system = trial.task().and_then(|task| task.system.as_deref());
    let instructions = format!("{}\n{}", system.unwrap_or_default(), project.instructions);
    // The agent's version stands for its tools.
    let fingerprint = Fingerprint::new(trial.prompt(), &instructions, &[]);
    if let Some(warning) = model.cassette().and_then(|cassette| cassette.staleness(&fingerprint)) {
        trial.journal.warn(warning);
    }
    let new_guard = if trial.task().is_some() { Guard::new } else { Guard::in_checkout };
    let guard = (!read_only.is_empty()).then(|| new_guard(files, read_only)).transpose()?;
    let meter = Meter::start(trial.limits(), context.options.budget.as_ref(), &context.interrupt);
    let config = ExternalConfig {
        agent,
        source: match model {
            TrialModel::Live(client) => ReplySource::Live(client),
            TrialModel::Cassette(cassette) => ReplySource::Cassette(cassette),
        },
        prompt: trial.prompt(),
        system,
        workspace: files,
        home: &trial.dirs.home,
        sandbox,
        network: trial.has_network(),
        project,
        task_hooks: &trial.stated_settings().hooks,
        mode: trial.mode(),
        read_only,
        guard: guard.as_ref(),
        meter: &meter,
        journal: trial.journal,
        session_id: &context.options.run_id,
    };
    shown::begin(trial.journal, workspace);
    let mut run = ExternalRun::default();
    let result = context.block_on(external::run(config, &mut run));
    explain_denials(trial);
    Ok(Acted { result, fingerprint: Some(fingerprint), guard: guard.map(Rc::new), external: run })
}

fn prompt_context<'a>(trial: &Trial<'a>, workspace: &TrialWorkspace) -> PromptContext<'a> {
    PromptContext {
        attended: trial.prompt().is_empty(),
        network: trial.has_network() || !trial.context.host.confines(),
        protected: match &workspace.original {
            Original::Task(copy) => copy.baseline.protected_names(&copy.protection),
            Original::Checkout { .. } => Vec::new(),
        },
        workdir: trial.task().and_then(|task| Some(task.image.as_ref()?.workdir.as_str())),
        extra: trial.task().and_then(|task| task.system.as_deref()),
    }
}

/// Without a sandbox, a task that states no permissions gets a stricter mode than it does with one.
fn explain_denials(trial: &Trial<'_>) {
    let Some(task) = trial.task() else { return };
    let is_stated = trial.context.settings.permission_mode.or(task.settings.mode).is_some()
        || task.settings.has_allow_list;
    let has_denials = !trial.journal.peek().denied.is_empty();
    if has_denials && !is_stated && !trial.context.host.confines() {
        trial.journal.warn("with no sandbox an unstated mode is `default`, which only reads; state permissions, or give --permission-mode");
    }
}

impl<'a> ReadyAgent<'a> {
    /// Starts the clock and the counters for one prompt.
    pub fn meter(&self, interrupt: &CancellationToken) -> Meter<'a> {
        Meter::start(self.trial.limits(), self.trial.context.options.budget.as_ref(), interrupt)
    }

    /// Works on the trial's one prompt until the model ends its turn or something stops it.
    pub(super) fn run_prompt(mut self) -> Result<(), Failure> {
        let context = self.trial.context;
        let meter = self.meter(&context.interrupt);
        self.agent.begin_session("startup");
        context.block_on(self.agent.run(self.trial.prompt(), &meter)).failure.map_or(Ok(()), Err)
    }
}
