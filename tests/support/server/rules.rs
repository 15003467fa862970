//! What the real APIs refuse.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{Protocol, Request};

/// The state of a conversation, as read from a valid request.
pub struct Conversation {
    /// The number of model replies in the history.
    pub replies: usize,
    /// A digest of everything that the signature of the next reply covers.
    pub prefix: DefaultHasher,
}

/// Binds thinking to its own text and to all that came before it.
pub fn sign(prefix: &DefaultHasher, thinking: &str) -> String {
    let mut hasher = prefix.clone();
    thinking.hash(&mut hasher);
    format!("sig{:x}", hasher.finish())
}

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($reason)+));
        }
    };
}

pub fn check(request: &Request) -> Result<Conversation, String> {
    let body = &request.body;
    let protocol = request.protocol();
    let (path, fields) = match protocol {
        Protocol::Anthropic => {
            ("/v1/messages", "max_tokens messages system thinking output_config cache_control")
        }
        Protocol::Responses => {
            ("/v1/responses", "input instructions max_output_tokens reasoning store include")
        }
        Protocol::Chat => (
            "/v1/chat/completions",
            "messages stream_options max_tokens max_completion_tokens reasoning_effort cache_control",
        ),
    };
    let sent_to = request.path.split('?').next().unwrap();
    require!(sent_to.ends_with(path) && !sent_to.contains("/v1/v1"), "no such path: {sent_to}");
    require!(
        request.headers.get("content-type").is_some_and(|it| it == "application/json"),
        "content-type"
    );
    require!(!text(&body["model"]).is_empty(), "model: required");
    for (field, value) in body.as_object().unwrap() {
        let mut known = fields.split(' ').chain(["model", "stream", "tools", "tool_choice"]);
        require!(known.any(|known| known == field), "{field}: extra inputs are not permitted");
        require!(!value.is_null(), "{field}: may not be null");
    }
    require!(!request.history().is_empty(), "at least one message is required");
    check_tools(request)?;

    let mut prefix = DefaultHasher::new();
    [&body["system"], &body["instructions"], &body["tools"]].hash(&mut prefix);
    let mut walk = Walk::default();
    for (index, entry) in request.history().iter().enumerate() {
        match protocol {
            Protocol::Anthropic => walk.anthropic(entry, &prefix),
            Protocol::Responses => walk.responses(entry, &prefix),
            Protocol::Chat => walk.chat(entry, index),
        }
        .map_err(|reason| format!("entry {index} of the history: {reason}: {entry}"))?;
        entry.hash(&mut prefix);
    }
    walk.all_answered()?;
    let last = request.history().last().unwrap();
    match protocol {
        Protocol::Anthropic => {
            require!(
                request.headers.contains_key("anthropic-version"),
                "anthropic-version: required"
            );
            let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
            require!(
                body["max_tokens"].as_u64() > Some(budget),
                "max_tokens: too small, or missing"
            );
            require!(
                request.history()[0]["role"] == "user",
                "the first message must be the user's"
            );
            let paused = last.to_string().contains("server_tool_use");
            require!(last["role"] == "user" || paused, "this model does not support prefill");
            require!(
                list(&body["system"]).iter().all(|it| has_text(&it["text"])),
                "system: empty text"
            );
            require!(
                request.text.matches("\"cache_control\":").count() <= 4,
                "too many cache breakpoints"
            );
        }
        Protocol::Responses => {
            require!(body["store"] == false, "this organisation cannot store responses");
        }
        Protocol::Chat => {
            let old_name =
                text(&body["model"]).starts_with("gpt-") && body.get("max_tokens").is_some();
            let takes_marker = text(&body["model"]).starts_with("anthropic/");
            require!(takes_marker || body.get("cache_control").is_none(), "cache_control: unknown");
            require!(!old_name, "max_tokens is not supported; use max_completion_tokens");
        }
    }
    Ok(Conversation { replies: walk.replies, prefix })
}

fn check_tools(request: &Request) -> Result<(), String> {
    let tools = list(&request.body["tools"]);
    require!(
        request.body["tool_choice"].is_null() || !tools.is_empty(),
        "tool_choice without tools"
    );
    let mut names = HashSet::new();
    for (tool, name) in tools.iter().zip(request.tools()) {
        require!(is_name(name), "tools: {name:?} does not match ^[a-zA-Z0-9_-]{{1,64}}$");
        require!(names.insert(name), "tools: {name:?} is not unique");
        let (schema, typed) = match request.protocol() {
            Protocol::Anthropic => (&tool["input_schema"], true),
            Protocol::Responses => {
                (&tool["parameters"], tool["type"] == "function" && tool["strict"] == false)
            }
            Protocol::Chat => (&tool["function"]["parameters"], tool["type"] == "function"),
        };
        require!(typed && schema["type"] == "object", "tools: {name} is not a tool: {tool}");
    }
    Ok(())
}

#[derive(Default)]
struct Walk<'a> {
    replies: usize,
    ids: HashSet<&'a str>,
    unanswered: Vec<&'a str>,
    previous: Option<&'a Value>,
    /// Whether the reply that is being checked began with its reasoning.
    reasoned: bool,
}

