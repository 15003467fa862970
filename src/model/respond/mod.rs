//! Writes a cassette's turn as a model API would send it, for `nano serve` and for the proxy.

mod answer;
mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::{Value, json};

pub(crate) use self::answer::Answer;
use super::protocol::Protocol;

pub(crate) const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
/// The reply to a request for a summary that the cassette does not have.
pub(crate) const UNRECORDED_SUMMARY: &str = "The work is under way.";

/// How a request wants its reply.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub is_streamed: bool,
    /// Chat Completions streams its usage only when it is asked to.
    pub includes_usage: bool,
}

impl Delivery {
    pub fn of(request: &Value) -> Self {
        Self {
            is_streamed: request["stream"] == true,
            includes_usage: request["stream_options"]["include_usage"] == true,
        }
    }
}

/// Returns the content type and the body of the response.
pub(crate) fn render(
    protocol: Protocol,
    answer: &Answer<'_>,
    delivery: Delivery,
) -> (&'static str, String) {
    let body = match protocol {
        Protocol::Anthropic => anthropic::response_body(answer),
        Protocol::Responses => responses::response_body(answer),
        Protocol::Chat => chat::response_body(answer),
        Protocol::Gemini => gemini::response_body(answer),
    };
    if !delivery.is_streamed {
        return (JSON, body.to_string());
    }
    let stream = match protocol {
        Protocol::Anthropic => named_events(anthropic::events(answer, body)),
        Protocol::Responses => named_events(responses::events(body)),
        Protocol::Chat => chat::stream(body, delivery.includes_usage),
        Protocol::Gemini => format!("data: {body}\n\n"),
    };
    (EVENT_STREAM, stream)
}

/// The body of an error response, in a form that the clients of every vendor read.
pub(crate) fn error_body(status: u16, message: &str) -> String {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        413 => "request_too_large",
        _ => "invalid_request_error",
    };
    let error = json!({"type": kind, "message": message, "param": null, "code": null});
    json!({"type": "error", "error": error}).to_string()
}

fn named_events(events: Vec<Value>) -> String {
    let frame = |event: &Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    events.iter().map(frame).collect()
}
