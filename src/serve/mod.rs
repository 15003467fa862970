//! An HTTP server that acts as a model API and answers from a cassette. The history in each request
//! determines which turn it gets, so the server keeps no cursor and any number of clients can share
//! it.

mod locate;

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
use crate::model::respond::{self, Answer, Delivery};
use crate::model::{Cassette, Provider, estimate_tokens};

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
            json_response(json!({"input_tokens": estimate_tokens(body.len())}).to_string())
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
            // The id of a call then tells the next request's position.
            id: position.to_string(),
            turn: &turn,
            request_bytes: body.len(),
        };
        let (content_type, body) =
            respond::render(provider.into(), &answer, Delivery::of(&request));
        Ok(([(header::CONTENT_TYPE, content_type)], body).into_response())
    }
}

fn json_response(body: String) -> Response {
    ([(header::CONTENT_TYPE, respond::JSON)], body).into_response()
}

fn error_response(status: StatusCode, message: &str) -> Response {
    (status, json_response(respond::error_body(status.as_u16(), message))).into_response()
}
