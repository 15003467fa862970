//! The paths that the proxy serves, and the headers that it lets through.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};

use crate::model::{Protocol, RelayRequest};

/// The request headers that reach the API. A name that ends in `-` is a prefix.
const REQUEST_HEADERS: &str = "accept user-agent anthropic- x-app x-claude-code- x-stainless- \
    openai-beta originator session-id thread-id x-client-request-id x-codex- x-openai- x-session- \
    x-goog-api-client";

/// The response headers that reach the agent. Those that name the account do not.
const RESPONSE_HEADERS: &str = "content-type request-id x-request-id retry-after retry-after-ms \
    x-should-retry anthropic-ratelimit- x-ratelimit- openai-model x-codex- x-reasoning-included";

/// What a request asks for.
pub(crate) enum Route {
    Model(ModelRoute),
    CountTokens(ModelRoute),
    /// One of the agent's hooks calls nano.
    Hook,
    /// Anything else, with its method and path.
    Unknown(String),
}

/// Where a request to a model goes.
#[derive(Clone)]
pub(crate) struct ModelRoute {
    pub(super) protocol: Protocol,
    /// What follows the vendor's base URL.
    pub(super) path: String,
    pub(super) query: Vec<(&'static str, String)>,
    /// Gemini's API names the model in the path. The others name it in the body.
    pub(super) model: Option<String>,
    pub(super) is_streamed: bool,
}

impl ModelRoute {
    /// The request to send to the API, for one that the agent sent.
    pub(super) fn request<'a>(
        &'a self,
        headers: &HeaderMap,
        body: Bytes,
        model: &'a str,
    ) -> RelayRequest<'a> {
        RelayRequest {
            protocol: self.protocol,
            path: &self.path,
            query: self.query.clone(),
            headers: only_listed(headers, REQUEST_HEADERS),
            body,
            model,
            first_failure: Default::default(),
        }
    }
}

impl Route {
    pub(super) fn of(method: &Method, uri: &Uri) -> Self {
        let known = (method == Method::POST).then(|| Self::of_post(uri)).flatten();
        known.unwrap_or_else(|| Self::Unknown(format!("{method} {}", uri.path())))
    }

    fn of_post(uri: &Uri) -> Option<Self> {
        // Clients disagree on whether a base URL ends in the API's version.
        let path = uri.path().trim_start_matches("/v1beta").trim_start_matches("/v1");
        let route = |protocol: Protocol, suffix: &str| ModelRoute {
            protocol,
            path: format!("{}{suffix}", protocol.path()),
            query: Vec::from_iter(
                ["beta", "alt"]
                    .into_iter()
                    .filter_map(|name| Some((name, query_value(uri, name)?.to_owned()))),
            ),
            model: None,
            is_streamed: false,
        };
        match path.trim_end_matches('/') {
            "/nano/hook" => Some(Self::Hook),
            "/messages" => Some(Self::Model(route(Protocol::Anthropic, ""))),
            "/messages/count_tokens" => {
                Some(Self::CountTokens(route(Protocol::Anthropic, "/count_tokens")))
            }
            "/responses" => Some(Self::Model(route(Protocol::Responses, ""))),
            "/chat/completions" => Some(Self::Model(route(Protocol::Chat, ""))),
            path => {
                let (model, action) = path.strip_prefix("/models/")?.split_once(':')?;
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
                let route = ModelRoute {
                    model: Some(model.chars().all(is_plain).then(|| model.to_owned())?),
                    ..route(Protocol::Gemini, &format!("/{model}:{action}"))
                };
                match action {
                    "generateContent" => Some(Self::Model(route)),
                    "streamGenerateContent" if query_value(uri, "alt") == Some("sse") => {
                        Some(Self::Model(ModelRoute { is_streamed: true, ..route }))
                    }
                    "countTokens" => Some(Self::CountTokens(route)),
                    _ => None,
                }
            }
        }
    }
}

pub(super) fn query_value<'a>(uri: &'a Uri, name: &str) -> Option<&'a str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub(super) fn headers_for_agent(headers: &HeaderMap) -> HeaderMap {
    only_listed(headers, RESPONSE_HEADERS)
}

fn only_listed(headers: &HeaderMap, list: &str) -> HeaderMap {
    let is_listed = |name: &str| {
        let mut entries = list.split_ascii_whitespace();
        entries.any(|entry| name == entry || (entry.ends_with('-') && name.starts_with(entry)))
    };
    let listed = headers.iter().filter(|(name, _)| is_listed(name.as_str()));
    listed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_paths_reach_the_api() {
        for (uri, expected) in [
            ("/v1/messages?beta=true", Some("/v1/messages")),
            ("/v1/v1/messages", Some("/v1/messages")),
            ("/chat/completions", Some("/chat/completions")),
            ("/v1beta/models/g-3.5:generateContent", Some("/v1beta/models/g-3.5:generateContent")),
            ("/v1beta/models/g:streamGenerateContent", None),
            ("/v1beta/models/../files:generateContent", None),
            ("/v1beta/models/g:predict", None),
            ("/v1/messages/batches", None),
            ("/v1/messages/../files", None),
        ] {
            let path = match Route::of(&Method::POST, &uri.parse().unwrap()) {
                Route::Model(route) => Some(route.path),
                _ => None,
            };
            assert_eq!(path.as_deref(), expected, "{uri}");
        }
    }
}
