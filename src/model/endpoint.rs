//! Builds the URL and the headers of requests from each vendor's usual environment variables.

use std::{env, fmt};

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::options::{Options, Provider};
use crate::secrets::Secrets;
use crate::text;

/// The environment variables and the default URL of one vendor's API.
struct Vendor {
    /// Each variable, the header that carries it, and what precedes it there.
    keys: &'static [(&'static str, &'static str, &'static str)],
    url_variable: &'static str,
    default_url: &'static str,
    /// The variable that holds more headers, one on each line.
    headers_variable: &'static str,
}

const ANTHROPIC: Vendor = Vendor {
    keys: &[
        ("ANTHROPIC_API_KEY", "x-api-key", ""),
        ("ANTHROPIC_AUTH_TOKEN", "authorization", "Bearer "),
    ],
    url_variable: "ANTHROPIC_BASE_URL",
    default_url: "https://api.anthropic.com",
    headers_variable: "ANTHROPIC_CUSTOM_HEADERS",
};

const OPENAI: Vendor = Vendor {
    keys: &[("OPENAI_API_KEY", "authorization", "Bearer ")],
    url_variable: "OPENAI_BASE_URL",
    default_url: "https://api.openai.com/v1",
    headers_variable: "OPENAI_CUSTOM_HEADERS",
};

impl Vendor {
    fn of(provider: Provider) -> &'static Self {
        if provider == Provider::Anthropic { &ANTHROPIC } else { &OPENAI }
    }

    fn key_variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.keys.iter().map(|(name, ..)| *name)
    }

    fn variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.key_variables().chain([self.url_variable])
    }
}

/// Reads an environment variable and trims it, since keys are often pasted with a newline. An empty
/// value counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// Each vendor's key and URL variables, and whether it is set.
pub fn variables() -> Vec<(&'static str, bool)> {
    let names = ANTHROPIC.variables().chain(OPENAI.variables());
    names.map(|name| (name, variable(name).is_some())).collect()
}

/// True when no model is named and none of the vendors' variables is set, not even empty.
pub fn nothing_configured(options: &Options) -> bool {
    options.named_model().is_none()
        && options.api_base.is_none()
        && variables().iter().all(|(name, _)| env::var_os(name).is_none())
}

/// The credentials in every vendor's variables, for masking.
pub fn keys() -> Vec<String> {
    let keys = ANTHROPIC.key_variables().chain(OPENAI.key_variables()).filter_map(variable);
    let urls = [ANTHROPIC.url_variable, OPENAI.url_variable].into_iter().filter_map(variable);
    let in_urls = urls.filter_map(|url| Url::parse(&url).ok()).flat_map(|url| credentials(&url));
    let custom = [ANTHROPIC.headers_variable, OPENAI.headers_variable].map(variable);
    let in_headers = custom.iter().flatten().flat_map(|lines| lines.lines()).filter_map(|line| {
        let (name, value) = line.split_once(':')?;
        let last_word = value.split_whitespace().next_back()?;
        is_secret_name(name).then(|| last_word.to_owned())
    });
    keys.chain(in_urls).chain(in_headers).collect()
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "cookie", "key", "pass", "secret", "sig", "token"].iter().any(|it| name.contains(it))
}

fn credentials(url: &Url) -> Vec<String> {
    let in_query = url.query_pairs().filter(|(name, _)| is_secret_name(name));
    let login = url.password().unwrap_or(url.username()).to_owned();
    in_query.map(|(_, value)| value.into_owned()).chain([login]).collect()
}

/// The URL and the headers for requests to a model. It displays as its URL without credentials or
/// query.
pub(super) struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// The values to mask in error messages.
    pub secrets: Secrets,
    /// The flag or variable that sets the URL.
    pub url_source: &'static str,
    /// The variable that holds the key, or the one to set if there is no key.
    pub key_source: &'static str,
}

impl Endpoint {
    pub fn new(options: &Options) -> Result<Self, String> {
        let (provider, id) = options.model();
        let vendor = Vendor::of(provider);
        let key_source = vendor.key_variables().find(|name| variable(name).is_some());
        let (own_url, url_source) = match &options.api_base {
            Some(url) => (Some(url.trim().to_owned()), "--api-base"),
            None => (variable(vendor.url_variable), vendor.url_variable),
        };
        if own_url.is_none() {
            refuse_unknown_provider(id)?;
            if key_source.is_none() {
                return Err(no_key(provider, id));
            }
        }
        let url = endpoint_url(own_url.as_deref().unwrap_or(vendor.default_url), provider)
            .ok_or_else(|| {
                format!(
                    "{url_source} is not an http or https URL; write one like {}",
                    vendor.default_url
                )
            })?;
        let secrets = Secrets::new(keys().into_iter().chain(credentials(&url)));
        let key_source = key_source.unwrap_or(vendor.keys[0].0);
        Ok(Self { url, headers: headers(provider)?, secrets, url_source, key_source })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&public(&self.url))
    }
}

