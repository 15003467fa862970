//! Pulling an image from a registry, and deciding when the cached one will do.

mod client;
mod credentials;
mod download;
mod http;
mod login;

use std::io::Read;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use self::client::Client;
use self::download::Download;
use super::error::{failure, unreadable, within};
use super::load::CachedImage;
use super::manifest::{self, ARCHITECTURE, Blob, Description, Document};
use super::note::Note;
use super::options::ImageOptions;
use super::reference::{Location, Reference, Version};
use crate::record::{Failure, FailureKind};

/// How long a tag is believed to name the same image.
const TAG_LIFETIME: Duration = Duration::from_hours(24);
/// The same after a failed check, so that not every task waits for a registry that is down.
const TAG_LIFETIME_AFTER_FAILURE: Duration = Duration::from_hours(1);

/// In seconds since 1970. Tags expire by this time, so that none expires in the middle of a run.
static FIRST_PULL: LazyLock<u64> =
    LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());

/// What a name stood for when the registry was last asked.
#[derive(Serialize, Deserialize)]
struct Resolved {
    description: Description,
    /// In seconds since 1970.
    expires: u64,
}

pub(super) fn pull(
    reference: &Reference,
    options: &ImageOptions,
    log: &mut String,
) -> Result<CachedImage, Failure> {
    pull_unless_cached(reference, options, log)
        .map_err(|failure| within(format!("cannot pull the image {reference}"), failure))
}

fn pull_unless_cached(
    reference: &Reference,
    options: &ImageOptions,
    log: &mut String,
) -> Result<CachedImage, Failure> {
    let location = reference.locate(options.mirrors);
    let subject = match &reference.version {
        // A mirror may have another image under the same tag.
        Version::Tag(tag) => format!("tag {ARCHITECTURE} {location}:{tag}"),
        Version::Digest(digest) => format!("digest {ARCHITECTURE} {digest}"),
    };
    let note = Note::open(&subject, options)?;
    let remember = |description, lifetime: Duration| {
        let expires = match reference.version {
            Version::Tag(_) => *FIRST_PULL + lifetime.as_secs(),
            Version::Digest(_) => u64::MAX,
        };
        note.write(reference.to_string(), &Resolved { description, expires })
    };
    let mut expired = None;
    if let Some(Resolved { description, expires }) = note.read()
        && let Some(image) = CachedImage::find(&description, options)?
    {
        if options.offline || *FIRST_PULL < expires {
            return Ok(image);
        }
        expired = Some((description, image));
    }
    if options.offline {
        return Err(failure(
            "it is not in the cache, and --offline forbids fetching it; run once without --offline, with the same --cache-dir and --registry-mirror",
        ));
    }
    options.report(&format!("pulling {reference} from {}", location.host), log);
    match (fetch(reference, &location, options), expired) {
        (Ok((description, image)), _) => remember(description, TAG_LIFETIME).map(|()| image),
        (Err(failure), Some((description, image))) if failure.kind != FailureKind::Interrupted => {
            let line = format!("using the cached {reference}, which may be out of date: {failure}");
            options.report(&line, log);
            remember(description, TAG_LIFETIME_AFTER_FAILURE).map(|()| image)
        }
        (Err(failure), _) => Err(failure),
    }
}

fn fetch(
    reference: &Reference,
    location: &Location,
    options: &ImageOptions,
) -> Result<(Description, CachedImage), Failure> {
    let client = Client::new(location, options)?;
    let first = client.manifest(&reference.version)?;
    let description = manifest::describe(first, &|document, blob| match document {
        Document::Manifest => {
            client.manifest(&Version::Digest(blob.name.parse().map_err(failure)?))
        }
        Document::Config => read_whole(&client, blob),
    })?;
    let open = |blob: &Blob| Ok(Download::new(&client, blob));
    let image = CachedImage::load(&reference.to_string(), &description, options, open)?;
    Ok((description, image))
}

fn read_whole(client: &Client, blob: &Blob) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = Download::new(client, blob).read_to_end(&mut bytes);
    read.map(|_| bytes).map_err(|error| unreadable("the configuration", error))
}
