//! Selects and shortens what `report.html` shows of one trial.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::{Value, json};

use super::failure_group;
use super::run::{Run, Task, Trial};
use crate::record::{CallRecord, TestStatus, Turn, folder};
use crate::text;

/// The size limits to try for each text, largest first. A diff or a log may be [`LOG_FACTOR`] times
/// as large.
const TEXT_LIMITS: [usize; 5] = [32 << 10, 8 << 10, 2 << 10, 512, 128];
const LOG_FACTOR: usize = 4;
const LOG_LIMIT: usize = TEXT_LIMITS[0] * LOG_FACTOR;
const MAX_LIST_ITEMS: usize = 200;

/// The parts of one trial's result and logs that the HTML report shows.
pub(super) struct Excerpt {
    command: String,
    /// The fields of the result that the page shows and does not already have.
    result: Value,
    logs: Vec<(&'static str, Log)>,
}

impl Excerpt {
    pub fn read(run: &Run, task: &Task, trial: &Trial) -> Option<Self> {
        let mut result = run.result(task, trial.number).ok()?;
        let folder = run.trial_folder(task, trial.number);
        let tests = result.oracle.tests.len();
        result.oracle.tests.retain(|test| test.status != TestStatus::Passed);
        let passed_tests = tests - result.oracle.tests.len();
        result.oracle.tests.truncate(MAX_LIST_ITEMS);
        let files = [
            ("changes", folder::CHANGES),
            ("tampered", folder::TAMPERED),
            ("setup", folder::SETUP_LOG),
            ("agent", folder::AGENT_LOG),
            ("oracle", folder::ORACLE_LOG),
            ("graders", folder::GRADERS_LOG),
        ];
        let logs =
            files.into_iter().filter_map(|(key, name)| Some((key, Log::read(&folder.join(name))?)));
        if let more @ 1.. = result.tampered.len().saturating_sub(MAX_LIST_ITEMS) {
            result.tampered.splice(MAX_LIST_ITEMS.., [format!("and {more} more")]);
        }
        let result = json!({
            "prompt": result.prompt,
            "agent": result.agent.is_external().then_some(&result.agent),
            "stopReason": result.stop_reason,
            "score": result.score,
            "grades": result.grades,
            "error": result.error,
            "warnings": result.warnings,
            "denied": result.denied,
            "tampered": result.tampered,
            "drift": result.drift,
            "oracleExit": result.oracle_exit,
            "oracleTimedOut": result.oracle.timed_out,
            "passedTests": passed_tests,
            "otherTests": result.oracle.tests,
            "transcript": turns(&result.transcript),
        });
        Some(Self {
            command: failure_group::command(run, task, trial),
            result,
            logs: logs.collect(),
        })
    }

    /// Yields the excerpt with a smaller text limit each time. The last version has no transcript.
    pub fn shorter_versions(mut self) -> impl Iterator<Item = Value> {
        let last = TEXT_LIMITS.len();
        (0..=last).map(move |step| {
            if step == last {
                self.result["transcript"] = Value::Null;
            }
            let limit = TEXT_LIMITS[step.min(last - 1)];
            let mut version = clipped(&self.result, limit);
            version["logs"] = self
                .logs
                .iter()
                .map(|(key, log)| (*key, log.clipped(limit * LOG_FACTOR)))
                .collect();
            version["command"] = json!(self.command);
            version
        })
    }
}

/// Keeps only the fields that the page shows, because the others can be larger than the clipped
/// texts.
fn turns(transcript: &[Turn]) -> Value {
    let present = |mut fields: Value| {
        fields.as_object_mut().into_iter().for_each(|all| all.retain(|_, field| !field.is_null()));
        fields
    };
    let call = |call: &CallRecord| {
        present(json!({
            "tool": call.tool,
            "input": call.input,
            "rewrittenInput": call.rewritten_input,
            "malformed": call.malformed,
            "outcome": call.outcome,
            "observation": call.observation,
            "durationMs": call.duration_ms,
            "subagent": (!call.subagent.is_empty()).then(|| turns(&call.subagent)),
        }))
    };
    let turn = |turn: &Turn| {
        present(json!({
            "told": turn.told,
            "compaction": turn.compaction,
            "text": turn.text,
            "finish": turn.finish,
            "calls": Vec::from_iter(turn.calls.iter().map(call)),
        }))
    };
    transcript.iter().map(turn).collect()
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

/// The start and the end of a log file of any size.
struct Log {
    /// If the file is larger than [`LOG_LIMIT`], its middle is missing.
    bytes: Vec<u8>,
    size: u64,
}

impl Log {
    /// Reads a regular file. A link is not followed, because in a downloaded artifact it could
    /// point anywhere.
    fn read(path: &Path) -> Option<Self> {
        let size = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?.len();
        let file = File::open(path).ok()?;
        let mut bytes = vec![0; size.min(LOG_LIMIT as u64) as usize];
        let middle = bytes.len() / 2;
        let (head, tail) = bytes.split_at_mut(middle);
        file.read_exact_at(head, 0).ok()?;
        file.read_exact_at(tail, size - tail.len() as u64).ok()?;
        Some(Self { bytes, size })
    }

    fn clipped(&self, limit: usize) -> String {
        let Self { bytes, size } = self;
        if *size <= limit as u64 {
            return String::from_utf8_lossy(bytes).into();
        }
        let ends = [&bytes[..limit / 2], &bytes[bytes.len() - limit / 2..]];
        let [head, tail] = ends.map(String::from_utf8_lossy);
        text::around_cut(&head, &tail, size - limit as u64, *size)
    }
}
