//! The login that Docker's `config.json` holds for a registry.

use std::path::PathBuf;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Error, DockerCredential};

use crate::image::reference::DOCKER_HUB;
use crate::text;

const MAX_FILE: u64 = 1 << 20;
const HELPER_TIMEOUT: Duration = Duration::from_secs(30);

/// How nano logs in to one registry.
pub(super) struct Credentials {
    pub credential: Option<DockerCredential>,
    /// Says, for when the registry refuses, which login was used or why none was.
    pub explanation: String,
}

impl Credentials {
    /// Trouble with the file gives an anonymous login, since most images need no other.
    pub async fn find(host: &str) -> Self {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let host = host.to_owned();
        // A credential helper is a program, which may hang.
        let _ = std::thread::Builder::new().spawn(move || sender.send(read(&host)));
        let found = match tokio::time::timeout(HELPER_TIMEOUT, receiver).await {
            Ok(Ok(found)) => found,
            _ => Err("Docker's credential helper did not answer".to_owned()),
        };
        found.unwrap_or_else(|why| Self {
            credential: None,
            explanation: format!("nano did not log in, because {why}"),
        })
    }
}

fn config_file() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")))?;
    Some(folder.join("config.json"))
}

fn read(host: &str) -> Result<Credentials, String> {
    let Some(path) = config_file().filter(|path| path.exists()) else {
        return Err(format!("there is no Docker config.json (`docker login {host}` writes one)"));
    };
    let content = text::read_file(&path, MAX_FILE).map_err(|problem| problem.to_string())?;
    let file = path.display();
    let server = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    // The errors are not shown as they are, since a helper's output may hold a secret.
    Err(match docker_credential::get_credential_from_reader(content.as_bytes(), server) {
        Ok(credential) => {
            let explanation = format!("nano used the login for {host} from {file}");
            return Ok(Credentials { credential: Some(credential), explanation });
        }
        Err(Error::NoCredentialConfigured) => {
            format!("{file} has no `auth` for {host} (`docker login {host}` adds it)")
        }
        Err(Error::CredentialDecodingError) => {
            format!("the `auth` for {host} in {file} is not USER:PASSWORD in base64")
        }
        Err(Error::CredentialMismatchError) => {
            format!("the `auth` for {host} in {file} differs from its `username` and `password`")
        }
        Err(Error::ConfigNotFound | Error::ConfigReadError) => format!("{file} is not valid"),
        Err(Error::HelperCommunicationError) => {
            format!("the credential helper that {file} names cannot be run")
        }
        Err(Error::HelperFailure { .. } | Error::MalformedHelperResponse) => {
            format!("the credential helper that {file} names has no login for {host}")
        }
    })
}
