//! An HTTP server that acts as a model API and answers from a cassette. The history in each request
//! determines which turn it gets, so the server keeps no cursor and any number of clients can share
//! it.

mod anthropic;
mod chat;
mod locate;
mod responses;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use self::locate::TurnIndex;
use crate::model::{Cassette, Position, Provider, ScriptedCall, ScriptedTurn, estimate_tokens};

const REQUEST_LIMIT: usize = 64 << 20;
/// Hundreds of clients may connect in the same instant.
const BACKLOG: u32 = 4096;

/// A server on a loopback port that answers model requests from a cassette.
pub struct Server {
    listener: TcpListener,
    responder: Responder,
}

/// The state that all request handlers share.
struct Responder {
    index: TurnIndex,
    delay: Duration,
}

impl Server {
    /// Starts listening on `port`, or on any free port if it is 0. Call it inside a Tokio runtime.
    pub fn bind(cassette: Cassette, port: u16, delay: Duration) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        let responder = Responder { index: TurnIndex::new(cassette), delay };
        Ok(Self { listener: socket.listen(BACKLOG)?, responder })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    /// What in the cassette cannot be served as it is written.
    pub fn warnings(&self) -> &[String] {
        &self.responder.index.warnings
    }

    pub async fn run(self) -> io::Result<()> {
        let router = Router::new()
            .fallback(respond)
            .layer(DefaultBodyLimit::max(REQUEST_LIMIT))
            .with_state(Arc::new(self.responder));
        axum::serve(self.listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
    }
}

async fn respond(
    State(responder): State<Arc<Responder>>,
    method: Method,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let body = match body {
        Ok(body) => body,
        Err(rejection) => return error_response(rejection.status(), &rejection.body_text()),
    };
    // Clients disagree on whether a base URL ends in `/v1`.
    let path = uri.path().trim_start_matches("/v1").trim_end_matches('/');
    let provider = Provider::ALL.into_iter().find(|it| it.path().trim_start_matches("/v1") == path);
    match (method, path, provider) {
        (Method::POST, _, Some(provider)) => {
            if !responder.delay.is_zero() {
                tokio::time::sleep(responder.delay).await;
            }
            responder
                .answer(provider, &body)
                .unwrap_or_else(|why| error_response(StatusCode::BAD_REQUEST, &why))
        }
        (Method::POST, "/messages/count_tokens", _) => {
            json_response(&json!({"input_tokens": estimate_tokens(body.len())}))
        }
        (Method::GET | Method::HEAD, "", _) => "nano serve\n".into_response(),
        _ => error_response(
            StatusCode::NOT_FOUND,
            "nano serve answers POST /v1/messages, /v1/responses and /v1/chat/completions",
        ),
    }
}

impl Responder {
    fn answer(&self, provider: Provider, body: &[u8]) -> Result<Response, String> {
        let request: Value = serde_json::from_slice(body)
            .map_err(|error| format!("the request is not valid JSON: {error}"))?;
        let (position, turn) = self.index.turn_for(provider, &request)?;
        let answer = Answer {
            model: request["model"].as_str().unwrap_or("scripted"),
            position,
            turn: &turn,
            input_tokens: estimate_tokens(body.len()),
        };
        let response_body = match provider {
            Provider::Anthropic => anthropic::response_body(&answer),
            Provider::OpenAi => responses::response_body(&answer),
            Provider::OpenAiChat => chat::response_body(&answer),
        };
        if request["stream"] != true {
            return Ok(json_response(&response_body));
        }
        let stream = match provider {
            Provider::Anthropic => named_events(anthropic::events(&answer, response_body)),
            Provider::OpenAi => named_events(responses::events(response_body)),
            Provider::OpenAiChat => {
                chat::stream(response_body, request["stream_options"]["include_usage"] == true)
            }
        };
        Ok(([(header::CONTENT_TYPE, "text/event-stream")], stream).into_response())
    }
}

/// A turn, with what each protocol needs to write it.
struct Answer<'a> {
    model: &'a str,
    position: Position,
    turn: &'a ScriptedTurn,
    input_tokens: u64,
}

impl Answer<'_> {
    /// Each call with its id, which tells the next request's position.
    fn calls(&self) -> impl Iterator<Item = (String, &ScriptedCall)> {
        self.turn.calls.iter().enumerate().map(|(index, call)| (self.position.call_id(index), call))
    }

    fn output_tokens(&self) -> u64 {
        let calls = self.turn.calls.iter().map(|call| arguments(call).len());
        estimate_tokens(self.turn.text.len() + calls.sum::<usize>())
    }
}

fn arguments(call: &ScriptedCall) -> String {
    call.malformed.clone().unwrap_or_else(|| json!(call.input).to_string())
}

/// `object` with these fields added or replaced.
fn with_fields(object: &Value, fields: Value) -> Value {
    let mut all = object.as_object().cloned().unwrap_or_default();
    if let Value::Object(fields) = fields {
        all.extend(fields);
    }
    all.into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn named_events(events: Vec<Value>) -> String {
    let frame = |event: &Value| {
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
    };
    events.iter().map(frame).collect()
}

fn json_response(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// Builds an error response whose body fits the formats of both vendors.
fn error_response(status: StatusCode, message: &str) -> Response {
    let kind =
        if status == StatusCode::NOT_FOUND { "not_found_error" } else { "invalid_request_error" };
    let error = json!({"type": kind, "message": message, "param": null, "code": null});
    (status, json_response(&json!({"type": "error", "error": error}))).into_response()
}
