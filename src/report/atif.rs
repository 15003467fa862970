//! `trajectory.atif.json`: a trial in the Agent Trajectory Interchange Format, v1.8.
//!
//! ATIF refuses unknown keys, so what it has no field for is in the nearest `extra`.

use std::io;
use std::path::Path;

use serde_json::{Value, json};

use crate::record::{
    CallRecord, Compaction, ModelContext, ShownTool, ThreadContext, TrialResult, Turn, Usage,
    folder,
};

/// Writes a trial's result to `path` as an ATIF document.
pub fn write_atif(result: &TrialResult, path: &Path) -> io::Result<()> {
    write_atif_with_context(result, None, path)
}

/// As [`write_atif`], with what the model was shown. That adds no steps, so their numbers are the same.
pub(crate) fn write_atif_with_context(
    result: &TrialResult,
    context: Option<&ModelContext>,
    path: &Path,
) -> io::Result<()> {
    let threads = context.map_or(&[][..], |context| &context.threads);
    let id = format!("{}/{}/{}", result.run_id, result.task, result.trial);
    let mut trajectory = Trajectory::of(result, threads, id, &result.prompt, &result.transcript);
    // The result also counts attempts that were billed and gave no turn.
    trajectory.usage = result.usage;
    let mut document = trajectory.document((!threads.is_empty()).then_some(0));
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
    if let Some(ModelContext { complete, instructions, skills, hooks, .. }) = context {
        document["extra"]["context"] = json!({"complete": complete, "instructions": instructions, "skills": skills, "hooks": hooks});
    }
    folder::write_json(path, &document)
}

/// The ATIF steps of the main loop, or of one subagent.
struct Trajectory<'a> {
    result: &'a TrialResult,
    threads: &'a [ThreadContext],
    id: String,
    steps: Vec<Value>,
    subagents: Vec<Value>,
    /// The total usage, including that of its subagents.
    usage: Usage,
}

impl<'a> Trajectory<'a> {
    fn of(
        result: &'a TrialResult,
        threads: &'a [ThreadContext],
        id: String,
        prompt: &str,
        turns: &[Turn],
    ) -> Self {
        let mut trajectory = Self {
            result,
            threads,
            id,
            steps: Vec::new(),
            subagents: Vec::new(),
            usage: Usage::default(),
        };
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
            let subagent = Self::of(self.result, self.threads, id, prompt, &call.subagent);
            self.usage += subagent.usage;
            let thread = self.threads.iter().position(|it| it.call_id.as_ref() == Some(&call.id));
            self.subagents.push(subagent.document(thread));
        }
        observation
    }

    /// `thread` is the index of its context in `threads`.
    fn document(self, thread: Option<usize>) -> Value {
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
        if let Some(index) = thread {
            let ThreadContext { texts, tools, .. } = &self.threads[index];
            let agent = &mut document["agent"];
            agent["tool_definitions"] = tools.iter().map(tool_definition).collect();
            agent["extra"]["thread"] = json!(index);
            agent["extra"]["texts"] = json!(texts);
        }
        document["steps"] = self.steps.into();
        if !self.subagents.is_empty() {
            document["subagent_trajectories"] = self.subagents.into();
        }
        document
    }
}

fn tool_definition(ShownTool { name, description, input_schema, .. }: &ShownTool) -> Value {
    let function = json!({"name": name, "description": description, "parameters": input_schema});
    json!({"type": "function", "function": function})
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
