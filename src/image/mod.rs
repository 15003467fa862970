//! Container images as layers in the cache: pulled, loaded from an archive, or built.

mod archive;
mod build;
mod compression;
mod digest;
mod dockerfile;
mod error;
mod layers;
mod load;
mod manifest;
mod note;
mod options;
mod paths;
mod reference;
mod registry;
mod workdir;

use std::collections::BTreeMap;
use std::path::PathBuf;

#[cfg(fuzzing)]
pub(crate) use self::compression::decompress as decompress_for_fuzzing;
pub use self::dockerfile::FinalStage;
#[cfg(fuzzing)]
pub use self::dockerfile::plan_for_fuzzing;
use self::layers::LayerStack;
use self::load::CachedImage;
pub use self::options::ImageOptions;
pub use self::reference::{Reference, RegistryMirror};
pub use self::workdir::WorkdirFiles;
use crate::record::Failure;

/// Where an image comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageSource {
    Registry(Reference),
    /// The file's folder is the build context.
    Dockerfile(PathBuf),
    /// An OCI or Docker archive.
    Archive(PathBuf),
}

impl ImageSource {
    /// Finds the mistakes that show without fetching or building anything.
    pub fn validate(&self) -> Result<(), Failure> {
        match self {
            Self::Dockerfile(path) => build::validate(path),
            Self::Registry(_) | Self::Archive(_) => Ok(()),
        }
    }
}

/// An image whose layers are in the cache. Nothing prunes them while this value lives.
pub struct Image {
    /// The manifest's digest. For a build, a digest of the base's digest and the steps.
    pub digest: String,
    /// Names these very files, for the key of whatever is cached on top of them. Unlike `digest`,
    /// it depends on how ids are mapped, and changes when a step is built again.
    pub key: String,
    /// Lowest first.
    pub layers: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    _held: LayerStack,
}

/// Brings an image into the cache, and appends the output of its build to `log`. It blocks.
pub fn prepare(
    source: &ImageSource,
    options: &ImageOptions,
    log: &mut String,
) -> Result<Image, Failure> {
    // Nothing is fetched on a host where no image can run.
    options.host.image_ids()?;
    let image = match source {
        ImageSource::Registry(reference) => registry::pull(reference, options, log),
        ImageSource::Dockerfile(path) => build::build(path, options, log),
        ImageSource::Archive(path) => archive::load(path, options, log),
    };
    // An interruption can show as the failure of whatever it cut short.
    let CachedImage { digest, config, layers } = image.map_err(|failure| {
        if options.interrupt.is_cancelled() { Failure::interrupted() } else { failure }
    })?;
    Ok(Image {
        digest: digest.to_string(),
        key: layers.key().hex().to_owned(),
        layers: layers.folders(),
        env: config.env,
        _held: layers,
    })
}
