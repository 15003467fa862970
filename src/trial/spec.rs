//! What one trial is asked to do. Every phase takes this as its first argument.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use super::context::RunContext;
use super::dirs::TrialDirs;
use super::gate::{self, GatePass};
use super::model_choice::{ModelChoice, TrialModel};
use super::ports::{PortClaim, PortUse};
use super::shared_task::SharedTask;
use super::slot::Slot;
use crate::config::Settings;
use crate::external;
use crate::meter::Meter;
use crate::oracle::{OracleRun, OracleVerdict};
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, Grading, Journal};
use crate::sandbox::{ImageSpec, SandboxSpec, StartingSandbox};
use crate::settings::Scope;
use crate::task::{Limits, Oracle, StatedLimits, Task};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// What a trial works on.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// A fresh copy of a task's files.
    Task(&'a SharedTask),
    /// A person's real files.
    Checkout(&'a Checkout<'a>),
}

/// A folder that `exec` or `chat` works on in place, with what a manifest would otherwise state.
pub struct Checkout<'a> {
    /// Absolute and resolved.
    pub folder: &'a Path,
    /// Empty when a person is there to give prompts.
    pub prompt: &'a str,
    /// The command line's permission rules.
    pub settings: Settings,
    pub network: bool,
    pub oracle: Option<Oracle>,
    /// Nothing is restored afterwards, so what could later run outside the sandbox is read-only.
    pub read_only: Vec<PathBuf>,
}

/// One trial: its target, the run that it belongs to, its folders and its event log.
pub struct Trial<'a> {
    pub context: &'a RunContext,
    pub journal: &'a Journal<'a>,
    pub(super) target: Target<'a>,
    pub(super) dirs: TrialDirs,
    pub(super) is_control: bool,
    /// The trial, or the one that it is the control run of, has the host's ports to itself.
    owns_ports: Cell<bool>,
    pass: GatePass,
}

impl<'a> Trial<'a> {
    pub fn new(
        context: &'a RunContext,
        target: Target<'a>,
        journal: &'a Journal<'a>,
    ) -> Result<Self, Failure> {
        context.check_interrupt()?;
        let dirs = match target {
            Target::Task(task) => task.digest().and_then(|_| copy_dirs(context, task, journal))?,
            Target::Checkout(checkout) => TrialDirs::in_place(checkout.folder)?,
        };
        let pass = GatePass::new(&context.gate);
        let trial = Self {
            context,
            journal,
            target,
            dirs,
            is_control: false,
            owns_ports: Cell::new(false),
            pass,
        };
        trial.continue_with_others()?;
        Ok(trial)
    }