/// Formats a URL without its credentials and query.
pub(super) fn public(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// No hosted model has a `/` in its id, but those on other servers do.
fn refuse_unknown_provider(id: &str) -> Result<(), String> {
    let Some((prefix, _)) = id.split_once('/') else { return Ok(()) };
    let guess = text::nearest(prefix, Provider::ALL.map(Provider::name))
        .map(|name| format!(" (did you mean `{name}`?)"))
        .unwrap_or_default();
    Err(format!(
        "`{prefix}` is not a provider{guess}; they are anthropic, openai and openai-chat. For a \
         model on another server, write --model openai-chat/ID --api-base URL"
    ))
}

fn no_key(provider: Provider, id: &str) -> String {
    let vendor = Vendor::of(provider);
    let name = vendor.keys[0].0;
    let state = if env::var_os(name).is_some() { "is empty" } else { "is not set" };
    let mut message = format!(
        "no key for {id}: {name} {state}. Set it (or {} for a server of your own). With no \
         model, `nano run --replay` takes the turns from each task's cassette",
        vendor.url_variable
    );
    if provider == Provider::Anthropic && OPENAI.variables().any(|name| variable(name).is_some()) {
        message.push_str(". To use the OPENAI_ variables that are set, pass --model openai/ID");
    }
    message
}

fn endpoint_url(base: &str, provider: Provider) -> Option<Url> {
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // People paste the whole endpoint, or give Anthropic's base the `/v1` that OpenAI's has.
    let mut path = url.path().trim_end_matches('/');
    path = path.strip_suffix(provider.path()).unwrap_or(path);
    if provider == Provider::Anthropic {
        path = path.strip_suffix("/v1").unwrap_or(path);
    }
    url.set_path(&format!("{path}{}", provider.path()));
    Some(url)
}

fn headers(provider: Provider) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let mut add = |source: &str, name: &str, value: &str| -> Result<(), String> {
        let invalid =
            || format!("{source} holds a character that no HTTP header can; set it again");
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value =
            HeaderValue::try_from(value).ok().filter(|_| value.is_ascii()).ok_or_else(invalid)?;
        value.set_sensitive(is_secret_name(name.as_str()));
        headers.insert(name, value);
        Ok(())
    };
    add("", "content-type", "application/json")?;
    let accounts =
        [("OPENAI_ORG_ID", "openai-organization", ""), ("OPENAI_PROJECT_ID", "openai-project", "")];
    let accounts = accounts.iter().filter(|_| provider != Provider::Anthropic);
    for (source, name, prefix) in Vendor::of(provider).keys.iter().chain(accounts) {
        if let Some(value) = variable(source) {
            add(source, name, &format!("{prefix}{value}"))?;
        }
    }
    if provider == Provider::Anthropic {
        // nano's requests are valid under later versions too, and every gateway knows this one.
        add("", "anthropic-version", "2023-06-01")?;
    }
    let source = Vendor::of(provider).headers_variable;
    let custom = variable(source).unwrap_or_default();
    for line in custom.lines().filter(|line| !line.trim().is_empty()) {
        let (name, value) = line
            .split_once(':')
            .ok_or_else(|| format!("{source} needs one `Name: value` a line"))?;
        add(source, name.trim(), value.trim())?;
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_path_is_added_to_a_base_url_once() {
        for (base, provider, path) in [
            ("http://localhost", Provider::Anthropic, "/v1/messages"),
            ("http://localhost/v1/", Provider::Anthropic, "/v1/messages"),
            ("http://localhost/gw/v1/messages", Provider::Anthropic, "/gw/v1/messages"),
            ("http://localhost/v1", Provider::OpenAi, "/v1/responses"),
            ("http://localhost/v1/chat/completions", Provider::OpenAiChat, "/v1/chat/completions"),
        ] {
            assert_eq!(endpoint_url(base, provider).unwrap().path(), path, "{base}");
        }
        assert_eq!(endpoint_url("localhost:8000", Provider::OpenAi), None);
    }
}
