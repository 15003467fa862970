//! The environment that an agent shares with its subagents.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::approver::Approver;
use crate::config::{Project, is_task_tool};
use crate::hooks::{Caller, HookResponse, HookTrigger, Hooks, Transcript};
use crate::mcp::Servers;
use crate::policy::{Effect, Mode, Policy, Rules};
use crate::record::{Failure, Journal};
use crate::sandbox::Sandbox;
use crate::skills::{self, SkillInvocation};
use crate::tools::{self, Toolbox};
use crate::workspace::{Guard, Workspace};

/// The details of one run that the system prompt mentions.
#[derive(Clone, Default)]
pub struct PromptContext<'a> {
    /// Whether a person reads the replies and can answer.
    pub attended: bool,
    pub network: bool,
    /// Paths that are restored before the oracle runs.
    pub protected: Vec<String>,
    /// The workspace's path, if commands run in an image.
    pub workdir: Option<&'a str>,
    /// The manifest's `system`.
    pub extra: Option<&'a str>,
}

/// The inputs from which an [`AgentEnv`] is opened.
pub struct AgentConfig<'a> {
    pub workspace: &'a Workspace,
    pub sandbox: &'a Sandbox,
    pub journal: &'a Journal<'a>,
    pub approver: &'a dyn Approver,
    pub project: &'a Project,
    pub mode: Mode,
    /// The variables that the sandbox was given.
    pub variables: &'a BTreeMap<String, String>,
    pub prompt_context: PromptContext<'a>,
    /// The command that runs the tests for the agent, if there is one.
    pub test: Option<&'a str>,
    pub command_timeout: Duration,
    /// Paths in the workspace that the agent must not change.
    pub read_only: &'a [PathBuf],
    /// Creates the guard that restores `read_only`: [`Guard::new`] or [`Guard::in_checkout`].
    pub guard: fn(&Workspace, &[PathBuf]) -> Result<Guard, Failure>,
    pub session_id: &'a str,
}

/// What an agent and its subagents share: the sandbox, MCP servers, policy, hooks and journal.
pub struct AgentEnv<'a> {
    config: AgentConfig<'a>,
    servers: Servers<'a>,
    /// Restores the read-only paths. Every sandbox tier needs it, because a read-only mount
    /// protects only paths that already exist.
    guard: RefCell<Option<Rc<Guard>>>,
    transcript: Transcript,
    /// Every tool that exists, whether or not policy lets it be offered.
    tool_names: HashSet<String>,
    /// The policy without the temporary grants of skills.
    base_policy: RefCell<Rc<Policy>>,
    /// The policy in force: the base policy plus what skills have granted since the last prompt.
    policy: RefCell<Rc<Policy>>,
}

impl<'a> AgentEnv<'a> {
    /// Starts the MCP servers and records the state of the read-only paths.
    pub async fn open(
        config: AgentConfig<'a>,
        interrupt: &CancellationToken,
    ) -> Result<Self, Failure> {
        let AgentConfig { sandbox, project, .. } = config;
        let network = config.prompt_context.network;
        let starting =
            Servers::start(&project.servers, sandbox, config.variables, network, config.journal);
        let servers =
            interrupt.run_until_cancelled(starting).await.ok_or_else(Failure::interrupted)??;
        let policy = Rc::new(Policy { mode: config.mode, rules: project.settings.rules.clone() });
        let mut env = Self {
            config,
            servers,
            guard: RefCell::default(),
            transcript: Transcript::default(),
            tool_names: HashSet::new(),
            base_policy: RefCell::new(Rc::clone(&policy)),
            policy: RefCell::new(policy),
        };
        let specs = [env.toolbox().specs(), env.servers.specs()].concat();
        env.tool_names =
            specs.into_iter().chain(skills::spec(&project.skills)).map(|spec| spec.name).collect();
        env.renew_guard()?;
        Ok(env)
    }

    /// Runs the SessionEnd hooks and stops the MCP servers. Returns the guard, so that the caller
    /// can restore the read-only paths once more after every process has ended.
    pub async fn close(self) -> Option<Rc<Guard>> {
        let guard = self.guard.take();
        self.hooks(guard.as_deref()).end_session(self.policy().mode).await;
        self.servers.stop().await;
        guard
    }

