//! Finds the parts of a request that would make the provider use the internet for the agent.

use serde_json::Value;

use crate::json::{one_or_many, text_of};

/// How the types of tools begin that run in the agent. Any other tool runs at the provider.
const LOCAL_TOOLS: [&str; 10] = [
    "custom",
    "function",
    "namespace",
    "tool_search",
    "local_shell",
    "apply_patch",
    "bash_",
    "text_editor_",
    "memory_",
    "computer",
];

/// The fields of a request that turn on a search or name a remote server.
const REMOTE_FIELDS: [&str; 4] =
    ["mcp_servers", "web_search_options", "search_parameters", "plugins"];

/// The fields that hold a tool's schema, input or output, where any key may occur.
const FREE_FIELDS: [&str; 7] = [
    "input_schema",
    "parameters",
    "parametersJsonSchema",
    "schema",
    "args",
    "response",
    "input_examples",
];

/// Names the first such part of `request`, if it has one.
pub(super) fn remote_feature(request: &Value, model: &str) -> Option<String> {
    let is_set = |field: &&str| !one_or_many(&request[*field]).is_empty();
    if let Some(field) = REMOTE_FIELDS.into_iter().find(is_set) {
        return Some(format!("`{field}`"));
    }
    if model.ends_with(":online") || model.contains("-search") {
        return Some(format!("the model {model}"));
    }
    within(request)
}

fn within(value: &Value) -> Option<String> {
    let Value::Object(fields) = value else { return value.as_array()?.iter().find_map(within) };
    let kind = text_of(&value["type"]);
    if kind.starts_with("web_search_2") || kind.starts_with("web_fetch_2") {
        return Some(format!("the tool {kind}"));
    }
    fields.iter().find_map(|(key, field)| match key.as_str() {
        "input" if kind.ends_with("tool_use") => None,
        key if FREE_FIELDS.contains(&key) => None,
        "tools" => one_or_many(field).iter().find_map(remote_tool).or_else(|| within(field)),
        "source" if field["type"] == "url" => Some("a file given by its URL".to_owned()),
        "image_url" | "file_url" | "fileUri" | "file_uri" => {
            let url = text_of(field.get("url").unwrap_or(field));
            (!url.is_empty() && !url.starts_with("data:"))
                .then(|| "a file given by its URL".to_owned())
        }
        _ => within(field),
    })
}

fn remote_tool(tool: &Value) -> Option<String> {
    let name = match tool["type"].as_str() {
        Some(kind) => Some(kind).filter(|_| !LOCAL_TOOLS.iter().any(|it| kind.starts_with(it))),
        None if tool["name"].is_string() => None,
        // In Gemini's API, the key says what kind of tool it is.
        None => {
            tool.as_object()?.keys().map(String::as_str).find(|key| !key.starts_with("function"))
        }
    };
    name.map(|name| format!("the tool {name}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_runs_at_the_provider_is_told_from_what_runs_in_the_agent() {
        let image = |url| json!({"messages": [{"content": [{"image_url": {"url": url}}]}]});
        let remote = [
            json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
            json!({"tools": [{"type": "mcp", "server_url": "https://a.example"}]}),
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
            json!({"tools": [{"functionDeclarations": []}, {"googleSearch": {}}]}),
            json!({"messages": [{"content": [{"source": {"type": "url", "url": "https://a"}}]}]}),
            json!({"web_search_options": {}}),
            image("https://a.example/a.png"),
        ];
        let local = [
            json!({"tools": [{"name": "WebSearch", "input_schema": {"tools": [{"type": "x"}]}}]}),
            json!({"tools": [{"type": "namespace", "tools": [{"type": "custom"}]}]}),
            json!({"messages": [{"content": [{"type": "tool_use", "input": {"file_url": "x"}}]}]}),
            json!({"mcp_servers": []}),
            image("data:image/png;base64,AA=="),
        ];
        for request in remote {
            assert!(remote_feature(&request, "m").is_some(), "{request}");
        }
        for request in local {
            assert_eq!(remote_feature(&request, "m"), None, "{request}");
        }
    }
}
