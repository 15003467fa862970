//! Container images as layers in the cache: pulled, loaded from an archive, or built.

mod digest;
mod options;
mod reference;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use self::options::ImageOptions;
pub use self::reference::{Reference, RegistryMirror};
use crate::record::{Failure, FailureKind};

/// Where an image comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageSource {
    Registry(Reference),
    /// The file's folder is the build context.
    Dockerfile(PathBuf),
    /// An OCI or Docker archive.
    Archive(PathBuf),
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
}

/// Brings an image into the cache, and appends the output of its build to `log`. It blocks.
pub fn prepare(
    _source: &ImageSource,
    _options: &ImageOptions,
    _log: &mut String,
) -> Result<Image, Failure> {
    Err(Failure::new(FailureKind::Task, "this build of nano cannot prepare images"))
}
