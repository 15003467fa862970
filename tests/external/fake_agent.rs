//! A small coding agent that speaks all four protocols. It shares no code with nano's client.
//!
//! It has the tools `Bash` and `Agent`, and takes its orders from variables:
//!
//! | Variable | Effect |
//! |---|---|
//! | `FAKE_PLAIN` | Asks for replies that are not streamed |
//! | `FAKE_HOOKS` | Posts Claude Code's hook calls |
//! | `FAKE_MARKS` | Names each subagent in the header `x-thread` |
//! | `FAKE_ATTEMPTS` | How often it sends a request that fails |
//! | `FAKE_EXIT` | Its exit status, whatever happens |
//! | `FAKE_FIRST` | A JSON list of `{path, body, pad?, key?}` to post first. It prints the responses. |
//! | `FAKE_ONLY` | A file with such a list, after which it exits |

#![allow(clippy::print_stdout, reason = "the output is this program's log")]

use std::env;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::Scripted;

#[test]
#[ignore = "this is the agent that the other tests start"]
fn main() {
    let Ok(url) = env::var("NANO_API_URL") else { return };
    let agent = Agent {
        http: nano_run::model::http_client(&url).no_proxy().build().unwrap(),
        runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        provider: variable("NANO_PROVIDER"),
        url,
    };
    let first = std::fs::read_to_string(variable("FAKE_ONLY")).unwrap_or(variable("FAKE_FIRST"));
    let first: Vec<Value> = serde_json::from_str(&first).unwrap_or_default();
    for request in first {
        let body =
            request["body"].as_str().map_or_else(|| request["body"].to_string(), str::to_owned);
        let padding = " ".repeat(request["pad"].as_u64().unwrap_or(0) as usize);
        let key = request["key"].as_str().map_or_else(|| variable("NANO_API_KEY"), str::to_owned);
        let url = format!("{}{}", agent.url, text(&request["path"]));
        println!("response: {:?}", agent.post(&url, &[("x-api-key", key)], body + &padding));
    }
    if is_set("FAKE_ONLY") {
        return;
    }
    let ended =
        agent.converse(&std::fs::read_to_string(variable("NANO_PROMPT_FILE")).unwrap(), None);
    println!("ended: {ended:?}");
    std::process::exit(variable("FAKE_EXIT").parse().unwrap_or(ended.is_err().into()));
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn append(to: &mut Value, piece: &Value) {
    *to = format!("{}{}", text(to), text(piece)).into();
}

struct Agent {
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    url: String,
    provider: String,
}

struct Call {
    id: Value,
    tool: String,
    input: Value,
}

impl Agent {
    fn post(&self, url: &str, headers: &[(&str, String)], body: String) -> Result<String, String> {
        assert!(url.starts_with("http://127.0.0.1:"));
        let request = self.http.post(url).header("content-type", "application/json").body(body);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        self.runtime.block_on(async {
            let response = request.send().await.map_err(|error| error.to_string())?;
            let status = response.status().as_u16();
            let body = response.text().await.map_err(|error| error.to_string())?;
            if status == 200 { Ok(body) } else { Err(format!("{status} {body}")) }
        })
    }

    /// Returns the last reply's text.
    fn converse(&self, prompt: &str, subagent: Option<&str>) -> Result<String, String> {
        let mut history = vec![self.user(prompt)];
        loop {
            let attempts = variable("FAKE_ATTEMPTS").parse().unwrap_or(1);
            let attempts = (0..attempts).map(|_| self.ask(&history, subagent));
            let mut failure = String::new();
            let reply = attempts.filter_map(|it| it.map_err(|why| failure = why).ok()).next();
            let reply = reply.ok_or(failure)?;
            let (said, calls) = self.read(&reply);
            history.extend(reply);
            if !calls.is_empty() {
                let results = calls.iter().map(|call| (call, self.run(call, subagent)));
                history.extend(self.results(results.collect()));
                continue;
            }
            match self.hook(
                if subagent.is_some() { "SubagentStop" } else { "Stop" },
                json!({}),
                subagent,
            ) {
                reply if reply["decision"] == "block" => {
                    history.push(self.user(text(&reply["reason"])))
                }
                _ => return Ok(said),
            }
        }
    }

    fn user(&self, text: &str) -> Value {
        match self.provider.as_str() {
            "gemini" => json!({"role": "user", "parts": [{"text": text}]}),
            _ => json!({"role": "user", "content": text}),
        }
    }

    /// Sends the history through the vendor's usual variables. Returns the reply as history entries.
    fn ask(&self, history: &[Value], subagent: Option<&str>) -> Result<Vec<Value>, String> {
        let model = variable("NANO_MODEL");
        let stream = !is_set("FAKE_PLAIN");
        let schema = json!({"type": "object"});
        let tools = |shape: &dyn Fn(&str) -> Value| json!([shape("Bash"), shape("Agent")]);
        let common = json!({"model": model, "stream": stream});
        let openai = |path: &str| format!("{}{path}", variable("OPENAI_BASE_URL"));
        let bearer = ("authorization", format!("Bearer {}", variable("OPENAI_API_KEY")));
        let (url, key, body) = match self.provider.as_str() {
            "anthropic" => (
                format!("{}/v1/messages?beta=true", variable("ANTHROPIC_BASE_URL")),
                ("x-api-key", variable("ANTHROPIC_API_KEY")),
                common.with("max_tokens", 999).with("messages", history).with(
                    "tools",
                    tools(&|name| json!({"name": name, "input_schema": schema})),
                ),
            ),
            "openai" => (
                openai("/responses"),
                bearer,
                common.with("store", false).with("input", history).with(
                    "tools",
                    tools(&|name| json!({"type": "function", "name": name, "parameters": schema, "strict": false})),
                ),
            ),
            "openai-chat" => (
                openai("/chat/completions"),
                bearer,
                common.with("stream_options", json!({"include_usage": true})).with("messages", history).with(
                    "tools",
                    tools(&|name| json!({"type": "function", "function": {"name": name, "parameters": schema}})),
                ),
            ),
            _ => (
                format!(
                    "{}/v1beta/models/{model}:{}",
                    variable("GOOGLE_GEMINI_BASE_URL"),
                    if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }
                ),
                ("x-goog-api-key", variable("GEMINI_API_KEY")),
                json!({"contents": history, "tools": [{"functionDeclarations": tools(&|name| json!({"name": name}))}]}),
            ),
        };
        let mut headers = vec![key, ("anthropic-beta", "fake-1".into()), ("cookie", "a=b".into())];
        headers.extend(
            subagent.filter(|_| is_set("FAKE_MARKS")).map(|id| ("x-thread", id.to_owned())),
        );
        // No serialiser writes these spaces, so a test can tell that the bytes were passed on.
        let response = self.post(&url, &headers, format!("  {body}  "))?;
        let events = response.lines().filter_map(|line| line.strip_prefix("data: "));
        let events: Vec<Value> = match serde_json::from_str(&response) {
            Ok(whole) => vec![whole],
            Err(_) => events.filter_map(|data| serde_json::from_str(data).ok()).collect(),
        };
        match events.iter().find(|event| event["error"].is_object()) {
            Some(error) => Err(error.to_string()),
            None => Ok(self.assemble(&events)),
        }
    }

    fn assemble(&self, events: &[Value]) -> Vec<Value> {
        let last = events.last().unwrap();
        match self.provider.as_str() {
            "anthropic" => vec![json!({"role": "assistant", "content": anthropic_blocks(events)})],
            "openai" => list(&last.get("response").unwrap_or(last)["output"]),
            "openai-chat" => vec![chat_message(events)],
            _ => {
                let parts =
                    events.iter().flat_map(|it| list(&it["candidates"][0]["content"]["parts"]));
                vec![json!({"role": "model", "parts": Vec::from_iter(parts)})]
            }
        }
    }

    /// The text and the calls of a reply.
    fn read(&self, reply: &[Value]) -> (String, Vec<Call>) {
        let inner = |entry: &Value| {
            ["content", "parts", "tool_calls"].map(|key| list(&entry[key])).concat()
        };
        let parts = Vec::from_iter(reply.iter().flat_map(inner).chain(reply.iter().cloned()));
        let said = parts.iter().flat_map(|part| [text(&part["text"]), text(&part["content"])]);
        let calls = parts.iter().filter_map(|part| {
            let call = part.get("function").or(part.get("functionCall")).unwrap_or(part);
            let arguments = serde_json::from_str(text(&call["arguments"])).ok();
            Some(Call {
                id: part.get("call_id").or(part.get("id")).unwrap_or(&call["id"]).clone(),
                tool: call["name"].as_str()?.to_owned(),
                input: arguments.or(call.get("input").or(call.get("args")).cloned())?,
            })
        });
        (said.collect(), calls.collect())
    }

    fn results(&self, results: Vec<(&Call, Result<String, String>)>) -> Vec<Value> {
        let entries = results.into_iter().map(|(Call { id, tool, .. }, result)| {
            let is_error = result.is_err();
            let output = result.unwrap_or_else(|why| why);
            match self.provider.as_str() {
                "anthropic" => json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error}),
                "openai" => json!({"type": "function_call_output", "call_id": id, "output": output}),
                "openai-chat" => json!({"role": "tool", "tool_call_id": id, "content": output}),
                _ => json!({"functionResponse": {"name": tool, "response": {"output": output}}}),
            }
        });
        match self.provider.as_str() {
            "anthropic" => vec![json!({"role": "user", "content": Vec::from_iter(entries)})],
            "gemini" => vec![json!({"role": "user", "parts": Vec::from_iter(entries)})],
            _ => entries.collect(),
        }
    }

    fn run(&self, call: &Call, subagent: Option<&str>) -> Result<String, String> {
        let about =
            json!({"tool_name": call.tool, "tool_input": call.input, "tool_use_id": call.id});
        let before = &self.hook("PreToolUse", about.clone(), subagent)["hookSpecificOutput"];
        if before["permissionDecision"] == "deny" {
            return Err(text(&before["permissionDecisionReason"]).to_owned());
        }
        let input = before.get("updatedInput").unwrap_or(&call.input);
        let output = match call.tool.as_str() {
            "Agent" => {
                self.converse(text(&input["prompt"]), Some(&format!("sub-{}", text(&call.id))))?
            }
            "Bash" => {
                let ran =
                    Command::new("sh").args(["-c", text(&input["command"])]).output().unwrap();
                let printed = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
                if !ran.status.success() {
                    self.hook(
                        "PostToolUseFailure",
                        about.with("error", printed.as_str()),
                        subagent,
                    );
                    return Err(format!("Failed: {printed}"));
                }
                printed
            }
            _ => String::new(),
        };
        let after =
            self.hook("PostToolUse", about.with("tool_response", output.as_str()), subagent);
        Ok(output + text(&after["hookSpecificOutput"]["additionalContext"]))
    }

    fn hook(&self, event: &str, input: Value, subagent: Option<&str>) -> Value {
        if !is_set("FAKE_HOOKS") {
            return Value::Null;
        }
        let cwd = env::current_dir().unwrap();
        let input = input
            .with("hook_event_name", event)
            .with("cwd", cwd.to_str())
            .with("agent_id", subagent);
        let key = [("x-api-key", variable("NANO_API_KEY"))];
        serde_json::from_str(
            &self.post(&format!("{}/nano/hook", self.url), &key, input.to_string()).unwrap(),
        )
        .unwrap()
    }
}

