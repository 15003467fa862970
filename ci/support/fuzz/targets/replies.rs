//! A model's reply, from the bytes of a response to the next request.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::{Builder, Runtime};

use crate::message::{AssistantTurn, Message, ToolResult};
use crate::model::internals::{CallCollector, Catalog, ReplyState, RequestSettings, read_response};
use crate::model::{Options, Provider, Request};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// The input is a response's body. It gives the same turn however the network cuts it up, and
/// that turn can be stored, and sent on in every protocol.
pub fn assemble(provider: Provider, body: &[u8]) {
    receive(provider, 400, body, usize::MAX);
    let [whole, cut] = [usize::MAX, 1 + body.len() % 23].map(|n| receive(provider, 200, body, n));
    // Missing ids are made up at random.
    let summarize = |turn: &AssistantTurn| {
        let calls = turn.calls.iter().map(|call| (call.name.clone(), call.input.clone()));
        (turn.text.clone(), calls.collect::<Vec<_>>())
    };
    assert_eq!(whole.as_ref().map(summarize), cut.as_ref().map(summarize));
    let Some(turn) = whole else { return };

    let mut ids = HashSet::from([""]);
    assert!(turn.calls.iter().all(|call| ids.insert(&call.id) && call.input.is_object()));
    let results = turn.calls.iter().map(|call| ToolResult {
        call_id: call.id.clone(),
        text: String::new(),
        is_error: false,
        notes: "A note.".into(),
    });
    let results = Message::Results { results: results.collect() };
    let messages = &[Message::User { text: "Go.".into() }, Message::Assistant(turn), results];
    let stored = serde_json::to_vec(messages).unwrap();
    assert_eq!(serde_json::from_slice::<Vec<Message>>(&stored).unwrap(), messages);
    for provider in Provider::ALL {
        let request = Request { system: "", tools: &[], messages, summary: false };
        settings(provider).body(request, &Default::default()).unwrap();
    }
}

fn receive(provider: Provider, status: u16, body: &[u8], piece: usize) -> Option<AssistantTurn> {
    let pieces = body.chunks(piece).map(|it| Ok::<_, Infallible>(Bytes::copy_from_slice(it)));
    let body = reqwest::Body::wrap_stream(futures_util::stream::iter(Vec::from_iter(pieces)));
    let response = axum::http::Response::builder().status(status).body(body).unwrap().into();
    let mut assembler = settings(provider).assembler();
    let mut state = ReplyState::new(&|_| {});
    let idle = Duration::from_mins(1);
    let read = RUNTIME.block_on(read_response(response, idle, &mut *assembler, &mut state));
    state.usage.map(|usage| usage.total_tokens());
    (read.is_ok() && !state.garbled).then(|| assembler.finish(CallCollector::after(&[])).0)
}

fn settings(provider: Provider) -> RequestSettings {
    let options = Options::default();
    let mut settings = RequestSettings::new(&options, &Catalog::new(&options).unwrap()).unwrap();
    settings.provider = provider;
    settings
}
