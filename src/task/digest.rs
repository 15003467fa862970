//! Computes the hash that identifies a task for `--resume` and `compare`.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Task;
use crate::record::Failure;
use crate::workspace::Layer;

impl Task {
    /// A digest of all that decides a verdict: the manifests' values, the settings, the workspace
    /// and the hidden files. Comments, tags, `report`, the solution, the cassette and the task's
    /// location on disk are not included.
    pub fn digest(&self) -> Result<String, Failure> {
        let Self { oracle, limits, settings, .. } = self;
        let mut values = json!({
            "prompt": [self.prompt, self.system],
            "workspace": self.source.digest()?,
            "setup": self.setup.as_ref().map(|setup| (&setup.run, setup.timeout)),
            "sandbox": [self.network, self.unix_sockets, self.serial],
            "test": self.test,
            "hidden": self.hidden.as_ref().map(Layer::digest).transpose()?,
            "settings": [self.stated_settings, settings.mode, settings.has_allow_list, settings.env],
            "oracle": [
                oracle.run, oracle.timeout, oracle.output.as_ref().map(regex::Regex::as_str),
                oracle.junit, oracle.must_pass, oracle.error_exit,
            ],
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
        Ok(crate::text::hex(&Sha256::digest(values.to_string())[..16]))
    }
}
