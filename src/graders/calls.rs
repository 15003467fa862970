//! The `tool` grader, which counts calls in the transcript.

use std::collections::BTreeSet;

use serde_json::Value;

use super::score::Mark;
use crate::record::{CallRecord, Turn};
use crate::report::figures::some_of;
use crate::task::{CallPattern, ToolCheck};
use crate::text;

const PATTERN_WIDTH: usize = 80;

pub fn count(check: &ToolCheck, transcript: &[Turn]) -> Mark {
    let ToolCheck { calls: counted, min, max, before, after } = check;
    let mut calls = Vec::new();
    add_calls(transcript, &mut calls);
    let mut range = 0..calls.len();
    let mut place = String::new();
    if let Some(after) = after {
        let last = calls.iter().rposition(|call| matches(after, call));
        range.start = last.map_or(calls.len(), |last| last + 1);
        place += &match last {
            Some(_) => format!(" after the last {}", describe(after)),
            None => format!(" after {}, which was never called", describe(after)),
        };
    }
    if let Some(before) = before {
        range.end = calls.iter().position(|call| matches(before, call)).unwrap_or(calls.len());
        place += &format!(" before the first {}", describe(before));
    }
    let within = calls.get(range).unwrap_or_default();
    let found = within.iter().filter(|call| matches(counted, call)).count();
    let found = u32::try_from(found).unwrap_or(u32::MAX);
    let unmet = match *max {
        Some(0) if found > 0 => Some("; none is allowed".to_owned()),
        Some(max) if found > max => Some(format!("; the most allowed is {max}")),
        _ => (found < *min).then(|| format!("; the least needed is {min}")),
    };
    let reason = format!("{} of {}{place}", text::count(found, "call"), describe(counted));
    let passed = unmet.is_none();
    let mut reason = reason + &unmet.unwrap_or_default();
    // The name may be misspelt, or another agent may have its own name for the tool.
    let tools = BTreeSet::from_iter(calls.iter().map(|call| &call.tool));
    if !passed && !tools.is_empty() && !tools.iter().any(|tool| counted.names.is_match(tool)) {
        reason += &format!(". The agent called {}", some_of(&Vec::from_iter(tools)));
    }
    Mark::pass_if(passed, reason)
}

/// Adds the calls that ran, in the order in which they started. A subagent's calls follow its own.
fn add_calls<'a>(turns: &'a [Turn], calls: &mut Vec<&'a CallRecord>) {
    for call in turns.iter().flat_map(|turn| &turn.calls) {
        calls.extend(call.outcome.ran().then_some(call));
        add_calls(&call.subagent, calls);
    }
}

fn matches(pattern: &CallPattern, call: &CallRecord) -> bool {
    let input = call.final_input();
    pattern.names.is_match(&call.tool)
        && pattern.input.as_ref().is_none_or(|regex| {
            // In JSON a command's quotes and line breaks are escaped, which people do not expect.
            regex.is_match(&input.to_string()) || any_string(input, &|text| regex.is_match(text))
        })
}

fn any_string(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_string(item, test)),
        Value::Object(fields) => fields.values().any(|field| any_string(field, test)),
        _ => false,
    }
}

fn describe(pattern: &CallPattern) -> String {
    let tool = text::one_line(&pattern.tool, PATTERN_WIDTH);
    match &pattern.input {
        Some(input) => format!("{tool} with `{}`", text::one_line(input.as_str(), PATTERN_WIDTH)),
        None => tool,
    }
}
