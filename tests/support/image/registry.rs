//! A registry on loopback, which can demand a login and misbehave.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::*;
use serde_json::json;

use super::{Blob, TestImage};

/// What a registry demands. A login is `user:password`.
#[derive(Clone, Copy, Default)]
pub enum RegistryAuth {
    #[default]
    None,
    Basic(&'static str),
    /// A token from `/token`, which anybody gets if there is no login. The password also works as
    /// an identity token.
    Token(Option<&'static str>),
}

/// What happens in place of an answer.
#[derive(Clone)]
pub enum RegistryFault {
    Status(u16),
    /// The connection closes after half of the body.
    Cut,
    /// The same, and a request for the rest gets the whole.
    CutWithoutRanges,
    /// Nothing comes after half of the body, until the client gives up.
    Stall,
    /// One bit of the body is wrong.
    Corrupt,
    /// Sends the client to the same path at this host.
    Redirect(String),
    /// The tokens that were given out stop working.
    ExpireTokens,
}

/// A request that a registry got.
#[derive(Clone, Debug)]
pub struct RegistryRequest {
    /// The path, with its query.
    pub path: String,
    /// The headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Default)]
struct State {
    auth: RegistryAuth,
    /// By path.
    content: BTreeMap<String, Blob>,
    faults: Vec<(String, VecDeque<RegistryFault>)>,
    requests: Vec<RegistryRequest>,
    token: u32,
    ignores_ranges: bool,
}

struct Answer {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
    fault: Option<RegistryFault>,
}

pub struct Registry {
    /// `127.0.0.1:PORT`
    pub host: String,
    state: Arc<Mutex<State>>,
}

impl Registry {
    pub fn start(auth: RegistryAuth) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State { auth, ..State::default() }));
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                std::thread::spawn(move || serve(stream, &state));
            }
        });
        Self { host, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Stores an image as `repository:tag`, and gives its full name.
    pub fn push(&self, name: &str, image: &TestImage) -> String {
        self.push_blobs(name, &image.manifest(), &image.blobs())
    }

    /// The same for any manifest or index, with all that it names.
    pub fn push_blobs(&self, name: &str, tagged: &Blob, blobs: &[Blob]) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        let content = &mut self.state().content;
        for blob in blobs.iter().chain([tagged]) {
            let is_manifest = ["manifest", "index"].iter().any(|it| blob.media_type.contains(it));
            let kind = if is_manifest { "manifests" } else { "blobs" };
            content.insert(format!("/v2/{repository}/{kind}/{}", blob.digest), blob.clone());
        }
        content.insert(format!("/v2/{repository}/manifests/{tag}"), tagged.clone());
        format!("{}/{name}", self.host)
    }

    /// The next requests whose path holds `part` meet these faults, one each.
    pub fn fail(&self, part: &str, faults: impl IntoIterator<Item = RegistryFault>) {
        let state = &mut self.state();
        state.faults.retain(|(other, _)| other != part);
        state.faults.push((part.to_owned(), faults.into_iter().collect()));
    }

    /// The requests so far whose path holds `part`.
    pub fn requests(&self, part: &str) -> Vec<RegistryRequest> {
        self.state().requests.iter().filter(|it| it.path.contains(part)).cloned().collect()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let mut lines = lines.take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let request =
        RegistryRequest { path, headers, body: std::io::read_to_string(reader.take(length)).ok()? };
    let Answer { status, headers, mut body, fault } = state.lock().unwrap().answer(&request);
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-length: {length}");
    match fault {
        Some(RegistryFault::Cut | RegistryFault::CutWithoutRanges | RegistryFault::Stall) => {
            body.truncate(length / 2);
        }
        Some(RegistryFault::Corrupt) => body[length / 2] ^= 1,
        _ => {}
    }
    stream.write_all(&[format!("{head}\r\n{headers}\r\n").as_bytes(), &body].concat()).ok()?;
    if matches!(fault, Some(RegistryFault::Stall)) {
        stream.read_to_end(&mut Vec::new()).ok()?;
    }
    Some(())
}

