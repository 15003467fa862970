//! Builds the URL and the headers of requests from each vendor's usual environment variables.

use std::{env, fmt};

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::options::{Options, Provider, URL_PLACEHOLDER};
use super::protocol::Protocol;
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

const GEMINI: Vendor = Vendor {
    keys: &[("GEMINI_API_KEY", "x-goog-api-key", "")],
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    default_url: "https://generativelanguage.googleapis.com",
    headers_variable: "GEMINI_CUSTOM_HEADERS",
};

const VENDORS: [&Vendor; 3] = [&ANTHROPIC, &OPENAI, &GEMINI];

impl Vendor {
    fn of(protocol: Protocol) -> &'static Self {
        match protocol {
            Protocol::Anthropic => &ANTHROPIC,
            Protocol::Responses | Protocol::Chat => &OPENAI,
            Protocol::Gemini => &GEMINI,
        }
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
    let names = VENDORS.into_iter().flat_map(Vendor::variables);
    names.map(|name| (name, variable(name).is_some())).collect()
}

/// The vendor's usual variables, set so that a client uses the proxy at `origin` with `token`.
pub(crate) fn agent_variables(
    protocol: Protocol,
    origin: &str,
    token: &str,
) -> [(&'static str, String); 2] {
    let vendor = Vendor::of(protocol);
    let url = if protocol.is_openai() { format!("{origin}/v1") } else { origin.to_owned() };
    [(vendor.url_variable, url), (vendor.keys[0].0, token.to_owned())]
}

/// True when no model is named and none of the variables of the built-in agent's vendors is set,
/// not even empty.
pub fn nothing_configured(options: &Options) -> bool {
    options.named_model().is_none()
        && options.api_base.is_none()
        && ANTHROPIC.variables().chain(OPENAI.variables()).all(|name| env::var_os(name).is_none())
}

/// The credentials in every vendor's variables, for masking.
pub fn keys() -> Vec<String> {
    let keys = VENDORS.into_iter().flat_map(Vendor::key_variables).filter_map(variable);
    let urls = VENDORS.into_iter().filter_map(|vendor| variable(vendor.url_variable));
    let in_urls = urls.filter_map(|url| Url::parse(&url).ok()).flat_map(|url| credentials(&url));
    let custom = VENDORS.map(|vendor| variable(vendor.headers_variable));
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
    pub protocol: Protocol,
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
    pub fn new(options: &Options, protocol: Protocol) -> Result<Self, String> {
        let (_, id) = options.model();
        let vendor = Vendor::of(protocol);
        let key_source = vendor.key_variables().find(|name| variable(name).is_some());
        let (own_url, url_source) = match &options.api_base {
            Some(url) => (Some(url.trim().to_owned()), "--api-base"),
            None => (variable(vendor.url_variable), vendor.url_variable),
        };
        if own_url.as_deref() == Some(URL_PLACEHOLDER) {
            return Err(format!("the stored run had a URL of its own; give it with {url_source}"));
        }
        if own_url.is_none() {
            refuse_unknown_provider(id)?;
            if key_source.is_none() {
                return Err(no_key(protocol, id));
            }
        }
        let url = endpoint_url(own_url.as_deref().unwrap_or(vendor.default_url), protocol)
            .ok_or_else(|| {
                format!(
                    "{url_source} is not an http or https URL; write one like {}",
                    vendor.default_url
                )
            })?;
        let secrets = Secrets::new(keys().into_iter().chain(credentials(&url)));
        let key_source = key_source.unwrap_or(vendor.keys[0].0);
        Ok(Self { protocol, url, headers: headers(protocol)?, secrets, url_source, key_source })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_credentials(&self.url))
    }
}

/// Formats a URL without its credentials and query.
pub(super) fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// No hosted model has a `/` in its id, but those on other servers do.
fn refuse_unknown_provider(id: &str) -> Result<(), String> {
    let Some((prefix, _)) = id.split_once('/') else { return Ok(()) };
    if prefix == "gemini" {
        return Err(
            "the built-in agent does not speak Gemini's API; add --agent gemini, or write \
                    --model openai-chat/ID --api-base URL"
                .to_owned(),
        );
    }
    let guess = text::did_you_mean(text::nearest(prefix, Provider::ALL.map(Provider::name)));
    Err(format!(
        "`{prefix}` is not a provider{guess}; they are anthropic, openai and openai-chat. For a \
         model on another server, write --model openai-chat/ID --api-base URL"
    ))
}

fn no_key(protocol: Protocol, id: &str) -> String {
    let vendor = Vendor::of(protocol);
    let name = vendor.keys[0].0;
    let state = if env::var_os(name).is_some() { "is empty" } else { "is not set" };
    let mut message = format!(
        "no key for {id}: {name} {state}. Set it (or {} for a server of your own). With no \
         model, `nano run --replay` takes the turns from each task's cassette",
        vendor.url_variable
    );
    if protocol == Protocol::Anthropic && OPENAI.variables().any(|name| variable(name).is_some()) {
        message.push_str(". To use the OPENAI_ variables that are set, pass --model openai/ID");
    }
    message
}

fn endpoint_url(base: &str, protocol: Protocol) -> Option<Url> {
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // People paste the whole endpoint, or give Anthropic's base the `/v1` that OpenAI's has.
    let mut path = url.path().trim_end_matches('/');
    path = path.strip_suffix(protocol.path()).unwrap_or(path);
    if protocol == Protocol::Anthropic {
        path = path.strip_suffix("/v1").unwrap_or(path);
    } else if protocol == Protocol::Gemini {
        path = path.strip_suffix("/v1beta").unwrap_or(path);
    }
    url.set_path(&format!("{path}{}", protocol.path()));
    Some(url)
}

fn headers(protocol: Protocol) -> Result<HeaderMap, String> {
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
    let accounts = accounts.iter().filter(|_| protocol.is_openai());
    for (source, name, prefix) in Vendor::of(protocol).keys.iter().chain(accounts) {
        if let Some(value) = variable(source) {
            add(source, name, &format!("{prefix}{value}"))?;
        }
    }
    if protocol == Protocol::Anthropic {
        // nano's requests are valid under later versions too, and every gateway knows this one.
        add("", "anthropic-version", "2023-06-01")?;
    }
    let source = Vendor::of(protocol).headers_variable;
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
        for (base, protocol, path) in [
            ("http://localhost", Protocol::Anthropic, "/v1/messages"),
            ("http://localhost/v1/", Protocol::Anthropic, "/v1/messages"),
            ("http://localhost/gw/v1/messages", Protocol::Anthropic, "/gw/v1/messages"),
            ("http://localhost/v1", Protocol::Responses, "/v1/responses"),
            ("http://localhost/v1/chat/completions", Protocol::Chat, "/v1/chat/completions"),
        ] {
            assert_eq!(endpoint_url(base, protocol).unwrap().path(), path, "{base}");
        }
        assert_eq!(endpoint_url("localhost:8000", Protocol::Responses), None);
    }
}
