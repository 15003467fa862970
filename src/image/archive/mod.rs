//! Loading an image from an OCI archive or a Docker archive.

mod members;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Deserialize;

use self::members::{Archive, HOW_TO_SAVE};
use super::digest::Digest;
use super::error::{failure, unreadable, within};
use super::load::CachedImage;
use super::manifest::{self, Blob, Description, MAX_DOCUMENT};
use super::note::Note;
use super::options::ImageOptions;
use crate::record::Failure;
use crate::text;

/// One image in the `manifest.json` of a Docker archive.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerManifest {
    config: String,
    layers: Option<Vec<String>>,
}

pub(super) fn load(
    path: &Path,
    options: &ImageOptions,
    log: &mut String,
) -> Result<CachedImage, Failure> {
    load_unless_cached(path, options, log)
        .map_err(|failure| within(format!("cannot load the image {}", path.display()), failure))
}

fn load_unless_cached(
    path: &Path,
    options: &ImageOptions,
    log: &mut String,
) -> Result<CachedImage, Failure> {
    let stat = path.metadata().map_err(failure)?;
    if !stat.is_file() {
        return Err(failure(format!("it is not a file; {HOW_TO_SAVE}")));
    }
    let identity = (stat.dev(), stat.ino(), stat.len(), stat.ctime(), stat.ctime_nsec());
    let note = Note::open(&format!("archive {identity:?} {path:?}"), options)?;
    if let Some(description) = note.read()
        && let Some(image) = CachedImage::find(&description, options)?
    {
        return Ok(image);
    }
    let name = path.display().to_string();
    options.report(&format!("loading {name}"), log);
    let archive = Archive::open(File::open(path).map_err(failure)?, options)?;
    let description = describe(&archive)?;
    let image = CachedImage::load(&name, &description, options, |blob| archive.reader(&blob.name))?;
    note.write(name, &description).map(|()| image)
}

fn describe(archive: &Archive) -> Result<Description, Failure> {
    let only_one = |count: usize| match count {
        0 | 1 => Ok(()),
        _ => Err(failure(format!("it holds {count} images; save only one"))),
    };
    if archive.has("index.json") {
        let index = document(archive, "index.json")?;
        only_one(manifest::count_images(&index)?)?;
        return manifest::describe(index, &|_, blob| document(archive, &blob.name));
    }
    if !archive.has("manifest.json") {
        return Err(failure(format!(
            "it has no index.json and no manifest.json, so it is not an image's archive; {HOW_TO_SAVE}"
        )));
    }
    let images: Vec<DockerManifest> =
        manifest::parse(&document(archive, "manifest.json")?, "manifest.json")?;
    only_one(images.len())?;
    describe_docker(archive, images.first().ok_or_else(|| failure("it holds no image"))?)
}

/// This format has no manifest with a digest, so the configuration's stands for the image.
fn describe_docker(archive: &Archive, image: &DockerManifest) -> Result<Description, Failure> {
    let config = document(archive, &image.config)?;
    let digest = Digest::of(&config);
    if let Some(named) = image.config.rsplit(['/', ':', '.']).find_map(Digest::from_hex) {
        named.verify(&digest, "the configuration")?;
    }
    let blobs = image.layers.iter().flatten().map(|name| {
        Ok(Blob { name: name.clone(), digest: None, size: archive.reader(name)?.limit() })
    });
    Description::new(digest, &config, blobs.collect::<Result<_, Failure>>()?)
}

fn document(archive: &Archive, name: &str) -> Result<Vec<u8>, Failure> {
    let mut reader = archive.reader(name)?;
    let name = text::one_line(name, 100);
    manifest::check_size(reader.limit(), MAX_DOCUMENT, &name)?;
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(|error| unreadable(name, error))?;
    Ok(bytes)
}
