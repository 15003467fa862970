//! Answering a registry's demand for a login: with the password itself, or with a token.

use base64::prelude::*;
use docker_credential::DockerCredential;
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Response, Url};
use serde_json::Value;

use super::http::{self, TryError};
use crate::image::reference::Location;

const MAX_TOKEN_ANSWER: u64 = 1 << 20;

/// The `Authorization` with which to repeat a refused request, or `None` if nano has none.
pub(super) async fn authorization(
    client: &reqwest::Client,
    location: &Location,
    refusal: &Response,
    credential: Option<&DockerCredential>,
) -> Result<Option<String>, TryError> {
    let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter().flat_map(|it| it.to_str());
    let mut challenges =
        headers.flat_map(|header| ChallengeParser::new(header).map_while(Result::ok));
    match (challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")), credential) {
        (Some(challenge), _) => {
            let token = token(client, location, &challenge, credential).await?;
            Ok(Some(format!("Bearer {token}")))
        }
        (None, Some(DockerCredential::UsernamePassword(user, password))) => {
            Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))))
        }
        (None, _) => Ok(None),
    }
}

/// Asks the service that the registry names for a token that can only pull this repository.
async fn token(
    client: &reqwest::Client,
    location: &Location,
    challenge: &ChallengeRef<'_>,
    credential: Option<&DockerCredential>,
) -> Result<String, TryError> {
    let parameter = |name: &str| {
        let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let is_safe = |url: &Url| url.scheme() == "https" || location.plain_http;
    let Some(realm) = parameter("realm").and_then(|it| Url::parse(&it).ok()).filter(is_safe) else {
        return Err(TryError::Final("names no token service that uses HTTPS".to_owned()));
    };
    let mut url = realm.clone();
    (url.query_pairs_mut())
        .extend_pairs(parameter("service").map(|service| ("service", service)))
        .append_pair("scope", &format!("repository:{}:pull", location.repository));
    let request = match credential {
        None => client.get(url),
        Some(DockerCredential::UsernamePassword(user, password)) => {
            client.get(url).basic_auth(user, Some(password))
        }
        // A form is encoded as a query is.
        Some(DockerCredential::IdentityToken(token)) => {
            let form =
                [("grant_type", "refresh_token"), ("client_id", "nano"), ("refresh_token", token)];
            url.query_pairs_mut().extend_pairs(form);
            (client.post(realm))
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(url.query().unwrap_or_default().to_owned())
        }
    };
    let response = http::successful(http::send(request).await?).await?;
    let answer = http::body(response, MAX_TOKEN_ANSWER).await?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let token = ["token", "access_token"]
        .iter()
        .flat_map(|key| answer[key].as_str())
        .find(|it| !it.is_empty());
    token.map(str::to_owned).ok_or_else(|| TryError::Final("gave no token".to_owned()))
}
