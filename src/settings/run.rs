//! [`RunSettings`], and what derives from it: the settings hash and the reproducing flags.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::flags::to_flags;
use super::pass_env::{PassedVariable, Scope};
use crate::agent_spec::AgentChoice;
use crate::digest::digest;
use crate::model;
use crate::policy::Mode;
use crate::project_config::ProjectConfig;
use crate::record::wire_name;
use crate::sandbox::TierChoice;
use crate::secrets::Secrets;
use crate::task::{Limits, StatedLimits};

/// The choices of whoever runs nano that can change the outcome of a trial.
///
/// It serialises as an object whose keys are the long flags of `nano run`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RunSettings {
    #[serde(serialize_with = "paths")]
    pub root: Option<PathBuf>,
    pub agent: AgentChoice,
    /// `None` unless a live model takes the turns.
    #[serde(flatten)]
    pub model: Option<model::Options>,
    /// `None` unless a task of the run has a `judge` grader.
    #[serde(flatten)]
    pub judge: Option<model::JudgeOptions>,
    /// It replaces the agent configuration of each workspace.
    #[serde(serialize_with = "config_source")]
    pub config: Option<Arc<ProjectConfig>>,
    #[serde(serialize_with = "stated_tier")]
    pub sandbox: TierChoice,
    pub pass_env: Vec<PassedVariable>,
    #[serde(serialize_with = "paths")]
    pub allow_read: Vec<PathBuf>,
    pub offline: bool,
    pub permission_mode: Option<Mode>,
    pub max_turns: Option<u32>,
    #[serde(serialize_with = "model::serialize_duration")]
    pub timeout: Option<Duration>,
    pub max_cost: Option<f64>,
}

impl RunSettings {
    /// The limits of a trial whose task states `stated`.
    pub fn limits(&self, stated: &StatedLimits) -> Limits {
        stated.resolve(&StatedLimits {
            turns: self.max_turns,
            time: self.timeout,
            cost: self.max_cost,
            ..StatedLimits::default()
        })
    }

    /// The variables of one sandbox: those that files state, and the host's that are passed to it.
    pub fn env(&self, stated: &BTreeMap<String, String>, scope: Scope) -> BTreeMap<String, String> {
        let passed = self.pass_env.iter().filter(|it| it.scope.is_none_or(|only| only == scope));
        let mut env = stated.clone();
        env.extend(passed.map(|variable| (variable.name.clone(), variable.value.clone())));
        env
    }

    /// A text that is the same for settings under which setup and an oracle get the same sandbox.
    pub fn sandbox_key(&self) -> String {
        let passed = Vec::from_iter(self.pass_env.iter().map(ToString::to_string));
        format!("{:?}", (self.sandbox, passed, &self.allow_read, self.offline))
    }

    /// What no output may show: the API keys, and the values of `--pass-env`.
    pub fn secrets(&self) -> Secrets {
        let passed = self.pass_env.iter().map(|variable| variable.value.clone());
        Secrets::new(model::keys().into_iter().chain(passed))
    }

    /// The flags that another command needs to reproduce a trial, with secrets masked.
    pub fn flags(&self) -> Vec<String> {
        let secrets = self.secrets();
        to_flags(json!(self)).into_iter().map(|word| secrets.masked(word)).collect()
    }

    /// The `settingsHash` of a run. `model_identity` differs whenever the model's replies may.
    ///
    /// Hosts differ between shards, so the hash covers no tier and no host path. It covers no
    /// passed value either, since tokens change and are secret. Stored runs depend on it: a new
    /// setting may enter it only when that setting is given.
    pub fn hash(&self, model_identity: &str) -> String {
        let mut passed: Vec<_> =
            self.pass_env.iter().map(|it| (&it.name, it.scope.map(|scope| scope as u8))).collect();
        passed.sort();
        let mut settings = json!({
            "source": model_identity,
            "confined": self.sandbox != TierChoice::None,
            "mode": self.permission_mode.map(wire_name),
            "turns": self.max_turns,
            "time": self.timeout,
            "cost": self.max_cost,
            "offline": self.offline,
            "passed": passed,
            "readable": self.allow_read.len(),
        });
        if let Some(agent) = self.agent.external() {
            settings["agent"] = agent.identity().into();
        }
        if let Some(judge) = self.judge.as_ref().and_then(model::JudgeOptions::identity) {
            settings["judge"] = judge;
        }
        if let Some(config) = &self.config {
            settings["config"] = config.digest().into();
        }
        digest([settings.to_string()])
    }
}

/// A path need not be UTF-8.
fn paths<P, S: Serializer>(paths: &P, serializer: S) -> Result<S::Ok, S::Error>
where
    for<'a> &'a P: IntoIterator<Item = &'a PathBuf>,
{
    serializer.collect_seq(paths.into_iter().map(|path| path.to_string_lossy()))
}

fn config_source<S: Serializer>(
    config: &Option<Arc<ProjectConfig>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    config.as_deref().map(ProjectConfig::flag).serialize(serializer)
}

fn stated_tier<S: Serializer>(tier: &TierChoice, serializer: S) -> Result<S::Ok, S::Error> {
    let stated = clap::ValueEnum::to_possible_value(tier).filter(|_| *tier != TierChoice::Auto);
    stated.as_ref().map(|value| value.get_name()).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_settings_keep_their_released_hash_and_need_no_flag() {
        assert_eq!(RunSettings::default().hash("replay"), "030c621323a220eb");
        assert_eq!(RunSettings::default().flags(), [""; 0]);
    }
}
