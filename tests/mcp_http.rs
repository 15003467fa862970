//! MCP over streamable HTTP, against a server on loopback.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::*;

/// Wants a bearer token and its own session id. A call is answered as a stream, the rest as JSON.
async fn answer(headers: HeaderMap, body: String) -> Response {
    let request: Value = serde_json::from_str(&body).unwrap();
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap());
    if header("authorization") != Some("Bearer dummy-token") {
        return (StatusCode::UNAUTHORIZED, "Who are you?").into_response();
    }
    let message = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let as_json = [("content-type", "application/json"), ("mcp-session-id", "7")];
    match request["method"].as_str().unwrap() {
        "initialize" => {
            let info = json!({"name": "test", "version": "1"});
            let hello =
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info});
            (as_json, message(hello).to_string()).into_response()
        }
        _ if header("mcp-session-id") != Some("7") => StatusCode::BAD_REQUEST.into_response(),
        "tools/list" => {
            let tools = json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]});
            (as_json, message(tools).to_string()).into_response()
        }
        "tools/call" => {
            let text = &request["params"]["arguments"]["text"];
            let result = message(json!({"content": [{"type": "text", "text": text}]}));
            ([("content-type", "text/event-stream")], format!("data: {result}\n\n")).into_response()
        }
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

/// Gives its address. `/moved` redirects to `moved_to`.
fn serve(runtime: &Runtime, moved_to: &str) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let redirect = Redirect::temporary(moved_to);
    let routes = Router::new().route("/mcp", post(answer)).route("/moved", post(async || redirect));
    runtime.spawn(axum::serve(listener, routes).into_future());
    url
}

fn echo(url: &str, token: &str, flags: &[&str]) -> Run {
    let entry =
        json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}});
    let servers = json!({"mcpServers": {"web": entry}}).to_string();
    let manifest = format!("network: true\nenv: {{TOKEN: {token}}}");
    let turns = [call("mcp__web__echo", json!({"text": "over HTTP"}))];
    Project::with_files(&manifest, &[(".mcp.json", &servers)]).play(&turns, flags)
}

#[test]
fn a_tool_is_called_with_the_stated_headers_unless_the_run_is_offline() {
    let runtime = Runtime::new().unwrap();
    let url = serve(&runtime, "/mcp") + "/mcp";
    assert_eq!(echo(&url, "dummy-token", &[]).exits(0).observations(), ["over HTTP"]);
    echo(&url, "wrong", &[]).exits(2).says("MCP server `web` did not start").says("401");
    echo(&url, "dummy-token", &["--offline"]).exits(2).says("no network");
}

#[test]
fn a_redirect_is_followed_only_on_the_same_origin() {
    let runtime = Runtime::new().unwrap();
    let home = serve(&runtime, "/mcp");
    assert_eq!(echo(&format!("{home}/moved"), "dummy-token", &[]).observations(), ["over HTTP"]);
    let away = serve(&runtime, &format!("{home}/mcp"));
    echo(&format!("{away}/moved"), "dummy-token", &[]).exits(2).says("307");
}