impl<'a> Walk<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, input: &Value) -> Result<(), String> {
        require!(has_text(id) && self.ids.insert(text(id)), "call ids must be present and unique");
        require!(is_name(text(name)), "a call's name must match ^[a-zA-Z0-9_-]{{1,64}}$");
        require!(input.is_object(), "a call's arguments must be a JSON object");
        self.unanswered.push(text(id));
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Result<(), String> {
        require!(self.unanswered.contains(&text(id)), "a result has no call before it");
        self.unanswered.retain(|call| id != call);
        Ok(())
    }

    fn all_answered(&self) -> Result<(), String> {
        require!(
            self.unanswered.is_empty(),
            "calls have no result directly after them: {:?}",
            self.unanswered
        );
        Ok(())
    }

    fn anthropic(&mut self, message: &'a Value, prefix: &DefaultHasher) -> Result<(), String> {
        let role = text(&message["role"]);
        let blocks = list(&message["content"]);
        require!(has_text(&message["content"]) || !blocks.is_empty(), "content must be non-empty");
        if role == "assistant" {
            self.all_answered()?;
            self.replies += 1;
            let last = blocks.last().map_or("", |block| text(&block["type"]));
            require!(!last.ends_with("thinking"), "the final block cannot be thinking");
        }
        for block in blocks {
            match (role, text(&block["type"])) {
                (_, "text") => {
                    require!(has_text(&block["text"]), "text content blocks must be non-empty");
                    if role == "user" {
                        self.all_answered()?;
                    }
                }
                ("assistant", "thinking") => {
                    let signed = block["signature"] == sign(prefix, text(&block["thinking"]));
                    require!(signed, "thinking is changed, or bound to a different conversation");
                }
                ("assistant", "redacted_thinking" | "server_tool_use") => {}
                ("assistant", "tool_use") => {
                    require!(is_name(text(&block["id"])), "an id must match ^[a-zA-Z0-9_-]+$");
                    let ours = text(&block["id"]).starts_with("toolu_");
                    require!(!ours || blocks[0]["type"] == "thinking", "its thinking is missing");
                    self.call(&block["id"], &block["name"], &block["input"])?;
                }
                ("user", "tool_result") => {
                    require!(
                        block["is_error"] != true || has_text(&block["content"]),
                        "an empty error"
                    );
                    self.result(&block["tool_use_id"])?;
                }
                (_, kind) => return Err(format!("a {role} message cannot hold {kind:?}")),
            }
        }
        if role == "user" { self.all_answered() } else { Ok(()) }
    }

    fn responses(&mut self, item: &'a Value, prefix: &DefaultHasher) -> Result<(), String> {
        let from_model =
            |item: &Value| item["role"] != "user" && item["type"] != "function_call_output";
        let previous = self.previous.replace(item);
        if from_model(item) && !previous.is_some_and(from_model) {
            self.all_answered()?;
            self.replies += 1;
            self.reasoned = item["type"] == "reasoning";
        }
        let orphan = !from_model(item) && previous.is_some_and(|it| it["type"] == "reasoning");
        require!(!orphan, "reasoning came without its following item");
        match item["type"].as_str().unwrap_or("message") {
            "message" if item["role"] == "user" => self.all_answered(),
            "message" => Ok(()),
            "reasoning" => {
                let signed =
                    item["encrypted_content"] == sign(prefix, text(&item["summary"][0]["text"]));
                require!(signed, "the encrypted content could not be verified");
                Ok(())
            }
            "function_call" => {
                let ours = text(&item["id"]).starts_with("fc_");
                require!(!ours || self.reasoned, "a call came without its reasoning item");
                self.call(&item["call_id"], &item["name"], &parsed(&item["arguments"]))
            }
            "function_call_output" => {
                require!(item["output"].is_string(), "output: required");
                self.result(&item["call_id"])
            }
            kind => Err(format!("unknown item {kind:?}")),
        }
    }

    fn chat(&mut self, message: &'a Value, index: usize) -> Result<(), String> {
        let role = text(&message["role"]);
        let calls = list(&message["tool_calls"]);
        require!(message["content"].is_string() || !calls.is_empty(), "content: required");
        if role == "tool" {
            return self.result(&message["tool_call_id"]);
        }
        self.all_answered()?;
        let known = matches!(role, "user" | "assistant") || (role, index) == ("system", 0);
        require!(known, "unexpected role");
        require!(
            message.get("tool_calls").is_none() || !calls.is_empty(),
            "tool_calls: empty array"
        );
        self.replies += usize::from(role == "assistant");
        for call in calls {
            let reasoned = text(&call["id"]).ends_with("_reasoned");
            require!(
                !reasoned || has_text(&message["reasoning_content"]),
                "reasoning_content is missing"
            );
            require!(call["type"] == "function", "type: required");
            self.call(
                &call["id"],
                &call["function"]["name"],
                &parsed(&call["function"]["arguments"]),
            )?;
        }
        Ok(())
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn has_text(value: &Value) -> bool {
    !text(value).trim().is_empty()
}

fn parsed(arguments: &Value) -> Value {
    serde_json::from_str(text(arguments)).unwrap_or_default()
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
