//! What all the trials of a run share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::gate::TrialGate;
use crate::cache::Cache;
use crate::graders::Judge;
use crate::image::RegistryMirror;
use crate::meter::Budget;
use crate::project_config::ProjectConfig;
use crate::record::Failure;
use crate::sandbox::Host;
use crate::secrets::Secrets;
use crate::settings::RunSettings;

/// The settings and the resources that all the trials of a run share.
pub struct RunContext {
    /// Drives sockets and timers. Each trial blocks a thread of its own, with 8 MiB of stack.
    pub runtime: Handle,
    pub interrupt: CancellationToken,
    pub host: Host,
    pub settings: RunSettings,
    pub secrets: Secrets,
    pub options: RunOptions,
    pub gate: TrialGate,
}

/// What identifies a run and how its trials are stored. None of it enters the settings hash.
#[derive(Default)]
pub struct RunOptions {
    pub run_id: String,
    pub settings_hash: String,
    /// `--keep`: leave each workspace on disk.
    pub keep: bool,
    /// `--record`: store the cassette of a passing trial in its task's folder.
    pub record: bool,
    /// Paths that no sandbox may see, such as the run's folder. A task's own are always hidden.
    pub hidden: Vec<PathBuf>,
    pub budget: Option<Budget>,
    pub cache: Cache,
    pub registry_mirrors: Vec<RegistryMirror>,
    /// The client of the judge that the settings name.
    pub judge: Option<Judge>,
    /// If this is set, a task from a commit warns when its project has another configuration now.
    pub project_configs: Option<Mutex<ProjectConfigs>>,
    /// `nano check` reports a failing solution itself, so that turns no FAIL into an ERROR.
    pub checks_tasks: bool,
}

/// The configuration of each project's working tree by its root, read when a task first needs it.
type ProjectConfigs = HashMap<PathBuf, Option<Arc<ProjectConfig>>>;

impl RunContext {
    pub(super) fn check_interrupt(&self) -> Result<(), Failure> {
        if self.interrupt.is_cancelled() { Err(Failure::interrupted()) } else { Ok(()) }
    }

    /// Waits for `future` on the trial's own thread.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }
}
