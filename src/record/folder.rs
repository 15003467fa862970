//! Names the files in a run's folder, and writes and reads them.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::SCHEMA_VERSION;
use crate::problem::Problem;

pub const RUN: &str = "run.json";
/// Marks the folder of an experiment, as [`RUN`] marks that of a run.
pub const VARIANTS: &str = "variants.json";
/// Locked for as long as a run uses its folder.
pub const LOCK: &str = "run.lock";
pub const TRIALS: &str = "trials";
/// The attempts that `--resume` has replaced.
pub const EARLIER: &str = "earlier";
pub const EVENTS: &str = "events.jsonl";
pub const RESULT: &str = "result.json";
pub const ATIF: &str = "trajectory.atif.json";
/// What the model was shown, and the hooks that ran.
pub const CONTEXT: &str = "context.json";
pub const CASSETTE: &str = "cassette.yaml";
pub const CHANGES: &str = "changes.patch";
pub const TAMPERED: &str = "tampered.patch";
pub const ORACLE_LOG: &str = "oracle.log";
pub const GRADERS_LOG: &str = "graders.log";
/// What an external agent printed.
pub const AGENT_LOG: &str = "agent.log";
pub const SETUP_LOG: &str = "setup.log";
/// How the result differs from its golden file, if `--expect` found that it does.
pub const MISMATCH: &str = "mismatch.txt";

/// Every file that a trial's folder may hold.
pub const OF_TRIAL: [&str; 12] = [
    RESULT,
    EVENTS,
    ATIF,
    CONTEXT,
    CASSETTE,
    CHANGES,
    TAMPERED,
    ORACLE_LOG,
    GRADERS_LOG,
    AGENT_LOG,
    SETUP_LOG,
    MISMATCH,
];

const MAX_RECORD_BYTES: u64 = 1 << 30;

/// Returns the path of a trial's folder within the folder `run`.
pub fn trial(run: &Path, task_id: &str, trial: u32) -> PathBuf {
    run.join(TRIALS).join(task_id).join(trial.to_string())
}

/// Writes a file atomically, so that no reader sees a part of it. An error names the file.
pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{:08x}.partial", fastrand::u32(..)));
    let write = || {
        let mut file = BufWriter::new(fs::File::create(&partial)?);
        fill(&mut file)?;
        file.flush()?;
        fs::rename(&partial, path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&partial);
        io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
    })
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, |file| file.write_all(bytes))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_with(path, |file| {
        serde_json::to_writer_pretty(&mut *file, value)?;
        file.write_all(b"\n")
    })
}

/// Opens a stored file. A link is not followed, because in a downloaded artifact it could point
/// anywhere.
pub fn open(path: &Path) -> Result<fs::File, Problem> {
    let unreadable = |error| Problem::unreadable(path, error);
    let metadata = path.symlink_metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Problem::new(path, "is not a regular file; a link is not followed"));
    }
    if metadata.len() > MAX_RECORD_BYTES {
        let limit = crate::text::size(MAX_RECORD_BYTES);
        return Err(Problem::new(path, format!("is larger than the limit of {limit}")));
    }
    fs::File::open(path).map_err(unreadable)
}

/// Reads a JSON record. Refuses one whose schema version is newer than this nano supports.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Problem> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned {
        schema_version: u32,
    }
    let text = crate::text::read(open(path)?, path, MAX_RECORD_BYTES)?;
    let damaged = |error: serde_json::Error| {
        Problem::new(path, format!("is not a record as nano writes it: {error}"))
            .at_line(error.line())
    };
    let Versioned { schema_version } = serde_json::from_str(&text).map_err(damaged)?;
    if schema_version > SCHEMA_VERSION {
        let message = format!(
            "has schemaVersion {schema_version}, and this nano reads up to {SCHEMA_VERSION}; upgrade nano"
        );
        return Err(Problem::new(path, message));
    }
    serde_json::from_str(&text).map_err(damaged)
}

/// Where a folder will be once it is created: its absolute path, with no symlink and no `..`.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
