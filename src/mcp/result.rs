//! Converting a `tools/call` result to the text that the model reads.

use serde_json::{Value, json};

use crate::message::ToolOutput;

pub(super) fn for_model(result: Value) -> ToolOutput {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut parts: Vec<_> = blocks.iter().map(block_as_text).collect();
    let structured = &result["structuredContent"];
    if !structured.is_null() && !parts.iter().any(|text| repeats(text, structured)) {
        parts.push(structured.to_string());
    }
    let mut text = parts.join("\n");
    if text.is_empty() {
        text = "(no output)".into();
    }
    ToolOutput { response: as_blocks(&text), text, is_error: result["isError"] == true }
}

/// Whether a text block holds the same as `structuredContent`, as the specification recommends. The
/// Python SDK wraps a value that is not an object in `{"result": ...}`.
fn repeats(text: &str, structured: &Value) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1);
    let wrapped = wrapped.and_then(|fields| fields.get("result"));
    let parsed = serde_json::from_str::<Value>(text).ok();
    let mut values = wrapped.into_iter().chain([structured]);
    values.any(|value| value == text || parsed.as_ref() == Some(value))
}

/// Wraps text in content blocks, which is the form of an MCP tool's `tool_response`.
pub(super) fn as_blocks(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn block_as_text(block: &Value) -> String {
    let field = |path| block.pointer(path).and_then(Value::as_str);
    match (field("/text").or(field("/resource/text")), field("/uri").or(field("/resource/uri"))) {
        (Some(text), None) => text.to_owned(),
        (Some(text), Some(uri)) => format!("[resource {uri}]\n{text}"),
        (None, Some(uri)) => format!("[resource {uri}]"),
        (None, None) => {
            let kind = field("/mimeType").or(field("/type")).unwrap_or("content");
            format!("[{kind} left out: only text is passed on]")
        }
    }
}