impl Answer {
    fn new(status: u16, headers: &[String], body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: headers.to_vec(), body: body.into(), fault: None }
    }

    fn error(status: u16, headers: &[String]) -> Self {
        let (code, message) = match status {
            401 => ("UNAUTHORIZED", "authentication required"),
            404 => ("MANIFEST_UNKNOWN", "manifest unknown"),
            429 => ("TOOMANYREQUESTS", "pull rate limit reached"),
            _ => ("UNKNOWN", "scripted fault"),
        };
        Self::new(
            status,
            headers,
            json!({"errors": [{"code": code, "message": message}]}).to_string(),
        )
    }
}

impl State {
    fn answer(&mut self, request: &RegistryRequest) -> Answer {
        self.requests.push(request.clone());
        let path = request.path.split('?').next().unwrap();
        let faults = self.faults.iter_mut().find(|(part, _)| path.contains(part));
        let fault = faults.and_then(|(_, faults)| faults.pop_front());
        match &fault {
            Some(RegistryFault::Status(status)) => return Answer::error(*status, &[]),
            Some(RegistryFault::Redirect(host)) => {
                return Answer::new(307, &[format!("location: http://{host}{path}")], "");
            }
            Some(RegistryFault::ExpireTokens) => self.token += 1,
            Some(RegistryFault::CutWithoutRanges) => self.ignores_ranges = true,
            _ => {}
        }
        if let Some(answer) = self.authenticate(path, request) {
            return answer;
        }
        let Some(blob) = self.content.get(path) else {
            return if path == "/v2/" {
                Answer::new(200, &[], "{}")
            } else {
                Answer::error(404, &[])
            };
        };
        let accepted =
            request.headers.get("accept").is_some_and(|it| it.contains(&blob.media_type));
        if path.contains("/manifests/") && !accepted {
            return Answer::error(404, &[]);
        }
        let range = request.headers.get("range").filter(|_| !self.ignores_ranges);
        let start = range.and_then(|it| it.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
        let headers = [
            format!("content-type: {}", blob.media_type),
            format!("docker-content-digest: {}", blob.digest),
        ];
        let status = if start.is_some() { 206 } else { 200 };
        Answer { fault, ..Answer::new(status, &headers, &blob.bytes[start.unwrap_or(0)..]) }
    }

    /// A token or a refusal, or `None` if the request may go on.
    fn authenticate(&self, path: &str, request: &RegistryRequest) -> Option<Answer> {
        let given = request.headers.get("authorization").cloned();
        let basic = |login| format!("Basic {}", BASE64_STANDARD.encode(login));
        let refusal = |challenge| Answer::error(401, &[format!("www-authenticate: {challenge}")]);
        let token = format!("token-{}", self.token);
        match self.auth {
            RegistryAuth::None => None,
            RegistryAuth::Basic(login) => {
                (given != Some(basic(login))).then(|| refusal("Basic realm=\"test\"".to_owned()))
            }
            RegistryAuth::Token(login) if path == "/token" => {
                let form = format!("{}&{}&", request.path, request.body);
                let has = |field: &str| form.contains(field);
                let password = login.and_then(|login| login.split(':').nth(1));
                let is_known = given == login.map(basic)
                    || password.is_some_and(|it| {
                        has("grant_type=refresh_token") && has(&format!("&refresh_token={it}&"))
                    });
                Some(if is_known && has("scope=repository") && has("service=test") {
                    Answer::new(200, &[], json!({"token": token}).to_string())
                } else {
                    Answer::error(401, &[])
                })
            }
            RegistryAuth::Token(_) => (given != Some(format!("Bearer {token}"))).then(|| {
                let host = &request.headers["host"];
                refusal(format!("Bearer realm=\"http://{host}/token\",service=\"test\""))
            }),
        }
    }
}
