//! What `report.html` shows of one trial, cut to the room that there is.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};

use super::run::{Run, Task, Trial};
use super::setback;
use crate::record::{TestStatus, folder};
use crate::text;

/// The limits to try on each text. A diff or a log gets [`LOG_FACTOR`] times as much.
const TEXT_LIMITS: [usize; 5] = [32 << 10, 8 << 10, 2 << 10, 512, 128];
const LOG_FACTOR: usize = 4;
const LOG_LIMIT: usize = TEXT_LIMITS[0] * LOG_FACTOR;
const LIST_LIMIT: usize = 200;

pub(super) struct Excerpt {
    command: String,
    /// The result, less what the page does not show or has elsewhere.
    result: Value,
    logs: Value,
}

impl Excerpt {
    pub fn read(run: &Run, task: &Task, trial: &Trial) -> Option<Self> {
        let mut result = run.result(task, trial.number).ok()?;
        let folder = run.trial_folder(task, trial.number);
        let tests = result.oracle.tests.len();
        result.oracle.tests.retain(|test| test.status != TestStatus::Passed);
        let passed_tests = tests - result.oracle.tests.len();
        result.oracle.tests.truncate(LIST_LIMIT);
        let logs = json!({
            "changes": read_start(&folder.join(folder::CHANGES)),
            "tampered": read_start(&folder.join(folder::TAMPERED)),
            "setup": read_start(&folder.join(folder::SETUP_LOG)),
            "oracle": read_whole(&folder.join(folder::ORACLE_LOG))
                .unwrap_or(result.oracle.output_tail),
        });
        let result = json!({
            "prompt": result.prompt,
            "stopReason": result.stop_reason,
            "error": result.error,
            "warnings": result.warnings,
            "denied": result.denied,
            "tampered": result.tampered,
            "drift": result.drift,
            "oracleExit": result.oracle_exit,
            "oracleTimedOut": result.oracle.timed_out,
            "passedTests": passed_tests,
            "otherTests": result.oracle.tests,
            "transcript": result.transcript,
        });
        Some(Self { command: setback::command(run, task, trial), result, logs })
    }

    /// Versions with less and less of each text. The last has no transcript.
    pub fn ever_shorter(mut self) -> impl Iterator<Item = Value> {
        let last = TEXT_LIMITS.len();
        (0..=last).map(move |step| {
            if step == last {
                self.result["transcript"] = Value::Null;
            }
            let limit = TEXT_LIMITS[step.min(last - 1)];
            let mut version = clipped(&self.result, limit);
            version["logs"] = clipped(&self.logs, limit * LOG_FACTOR);
            version["command"] = json!(self.command);
            version
        })
    }
}

fn clipped(value: &Value, limit: usize) -> Value {
    match value {
        Value::String(whole) => text::clip(whole, limit).into(),
        Value::Array(items) => items.iter().map(|item| clipped(item, limit)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), clipped(field, limit))).collect()
        }
        other => other.clone(),
    }
}

fn read_whole(path: &Path) -> Option<String> {
    read(path).filter(|(_, left_out)| *left_out == 0).map(|(text, _)| text)
}

fn read_start(path: &Path) -> Option<String> {
    read(path).map(|(start, left_out)| match left_out {
        0 => start,
        _ => format!("{start}\n[{left_out} more bytes left out]\n"),
    })
}

/// The start of a file, and the size of the rest. A link in a downloaded artifact is not followed.
fn read(path: &Path) -> Option<(String, u64)> {
    let size = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let mut start = Vec::new();
    // Room for the note, which must not be clipped in its turn.
    File::open(path).ok()?.take(LOG_LIMIT as u64 - 64).read_to_end(&mut start).ok()?;
    Some((String::from_utf8_lossy(&start).into(), size.saturating_sub(start.len() as u64)))
}
