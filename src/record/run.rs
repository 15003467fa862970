//! The format of `run.json`, which is written before a run's first trial.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::result::{ModelInfo, SandboxInfo};
use super::transcript::Usage;
use super::{Event, folder};

/// The settings and planned tasks of a run, as stored in `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    pub schema_version: u32,
    pub run_id: String,
    pub nano_version: String,
    pub started_at: String,
    /// The name of the external agent, if one is under test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub model: ModelInfo,
    pub sandbox: SandboxInfo,
    /// A digest of the model and the settings; the shards of one run share it.
    pub settings_hash: String,
    /// A digest of the ids of all selected tasks, before sharding.
    pub suite_hash: String,
    pub shard: Option<Shard>,
    /// The flags that a command needs to reproduce a trial, such as `--permission-mode plan`.
    pub flags: Vec<String>,
    /// What `--config` put into each workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<ConfigInfo>,
    /// What was billed for the attempts that `--resume` replaced: killed, ERROR or out of date.
    #[serde(default)]
    pub earlier_usage: Usage,
    /// The id of the run whose trials `nano grade` graded again to make this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regraded_from: Option<String>,
    /// A planned trial without a result was never finished, and counts as an ERROR.
    pub tasks: Vec<PlannedTask>,
}

/// The agent configuration of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigInfo {
    /// The value of `--config`.
    pub source: String,
    /// A digest of each file, by its path.
    pub files: BTreeMap<String, String>,
}

/// A task that a run selected, with the number of trials planned for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedTask {
    pub id: String,
    /// The task's folder, as a command run from the same place would name it.
    pub path: String,
    pub trials: u32,
    /// The task cannot be loaded, so it has one trial regardless of `--repeat`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invalid: bool,
    /// A digest of the task's cassette, if the run replays it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cassette_hash: Option<String>,
}

/// One part of a run that is split with `--shard`: number `index` of `total`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub total: u32,
}

/// Adds up the billed usage in a trial's `events.jsonl`. This also works for a trial that was
/// killed before it wrote a result.
pub fn billed(trial: &Path) -> Usage {
    let mut total = Usage::default();
    let Ok(events) = folder::open(&trial.join(folder::EVENTS)) else { return total };
    for line in BufReader::new(events).split(b'\n').map_while(Result::ok) {
        if let Ok(Event::Billed { usage } | Event::JudgeBilled { usage }) =
            serde_json::from_slice(&line)
        {
            total += usage;
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_regular_file_is_read_for_the_bill() {
        let [trial, linked] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let events = trial.path().join(folder::EVENTS);
        let usage = Usage { output_tokens: 7, ..Usage::default() };
        std::fs::write(&events, serde_json::to_vec(&Event::Billed { usage }).unwrap()).unwrap();
        std::os::unix::fs::symlink(&events, linked.path().join(folder::EVENTS)).unwrap();
        assert_eq!(billed(trial.path()), usage);
        assert_eq!(billed(linked.path()), Usage::default());
    }
}
