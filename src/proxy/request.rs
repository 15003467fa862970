//! Reads from an agent's request what the proxy needs to know, in each of the four protocols.

use std::collections::HashMap;

use serde_json::Value;

use super::route::ModelRoute;
use crate::digest::digest;
use crate::json::{one_or_many, text_of};
use crate::model::Protocol;
use crate::model::respond::Delivery;

/// A parsed value takes far more memory than its text, so their number has a limit of its own.
const MAX_VALUES: usize = 1 << 20;
/// The keys under which an entry of `tools` holds its definition, or a group of further tools.
pub(super) const TOOL_HOLDERS: [&str; 5] =
    ["tools", "function", "custom", "functionDeclarations", "function_declarations"];

/// A request to a model.
pub(super) struct ModelRequest {
    pub model: String,
    pub delivery: Delivery,
    pub body: Value,
    protocol: Protocol,
}

/// The result of a tool call, as a request carries it.
pub(super) struct SentResult {
    pub text: String,
    pub is_error: bool,
}

/// Parses a body from an agent, in bounded memory. The error is a message for the agent.
pub(crate) fn parse_json(body: &[u8]) -> Result<Value, String> {
    if memchr::memchr3_iter(b',', b'[', b'{', body).nth(MAX_VALUES).is_some() {
        return Err(format!("the request has more than {MAX_VALUES} commas and brackets"));
    }
    serde_json::from_slice(body).map_err(|error| format!("the request is not valid JSON: {error}"))
}

impl ModelRequest {
    pub fn parse(route: &ModelRoute, body: &[u8]) -> Result<Self, String> {
        let body = parse_json(body)?;
        let model = route.model.as_deref().or(body["model"].as_str());
        let model = model.ok_or("the request names no `model`")?.to_owned();
        let mut delivery = Delivery::of(&body);
        delivery.is_streamed |= route.is_streamed;
        let request = Self { model, delivery, body, protocol: route.protocol };
        if request.entries().is_empty() {
            return Err(format!("the request has nothing in `{}`", request.history_key()));
        }
        Ok(request)
    }

    fn history_key(&self) -> &'static str {
        match self.protocol {
            Protocol::Anthropic | Protocol::Chat => "messages",
            Protocol::Responses => "input",
            Protocol::Gemini => "contents",
        }
    }

    /// The messages or items of the history.
    pub fn entries(&self) -> &[Value] {
        one_or_many(&self.body[self.history_key()])
    }

    /// The entries after the model's last reply.
    fn new_entries(&self) -> &[Value] {
        self.entries().rsplit(is_from_model).next().unwrap_or_default()
    }

    pub fn has_replies(&self) -> bool {
        self.entries().iter().any(is_from_model)
    }

    /// A digest of what the user said before the first reply.
    pub fn opening(&self) -> String {
        digest(user_texts(self.entries().split(is_from_model).next().unwrap_or_default()))
    }

    /// What the user said since the last reply, without the results of calls.
    pub fn new_texts(&self) -> Vec<&str> {
        user_texts(self.new_entries())
    }

    /// The names of the tools that the agent offers to run itself.
    pub fn tool_names(&self) -> Vec<&str> {
        let lists = self.entries().iter().chain([&self.body]).map(|holder| &holder["tools"]);
        let mut ahead: Vec<&Value> = lists.flat_map(one_or_many).collect();
        let mut names = Vec::new();
        while let Some(tool) = ahead.pop() {
            ahead.extend(TOOL_HOLDERS.into_iter().flat_map(|key| one_or_many(&tool[key])));
            if !text_of(&tool["type"]).starts_with("web_") {
                names.extend(tool["name"].as_str());
            }
        }
        names
    }

    /// The text of each result since the last reply.
    pub fn new_results(&self) -> Vec<String> {
        let results = self.new_entries().iter().flat_map(results_in);
        results.map(|(_, result)| sent_result(result).text).collect()
    }

    /// Whether the history has a result for one of these calls.
    pub fn answers(&self, ids: &[String]) -> bool {
        let mut results = self.new_entries().iter().flat_map(results_in);
        results.any(|(id, _)| ids.iter().any(|asked| asked == id))
    }

    /// The result of each of these calls, if the request has it.
    pub fn results(&self, ids: &[String]) -> Vec<Option<SentResult>> {
        let by_id: HashMap<_, _> = self.entries().iter().flat_map(results_in).collect();
        if ids.iter().any(|id| by_id.contains_key(id.as_str())) {
            return ids.iter().map(|id| by_id.get(id.as_str()).map(|it| sent_result(it))).collect();
        }
        // Calls need no id in Gemini's API, and some clients replace the ids.
        let mut in_order = self.new_entries().iter().flat_map(results_in);
        ids.iter().map(|_| in_order.next().map(|(_, result)| sent_result(result))).collect()
    }
}

/// Whether an entry of a history is a part of a reply.
pub(crate) fn is_from_model(entry: &Value) -> bool {
    let kind = text_of(&entry["type"]);
    matches!(text_of(&entry["role"]), "assistant" | "model")
        || kind == "reasoning"
        || kind.ends_with("_call")
}

/// The blocks or parts of a message.
pub(super) fn blocks(entry: &Value) -> impl Iterator<Item = &Value> {
    one_or_many(&entry["content"]).iter().chain(one_or_many(&entry["parts"]))
}

fn user_texts(entries: &[Value]) -> Vec<&str> {
    let is_from_user =
        |entry: &&Value| !matches!(text_of(&entry["role"]), "system" | "developer" | "tool");
    let parts = entries.iter().filter(is_from_user).flat_map(|entry| blocks(entry).chain([entry]));
    // Codex passes a subagent its task as `encrypted_content`.
    let texts = parts.flat_map(|part| [part, &part["text"], &part["encrypted_content"]]);
    texts.filter_map(Value::as_str).collect()
}

/// Each result in an entry, with the id of its call.
fn results_in(entry: &Value) -> impl Iterator<Item = (&str, &Value)> {
    blocks(entry).chain([entry]).filter_map(|holder| {
        let id = match text_of(&holder["type"]) {
            "tool_result" => &holder["tool_use_id"],
            "function_call_output" | "custom_tool_call_output" => &holder["call_id"],
            _ if holder["role"] == "tool" => &holder["tool_call_id"],
            _ => {
                let result = holder.get("functionResponse").or(holder.get("function_response"))?;
                return Some((text_of(&result["id"]), &result["response"]));
            }
        };
        Some((text_of(id), holder))
    })
}

fn sent_result(result: &Value) -> SentResult {
    let content = ["content", "output", "error"].into_iter().find_map(|key| result.get(key));
    let is_empty = result["type"] == "tool_result" && content.is_none();
    let pieces = one_or_many(content.unwrap_or(result)).iter().map(|piece| {
        match (piece.as_str().or(piece["text"].as_str()), piece["type"].as_str()) {
            (Some(text), _) => text.to_owned(),
            (None, Some(kind)) if kind.contains("image") || kind == "document" => {
                format!("[{kind}]")
            }
            (None, _) => piece.to_string(),
        }
    });
    SentResult {
        text: if is_empty { String::new() } else { Vec::from_iter(pieces).join("\n") },
        is_error: result["is_error"] == true || !result["error"].is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_custom_tool_of_chat_completions_counts_as_offered() {
        let body = json!({"tools": [{"type": "custom", "custom": {"name": "patch"}}]});
        let delivery = Delivery::of(&body);
        let request = ModelRequest { model: "m".into(), delivery, body, protocol: Protocol::Chat };
        assert_eq!(request.tool_names(), ["patch"]);
    }
}
