//! Formats a trial for the console: one line for each call, then the verdict.

use std::fmt::Write;

use serde_json::Value;

use super::console::{self, BAD, BOLD, CAUTION, DIM, Stream};
use crate::config::is_task_tool;
use crate::record::{
    AgentInfo, CallOutcome, CallRecord, Event, EventLine, Grading, ModelSource, Observer,
    StopReason, TrialResult, Verdict, wire_name,
};
use crate::report::figures::{duration, score};
use crate::report::grade_line;
use crate::text::{self, escape_for_log, one_line};

const INPUT_WIDTH: usize = 60;
const OBSERVATION_WIDTH: usize = 70;
/// The width for errors and notes, which need more space than the result of a successful call.
const MESSAGE_WIDTH: usize = 160;
const MAX_ORACLE_LINES: usize = 15;

/// An observer that prints each call when it ends. Warnings and retries go to stderr.
pub struct Trajectory {
    stream: Stream,
}

impl Trajectory {
    pub fn new(stream: Stream) -> Self {
        Self { stream }
    }
}

impl Observer for Trajectory {
    fn event(&self, line: &EventLine) {
        let stream = self.stream;
        let print_note =
            |text: String| stream.line(stream.paint(DIM, format!("{}{text}", indent(line.depth))));
        match &line.event {
            Event::SetupStarted { command, cached } => {
                let label = if *cached { "setup, from the cache" } else { "setup" };
                print_note(format!("{label}: {}", one_line(command, MESSAGE_WIDTH)))
            }
            Event::CallStarted { tool, input, .. } if is_task_tool(tool) => {
                print_note(format!(
                    "subagent: {}",
                    one_line(&main_input(tool, input), MESSAGE_WIDTH)
                ));
            }
            Event::CallFinished(call) => stream.line(call_line(stream, line.depth, call)),
            Event::Compacted(compaction) => {
                print_note(format!("compacted {} tokens into a summary", compaction.tokens_before))
            }
            Event::Told { text } => print_note(one_line(text, MESSAGE_WIDTH)),
            Event::Retry { attempt, wait_ms, cause } => {
                let cause = one_line(cause, MESSAGE_WIDTH);
                let wait = duration(*wait_ms);
                console::warning(format_args!(
                    "attempt {attempt} failed: {cause}; trying again in {wait}"
                ));
            }
            Event::Warning { message } => console::warning(message),
            _ => {}
        }
    }
}

pub fn indent(depth: usize) -> String {
    "  ".repeat(depth + 1)
}

fn call_line(stream: Stream, depth: usize, call: &CallRecord) -> String {
    let tool = stream.paint(BOLD, format!("{:<9}", one_line(&call.tool, INPUT_WIDTH)));
    let input = one_line(&main_input(&call.tool, call.final_input()), INPUT_WIDTH);
    let observation = match call.outcome {
        CallOutcome::Ok => stream.paint(DIM, observation_summary(call)),
        CallOutcome::Error | CallOutcome::Invalid => {
            stream.paint(BAD, one_line(&call.observation, MESSAGE_WIDTH))
        }
        CallOutcome::Denied | CallOutcome::Skipped => {
            stream.paint(CAUTION, one_line(&call.observation, MESSAGE_WIDTH))
        }
    };
    let gap = if input.is_empty() { "" } else { " " };
    format!("{}{tool} {input}{gap}-> {observation}", indent(depth))
}

/// Returns the part of a call's input that identifies it, such as its command or path.
pub fn main_input(tool: &str, input: &Value) -> String {
    let fields: &[&str] = match tool {
        "Bash" => &["command"],
        "Read" | "Write" | "Edit" => &["file_path"],
        "LS" => &["path"],
        "Glob" | "Grep" => &["pattern", "path"],
        name if is_task_tool(name) => &["subagent_type", "prompt"],
        "Skill" => &["skill", "args"],
        // The tools of external agents.
        _ if !tool.starts_with("mcp__") => &["command", "cmd", "file_path", "filePath", "input"],
        _ => &[],
    };
    let values: Vec<&str> = fields.iter().filter_map(|field| input[field].as_str()).collect();
    match (&input["todos"], input.as_object()) {
        _ if !values.is_empty() => values.join(" "),
        (Value::Array(todos), _) if tool == "TodoWrite" => {
            let done = todos.iter().filter(|todo| todo["status"] == "completed").count();
            format!("{done} of {} done", todos.len())
        }
        (_, Some(fields)) if fields.is_empty() => String::new(),
        _ => input.to_string(),
    }
}

fn observation_summary(call: &CallRecord) -> String {
    let lines = text::count(call.observation.lines().count(), "line");
    let summary = one_line(&call.observation, OBSERVATION_WIDTH);
    match call.observation.trim_end().contains('\n') {
        true if call.tool == "Read" => lines,
        true if summary.ends_with('…') => format!("{summary} ({lines})"),
        _ => summary,
    }
}

/// Formats the last lines of a trial's output, which end with its verdict line.
pub fn verdict(stream: Stream, result: &TrialResult) -> String {
    let mut lines = String::new();
    if !result.final_message.trim().is_empty() {
        let _ = writeln!(
            lines,
            "  {} {}",
            stream.paint(DIM, "agent:"),
            one_line(&result.final_message, 400)
        );
    }
    lines + &findings(stream, result) + &verdict_line(stream, result)
}

