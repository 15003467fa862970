//! A scripted API in any of the four protocols.

use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::support::*;

/// The values of `--model`'s prefix.
const PROVIDERS: [&str; 4] = ["anthropic", "openai", "openai-chat", "gemini"];

/// Runs `test` for each provider in each tier. The providers run side by side.
pub fn in_each_protocol_and_tier(test: impl Fn(&str, &str) + Sync) {
    thread::scope(|scope| {
        for provider in PROVIDERS {
            let test = &test;
            let all_tiers = move || tiers().into_iter().for_each(|tier| test(provider, tier));
            thread::Builder::new().name(provider.into()).spawn_scoped(scope, all_tiers).unwrap();
        }
    });
}

/// The strict [`Server`], or a simple one for Gemini's API, which that one does not speak.
pub enum Upstream {
    Strict(Server, Protocol),
    Gemini { url: String, requests: Arc<Mutex<Vec<Request>>> },
}

impl Upstream {
    pub fn start(provider: &str, turns: &[Value]) -> Self {
        match provider {
            "anthropic" => Self::Strict(Server::start(turns), Protocol::Anthropic),
            "openai" => Self::Strict(Server::start(turns), Protocol::Responses),
            "openai-chat" => Self::Strict(Server::start(turns), Protocol::Chat),
            _ => Self::gemini(turns.to_vec()),
        }
    }

    fn gemini(turns: Vec<Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        thread::spawn(move || {
            for mut connection in listener.incoming().flatten().map(Connection::new) {
                let turns = turns.clone();
                let seen = Arc::clone(&seen);
                thread::spawn(move || {
                    while let Some(request) = connection.read() {
                        let response = gemini_response(&turns, &request);
                        seen.lock().unwrap().push(request);
                        connection.write(response);
                    }
                });
            }
        });
        Self::Gemini { url, requests }
    }

    /// Runs `command` against this API, with a price of $1 and $2 for a million tokens.
    pub fn run(&self, mut command: Command) -> Run {
        match self {
            Self::Strict(server, protocol) => server.point(&mut command, *protocol),
            Self::Gemini { url, .. } => command
                .env("GOOGLE_GEMINI_BASE_URL", url)
                .env("GEMINI_API_KEY", KEY)
                .env("NANO_MODEL", "gemini/gemini-test"),
        };
        Run::of(command.args(["--price", "1,2"]))
    }

    pub fn requests(&self) -> Vec<Request> {
        match self {
            Self::Strict(server, _) => server.requests(),
            Self::Gemini { requests, .. } => requests.lock().unwrap().clone(),
        }
    }
}

fn gemini_response(turns: &[Value], request: &Request) -> Response {
    assert!(request.path.starts_with("/v1beta/models/gemini-test:"), "{}", request.path);
    let calls_of = |turn: &Value| turn["calls"].as_array().cloned().unwrap_or_default();
    let contents = request.body["contents"].as_array().unwrap();
    let opening = &contents[0]["parts"][0]["text"];
    let subagent = turns.iter().flat_map(calls_of).find(|call| call["input"]["prompt"] == *opening);
    let script = subagent.map_or_else(|| json!(turns), |call| call["turns"].clone());
    let turn = &script[contents.iter().filter(|content| content["role"] == "model").count()];
    if let Some(status) = turn["fault"]["status"].as_u64() {
        let error = json!({"error": {"code": status, "message": turn["fault"]["message"]}});
        return Response::new(status as u16, "application/json", [error.to_string()]);
    }
    let count = |name: &str| turn["usage"][name].as_u64().unwrap_or(0);
    let usage = json!({
        "promptTokenCount": count("input") + count("cacheRead"),
        "cachedContentTokenCount": count("cacheRead"),
        "candidatesTokenCount": count("output") / 2,
        "thoughtsTokenCount": count("output") - count("output") / 2,
    });
    let said = json!({"text": turn["text"].as_str().unwrap_or("")});
    // As in the real API, a call has no id.
    let calls = calls_of(turn)
        .into_iter()
        .map(|it| json!({"functionCall": {"name": it["tool"], "args": it["input"]}}));
    let chunk = |parts: Vec<Value>| json!({"content": {"role": "model", "parts": parts}});
    let last = |parts| json!({"candidates": [chunk(parts).with("finishReason", "STOP")], "usageMetadata": usage});
    if request.path.ends_with(":generateContent") {
        let whole = last([said].into_iter().chain(calls).collect());
        return Response::new(200, "application/json", [whole.to_string()]);
    }
    let events = [json!({"candidates": [chunk(vec![said])]}), last(calls.collect())];
    Response::new(200, "text/event-stream", events.map(|event| format!("data: {event}\r\n\r\n")))
}
