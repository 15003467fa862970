//! What all the trials of a run share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::meter::Budget;
use crate::model::{Cassette, Client, Model};
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, ModelInfo, ModelSource};
use crate::sandbox::Host;
use crate::secrets::Secrets;
use crate::task::{StatedLimits, Task};

pub struct Context {
    /// Drives sockets and timers. Each trial blocks a thread of its own, with 8 MiB of stack.
    pub runtime: tokio::runtime::Handle,
    pub host: Host,
    pub run_id: String,
    pub settings_hash: String,
    pub mode: Option<Mode>,
    pub caps: StatedLimits,
    pub pass_env: Vec<PassedVariable>,
    pub offline: bool,
    /// `--keep`.
    pub keep: bool,
    /// `--record`.
    pub record: bool,
    /// Invisible from inside, besides the task's folder and project root: the run's folder, say.
    pub hidden: Vec<PathBuf>,
    /// The keys and the values of `pass_env`.
    pub secrets: Secrets,
    pub budget: Option<Budget>,
    pub interrupt: CancellationToken,
}

impl Context {
    /// The variables of one phase: those that files state, and the host's that were passed to it.
    pub fn env(&self, stated: &BTreeMap<String, String>, phase: Phase) -> BTreeMap<String, String> {
        let passed =
            self.pass_env.iter().filter(|variable| variable.only.is_none_or(|only| only == phase));
        let mut env = stated.clone();
        env.extend(passed.map(|variable| (variable.name.clone(), variable.value.clone())));
        env
    }

    pub(super) fn check_interrupt(&self) -> Result<(), Failure> {
        if self.interrupt.is_cancelled() { Err(Failure::interrupted()) } else { Ok(()) }
    }
}

/// Each has a sandbox of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Setup,
    Agent,
    Oracle,
}

/// `--pass-env [setup:|oracle:]NAME`, with the host's value.
#[derive(Clone, Debug)]
pub struct PassedVariable {
    pub name: String,
    pub value: String,
    /// `None`: every phase gets it.
    pub only: Option<Phase>,
}

impl FromStr for PassedVariable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('=') {
            return Err("give the name alone: the value comes from nano's environment".to_owned());
        }
        let (only, name) = match text.split_once(':') {
            None => (None, text),
            Some(("setup", name)) => (Some(Phase::Setup), name),
            Some(("oracle", name)) => (Some(Phase::Oracle), name),
            Some((scope, _)) => {
                return Err(format!(
                    "{scope:?} is no scope; write NAME, setup:NAME or oracle:NAME"
                ));
            }
        };
        match std::env::var(name) {
            Ok(value) => Ok(Self { name: name.to_owned(), value, only }),
            Err(std::env::VarError::NotPresent) => {
                Err(format!("the variable {name:?} is not set; export it, or drop the flag"))
            }
            Err(std::env::VarError::NotUnicode(_)) => {
                Err(format!("the value of {name} is not UTF-8"))
            }
        }
    }
}

/// Where a trial's turns come from.
#[derive(Clone)]
pub enum ModelChoice {
    Live(Arc<Client>),
    /// The task's own cassette.
    Replay,
    /// `--cassette FILE`.
    Cassette(Arc<Cassette>),
}

impl ModelChoice {
    /// What is known before any cassette is read.
    pub fn info(&self) -> ModelInfo {
        match self {
            Self::Live(client) => client.info(),
            Self::Replay => ModelInfo { id: "cassette".to_owned(), source: ModelSource::Replay },
            Self::Cassette(cassette) => Model::replay(Arc::clone(cassette)).info(),
        }
    }

    /// The model, and the cassette behind it if there is one.
    pub fn model(&self, task: Option<&Task>) -> Result<(Model, Option<Arc<Cassette>>), Failure> {
        let cassette = match (self, task.and_then(|task| task.cassette.as_ref())) {
            (Self::Live(client), _) => return Ok((Model::Live(Arc::clone(client)), None)),
            (Self::Cassette(cassette), _) => Arc::clone(cassette),
            (Self::Replay, Some(path)) => Arc::new(
                Cassette::load(path)
                    .map_err(|problem| Failure::new(FailureKind::Cassette, problem))?,
            ),
            (Self::Replay, None) => {
                let folder = task.map_or(Path::new("."), |task| &task.location.path).display();
                let message = format!(
                    "{folder} has no cassette.yaml to replay; make one with a model and --record, or give --cassette FILE"
                );
                return Err(Failure::new(FailureKind::Cassette, message));
            }
        };
        Ok((Model::replay(Arc::clone(&cassette)), Some(cassette)))
    }
}