    /// The control run of this trial, which runs while this one waits and takes its place at the gate.
    pub(super) fn sibling<'b>(&'b self, journal: &'b Journal<'b>) -> Result<Trial<'b>, Failure> {
        let Self { context, target, .. } = *self;
        let dirs = match target {
            Target::Task(task) => copy_dirs(context, task, self.journal)?,
            Target::Checkout(checkout) => TrialDirs::in_place(checkout.folder)?,
        };
        let pass = GatePass::new(&context.gate);
        Ok(Trial {
            context,
            journal,
            target,
            dirs,
            is_control: true,
            owns_ports: self.owns_ports.clone(),
            pass,
        })
    }

    /// Waits until no other trial of the run is running, and keeps new ones from starting.
    pub(super) fn continue_alone(&self) -> Result<(), Failure> {
        self.wait(async { tokio::time::timeout(gate::MAX_WAIT, self.pass.enter_alone()).await })
            .map(drop)
    }

    pub(super) fn continue_with_others(&self) -> Result<(), Failure> {
        self.wait(async { tokio::time::timeout(gate::MAX_WAIT, self.pass.enter()).await }).map(drop)
    }

    /// Waits until commands may use the host's ports. `None` if they have ports of their own, and in
    /// a checkout, where a person may work for hours.
    pub(super) fn claim_ports(&self, wanted: PortUse) -> Result<Option<PortClaim>, Failure> {
        let host = &self.context.host;
        let kind = match self.target {
            Target::Checkout(_) => return Ok(None),
            _ if self.owns_ports.get() => return Ok(None),
            _ if self.has_network() || !host.confines() => wanted,
            _ if host.has_private_ports() => return Ok(None),
            // The broker gives these commands a port of the host, but never one that is in use.
            _ => PortUse::Shared,
        };
        let claim =
            self.wait(async { tokio::time::timeout(gate::MAX_WAIT, PortClaim::take(kind)).await })?;
        Ok(claim.ok().and_then(Result::ok))
    }

    /// Takes the host's ports for the rest of the trial, if the agent's servers will be graded there.
    pub(super) fn own_ports(&self) -> Result<Option<PortClaim>, Failure> {
        if !self.grades_system() || !self.has_network() {
            return Ok(None);
        }
        let claim = self.claim_ports(PortUse::Exclusive)?;
        self.owns_ports.set(true);
        Ok(claim)
    }

    /// Waits for another trial, without counting as hung. `Err` after an interrupt.
    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Failure> {
        self.context.block_on(async {
            let mut future = pin!(future);
            loop {
                tokio::select! {
                    biased;
                    value = &mut future => return Ok(value),
                    () = self.context.interrupt.cancelled() => return Err(Failure::interrupted()),
                    () = tokio::time::sleep(HEARTBEAT_INTERVAL) => self.journal.heartbeat(),
                }
            }
        })
    }

    /// Loads the cassette or checks the price. This comes before setup, which can take minutes.
    pub fn open_model(&self, choice: &ModelChoice) -> Result<TrialModel, Failure> {
        let model = choice.for_task(self.task())?;
        if let Some(cassette) = model.cassette() {
            external::check_cassette(cassette, &self.context.settings.agent.info())?;
        }
        let budget = self.context.options.budget.as_ref();
        Meter::check_price(&self.limits(), budget, &model.start(), self.journal)?;
        Ok(model)
    }

    /// `None` in a checkout.
    pub(super) fn shared_task(&self) -> Option<&'a SharedTask> {
        match self.target {
            Target::Task(shared) => Some(shared),
            Target::Checkout(_) => None,
        }
    }

    /// `None` in a checkout.
    pub(super) fn task(&self) -> Option<&'a Task> {
        self.shared_task().map(|shared| &shared.task)
    }

    /// Empty when a person is there to give prompts.
    pub fn prompt(&self) -> &'a str {
        match self.target {
            Target::Task(shared) => &shared.task.prompt,
            Target::Checkout(checkout) => checkout.prompt,
        }
    }

    /// The settings that the manifest or the command line states, without the workspace's own.
    pub(super) fn stated_settings(&self) -> &'a Settings {
        match self.target {
            Target::Task(shared) => &shared.task.settings,
            Target::Checkout(checkout) => &checkout.settings,
        }
    }

    pub(super) fn oracle(&self) -> Option<&'a Oracle> {
        match self.target {
            Target::Task(shared) => shared.task.stated_oracle(),
            Target::Checkout(checkout) => checkout.oracle.as_ref(),
        }
    }

    /// Whether the agent's servers and all its files are there for the oracle.
    pub(super) fn grades_system(&self) -> bool {
        self.task().and_then(|it| it.image.as_ref()).is_some_and(|it| it.grading == Grading::System)
    }

    pub(super) fn has_network(&self) -> bool {
        match self.target {
            Target::Task(shared) => shared.task.network && !self.context.settings.offline,
            Target::Checkout(checkout) => checkout.network,
        }
    }

    /// A FAIL without the network that the task asked for may not be the agent's.
    pub(super) fn check_offline(&self, run: &OracleRun) -> Result<(), Failure> {
        if !self.task().is_some_and(|task| task.network) || !self.context.settings.offline {
            return Ok(());
        }
        let cause = "the task asks for the network, and --offline withheld it";
        if let OracleVerdict::Fail(reason) = &run.outcome {
            let message = format!("{reason}, which may not be the agent's fault: {cause}");
            return Err(Failure::new(FailureKind::Task, message));
        }
        self.journal.warn(cause);
        Ok(())
    }

    pub fn limits(&self) -> Limits {
        self.context
            .settings
            .limits(&self.task().map_or_else(StatedLimits::default, |it| it.limits))
    }

    /// With no mode stated, a task's sandbox is its only boundary, unless there is no sandbox or
    /// the task lists what it allows.
    pub(super) fn mode(&self) -> Mode {
        let of_task = self.task().and_then(|task| {
            let bypasses = !task.settings.has_allow_list && self.context.host.confines();
            task.settings.mode.or(bypasses.then_some(Mode::BypassPermissions))
        });
        self.context.settings.permission_mode.or(of_task).unwrap_or(Mode::Default)
    }

    /// Starts a sandbox on the workspace. `env` is what files state, without `--pass-env`.
    pub(super) fn start_sandbox(
        &self,
        scope: Scope,
        home: &Path,
        env: &BTreeMap<String, String>,
        read_only: &[PathBuf],
        image: Option<ImageSpec<'_>>,
    ) -> Result<StartingSandbox, Failure> {
        let context = self.context;
        let mut hidden = context.options.hidden.clone();
        if let Some(task) = self.task() {
            hidden.push(task.location.folder.clone());
            hidden.extend(task.source.private_places());
        }
        let agent = context.settings.agent.external().filter(|_| scope == Scope::Agent);
        let spec = SandboxSpec {
            scratch: self.dirs.scratch(),
            workspace: &self.dirs.workspace,
            home,
            env: context.settings.env(env, scope),
            network: match scope {
                Scope::Setup => !context.settings.offline,
                Scope::Agent | Scope::Oracle => self.has_network(),
            },
            memory: self.limits().memory,
            hidden: &hidden,
            read_only,
            readable: agent.map_or(&[], |agent| &agent.readable),
            unix_sockets: self.task().is_some_and(|task| task.unix_sockets),
            image,
        };
        StartingSandbox::new(&context.host, spec)
    }
}

/// A task with an image or cached steps works in a slot of the cache, and any other in a temporary
/// folder.
fn copy_dirs(
    context: &RunContext,
    task: &SharedTask,
    journal: &Journal<'_>,
) -> Result<TrialDirs, Failure> {
    let Some(group) = task.cache_group(&context.host.info().tier)? else {
        return TrialDirs::for_copy();
    };
    let cache = &context.options.cache;
    let slot = Slot::lock(cache, &group, task.task.location.id.clone())?;
    cache.warning().into_iter().for_each(|warning| journal.warn(warning));
    TrialDirs::in_slot(slot)
}
