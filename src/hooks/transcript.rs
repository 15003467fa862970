//! The conversation so far, in the JSON lines that hooks expect at `transcript_path`.

use serde_json::{Value, json};

use crate::record::{Outcome, Turn};

pub(super) fn lines(prompt: Option<&str>, turns: &[Turn], session_id: &str) -> String {
    let mut lines = String::new();
    let mut add = |role: &str, content: Value| {
        let message = json!({"role": role, "content": content});
        lines += &json!({"type": role, "sessionId": session_id, "message": message}).to_string();
        lines.push('\n');
    };
    if let Some(prompt) = prompt {
        add("user", prompt.into());
    }
    for turn in turns {
        if let Some(told) = &turn.told {
            add("user", told.as_str().into());
        }
        if !turn.text.is_empty() {
            add("assistant", json!([{"type": "text", "text": turn.text}]));
        }
        for call in &turn.calls {
            let (id, name, input) = (&call.id, &call.tool, call.final_input());
            add("assistant", json!([{"type": "tool_use", "id": id, "name": name, "input": input}]));
            let result = json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": call.observation,
                "is_error": call.outcome != Outcome::Ok,
            });
            add("user", json!([result]));
        }
    }
    lines
}
