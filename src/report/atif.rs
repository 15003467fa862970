//! `trajectory.atif.json`: a trial in the Agent Trajectory Interchange Format, v1.8.
//!
//! ATIF refuses unknown keys, so what it has no field for is in the nearest `extra`.

use std::io;
use std::path::Path;

use serde_json::{Value, json};

use crate::record::{CallRecord, Compaction, TrialResult, Turn, Usage, folder};

/// Writes a trial's result to `path` as an ATIF document.
pub fn write_atif(result: &TrialResult, path: &Path) -> io::Result<()> {
    let id = format!("{}/{}/{}", result.run_id, result.task, result.trial);
    let mut trajectory = Trajectory::of(result, id, &result.prompt, &result.transcript);
    // The result also counts attempts that were billed and gave no turn.
    trajectory.usage = result.usage;
    let mut document = trajectory.document();
    document["extra"] = json!({
        "task": result.task,
        "task_hash": result.task_hash,
        "trial": result.trial,
        "verdict": result.verdict,
        "reason": result.reason,
        "score": result.score,
        "grades": result.grades,
        "judge_metrics": metrics(&result.judge_usage),
        "stop_reason": result.stop_reason,
        "oracle_exit": result.oracle_exit,
        "tampered": result.tampered,
        "error": result.error,
    });
    folder::write_json(path, &document)
}

/// The ATIF steps of the main loop, or of one subagent.
struct Trajectory<'a> {
    result: &'a TrialResult,
    id: String,
    steps: Vec<Value>,
    subagents: Vec<Value>,
    /// The total usage, including that of its subagents.
    usage: Usage,
}

impl<'a> Trajectory<'a> {
    fn of(result: &'a TrialResult, id: String, prompt: &str, turns: &[Turn]) -> Self {
        let mut trajectory =
            Self { result, id, steps: Vec::new(), subagents: Vec::new(), usage: Usage::default() };
        trajectory.add_step("user", prompt);
        for turn in turns {
            if let Some(told) = &turn.told {
                trajectory.add_step("user", told);
            }
            if let Some(compaction) = &turn.compaction {
                trajectory.add_compaction(compaction);
            }
            trajectory.add_turn(turn);
        }
        trajectory
    }

    fn add_step(&mut self, source: &str, message: &str) -> &mut Value {
        let index = self.steps.len();
        self.steps.push(json!({"step_id": index + 1, "source": source, "message": message}));
        &mut self.steps[index]
    }

    fn add_compaction(&mut self, compaction: &Compaction) {
        self.usage += compaction.usage;
        let step = self.add_step("system", "The history was replaced by a summary.");
        step["observation"] = json!({"results": [{"content": compaction.summary}]});
        step["extra"] = json!({
            "context_management": {"type": "compaction", "boundary": "replace"},
            "tokens_before": compaction.tokens_before,
            "metrics": metrics(&compaction.usage),
        });
    }

    fn add_turn(&mut self, turn: &Turn) {
        self.usage += turn.usage;
        let results = Vec::from_iter(turn.calls.iter().map(|call| self.observation(call)));
        let step = self.add_step("agent", &turn.text);
        step["timestamp"] = json!(turn.at);
        if !results.is_empty() {
            step["tool_calls"] = turn.calls.iter().map(tool_call).collect();
            step["observation"] = json!({"results": results});
        }
        step["metrics"] = metrics(&turn.usage);
        step["llm_call_count"] = json!(1);
        step["extra"] = json!({"finish": turn.finish, "duration_ms": turn.duration_ms});
    }

    fn observation(&mut self, call: &CallRecord) -> Value {
        let mut observation = json!({
            "source_call_id": call.id,
            "content": call.observation,
            "extra": {"outcome": call.outcome, "duration_ms": call.duration_ms},
        });
        if let Some(reason) = &call.reason {
            observation["extra"]["reason"] = json!(reason);
        }
        if !call.subagent.is_empty() {
            let id = format!("{}/subagent-{}", self.id, self.subagents.len() + 1);
            observation["subagent_trajectory_ref"] = json!([{"trajectory_id": id}]);
            let prompt = call.final_input()["prompt"].as_str().unwrap_or_default();
            let subagent = Self::of(self.result, id, prompt, &call.subagent);
            self.usage += subagent.usage;
            self.subagents.push(subagent.document());
        }
        observation
    }

    fn document(self) -> Value {
        let mut document = json!({
            "schema_version": "ATIF-v1.8",
            "session_id": self.result.run_id,
            "trajectory_id": self.id,
            "agent": {
                "name": self.result.agent.name,
                "version": self.result.agent.version.as_deref().unwrap_or("unknown"),
                "model_name": self.result.model.id,
                "extra": {"source": self.result.model.source},
            },
            "final_metrics": {
                "total_prompt_tokens": self.usage.prompt_tokens(),
                "total_completion_tokens": self.usage.output_tokens,
                "total_cached_tokens": self.usage.cache_read_tokens,
                "total_cost_usd": self.usage.cost_usd,
                "total_steps": self.steps.len(),
                "extra": {"total_cache_write_tokens": self.usage.cache_write_tokens},
            },
        });
        document["steps"] = self.steps.into();
        if !self.subagents.is_empty() {
            document["subagent_trajectories"] = self.subagents.into();
        }
        document
    }
}

fn tool_call(call: &CallRecord) -> Value {
    let arguments = call.input.as_object().cloned().unwrap_or_default();
    let mut tool_call =
        json!({"tool_call_id": call.id, "function_name": call.tool, "arguments": arguments});
    if let Some(rewritten) = &call.rewritten_input {
        tool_call["extra"]["rewritten_arguments"] = rewritten.clone();
    }
    if let Some(malformed) = &call.malformed {
        tool_call["extra"]["malformed_arguments"] = json!(malformed);
    }
    tool_call
}

fn metrics(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.prompt_tokens(),
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
        "cost_usd": usage.cost_usd,
        "extra": {"cache_write_tokens": usage.cache_write_tokens},
    })
}
