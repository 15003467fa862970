//! The environment variables of commands. Some are fixed, and a task with network access also gets
//! the host's proxy, mirror and certificate settings.

use std::collections::BTreeMap;
use std::path::Path;

use super::view::FileView;

/// These are the same on every host, so that a replay sees what the recording saw.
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

/// These names match in upper or lower case.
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

/// The host's proxy, mirror and certificate variables.
#[derive(Default)]
pub(super) struct NetworkSettings {
    pub variables: BTreeMap<String, String>,
    /// The names of the variables that are left out because they contain a password. Only
    /// `--pass-env` passes them on.
    pub withheld: Vec<String>,
}

impl NetworkSettings {
    pub fn of_host() -> Self {
        let mut settings = Self::default();
        for (name, value) in std::env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            if !is_listed(PROXIES_AND_MIRRORS, &name) && !is_listed(CERTIFICATES, &name) {
                continue;
            }
            if is_listed(PROXIES_AND_MIRRORS, &name) && has_login(&value) {
                settings.withheld.push(name);
            } else {
                settings.variables.insert(name, value);
            }
        }
        settings
    }

    /// The variables, for a sandbox that has the host's files below `folder`.
    pub fn variables_below(&self, folder: &str) -> impl Iterator<Item = (String, String)> {
        self.variables.iter().map(move |(name, value)| {
            let moved = |path: &str| match path.starts_with('/') && is_listed(CERTIFICATES, name) {
                true => format!("{folder}{path}"),
                false => path.to_owned(),
            };
            (name.clone(), Vec::from_iter(value.split(':').map(moved)).join(":"))
        })
    }

    /// Makes the certificate files readable.
    pub fn allow_files(&self, view: &mut FileView) {
        let values = self.variables.iter().filter(|(name, _)| is_listed(CERTIFICATES, name));
        for path in values.flat_map(|(_, value)| value.split(':')).map(Path::new) {
            if path.is_absolute() && path.parent().is_some() {
                view.allow(path);
            }
        }
    }
}

fn is_listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed.eq_ignore_ascii_case(name))
}

/// Whether a URL, or any URL in a list, contains `user:password@`. People leave slashes in
/// passwords unescaped, so every `@` counts except that of a scope, as in `/@scope`.
fn has_login(urls: &str) -> bool {
    urls.match_indices('@').any(|(at, _)| !urls[..at].ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_told_from_a_package_scope() {
        for (urls, expected) in [
            ("http://proxy.example:3128", false),
            ("https://npm.example/@scope/", false),
            ("http://user:secret@proxy.example", true),
            ("http://user:a/b@proxy.example", true),
            ("https://a.example,https://token@b.example", true),
        ] {
            assert_eq!(has_login(urls), expected, "{urls}");
        }
    }
}