fn anthropic_blocks(events: &[Value]) -> Vec<Value> {
    let mut blocks = list(&events[0]["content"]);
    for event in events {
        blocks.extend(event.get("content_block").cloned());
        for key in ["text", "thinking", "signature", "partial_json"] {
            if let Some(piece) = event["delta"].get(key) {
                append(&mut blocks.last_mut().unwrap()[key], piece);
            }
        }
    }
    for block in &mut blocks {
        if let Some(input) = block.as_object_mut().unwrap().shift_remove("partial_json") {
            block["input"] = serde_json::from_str(text(&input)).unwrap();
        }
    }
    blocks.retain(|block| block["text"] != "");
    blocks
}

fn chat_message(events: &[Value]) -> Value {
    if let Some(message) = events[0]["choices"][0].get("message") {
        return message.clone();
    }
    let mut message = json!({"role": "assistant", "content": ""});
    let mut calls: Vec<Value> = Vec::new();
    for delta in events.iter().map(|event| &event["choices"][0]["delta"]) {
        append(&mut message["content"], &delta["content"]);
        for piece in list(&delta["tool_calls"]) {
            match calls.get_mut(piece["index"].as_u64().unwrap() as usize) {
                Some(call) => {
                    append(&mut call["function"]["arguments"], &piece["function"]["arguments"])
                }
                None => calls.push(piece),
            }
        }
    }
    if calls.is_empty() { message } else { message.with("tool_calls", calls) }
}
