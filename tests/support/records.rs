//! Generated run folders, for tests that need more trials, or more unusual ones, than are quick
//! to run.

use serde_json::{Value, json};

use super::Project;

impl Project {
    /// Stores a live run in `folder`. Each task has a letter a trial: `P`ass, `F`ail, `E`rror, or
    /// `-` for one that never started. A trial uses 1,100 tokens and costs $0.25.
    pub fn store_run(&self, folder: &str, tasks: &[(impl AsRef<str>, &str)]) -> &Self {
        let planned = tasks.iter().map(|(id, letters)| {
            json!({"id": id.as_ref(), "path": id.as_ref(), "trials": letters.len()})
        });
        let plan = json!({
            "schemaVersion": 1, "runId": "run-1", "nanoVersion": "0.1.0",
            "startedAt": "2026-01-02T03:04:05.678Z",
            "model": {"id": "test-model", "source": "live"},
            "sandbox": {"tier": "namespaces", "gaps": []},
            "settingsHash": "settings", "suiteHash": "suite", "shard": null, "flags": [],
            "tasks": Vec::from_iter(planned),
        });
        self.write(&format!("{folder}/run.json"), plan.to_string());
        for (id, letters) in tasks {
            for (trial, letter) in (1..).zip(letters.chars()).filter(|(_, letter)| *letter != '-') {
                let id = id.as_ref();
                let path = format!("{folder}/trials/{id}/{trial}/result.json");
                self.write(&path, result(id, trial, letter).to_string());
            }
        }
        self
    }

    #[track_caller]
    pub fn read_json(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }

    /// Replaces these top-level fields of a stored record.
    pub fn replace_fields(&self, relative: &str, fields: Value) -> &Self {
        let mut record = self.read_json(relative);
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.write(relative, record.to_string())
    }
}

fn result(task: &str, trial: u32, letter: char) -> Value {
    let (verdict, reason, error) = match letter {
        'P' => ("pass", None, None),
        'F' => ("fail", Some("the oracle exited 1"), None),
        _ => ("error", None, Some(json!({"kind": "model", "message": "the API answered 503"}))),
    };
    json!({
        "schemaVersion": 1, "runId": "run-1", "startedAt": "2026-01-02T03:04:05.678Z",
        "durationMs": 1500, "task": task, "taskHash": "task", "settingsHash": "settings",
        "trial": trial, "tags": [], "prompt": "Do the task.", "verdict": verdict, "reason": reason,
        "stopReason": if error.is_some() { "error" } else { "end_turn" },
        "trajectory": [], "files": {}, "oracleExit": null,
        "oracle": {"timedOut": false, "outputTail": "", "tests": []},
        "denied": [], "tampered": [], "drift": [], "warnings": [], "filesOmitted": [],
        "finalMessage": "", "turns": 4, "transcript": [],
        "usage": {
            "inputTokens": 600, "cacheReadTokens": 400, "cacheWriteTokens": 0,
            "outputTokens": 100, "costUsd": 0.25,
        },
        "model": {"id": "test-model", "source": "live"},
        "sandbox": {"tier": "namespaces", "gaps": []},
        "folder": "", "error": error,
    })
}
