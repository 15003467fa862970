//! HTTP/1.1 by hand, so that a reply can be cut, stalled or split anywhere.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Protocol;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    /// The path, with its query.
    pub path: String,
    /// The headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The body as it was sent.
    pub text: String,
    pub body: Value,
}

impl Request {
    pub fn protocol(&self) -> Protocol {
        match self.path.split('?').next().unwrap().rsplit('/').next().unwrap() {
            "responses" => Protocol::Responses,
            "completions" => Protocol::Chat,
            _ => Protocol::Anthropic,
        }
    }

    /// The names of the tools that are offered.
    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools
            .map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap_or(""))
            .collect()
    }

    pub fn system(&self) -> &str {
        let system = match self.protocol() {
            Protocol::Anthropic => &self.body["system"][0]["text"],
            Protocol::Responses => &self.body["instructions"],
            Protocol::Chat => &self.body["messages"][0]["content"],
        };
        system.as_str().unwrap_or("")
    }

    /// The messages, or the input items.
    pub fn history(&self) -> &[Value] {
        let history = self.body.get("input").unwrap_or(&self.body["messages"]);
        history.as_array().map_or(&[], Vec::as_slice)
    }

    /// Every user text, except for tool results.
    pub fn user_texts(&self) -> Vec<&str> {
        let messages = self.history().iter().filter(|message| message["role"] == "user");
        let parts = messages.flat_map(|message| match &message["content"] {
            Value::Array(blocks) => blocks.iter().map(|block| &block["text"]).collect(),
            text => vec![text],
        });
        parts.filter_map(Value::as_str).collect()
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub chunks: Vec<Vec<u8>>,
    pub ending: Ending,
    pub filler: Option<Filler>,
}

/// Text that is sent again and again for some time, before the chunk with the index `before`.
pub struct Filler {
    pub text: String,
    pub before: usize,
    pub time: Duration,
}

pub enum Ending {
    Whole,
    /// The connection closes in mid-body.
    Cut,
    /// Nothing more comes until the client gives up.
    Stalled,
}

impl Response {
    pub fn new(status: u16, content_type: &str, chunks: impl IntoIterator<Item = String>) -> Self {
        let headers = vec![("content-type".to_owned(), content_type.to_owned())];
        let chunks = chunks.into_iter().map(String::into_bytes).collect();
        Self { status, headers, chunks, ending: Ending::Whole, filler: None }
    }
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self(BufReader::new(stream))
    }

    pub fn read(&mut self) -> Option<Request> {
        let mut lines =
            self.0.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut bytes = vec![0; headers.get("content-length")?.parse().ok()?];
        self.0.read_exact(&mut bytes).ok()?;
        let text = String::from_utf8(bytes).ok()?;
        let body = serde_json::from_str(&text).unwrap_or_default();
        Some(Request { at: Instant::now(), path, headers, text, body })
    }

    /// Returns `None` when the connection can no longer be used.
    pub fn write(&mut self, response: Response) -> Option<()> {
        let mut out = Vec::new();
        write!(out, "HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n", response.status)
            .ok()?;
        for (name, value) in &response.headers {
            write!(out, "{name}: {value}\r\n").ok()?;
        }
        out.extend(b"\r\n");
        for (index, chunk) in response.chunks.iter().filter(|chunk| !chunk.is_empty()).enumerate() {
            if let Some(filler) = response.filler.as_ref().filter(|filler| filler.before == index) {
                let began = Instant::now();
                while began.elapsed() < filler.time {
                    write!(out, "{:x}\r\n{}\r\n", filler.text.len(), filler.text).ok()?;
                    self.0.get_mut().write_all(&std::mem::take(&mut out)).ok()?;
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
            write!(out, "{:x}\r\n", chunk.len()).ok()?;
            out.extend_from_slice(chunk);
            out.extend(b"\r\n");
        }
        if matches!(response.ending, Ending::Whole) {
            out.extend(b"0\r\n\r\n");
        }
        self.0.get_mut().write_all(&out).ok()?;
        match response.ending {
            Ending::Whole => Some(()),
            Ending::Cut => None,
            Ending::Stalled => self.0.read_to_end(&mut Vec::new()).ok().and(None),
        }
    }
}

/// Posts JSON to a loopback URL, and gives the status and the body.
pub fn post(url: &str, body: &str) -> (u16, String) {
    assert!(url.starts_with("http://127.0.0.1:"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let request = nano_run::model::http_client(url).no_proxy().build().unwrap().post(url);
        let request = request
            .header("content-type", "application/json")
            .header("anthropic-version", "2023-06-01");
        let response = request.body(body.to_owned()).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    })
}
