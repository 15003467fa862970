//! A task's identity, for `--resume` and `compare`.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Task;
use crate::record::{Failure, FailureKind};
use crate::workspace::Layer;

impl Task {
    /// A digest of all that decides a verdict: the manifests' values, the settings, the workspace
    /// and the hidden files. Comments, tags, `report`, the solution, the cassette and the task's
    /// place on disk are no part of it.
    pub fn digest(&self) -> Result<String, Failure> {
        let (oracle, limits, settings) = (&self.oracle, &self.limits, &self.settings);
        let values = json!({
            "prompt": [self.prompt, self.system],
            "workspace": self.source.digest()?,
            "setup": self.setup.as_ref().map(|setup| (&setup.run, setup.timeout)),
            "sandbox": [self.network, self.unix_sockets, self.serial],
            "test": self.test,
            "settings": [self.stated_settings, settings.mode, settings.has_allow_list, settings.env],
            "oracle": [
                oracle.run, oracle.timeout, oracle.output.as_ref().map(regex::Regex::as_str),
                oracle.junit, oracle.must_pass, oracle.error_exit,
            ],
            "protect": [self.protect.lines(), self.writable.as_ref().map(|paths| paths.lines())],
            "limits": [limits.turns, limits.time, limits.tokens, limits.cost, limits.command, limits.memory],
        });
        let mut hash = Sha256::new_with_prefix(values.to_string());
        if let Some(Layer::Folder(path) | Layer::Patch(path)) = &self.hidden {
            hash_tree(&mut hash, path).map_err(|error| {
                Failure::new(FailureKind::Task, format!("cannot read {}: {error}", path.display()))
            })?;
        }
        Ok(hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

fn hash_tree(hash: &mut Sha256, top: &Path) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    for entry in walkdir::WalkDir::new(top).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path();
        let metadata = fs::symlink_metadata(path)?;
        hash.update(path.strip_prefix(top).unwrap_or(path).as_os_str().as_encoded_bytes());
        if metadata.is_symlink() {
            hash.update(b"\0link");
            hash.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
        } else if metadata.is_file() {
            let executable = metadata.permissions().mode() & 0o100 != 0;
            hash.update(format!("\0file {executable} {}\0", metadata.len()));
            let mut file = fs::File::open(path)?;
            while let read @ 1.. = file.read(&mut buffer)? {
                hash.update(&buffer[..read]);
            }
        }
        hash.update(b"\0");
    }
    Ok(())
}
