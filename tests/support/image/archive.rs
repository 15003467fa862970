//! The documents of an image, and the archives that hold them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Compression, Tar, base_layer};

pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// `sha256:…`
pub fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().fold("sha256:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

/// Content that is named by its digest. A test can change either.
#[derive(Clone)]
pub struct Blob {
    pub media_type: String,
    pub digest: String,
    pub bytes: Arc<[u8]>,
}

impl Blob {
    pub fn new(media_type: &str, bytes: &[u8]) -> Self {
        Self { media_type: media_type.to_owned(), digest: sha256(bytes), bytes: bytes.into() }
    }

    pub fn json(media_type: &str, value: &Value) -> Self {
        Self::new(media_type, value.to_string().as_bytes())
    }

    pub fn descriptor(&self) -> Value {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.bytes.len()})
    }
}

/// An image: its configuration and its layers, lowest first.
#[derive(Clone)]
pub struct TestImage {
    pub config: Value,
    pub layers: Vec<Blob>,
}

impl TestImage {
    pub fn empty() -> Self {
        let config = json!({
            "os": "linux",
            "architecture": ARCHITECTURE,
            "config": {"Env": ["PATH=/usr/local/bin:/usr/bin"]},
            "rootfs": {"type": "layers", "diff_ids": []},
        });
        Self { config, layers: Vec::new() }
    }

    /// The image of [`base_layer`].
    pub fn base() -> Self {
        Self::empty().stored_layer(base_layer(), Compression::None)
    }

    pub fn layer(self, tar: Tar) -> Self {
        self.stored_layer(&tar.finish(), Compression::Gzip)
    }

    pub fn stored_layer(mut self, tar: &[u8], compression: Compression) -> Self {
        let ending = match compression {
            Compression::None => "",
            Compression::Gzip => "+gzip",
            Compression::Zstd => "+zstd",
        };
        let media_type = format!("application/vnd.oci.image.layer.v1.tar{ending}");
        self.layers.push(Blob::new(&media_type, &compression.apply(tar)));
        self.config["rootfs"]["diff_ids"].as_array_mut().unwrap().push(sha256(tar).into());
        self
    }

    /// Adds `NAME=value` to the image's variables.
    pub fn env(mut self, variable: &str) -> Self {
        self.config["config"]["Env"].as_array_mut().unwrap().push(variable.into());
        self
    }

    pub fn config_blob(&self) -> Blob {
        Blob::json("application/vnd.oci.image.config.v1+json", &self.config)
    }

    pub fn manifest(&self) -> Blob {
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": self.config_blob().descriptor(),
            "layers": Vec::from_iter(self.layers.iter().map(Blob::descriptor)),
        });
        Blob::json(OCI_MANIFEST, &manifest)
    }

    /// The layers, the configuration and the manifest.
    pub fn blobs(&self) -> Vec<Blob> {
        [self.layers.clone(), vec![self.config_blob(), self.manifest()]].concat()
    }

    pub fn oci_archive(&self) -> Vec<u8> {
        oci_archive(&[self.manifest()], &self.blobs())
    }

    /// The format of `docker save` before Docker 25.
    pub fn docker_archive(&self) -> Vec<u8> {
        let config = self.config_blob();
        let config_name = format!("{}.json", &config.digest[7..]);
        let mut tar = Tar::new().file(&config_name, &config.bytes);
        let mut names = Vec::new();
        for (number, layer) in self.layers.iter().enumerate() {
            let name = format!("{number}/layer.tar");
            tar = match self.layers.iter().position(|other| other.digest == layer.digest) {
                Some(first) if first < number => {
                    tar.symlink(&name, &format!("../{first}/layer.tar"))
                }
                _ => tar.file(&name, &layer.bytes),
            };
            names.push(name);
        }
        let manifest = json!([{"Config": config_name, "RepoTags": null, "Layers": names}]);
        tar.file("manifest.json", manifest.to_string()).finish()
    }
}

/// An index of images for these architectures.
pub fn image_index(images: &[(&str, &TestImage)]) -> Blob {
    let manifests = images.iter().map(|(architecture, image)| {
        let mut descriptor = image.manifest().descriptor();
        descriptor["platform"] = json!({"os": "linux", "architecture": architecture});
        descriptor
    });
    let manifests = Vec::from_iter(manifests);
    Blob::json(
        OCI_INDEX,
        &json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": manifests}),
    )
}

/// An OCI archive whose `index.json` names `listed`.
pub fn oci_archive(listed: &[Blob], blobs: &[Blob]) -> Vec<u8> {
    let manifests = Vec::from_iter(listed.iter().map(Blob::descriptor));
    let add = |tar: Tar, blob: &Blob| {
        tar.file(&format!("blobs/sha256/{}", &blob.digest[7..]), &blob.bytes)
    };
    (blobs.iter().fold(Tar::new(), add))
        .file("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#)
        .file("index.json", json!({"schemaVersion": 2, "manifests": manifests}).to_string())
        .finish()
}