/// Formats the lines above the verdict: tampering, drift, the kept workspace, and the details of an
/// error or of the oracle's output.
pub fn findings(stream: Stream, result: &TrialResult) -> String {
    let mut lines = String::new();
    let mut note = |label: &str, text: &str| {
        let _ = writeln!(lines, "  {} {}", stream.paint(CAUTION, label), one_line(text, 400));
    };
    if !result.tampered.is_empty() {
        note("put back before the oracle:", &result.tampered.join(", "));
    }
    // An edit to a dependency may be why the trial failed. After a PASS it is only noise.
    if result.verdict == Verdict::Fail && !result.discarded.is_empty() {
        let places: Vec<_> = result.discarded.iter().map(|it| it.path.as_str()).collect();
        note("caches and build output that were reset:", &places.join(", "));
    }
    for drift in &result.drift {
        let recorded = wire_name(drift.recorded);
        let replayed = wire_name(drift.replayed);
        note(
            "drift:",
            &format!(
                "turn {}, {}: {recorded} in the cassette, {replayed} now",
                drift.turn, drift.tool
            ),
        );
    }
    if let Some(path) = &result.workspace {
        let _ = writeln!(
            lines,
            "  {} {}",
            stream.paint(DIM, "workspace kept in"),
            escape_for_log(path)
        );
    }
    for grade in &result.grades {
        let style = if grade.falls_short() && grade.weight > 0.0 { BAD } else { DIM };
        let _ = writeln!(lines, "  {} {}", stream.paint(style, "grader"), grade_line(grade));
    }
    let detail = match (&result.error, result.verdict) {
        (Some(error), _) => error.message.split_once('\n').map_or("", |(_, rest)| rest),
        (None, Verdict::Fail) if !result.failed_by_graders() => &result.oracle.output_tail,
        (None, _) => "",
    };
    let detail: Vec<&str> = detail.trim_end().lines().collect();
    let shown = if result.error.is_some() {
        &detail[..]
    } else {
        &detail[detail.len().saturating_sub(MAX_ORACLE_LINES)..]
    };
    lines + &quoted(stream, &shown.join("\n"), "  ")
}

/// Puts a bar before each line of untrusted text, so that no line can be mistaken for a verdict.
pub fn quoted(stream: Stream, text: &str, indent: &str) -> String {
    let bar = stream.paint(DIM, "|");
    text.lines().map(|line| format!("{indent}{bar} {}\n", escape_for_log(line))).collect()
}

pub fn verdict_line(stream: Stream, result: &TrialResult) -> String {
    let mut details = Vec::new();
    if let Some(total) = result.score.filter(|_| !result.grades.is_empty()) {
        details.push(format!("score {}", score(total)));
    }
    if result.agent.is_external() {
        let AgentInfo { name, version } = &result.agent;
        details.push(one_line(&format!("{name} {}", version.as_deref().unwrap_or_default()), 100));
    }
    if result.model.source == ModelSource::Replay {
        details.push("replayed".to_owned());
    }
    if result.turns > 0 {
        details.push(text::count(result.turns, "turn"));
    }
    if !matches!(
        result.stop_reason,
        StopReason::EndTurn | StopReason::Error | StopReason::Interrupted
    ) {
        details.push(format!("stopped by {}", wire_name(result.stop_reason)));
    }
    if !result.denied.is_empty() {
        details.push(format!("{} denied", result.denied.len()));
    }
    match (result.usage.total_tokens(), result.usage.cost_usd) {
        (0, _) => {}
        (tokens, Some(cost)) => details.push(format!("{tokens} tokens, ${cost:.4}")),
        (tokens, None) => details.push(format!("{tokens} tokens")),
    }
    match (result.judge_usage.total_tokens(), result.judge_usage.cost_usd) {
        (0, _) => {}
        (_, Some(cost)) => details.push(format!("judge ${cost:.4}")),
        (tokens, None) => details.push(format!("judge {tokens} tokens")),
    }
    if result.sandbox.tier == "none" {
        details.push("no sandbox".to_owned());
    }
    if result.image.as_ref().is_some_and(|image| image.grading == Grading::System) {
        details.push("system grading".to_owned());
    }
    details.push(duration(result.duration_ms));
    let word = match result.verdict {
        Verdict::Ungraded if result.stop_reason != StopReason::EndTurn => "STOPPED".to_owned(),
        verdict => verdict.to_string(),
    };
    let verdict = stream.paint(console::verdict_style(result.verdict), word);
    let trial = if result.trial > 1 { format!(" #{}", result.trial) } else { String::new() };
    let mut line =
        format!("{verdict} {}{trial} ({})", one_line(&result.task, 300), details.join(", "));
    let error = result.error.as_ref().and_then(|error| error.message.lines().next());
    if let Some(why) = error.or(result.reason.as_deref()) {
        let _ = write!(line, ": {}", one_line(why, 1000));
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_identified_by_its_main_input() {
        use serde_json::json;
        let todos = json!({"todos": [{"status": "completed"}, {"status": "pending"}]});
        for (tool, input, expected) in [
            ("Bash", json!({"command": "ls", "timeout": 5}), "ls"),
            ("Grep", json!({"path": "src", "pattern": "x"}), "x src"),
            ("TodoWrite", todos, "1 of 2 done"),
            ("LS", json!({}), ""),
            ("mcp__db__query", json!({"id": 1}), r#"{"id":1}"#),
        ] {
            assert_eq!(main_input(tool, &input), expected);
        }
    }
}
