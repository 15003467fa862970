//! Tells the user what to do about a request that failed for good.

use super::endpoint::Endpoint;
use super::error::{AttemptError, ErrorKind, Subject};
use super::http;
use super::protocol::RequestSettings;

pub(super) fn advice(
    error: &AttemptError,
    endpoint: &Endpoint,
    settings: &RequestSettings,
) -> String {
    let Endpoint { url_source, key_source, .. } = endpoint;
    let RequestSettings { model, provider, .. } = settings;
    match error.kind {
        ErrorKind::Unauthorized => format!("The key was refused: check {key_source}"),
        ErrorKind::Quota => "The account's quota is spent: add credit or raise it".into(),
        ErrorKind::NotFound => {
            let is_bare = endpoint.url.path() == provider.path() && endpoint.protocol.is_openai();
            let hint = if is_bare { ", which usually ends in /v1" } else { "" };
            format!("Check the model `{model}`, and {url_source}{hint}")
        }
        ErrorKind::NeedsResponses => format!("Pass --model openai/{model}"),
        ErrorKind::Redirected => {
            format!("nano follows no redirect: set {url_source} to the final URL")
        }
        ErrorKind::Certificate => {
            "For a private authority, name its certificates in SSL_CERT_FILE or SSL_CERT_DIR".into()
        }
        ErrorKind::Unreachable => {
            let proxy = http::proxies().next().map(|(name, _)| format!(", {name} and NO_PROXY"));
            format!("Check that the server is up, and {url_source}{}", proxy.unwrap_or_default())
        }
        ErrorKind::RateLimited | ErrorKind::Overloaded => {
            let asked = error.retry_after.filter(|wait| wait.as_secs() > 0);
            let asked = asked.map(|wait| format!("It asks for a wait of {} s. ", wait.as_secs()));
            let asked = asked.unwrap_or_default();
            format!("{asked}Lower --jobs, raise --retry-time, or run again later")
        }
        ErrorKind::Broken => "Check the server, or run again later".into(),
        ErrorKind::Overflow { .. } => "The request is too large, and nano cannot make it smaller: \
            shorten the prompt, instructions and tools, or raise the model's context window or \
            the size limit of a proxy"
            .into(),
        ErrorKind::Rejected(Subject::Setting) | ErrorKind::NoReasoning => {
            "Change the model flag or the account setting that this message names".into()
        }
        ErrorKind::Rejected(Subject::Task) => {
            "Check the prompt or the tool that this message names".into()
        }
        ErrorKind::Rejected(Subject::Unknown) | ErrorKind::Refused => {
            format!("Check that `{model}` and the account allow this request")
        }
    }
}
