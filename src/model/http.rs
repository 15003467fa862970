//! Builds the HTTP client for model APIs and MCP servers.

use std::time::Duration;

const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// A client for `url`. It follows no redirect, which could carry a key elsewhere, and takes proxies
/// and certificate authorities from the usual variables.
pub fn http_client(url: &str) -> reqwest::ClientBuilder {
    let builder = crate::http::client_builder()
        .connect_timeout(Duration::from_secs(5))
        .tcp_keepalive(Duration::from_secs(60));
    let is_https = |url: &str| url.get(..6).is_some_and(|s| s.eq_ignore_ascii_case("https:"));
    if is_https(url) || proxies().any(|(_, proxy)| is_https(&proxy)) {
        builder
    } else {
        // Loading the system's certificates takes longer than a whole local trial.
        builder.tls_certs_only([])
    }
}

/// Each proxy variable that is set, with its value.
pub(super) fn proxies() -> impl Iterator<Item = (&'static str, String)> {
    PROXY_VARIABLES.into_iter().filter_map(|name| Some((name, super::endpoint::variable(name)?)))
}
