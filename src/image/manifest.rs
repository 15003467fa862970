//! The JSON documents of an image, which are the same in a registry and in an archive.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::error::failure;
use crate::record::Failure;
use crate::text;

/// The name that images use for this machine's processor.
pub(super) const ARCHITECTURE: &str = cfg_select! {
    target_arch = "x86_64" => "amd64",
    target_arch = "aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

/// The limit for an index, a manifest or a configuration.
pub(super) const MAX_DOCUMENT: u64 = 4 << 20;
/// The limit for a layer as it is stored, and for an archive.
pub(super) const MAX_STORED: u64 = 64 << 30;
const MAX_LAYERS: usize = 128;
const MAX_INDEX_DEPTH: usize = 4;
const LAYER_TYPE_ENDINGS: [&str; 5] = [".tar", ".tar+gzip", ".tar+zstd", ".tar.gzip", ".tar.zstd"];

/// All that nano needs to know of an image, apart from the content of its layers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Description {
    pub digest: Digest,
    pub config: Config,
    /// Lowest first.
    pub layers: Vec<Layer>,
}

/// The settings that an image passes on to commands and to builds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Config {
    pub env: BTreeMap<String, String>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub shell: Option<Vec<String>>,
    pub has_on_build: bool,
}

/// One tar of an image.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layer {
    pub blob: Blob,
    /// The digest of the tar, once it is decompressed.
    pub diff_id: Digest,
}

/// Where the stored form of a layer or a document is found.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Blob {
    /// The digest, or a path in a Docker archive.
    pub name: String,
    pub digest: Option<Digest>,
    pub size: u64,
}

/// Which kind of document is asked for. A registry serves them at different addresses.
#[derive(Clone, Copy)]
pub(super) enum Document {
    Manifest,
    Config,
}

/// An index or a manifest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    schema_version: Option<u32>,
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

/// The entry by which an index or a manifest refers to a blob.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    /// Parsed only when it is used, since an index may also list what nano cannot read.
    digest: String,
    size: u64,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

