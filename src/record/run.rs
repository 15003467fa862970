//! `run.json`: what a run set out to do, written before its first trial.

use serde::{Deserialize, Serialize};

use super::result::{ModelInfo, SandboxInfo};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    pub schema_version: u32,
    pub run_id: String,
    pub nano_version: String,
    pub started_at: String,
    pub model: ModelInfo,
    pub sandbox: SandboxInfo,
    /// A digest of the model and the settings; the shards of one run share it.
    pub settings_hash: String,
    /// A digest of the ids of all selected tasks, before sharding.
    pub suite_hash: String,
    pub shard: Option<Shard>,
    /// The flags that a command needs to reproduce a trial, such as `--permission-mode plan`.
    pub flags: Vec<String>,
    /// A planned trial without a result was never finished, and counts as an ERROR.
    pub tasks: Vec<PlannedTask>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedTask {
    pub id: String,
    /// The task's folder, as a command run from the same place would name it.
    pub path: String,
    pub trials: u32,
}

/// Shard `index` of `total`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub total: u32,
}
