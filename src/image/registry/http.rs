//! One request to a registry or to its token service, and what can go wrong with it.
//!
//! Redirects are followed here, because `reqwest` sends `Authorization` again when the host to
//! which it was redirected redirects to itself. `oci-client` cannot be told to do otherwise.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::image::reference::Location;
use crate::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_ERROR_BODY: u64 = 64 << 10;

/// Why one try failed.
pub(super) enum TryError {
    /// Another try may succeed, after this long if the server says so.
    Temporary(String, Option<Duration>),
    /// The login or the token was refused.
    Refused(String),
    /// What the registry did, as the end of a sentence about it.
    Final(String),
}

pub(super) fn client(location: &Location) -> reqwest::Result<reqwest::Client> {
    let builder =
        crate::http::client_builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    // A proxy would see the password, and has another loopback.
    if location.is_loopback() { builder.no_proxy() } else { builder }.build()
}

/// Follows the redirects of a GET. Once one leads to another origin, no credentials are sent.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, TryError> {
    let (client, request) = request.build_split();
    let mut request = request?;
    for _ in 0..=MAX_REDIRECTS {
        let again = request.try_clone().filter(|request| request.method() == Method::GET);
        let response = client.execute(request).await?;
        let from = response.url();
        let target = header(&response, LOCATION).and_then(|target| from.join(target).ok());
        let (Some(mut next), Some(target), true) =
            (again, target, response.status().is_redirection())
        else {
            return Ok(response);
        };
        if from.scheme() == "https" && target.scheme() != "https" {
            return Err(TryError::Final("redirected from HTTPS to plain HTTP".to_owned()));
        }
        if target.origin() != from.origin() {
            next.headers_mut().remove(AUTHORIZATION);
        }
        *next.url_mut() = target;
        request = next;
    }
    Err(TryError::Final(format!("redirected more than {MAX_REDIRECTS} times")))
}

/// Turns an answer that is no success into an error.
pub(super) async fn successful(response: Response) -> Result<Response, TryError> {
    let status = response.status().as_u16();
    if response.status().is_success() {
        return Ok(response);
    }
    let wait =
        header(&response, RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
    let body = body(response, MAX_ERROR_BODY).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let why = match body["errors"][0]["message"].as_str() {
        Some(message) => format!("status {status}, {}", text::one_line(message, 200)),
        None => format!("status {status}"),
    };
    Err(match status {
        401 | 403 => TryError::Refused(why),
        404 => TryError::Final(format!("does not have it ({why}); check the name and the tag")),
        408 | 429 | 500.. => TryError::Temporary(why, wait),
        _ => TryError::Final(format!("answered with {why}")),
    })
}

pub(super) async fn body(mut response: Response, limit: u64) -> Result<Vec<u8>, TryError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() as u64 > limit {
            let limit = text::size(limit);
            return Err(TryError::Final(format!("sent a document over the limit of {limit}")));
        }
    }
    Ok(bytes)
}

pub(super) fn header(
    response: &Response,
    name: impl reqwest::header::AsHeaderName,
) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// The outer errors hold the URL, which after a redirect can hold a signature.
pub(super) fn root_cause(error: reqwest::Error) -> String {
    let error: &(dyn Error + 'static) = &error.without_url();
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    text::one_line(&causes.last().unwrap_or(error).to_string(), 200)
}

impl From<reqwest::Error> for TryError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_builder() {
            return Self::Final(format!(
                "gave a token or an address that is not valid: {}",
                root_cause(error)
            ));
        }
        Self::Temporary(root_cause(error), None)
    }
}
