//! Verifying and unpacking the layers of a finished image, from a registry or an archive.

use std::io::Read;

use super::compression::decompress;
use super::digest::{Digest, DigestReader};
use super::error::{unreadable, within};
use super::layers::{LayerStack, Recipe};
use super::manifest::{Blob, Config, Description, Layer};
use super::options::ImageOptions;
use crate::record::Failure;
use crate::sandbox::{self, RootFs};

/// An image, or a stage of a build, whose layers are in the cache.
#[derive(Clone)]
pub(super) struct CachedImage {
    pub digest: Digest,
    pub config: Config,
    pub layers: LayerStack,
}

impl CachedImage {
    fn without_layers(description: &Description, options: &ImageOptions) -> Result<Self, Failure> {
        let Description { digest, config, .. } = description;
        let layers = LayerStack::empty(options)?;
        Ok(Self { digest: digest.clone(), config: config.clone(), layers })
    }

    /// `None` unless the cache has every layer.
    pub fn find(
        description: &Description,
        options: &ImageOptions,
    ) -> Result<Option<Self>, Failure> {
        let mut image = Self::without_layers(description, options)?;
        for layer in &description.layers {
            if !image.layers.push_cached(&Recipe::Tar(layer.diff_id.clone()), options)? {
                return Ok(None);
            }
        }
        Ok(Some(image))
    }

    /// Unpacks the layers that the cache lacks. `open` gives exactly the bytes of a blob.
    pub fn load<R: Read>(
        name: &str,
        description: &Description,
        options: &ImageOptions,
        open: impl Fn(&Blob) -> Result<R, Failure>,
    ) -> Result<Self, Failure> {
        let mut image = Self::without_layers(description, options)?;
        for (index, layer) in description.layers.iter().enumerate() {
            let what = format!("layer {} of {}", index + 1, description.layers.len());
            let recipe = Recipe::Tar(layer.diff_id.clone());
            image.layers.push(&recipe, &format!("{name}, {what}"), options, |root| {
                unpack(root, layer, open(&layer.blob)?, &what, options)
            })?;
        }
        options.cache.keep_within_limit();
        Ok(image)
    }
}

/// Unpacks while it reads. The caller keeps the result only if both digests are right.
fn unpack(
    root: &RootFs,
    layer: &Layer,
    stored: impl Read,
    what: &str,
    options: &ImageOptions,
) -> Result<(), Failure> {
    let mut stored = DigestReader::new(options.interruptible(stored));
    let diff_id =
        decompress(&mut stored).map_err(|error| unreadable(what, error)).and_then(|tar| {
            let mut tar = DigestReader::new(options.interruptible(tar));
            sandbox::unpack(root, &mut tar).map_err(|failure| within(what, failure))?;
            tar.finish(0).map_err(|error| unreadable(what, error))
        });
    // A failed download or a wrong digest is the cause of whatever else went wrong.
    let digest = stored.finish(layer.blob.size).map_err(|error| unreadable(what, error))?;
    layer.blob.verify(&digest, what)?;
    layer.diff_id.verify(&diff_id?, &format!("the content of {what}"))
}
