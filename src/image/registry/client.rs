//! Requests to one repository of a registry, with a login and retries.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderName, HeaderValue, RANGE};
use reqwest::{Response, StatusCode, Url};

use super::credentials::Credentials;
use super::http::{self, TryError};
use super::login;
use crate::image::digest::Digest;
use crate::image::error::failure;
use crate::image::manifest::MAX_DOCUMENT;
use crate::image::options::ImageOptions;
use crate::image::reference::{DOCKER_HUB, Location, Version};
use crate::record::Failure;

/// For one try, with its login and its redirects, but without the body of a blob.
const TIMEOUT: Duration = Duration::from_secs(120);
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];
/// A registry that asks for a longer pause is not tried again.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// A connection to one repository. It knows the credentials of that host alone.
pub(super) struct Client<'a> {
    pub options: &'a ImageOptions<'a>,
    location: &'a Location,
    /// The repository's URL, which ends with `/`.
    url: Url,
    http: reqwest::Client,
    /// Looked up when the registry first asks for a login.
    credentials: OnceCell<Credentials>,
    authorization: RefCell<Option<HeaderValue>>,
}

/// Counts the failed tries of one request or download.
#[derive(Default)]
pub(super) struct Tries(usize);

impl<'a> Client<'a> {
    pub fn new(location: &'a Location, options: &'a ImageOptions<'a>) -> Result<Self, Failure> {
        let host =
            if location.host == DOCKER_HUB { "registry-1.docker.io" } else { &location.host };
        let url = format!("{}://{host}/v2/{}/", location.scheme(), location.repository);
        Ok(Self {
            options,
            location,
            url: url.parse().map_err(failure)?,
            http: http::client(location).map_err(|error| failure(http::root_cause(error)))?,
            credentials: OnceCell::new(),
            authorization: RefCell::default(),
        })
    }

    /// A manifest or an index, verified by the digest that was asked for or that the registry states.
    pub fn manifest(&self, version: &Version) -> Result<Vec<u8>, Failure> {
        let path = format!("manifests/{version}");
        let (stated, bytes) = self.retry(&mut Tries::default(), async || {
            let response = self.get(&path, Some((ACCEPT, MANIFEST_TYPES))).await?;
            let stated =
                http::header(&response, "docker-content-digest").and_then(|it| it.parse().ok());
            Ok((stated, http::body(response, MAX_DOCUMENT).await?))
        })?;
        let expected = match version {
            Version::Digest(digest) => Some(digest),
            Version::Tag(_) => stated.as_ref(),
        };
        if let Some(digest) = expected {
            digest.verify(&Digest::of(&bytes), "the manifest")?;
        }
        Ok(bytes)
    }

    /// Asks for a blob from `offset` on. The registry may send all of it nonetheless.
    pub fn blob(&self, digest: &str, offset: u64, tries: &mut Tries) -> Result<Response, Failure> {
        let path = format!("blobs/{digest}");
        let range = format!("bytes={offset}-");
        self.retry(tries, async || self.get(&path, (offset > 0).then_some((RANGE, &range))).await)
    }

    /// Waits before the next try, or fails if there is none.
    pub fn pause(&self, tries: &mut Tries, error: TryError) -> Result<(), Failure> {
        let Location { host, repository, .. } = self.location;
        Err(failure(match error {
            TryError::Temporary(why, asked) => {
                let pause = PAUSES.get(tries.0).map(|usual| asked.unwrap_or(*usual));
                tries.0 += 1;
                match pause.filter(|pause| *pause <= MAX_PAUSE) {
                    Some(pause) => return self.options.sleep(pause),
                    None => format!("{host} failed {}: {why}", crate::text::count(tries.0, "time")),
                }
            }
            TryError::Refused(why) => {
                let login =
                    self.credentials.get().map_or("it asked for no login", |it| &it.explanation);
                format!(
                    "{host} refused access to {repository} ({why}), which is private or does not exist; {login}"
                )
            }
            TryError::Final(why) => format!("{host} {why}"),
        }))
    }

    fn retry<T>(
        &self,
        tries: &mut Tries,
        attempt: impl AsyncFn() -> Result<T, TryError>,
    ) -> Result<T, Failure> {
        loop {
            let error = match self
                .options
                .wait(async { tokio::time::timeout(TIMEOUT, attempt()).await })?
            {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) => error,
                Err(_) => {
                    TryError::Temporary(format!("no answer in {} s", TIMEOUT.as_secs()), None)
                }
            };
            self.pause(tries, error)?;
        }
    }

    /// Logs in if the registry asks for it, as it does at first and when a token has expired.
    async fn get(
        &self,
        path: &str,
        header: Option<(HeaderName, &str)>,
    ) -> Result<Response, TryError> {
        let request = || {
            let mut request = self.http.get(format!("{}{path}", self.url));
            if let Some((name, value)) = &header {
                request = request.header(name, *value);
            }
            if let Some(authorization) = &*self.authorization.borrow() {
                request = request.header(AUTHORIZATION, authorization);
            }
            request
        };
        let mut response = http::send(request()).await?;
        // A host to which the registry redirects cannot ask for the registry's credentials.
        let is_own = response.url().origin() == self.url.origin();
        if response.status() == StatusCode::UNAUTHORIZED && is_own && self.log_in(&response).await?
        {
            response = http::send(request()).await?;
        }
        http::successful(response).await
    }

    /// Says whether there is a login to try.
    async fn log_in(&self, refusal: &Response) -> Result<bool, TryError> {
        if self.credentials.get().is_none() {
            let _ = self.credentials.set(Credentials::find(&self.location.host).await);
        }
        let credential = self.credentials.get().and_then(|it| it.credential.as_ref());
        let Some(text) =
            login::authorization(&self.http, self.location, refusal, credential).await?
        else {
            return Ok(false);
        };
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| TryError::Final("gave a token that is not valid".to_owned()))?;
        value.set_sensitive(true);
        self.authorization.replace(Some(value));
        Ok(true)
    }
}