/// An image's configuration, as it is stored.
#[derive(Deserialize)]
struct ConfigFile {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    env: Option<Vec<String>>,
    working_dir: Option<String>,
    user: Option<String>,
    shell: Option<Vec<String>>,
    on_build: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, Failure> {
    check_size(bytes.len() as u64, MAX_DOCUMENT, what)?;
    serde_json::from_slice(bytes).map_err(|error| {
        failure(format!("{what} is not valid: {}", text::one_line(&error.to_string(), 200)))
    })
}

pub(super) fn check_size(size: u64, limit: u64, what: &str) -> Result<(), Failure> {
    if size > limit {
        return Err(failure(format!("{what} is larger than the limit of {}", text::size(limit))));
    }
    Ok(())
}

/// How many different images an index lists for this machine.
pub(super) fn count_images(index: &[u8]) -> Result<usize, Failure> {
    let listed = parse::<Manifest>(index, "the index")?.manifests.unwrap_or_default();
    let usable = listed.iter().filter(|it| it.platform.as_ref().is_none_or(Platform::runs_here));
    Ok(BTreeSet::from_iter(usable.map(|it| &it.digest)).len())
}

/// Follows an index or a manifest to this machine's image. It verifies all that `fetch` gives.
pub(super) fn describe(
    mut bytes: Vec<u8>,
    fetch: &impl Fn(Document, &Blob) -> Result<Vec<u8>, Failure>,
) -> Result<Description, Failure> {
    let fetch = |document, descriptor: &Descriptor, what: &str| {
        let blob = descriptor.blob(MAX_DOCUMENT, what)?;
        let bytes = fetch(document, &blob)?;
        blob.verify(&Digest::of(&bytes), what).map(|()| bytes)
    };
    for _ in 0..MAX_INDEX_DEPTH {
        match parse(&bytes, "the manifest")? {
            Manifest { manifests: Some(listed), .. } => {
                bytes = fetch(Document::Manifest, choose(&listed)?, "the manifest")?;
            }
            Manifest { config: Some(config), layers, .. } => {
                let layers = layers.iter().flatten().map(Descriptor::layer);
                let layers = layers.collect::<Result<_, _>>()?;
                let config = fetch(Document::Config, &config, "the configuration")?;
                return Description::new(Digest::of(&bytes), &config, layers);
            }
            Manifest { schema_version: Some(1), .. } => {
                return Err(failure("its manifest has the obsolete schema 1; push it again"));
            }
            Manifest { .. } => return Err(failure("its manifest is not that of an image")),
        }
    }
    Err(failure(format!("its indexes are nested more than {MAX_INDEX_DEPTH} deep")))
}

fn choose(listed: &[Descriptor]) -> Result<&Descriptor, Failure> {
    let native = listed.iter().find(|it| it.platform.as_ref().is_some_and(Platform::runs_here));
    native.or_else(|| listed.iter().find(|it| it.platform.is_none())).ok_or_else(|| {
        let platforms = listed.iter().filter_map(|it| it.platform.as_ref());
        // Attestations are listed as images for `unknown/unknown`.
        let names = platforms.filter(|it| it.os != "unknown").map(Platform::name);
        wrong_platform(&Vec::from_iter(names).join(", "))
    })
}

fn wrong_platform(offered: &str) -> Failure {
    let offered = if offered.is_empty() { "no platform" } else { offered };
    let offered = text::one_line(offered, 200);
    failure(format!("it is for {offered}, and this machine is linux/{ARCHITECTURE}"))
}

impl Description {
    pub fn new(digest: Digest, config: &[u8], blobs: Vec<Blob>) -> Result<Self, Failure> {
        let ConfigFile { platform, config, rootfs } = parse(config, "the configuration")?;
        if platform.os != "linux" || platform.architecture != ARCHITECTURE {
            return Err(wrong_platform(&platform.name()));
        }
        let diff_ids = rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != blobs.len() {
            return Err(failure(format!(
                "its manifest lists {}, but its configuration lists {}",
                text::count(blobs.len(), "layer"),
                diff_ids.len()
            )));
        }
        if blobs.len() > MAX_LAYERS {
            return Err(failure(format!("it has more layers than the limit of {MAX_LAYERS}")));
        }
        let settings = config.unwrap_or_default();
        let env = settings.env.iter().flatten().filter_map(|it| it.split_once('='));
        let config = Config {
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            workdir: settings.working_dir.filter(|it| !it.is_empty()),
            user: settings.user.filter(|it| !it.is_empty()),
            shell: settings.shell.filter(|it| !it.is_empty()),
            has_on_build: settings.on_build.is_some_and(|it| !it.is_empty()),
        };
        let layers = blobs.into_iter().zip(diff_ids).map(|(blob, diff_id)| Layer { blob, diff_id });
        Ok(Self { digest, config, layers: layers.collect() })
    }
}

impl Blob {
    /// Fails if the blob has a digest, and `found` is another.
    pub fn verify(&self, found: &Digest, what: &str) -> Result<(), Failure> {
        self.digest.as_ref().map_or(Ok(()), |digest| digest.verify(found, what))
    }
}

impl Descriptor {
    fn blob(&self, limit: u64, what: &str) -> Result<Blob, Failure> {
        check_size(self.size, limit, what)?;
        let digest = Some(self.digest.parse().map_err(failure)?);
        Ok(Blob { name: self.digest.clone(), digest, size: self.size })
    }

    fn layer(&self) -> Result<Blob, Failure> {
        if !LAYER_TYPE_ENDINGS.iter().any(|ending| self.media_type.ends_with(ending)) {
            return Err(failure(format!(
                "a layer has the type `{}`, and nano reads only tar layers: plain, gzip or zstd",
                text::one_line(&self.media_type, 100)
            )));
        }
        self.blob(MAX_STORED, "a layer")
    }
}

impl Platform {
    /// A later variant, such as `amd64/v3`, needs instructions that this processor may lack.
    fn runs_here(&self) -> bool {
        let is_baseline = matches!(self.variant.as_deref(), None | Some("" | "v1" | "v8"));
        self.os == "linux" && self.architecture == ARCHITECTURE && is_baseline
    }

    fn name(&self) -> String {
        let variant = self.variant.as_deref().unwrap_or_default();
        format!("{}/{}/{variant}", self.os, self.architecture).trim_end_matches('/').to_owned()
    }
}
