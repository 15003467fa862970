//! Where the model's turns come from: a live API, or a cassette.

use std::path::Path;
use std::sync::Arc;

use crate::model::{Cassette, Client, Model};
use crate::record::{Failure, FailureKind, ModelInfo, ModelSource};
use crate::task::Task;

/// The model that a command chose for all its trials.
#[derive(Clone)]
pub enum ModelChoice {
    Live(Arc<Client>),
    /// Each task's own cassette.
    Replay,
    /// `--cassette FILE`.
    Cassette(Arc<Cassette>),
}

/// The model of one trial: a live API, or a cassette that has been loaded.
#[derive(Clone)]
pub enum TrialModel {
    Live(Arc<Client>),
    Cassette(Arc<Cassette>),
}

impl ModelChoice {
    /// What is known of the model before any task's cassette is read.
    pub fn info(&self) -> ModelInfo {
        match self {
            Self::Live(client) => client.info(),
            Self::Replay => ModelInfo { id: "cassette".to_owned(), source: ModelSource::Replay },
            Self::Cassette(cassette) => Model::replay(Arc::clone(cassette)).info(),
        }
    }

    pub(super) fn for_task(&self, task: Option<&Task>) -> Result<TrialModel, Failure> {
        match (self, task.and_then(|task| task.cassette.as_ref())) {
            (Self::Live(client), _) => Ok(TrialModel::Live(Arc::clone(client))),
            (Self::Cassette(cassette), _) => Ok(TrialModel::Cassette(Arc::clone(cassette))),
            (Self::Replay, Some(path)) => Cassette::load(path)
                .map(|cassette| TrialModel::Cassette(Arc::new(cassette)))
                .map_err(|problem| Failure::new(FailureKind::Cassette, problem)),
            (Self::Replay, None) => {
                let folder = task.map_or(Path::new("."), |task| &task.location.path).display();
                let message = format!(
                    "{folder} has no cassette.yaml to replay; make one with a model and --record, or give --cassette FILE"
                );
                Err(Failure::new(FailureKind::Cassette, message))
            }
        }
    }
}

impl TrialModel {
    /// The model for a new conversation. A cassette starts at its first turn.
    pub fn start(&self) -> Model {
        match self {
            Self::Live(client) => Model::Live(Arc::clone(client)),
            Self::Cassette(cassette) => Model::replay(Arc::clone(cassette)),
        }
    }

    pub(super) fn cassette(&self) -> Option<&Cassette> {
        match self {
            Self::Live(_) => None,
            Self::Cassette(cassette) => Some(cassette),
        }
    }
}
