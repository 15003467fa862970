//! What every HTTP client in nano has in common.

/// Starts a client that has nano's user agent and follows no redirect, since one could carry a key
/// elsewhere. It also installs the TLS provider, without which no client can be built.
pub fn client_builder() -> reqwest::ClientBuilder {
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("nano/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}
