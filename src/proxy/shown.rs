//! Reads from an agent's request what the model was shown, in each of the four protocols.

use serde_json::Value;

use super::request::{ModelRequest, TOOL_HOLDERS, blocks, is_from_model};
use crate::json::{one_or_many, text_of};
use crate::record::{OfferedTool, ShownRequest, TextRole};

const SYSTEM_KEYS: [&str; 4] =
    ["system", "instructions", "systemInstruction", "system_instruction"];
const SCHEMA_KEYS: [&str; 5] =
    ["input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema", "format"];

/// `results` are the texts of the request's new results.
pub(super) fn shown<'a>(request: &'a ModelRequest, results: &'a [String]) -> ShownRequest<'a> {
    let mut shown = ShownRequest {
        results: results.iter().map(String::as_str).collect(),
        ..Default::default()
    };
    let system = SYSTEM_KEYS.into_iter().flat_map(|key| one_or_many(&request.body[key]));
    shown.texts.extend(system.flat_map(texts_in).map(|text| (TextRole::System, text)));
    add_tools(&request.body["tools"], &mut shown.tools);
    for entry in request.entries().iter().filter(|entry| !is_from_model(entry)) {
        let role = match text_of(&entry["role"]) {
            "tool" => continue,
            "system" | "developer" => TextRole::System,
            _ => TextRole::User,
        };
        shown.texts.extend(texts_in(entry).map(|text| (role, text)));
        add_tools(&entry["tools"], &mut shown.tools);
    }
    shown
}

/// The texts of a message, without the results of calls.
fn texts_in(entry: &Value) -> impl Iterator<Item = &str> {
    blocks(entry).chain([entry]).filter_map(|part| part.as_str().or(part["text"].as_str()))
}

/// Tools come in groups, such as a namespace. One that the provider runs may have only a type.
fn add_tools<'a>(list: &'a Value, tools: &mut Vec<OfferedTool<'a>>) {
    for tool in one_or_many(list) {
        if let Some(inner) = TOOL_HOLDERS.into_iter().find_map(|key| tool.get(key)) {
            add_tools(inner, tools);
        } else if let Some(name) = tool["name"].as_str().or(tool["type"].as_str()) {
            let schema = SCHEMA_KEYS.into_iter().find_map(|key| tool.get(key));
            tools.push(OfferedTool {
                name,
                description: text_of(&tool["description"]),
                input_schema: schema.unwrap_or(&Value::Null),
            });
        }
    }
}
