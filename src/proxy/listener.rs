//! The HTTP server of the proxy. It checks the token and bounds the memory of requests, and then
//! hands each one to the trial's own thread, which has the journal and the meter.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header, request};
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use futures_util::stream;
use ring::rand::{SecureRandom, SystemRandom};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::route::{self, Route};
use super::sender::Peer;
use crate::digest::Sha256;
use crate::model::{BodySender, respond};
use crate::text;

/// The largest request that Anthropic's API takes.
pub(super) const REQUEST_LIMIT: usize = 32 << 20;
/// The bytes of all requests that are being answered. Further requests wait.
const TOTAL_LIMIT: usize = 3 * REQUEST_LIMIT;
/// A request counts as at least this large, which limits how many are answered at once.
const MIN_REQUEST_SIZE: usize = 2 << 20;
const MAX_CONNECTIONS: usize = 256;

/// The proxy's port for one trial. It stops serving when it is dropped.
pub(crate) struct Listener {
    pub port: u16,
    /// What the agent gives as its key.
    pub token: String,
    requests: mpsc::UnboundedReceiver<Incoming>,
    _shutdown: DropGuard,
}

/// A request that had the right token.
pub(crate) struct Incoming {
    pub route: Route,
    pub headers: HeaderMap,
    /// `None` if it is larger than the limit, or did not arrive whole.
    pub body: Option<Bytes>,
    pub responder: Responder,
    pub(super) peer: Arc<Peer>,
}

/// The way to answer one request. Only the first answer counts.
pub(crate) struct Responder {
    sender: Cell<Option<oneshot::Sender<Response>>>,
    _memory: OwnedSemaphorePermit,
}

struct Shared {
    token_hash: Vec<u8>,
    memory: Arc<Semaphore>,
    requests: mpsc::UnboundedSender<Incoming>,
    shutdown: CancellationToken,
}

impl Listener {
    /// Must be called inside a Tokio runtime.
    pub fn start(socket: std::net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        let mut random = [0; 20];
        SystemRandom::new().fill(&mut random).map_err(|_| io::Error::other("no random bytes"))?;
        let token = format!("nano-{}", text::hex(&random));

        let (sender, requests) = mpsc::unbounded_channel();
        let shutdown = CancellationToken::new();
        let router = Router::new().fallback(receive).with_state(Arc::new(Shared {
            token_hash: Sha256::digest(&token),
            memory: Arc::new(Semaphore::new(TOTAL_LIMIT)),
            requests: sender,
            shutdown: shutdown.clone(),
        }));
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let acceptor = Acceptor { socket: TcpListener::from_std(socket)?, slots };
        let serving =
            axum::serve(acceptor, router.into_make_service_with_connect_info::<SharedPeer>());
        tokio::spawn(
            serving.with_graceful_shutdown(shutdown.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { port, token, requests, _shutdown: shutdown.drop_guard() })
    }

    pub async fn next(&mut self) -> Option<Incoming> {
        self.requests.recv().await
    }
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(SharedPeer(peer)): ConnectInfo<SharedPeer>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    // Comparing hashes takes the same time however much of a guess is right.
    if !stated_keys(&head).any(|key| Sha256::digest(key) == shared.token_hash) {
        return error_response(StatusCode::UNAUTHORIZED, "nano takes only the key in NANO_API_KEY");
    }
    if let Some(response) =
        shared.shutdown.run_until_cancelled(pass_on(&shared, peer, head, body)).await.flatten()
    {
        return response;
    }
    // An agent would take an error from a hook as consent, so no answer comes while it still runs.
    shared.shutdown.cancelled().await;
    error_response(StatusCode::SERVICE_UNAVAILABLE, "the trial has ended")
}

async fn pass_on(
    shared: &Shared,
    peer: Arc<Peer>,
    head: request::Parts,
    body: Body,
) -> Option<Response> {
    let size = body.size_hint().upper().and_then(|size| usize::try_from(size).ok());
    let size = size.unwrap_or(REQUEST_LIMIT).clamp(MIN_REQUEST_SIZE, REQUEST_LIMIT);
    let memory = Arc::clone(&shared.memory).acquire_many_owned(size.try_into().ok()?).await.ok()?;
    let (sender, response) = oneshot::channel();
    let incoming = Incoming {
        route: Route::of(&head.method, &head.uri),
        headers: head.headers,
        body: axum::body::to_bytes(body, REQUEST_LIMIT).await.ok(),
        responder: Responder { sender: Cell::new(Some(sender)), _memory: memory },
        peer,
    };
    shared.requests.send(incoming).ok()?;
    response.await.ok()
}

/// What a request has in each place where some vendor expects a key.
fn stated_keys(head: &request::Parts) -> impl Iterator<Item = &str> {
    let names = ["x-api-key", "authorization", "x-goog-api-key"].into_iter();
    let values = names.filter_map(|name| head.headers.get(name)?.to_str().ok()?.rsplit(' ').next());
    values.chain(route::query_value(&head.uri, "key"))
}

fn error_response(status: StatusCode, message: &str) -> Response {
    // The request's body may be unread, so the agent must not use this connection again.
    let headers =
        [("content-type", respond::JSON), ("x-should-retry", "false"), ("connection", "close")];
    (status, headers, respond::error_body(status.as_u16(), message)).into_response()
}

impl Responder {
    fn respond(&self, response: Response) {
        if let Some(sender) = self.sender.take() {
            drop(sender.send(response));
        }
    }

    pub fn send_json(&self, body: impl Into<Body>) {
        self.send(respond::JSON, body);
    }

    pub(super) fn send(&self, content_type: &'static str, body: impl Into<Body>) {
        self.respond(([(header::CONTENT_TYPE, content_type)], body.into()).into_response());
    }

    pub(super) fn refuse(&self, status: StatusCode, message: &str) {
        self.respond(error_response(status, message));
    }

    /// Starts a response whose body follows in chunks.
    pub(super) fn stream(&self, status: StatusCode, headers: HeaderMap) -> BodySender {
        let (sender, mut chunks) = mpsc::unbounded_channel();
        let body = Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)));
        self.respond((status, headers, body).into_response());
        sender
    }
}

/// Accepts only so many connections at once, so that one agent cannot use up nano's open files.
struct Acceptor {
    socket: TcpListener,
    slots: Arc<Semaphore>,
}

struct Connection {
    stream: TcpStream,
    _slot: Option<OwnedSemaphorePermit>,
}

/// What all the requests of one connection know about it.
#[derive(Clone)]
struct SharedPeer(Arc<Peer>);

impl Connected<IncomingStream<'_, Acceptor>> for SharedPeer {
    fn connect_info(incoming: IncomingStream<'_, Acceptor>) -> Self {
        Self(Arc::new(Peer::new(*incoming.remote_addr(), incoming.io().stream.local_addr().ok())))
    }
}

impl axum::serve::Listener for Acceptor {
    type Io = Connection;
    type Addr = std::net::SocketAddr;

    async fn accept(&mut self) -> (Connection, Self::Addr) {
        let slot = Arc::clone(&self.slots).acquire_owned().await.ok();
        let (stream, address) = axum::serve::Listener::accept(&mut self.socket).await;
        drop(stream.set_nodelay(true));
        (Connection { stream, _slot: slot }, address)
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.socket.local_addr()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
