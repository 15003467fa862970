//! A manifest's `image`, with the keys that only an image gives a meaning.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::allowed_paths::{self, AllowedPaths};
use super::lints;
use super::manifest::{Manifest, StatedImage};
use super::manifest_file::ManifestFile;
use super::values::{Shorthand, Text};
use crate::digest::digest;
use crate::image::ImageSource;
use crate::problem::Problem;
use crate::record::{Failure, Grading};
use crate::sandbox::WORKSPACE;
use crate::workspace::Layer;

const DEFAULT_BUILD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The sandbox has its own files there.
const RESERVED_FOLDERS: [&str; 4] = ["dev", "proc", "run", "sys"];
/// The ends of an archive name the digests of its parts, or hold its checksum.
const ARCHIVE_END_BYTES: u64 = 64 << 10;

/// The container image that a task runs in.
#[derive(Clone, Debug)]
pub(crate) struct TaskImage {
    pub source: ImageSource,
    /// As the manifest names it.
    pub name: String,
    pub build_timeout: Duration,
    /// The absolute path at which commands see the workspace.
    pub workdir: String,
    pub grading: Grading,
    /// The archive, or a build context inside the task's folder. It is no part of the workspace.
    pub own_files: Option<PathBuf>,
}

/// The image keys of the manifests merged so far.
#[derive(Default)]
pub(super) struct MergedImage {
    source: Option<(ImageSource, String)>,
    build_timeout: Option<Duration>,
    workdir: Option<String>,
    grading: Option<Grading>,
}

impl MergedImage {
    pub fn merge(
        &mut self,
        file: &ManifestFile,
        stated: &Manifest,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<(), Problem> {
        match &stated.image {
            None => {}
            Some(Shorthand::Text(name)) if name.trim().is_empty() => *self = Self::default(),
            Some(Shorthand::Text(name)) => {
                if let Some(fault) = lints::image_file_error(name.trim()) {
                    return Err(file.problem("image", fault));
                }
                let reference = name.trim().parse().map_err(|why| file.problem("image", why))?;
                self.source = Some((ImageSource::Registry(reference), name.trim().to_owned()));
            }
            Some(Shorthand::Full(image)) => self.merge_map(file, image, allowed_paths)?,
        }
        if let Some(Text(path)) = &stated.workdir {
            self.workdir = Some(workdir(path).map_err(|why| file.problem("workdir", why))?);
        }
        self.grading = stated.grading.or(self.grading);
        Ok(())
    }

    fn merge_map(
        &mut self,
        file: &ManifestFile,
        StatedImage { dockerfile, archive, timeout }: &StatedImage,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<(), Problem> {
        self.build_timeout = timeout.as_ref().map(|limit| limit.0).or(self.build_timeout);
        let (key, Text(name), source): (_, _, fn(PathBuf) -> ImageSource) =
            match (dockerfile, archive) {
                (Some(name), None) => ("image.dockerfile", name, ImageSource::Dockerfile),
                (None, Some(name)) => ("image.archive", name, ImageSource::Archive),
                (None, None) if self.source.is_some() => return Ok(()),
                _ => return Err(file.problem("image", "needs one of `dockerfile` and `archive`")),
            };
        let path = file.path(key, name, allowed_paths)?;
        if !path.is_file() {
            return Err(file.problem(key, "is not a file; name the file itself"));
        }
        self.source = Some((source(path), name.trim().to_owned()));
        Ok(())
    }

    /// `folder` is the task's own.
    pub fn finish(self, own: &ManifestFile, folder: &Path) -> Result<Option<TaskImage>, Problem> {
        let Some((source, name)) = self.source else {
            let key = self.workdir.and(Some("workdir")).or(self.grading.and(Some("grading")));
            let needless = |key| own.problem(key, "has no effect without `image`; remove it");
            return key.map(needless).map_or(Ok(None), Err);
        };
        let own_files = match &source {
            ImageSource::Registry(_) => None,
            ImageSource::Archive(path) => Some(path.as_path()),
            ImageSource::Dockerfile(path) => {
                path.parent().filter(|context| context.starts_with(folder) && *context != folder)
            }
        };
        Ok(Some(TaskImage {
            own_files: own_files.map(Path::to_owned),
            source,
            name,
            build_timeout: self.build_timeout.unwrap_or(DEFAULT_BUILD_TIMEOUT),
            workdir: self.workdir.unwrap_or_else(|| WORKSPACE.to_owned()),
            grading: self.grading.unwrap_or_default(),
        }))
    }
}

/// Checks a value of `workdir`, and gives its usual spelling.
pub(crate) fn workdir(stated: &str) -> Result<String, String> {
    let below_root = stated.trim().strip_prefix('/').and_then(allowed_paths::relative);
    let below_root = below_root.ok_or("must be an absolute path below `/`, such as /app")?;
    let path = Path::new("/").join(&below_root);
    if let Some(taken) = RESERVED_FOLDERS.iter().find(|name| below_root.starts_with(name)) {
        return Err(format!("is in /{taken}, where the sandbox has its own files; use another"));
    }
    if path.starts_with(WORKSPACE) && path != Path::new(WORKSPACE) {
        return Err(format!("is in {WORKSPACE}, which always names the workspace; use that"));
    }
    Ok(path.to_string_lossy().into_owned())
}

impl TaskImage {
    /// What the task's hash covers of the image. It reads no registry, and no whole archive.
    pub(super) fn digest_values(&self) -> Result<Value, Failure> {
        let unreadable = |path| move |error| Failure::io("read", path, &error);
        let source = match (&self.source, &self.own_files) {
            (ImageSource::Registry(reference), _) => reference.to_string(),
            (ImageSource::Archive(path), _) => digest_of_ends(path).map_err(unreadable(path))?,
            (ImageSource::Dockerfile(path), context) => {
                let context = context.clone().map(|folder| Layer::Folder(folder).digest());
                digest_of_ends(path).map_err(unreadable(path))?
                    + &context.transpose()?.unwrap_or_default()
            }
        };
        Ok(json!([source, self.workdir, self.grading]))
    }
}

fn digest_of_ends(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut bytes = length.to_le_bytes().to_vec();
    for start in [0, length.saturating_sub(ARCHIVE_END_BYTES)] {
        file.seek(SeekFrom::Start(start))?;
        (&file).take(ARCHIVE_END_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(digest([bytes]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workdir_is_an_absolute_folder_of_the_image() {
        for (stated, expected) in [(" /app/ ", "/app"), ("/a/./b", "/a/b"), (WORKSPACE, WORKSPACE)]
        {
            assert_eq!(workdir(stated).as_deref(), Ok(expected));
        }
        for stated in ["", "/", "app", "/a/../b", "/proc/1", "/run", "/workspace/app"] {
            assert!(workdir(stated).is_err(), "{stated}");
        }
    }
}
