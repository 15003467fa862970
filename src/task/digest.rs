//! Computes the hash that identifies a task for `--resume` and `compare`.

use serde_json::{Value, json};

use super::{Oracle, Task};
use crate::digest::Sha256;
use crate::record::Failure;
use crate::workspace::Layer;

/// The digests of a task, and of the parts that `nano grade` compares.
#[derive(Clone)]
pub(crate) struct TaskDigests {
    /// The result's `taskHash`.
    pub whole: String,
    /// What `whole` would be if the task had no graders.
    pub without_graders: String,
    /// What the agent starts from: the workspace, the setup and the prompts.
    pub start: String,
}

impl Task {
    /// A digest of all that decides a verdict: the manifests' values, the settings, the workspace
    /// and the hidden files. Comments, tags, `report`, the solution, the cassette and the task's
    /// location on disk are not included.
    pub fn digest(&self) -> Result<String, Failure> {
        self.digests().map(|digests| digests.whole)
    }

    pub(crate) fn digests(&self) -> Result<TaskDigests, Failure> {
        let Self { oracle, limits, settings, .. } = self;
        let mut values = json!({
            "prompt": [self.prompt, self.system],
            "workspace": self.source.digest()?,
            "setup": self.setup.as_ref().map(|setup| (&setup.run, setup.timeout)),
            "sandbox": [self.network, self.unix_sockets, self.serial],
            "test": self.test,
            "hidden": self.hidden.as_ref().map(Layer::digest).transpose()?,
            "settings": [self.stated_settings, settings.mode, settings.has_allow_list, settings.env],
            "oracle": oracle_values(oracle),
            "protect": [self.protect.lines(), self.writable.as_ref().map(|paths| paths.lines())],
            "limits": [limits.turns, limits.time, limits.tokens, limits.cost, limits.command, limits.memory],
        });
        // A key that came later enters only when it is used, so that older hashes stay the same.
        if self.setup_steps.len() > 1 || self.setup_steps.iter().any(|step| step.cache.is_some()) {
            let steps = self.setup_steps.iter().map(|step| {
                json!([step.run, step.timeout, step.cache.as_ref().map(|files| files.lines())])
            });
            values["steps"] = steps.collect();
        }
        if !oracle.control {
            values["control"] = false.into();
        }
        let setup = Vec::from_iter(self.setup_steps.iter().map(|step| &step.run));
        let mut start = vec![values["prompt"].clone(), values["workspace"].clone(), json!(setup)];
        if let Some(image) = &self.image {
            values["image"] = image.digest_values()?;
            start.push(values["image"].clone());
        }
        let without_graders = hash(&values);
        let mut whole = without_graders.clone();
        if !self.graders.is_empty() {
            let of_command = |oracle: &Oracle| json!([oracle_values(oracle), oracle.control]);
            let graders = self.graders.iter().map(|grader| grader.digest_values(of_command));
            values["graders"] = json!([Vec::from_iter(graders), self.pass_score]);
            whole = hash(&values);
        }
        Ok(TaskDigests { whole, without_graders, start: hash(&start.into()) })
    }
}

fn oracle_values(oracle: &Oracle) -> Value {
    let Oracle { run, timeout, output, junit, must_pass, error_exit, .. } = oracle;
    json!([run, timeout, output.as_ref().map(regex::Regex::as_str), junit, must_pass, error_exit])
}

fn hash(values: &Value) -> String {
    crate::text::hex(&Sha256::digest(values.to_string())[..16])
}
