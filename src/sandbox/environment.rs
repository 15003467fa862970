//! The variables that commands get: fixed ones, and with the network the host's way to reach it.

use std::collections::BTreeMap;
use std::path::Path;

use super::view::View;

/// The same on every host, so that a replay sees what the recording saw.
pub(super) const FIXED: &[(&str, &str)] = &[
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    ("TERM", "dumb"),
    ("USER", "agent"),
    ("LOGNAME", "agent"),
    // git will not commit without an address.
    ("EMAIL", "agent@localhost"),
    ("PAGER", "cat"),
];

/// Matched in either case.
const PROXIES_AND_MIRRORS: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_PROXY PIP_DEFAULT_TIMEOUT \
    UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_NATIVE_TLS \
    NPM_CONFIG_REGISTRY NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY \
    YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY NODE_USE_ENV_PROXY \
    CARGO_HTTP_PROXY CARGO_REGISTRIES_CRATES_IO_PROTOCOL GOPROXY GOSUMDB GONOSUMDB \
    CONDA_CHANNEL_ALIAS";

/// These name files or folders, which become readable.
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE \
    REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE GIT_SSL_CAINFO \
    GIT_SSL_CAPATH CARGO_HTTP_CAINFO CONDA_SSL_VERIFY";

#[derive(Default)]
pub(super) struct NetworkSettings {
    pub variables: BTreeMap<String, String>,
    /// The names of those left out because they hold a password, which takes `--pass-env`.
    pub withheld: Vec<String>,
}

impl NetworkSettings {
    pub fn of_host() -> Self {
        let mut settings = Self::default();
        for (name, value) in std::env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            if !lists(PROXIES_AND_MIRRORS, &name) && !lists(CERTIFICATES, &name) {
                continue;
            }
            if lists(PROXIES_AND_MIRRORS, &name) && has_login(&value) {
                settings.withheld.push(name);
            } else {
                settings.variables.insert(name, value);
            }
        }
        settings
    }

    pub fn allow_files(&self, view: &mut View) {
        // It is often a link into `/run`.
        view.allow("/etc/resolv.conf".as_ref());
        let values = self.variables.iter().filter(|(name, _)| lists(CERTIFICATES, name));
        for path in values.flat_map(|(_, value)| value.split(':')).map(Path::new) {
            if path.is_absolute() && path.parent().is_some() {
                view.allow(path);
            }
        }
    }
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed.eq_ignore_ascii_case(name))
}

/// Whether a URL, or one of a list, has a `user:password@`. People leave slashes in passwords
/// unescaped, so any `@` counts but that of a scope, as in `/@scope`.
fn has_login(urls: &str) -> bool {
    urls.match_indices('@').any(|(at, _)| !urls[..at].ends_with('/'))
}