    /// Records the read-only paths as they are now, because the user may have changed them.
    pub fn renew_guard(&self) -> Result<(), Failure> {
        let AgentConfig { workspace, read_only, guard, .. } = self.config;
        if !read_only.is_empty() {
            self.guard.replace(Some(Rc::new(guard(workspace, read_only)?)));
        }
        Ok(())
    }

    pub fn policy(&self) -> Rc<Policy> {
        Rc::clone(&self.policy.borrow())
    }

    pub fn set_mode(&self, mode: Mode) {
        for policy in [&self.base_policy, &self.policy] {
            Rc::make_mut(&mut policy.borrow_mut()).mode = mode;
        }
    }

    /// Adds an allow rule that lasts until the chat ends.
    pub(super) fn allow_for_session(&self, rule: &str) -> Result<(), String> {
        let mut rules = Rules::default();
        rules.add(Effect::Allow, rule, "this chat")?;
        Rc::make_mut(&mut self.base_policy.borrow_mut()).rules.extend(&rules);
        self.grant(&rules);
        Ok(())
    }

    /// Adds rules that last until the next prompt.
    pub(super) fn grant(&self, rules: &Rules) {
        Rc::make_mut(&mut self.policy.borrow_mut()).rules.extend(rules);
    }

    pub(super) fn withdraw_grants(&self) {
        self.policy.replace(Rc::clone(&self.base_policy.borrow()));
    }

    /// Undoes changes to read-only paths that the sandbox could not prevent. See [`restore`].
    pub(super) fn restore(&self) -> Option<String> {
        restore(self.guard.borrow().as_deref()?, self.config.workspace, self.config.journal)
    }

    pub(super) async fn fire(
        &self,
        trigger: HookTrigger<'_>,
        caller: Caller<'_>,
    ) -> Result<HookResponse, Failure> {
        let guard = self.guard.borrow().clone();
        self.hooks(guard.as_deref()).fire(trigger, caller).await
    }

    fn hooks<'b>(&'b self, guard: Option<&'b Guard>) -> Hooks<'b> {
        let AgentConfig { project, sandbox, workspace, journal, session_id, .. } = self.config;
        let set = &project.settings.hooks;
        let transcript = &self.transcript;
        Hooks { set, sandbox, workspace, guard, journal, transcript, session_id }
    }

    pub(super) fn toolbox(&self) -> Toolbox<'a> {
        let AgentConfig { workspace, sandbox, test, command_timeout, read_only, .. } = self.config;
        let env_file = self.hooks(None).env_file();
        Toolbox::new(tools::Context {
            workspace,
            sandbox,
            test,
            command_timeout,
            read_only,
            env_file,
        })
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.tool_names.contains(name) || is_task_tool(name)
    }

    pub(super) fn skill(&self, input: &Value) -> Result<SkillInvocation, String> {
        skills::invoke(&self.project().skills, input, self.config.session_id)
    }

    pub(super) fn servers(&self) -> &Servers<'a> {
        &self.servers
    }

    pub(super) fn project(&self) -> &'a Project {
        self.config.project
    }

    pub(super) fn instructions(&self) -> &'a str {
        &self.config.project.instructions
    }

    pub(super) fn prompt_context(&self) -> &PromptContext<'a> {
        &self.config.prompt_context
    }

    pub(super) fn approver(&self) -> &dyn Approver {
        self.config.approver
    }

    pub(super) fn journal(&self) -> &'a Journal<'a> {
        self.config.journal
    }
}

/// Restores the guard's paths. If any had changed, warns and returns a note for the model.
///
/// A failure to restore is only a warning: the agent caused it, so it must not become an ERROR.
pub fn restore(guard: &Guard, workspace: &Workspace, journal: &Journal<'_>) -> Option<String> {
    let paths = guard.restore(workspace).unwrap_or_else(|failure| {
        journal.warn(format!("a read-only path was changed and cannot be put back: {failure}"));
        Vec::new()
    });
    for path in &paths {
        journal.warn(format!("{path} is read-only; a command changed it, and it was put back"));
    }
    (!paths.is_empty()).then(|| format!("Read-only, and so put back: {}", paths.join(", ")))
}
